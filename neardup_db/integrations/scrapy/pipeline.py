"""The item pipeline, which drops or tags near-duplicates."""

from __future__ import annotations

import logging
from typing import Any, Self

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem

from neardup_db.errors import InputError, NearDupError, SettingsError
from neardup_db.extras import require
from neardup_db.integrations.scrapy import options
from neardup_db.integrations.scrapy.pages import pages_of
from neardup_db.integrations.scrapy.screen import Screen, tag_of
from neardup_db.results import Id, Verdict
from neardup_db.signing import Content
from neardup_db.signing.html import Html
from neardup_db.sources import ReadOptions, fields


class NearDupPipeline:
    """An item pipeline that gives each item the verdict of `Index.add_if_new`, in order."""

    _options: ReadOptions

    def __init__(self, crawler: Crawler) -> None:
        self._settings = settings = options.settings_of(crawler, "NearDupPipeline")
        self._screen, self._pages = Screen(crawler, settings), pages_of(crawler)
        action = settings["NEARDUP_ACTION"]
        self._tag_field = settings["NEARDUP_TAG_FIELD"] if action == "tag" else None
        self._dropped = {"duplicate"} if action == "drop" else set()
        if settings.getbool("NEARDUP_DROP_UNCHANGED"):
            self._dropped.add("unchanged")
        # Any item may lack one of its fields, but one that all lack is likely misspelt.
        self._unseen: set[str] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def open_spider(self) -> None:
        settings = self._settings
        if html := settings.getbool("NEARDUP_HTML"):
            require("selectolax.lexbor", "html", "NEARDUP_HTML")
        elif any(options.selectors(settings).values()) and not self._pages.is_in_use:
            raise SettingsError("NEARDUP_HTML_SELECT and NEARDUP_HTML_DROP need NEARDUP_HTML.")
        await self._screen.open_off_the_loop()
        self._options = ReadOptions(
            id_field=settings["NEARDUP_ID_FIELD"],
            text_fields=options.names(settings, "NEARDUP_TEXT_FIELDS"),
            meta_fields=self._screen.meta_fields,
            content="html" if html else "text",
        ).for_unit(self._screen.index_settings.unit)

    async def close_spider(self) -> None:
        await self._screen.close()
        for name in sorted(self._unseen or ()):
            self._screen.log(logging.WARNING, "No item had the field %r.", name)

    async def process_item(self, item: Any) -> Any:
        adapter, screen = ItemAdapter(item), self._screen
        try:
            id, verdict = await self._judge(_plain(item))
        # Raising anything would make Scrapy discard an item that may well be new.
        except Exception as error:
            screen.log(logging.ERROR, "An item was passed on unchecked: %s", error)
            screen.count("error")
            self._tag(adapter, tag_of("error"))
            return item
        screen.count(verdict.status)
        if verdict.status in self._dropped:
            screen.count("dropped")
            raise DropItem(_reason(id, verdict), log_level="DEBUG")
        self._tag(adapter, tag_of(verdict.status, verdict))
        return item

    async def _judge(self, item: dict[str, Any]) -> tuple[Id, Verdict]:
        names = self._options.required_fields if self._unseen is None else self._unseen
        self._unseen = {name for name in names if fields.look_up(item, name) is fields.MISSING}
        id = _id_of(item, self._options.id_field)
        if verdict := self._pages.verdict_on(id):
            # Such an item needs no text.
            self._unseen -= set(self._options.text_fields)
            return id, verdict
        try:
            verdict = await self._screen.judge(id, self._content_of(item), item)
        except NearDupError as error:
            raise NearDupError(f"{id!r}: {error}") from error
        return id, self._pages.corrected(verdict)

    def _content_of(self, item: dict[str, Any]) -> Content:
        name, *others = self._options.text_fields
        markup = fields.look_up(item, name)
        if self._options.content == "html" and not others and isinstance(markup, str | bytes):
            # `content_of` would check its depth, which is too slow for the event loop.
            return Html(markup)
        content: Content = fields.content_of(item, self._options)
        return content

    def _tag(self, item: ItemAdapter, tag: dict[str, Any]) -> None:
        if self._tag_field is None:
            return
        try:
            item[self._tag_field] = tag
        # Each library of item classes refuses with an error of its own.
        except Exception:
            self._screen.count("untagged")
            self._screen.log(
                logging.ERROR,
                "An item was passed on untagged: %s needs a writable field %r (NEARDUP_TAG_FIELD).",
                type(item.item).__name__,
                self._tag_field,
            )


def _plain(value: Any) -> Any:
    """A copy with dicts for items and namedtuples. `ItemAdapter.asdict` fails on the latter."""
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    for kind in (list, tuple):
        if isinstance(value, kind):
            return kind(map(_plain, value))
    if isinstance(value, ItemAdapter) or ItemAdapter.is_item(value):
        item = value if isinstance(value, ItemAdapter) else ItemAdapter(value)
        return {name: _plain(each) for name, each in item.items()}
    return value


def _id_of(item: dict[str, Any], field: str) -> Id:
    value = fields.look_up(item, field)
    if value is fields.MISSING:
        raise fields.no_such_field(field, fields.field_names(item))
    # An item loader puts even a single value in a list.
    id = fields.id_of(value[0] if isinstance(value, list) and len(value) == 1 else value)
    if id is None:
        raise InputError(f"its id field {field!r} is empty")
    return id


def _reason(id: Id, verdict: Verdict) -> str:
    if verdict.match is None:
        return f"{id!r} is unchanged"
    return f"{id!r} is a near-duplicate of {verdict.match.id!r} ({verdict.match.similarity:.4g})"
