"""A Scrapy item pipeline that drops or tags near-duplicates. docs/crawlers.md has its settings."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from neardup_db.bulk import encode_label
from neardup_db.errors import InputError, NearDupError, SettingsError
from neardup_db.extras import require
from neardup_db.index import Index
from neardup_db.results import Id, Verdict
from neardup_db.sources import ReadOptions, fields

if not TYPE_CHECKING:
    require("scrapy", "scrapy", "The Scrapy pipeline")

from itemadapter import ItemAdapter
from scrapy.crawler import Crawler
from scrapy.exceptions import DropItem
from scrapy.utils.asyncio import is_asyncio_available
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

__all__ = ["NearDupPipeline"]

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_DEFAULTS: dict[str, Any] = {
    "NEARDUP_PATH": None,
    "NEARDUP_ID_FIELD": "url",
    "NEARDUP_TEXT_FIELDS": ["text"],
    "NEARDUP_META_FIELDS": [],
    "NEARDUP_HTML": False,
    "NEARDUP_ACTION": "drop",
    "NEARDUP_DROP_UNCHANGED": False,
    "NEARDUP_TAG_FIELD": "neardup",
    "NEARDUP_BATCH": None,
    "NEARDUP_TIMEOUT": None,
    "NEARDUP_SETTINGS": {},
}


class NearDupPipeline:
    """An item pipeline that calls `Index.add_if_new`, in order and off the event loop."""

    _index: Index
    _options: ReadOptions

    def __init__(self, crawler: Crawler) -> None:
        settings = crawler.settings.copy()
        _refuse_unknown(name for name in settings if str(name).startswith("NEARDUP_"))
        settings.frozen = False
        for name, default in _DEFAULTS.items():
            settings.setdefault(name, default)
        if not settings["NEARDUP_PATH"]:
            raise SettingsError("NearDupPipeline needs NEARDUP_PATH, the folder of its index.")
        if (action := settings["NEARDUP_ACTION"]) not in ("drop", "tag"):
            raise SettingsError(f"NEARDUP_ACTION must be 'drop' or 'tag', not {action!r}.")
        if settings["NEARDUP_BATCH"] is not None:
            encode_label(settings["NEARDUP_BATCH"])
        self._crawler, self._settings = crawler, settings
        self._tag_field = settings["NEARDUP_TAG_FIELD"] if action == "tag" else None
        self._dropped = {"duplicate"} if action == "drop" else set()
        if settings.getbool("NEARDUP_DROP_UNCHANGED"):
            self._dropped.add("unchanged")
        # Any item may lack one of its fields, but one that all lack is likely misspelt.
        self._unseen: set[str] | None = None
        # Not Scrapy's shared pool: items that wait for another writer would starve DNS look-ups.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="neardup-db")

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def open_spider(self) -> None:
        await self._off_the_loop(self._open)

    async def close_spider(self) -> None:
        # Scrapy also closes a pipeline that failed to open.
        if hasattr(self, "_index"):
            await self._off_the_loop(self._index.close)
        self._thread.shutdown(wait=False)
        for name in sorted(self._unseen or ()):
            logger.warning(
                "No item had the field %r.", name, extra={"spider": self._crawler.spider}
            )

    async def process_item(self, item: Any) -> Any:
        adapter = ItemAdapter(item)
        try:
            id, verdict = await self._off_the_loop(partial(self._screen, adapter.asdict()))
        except NearDupError as error:
            # Raising would make Scrapy discard an item that may well be new.
            logger.error(
                "An item was passed on unchecked: %s", error, extra={"spider": self._crawler.spider}
            )
            self._count("error")
            self._tag(adapter, "error")
            return item
        self._count(verdict.status)
        if verdict.status in self._dropped:
            self._count("dropped")
            raise DropItem(_reason(id, verdict), log_level="DEBUG")
        if match := verdict.match:
            self._tag(adapter, verdict.status, match.id, match.similarity)
        else:
            self._tag(adapter, verdict.status)
        return item

    def _open(self) -> None:
        settings = self._settings
        timeout = settings["NEARDUP_TIMEOUT"]
        self._index = Index(
            settings["NEARDUP_PATH"],
            timeout=None if timeout is None else settings.getfloat("NEARDUP_TIMEOUT"),
            **settings.getdict("NEARDUP_SETTINGS"),
        )
        if html := settings.getbool("NEARDUP_HTML"):
            require("selectolax.lexbor", "html", "NEARDUP_HTML")
        self._options = ReadOptions(
            id_field=settings["NEARDUP_ID_FIELD"],
            text_fields=tuple(map(str.strip, settings.getlist("NEARDUP_TEXT_FIELDS"))),
            meta_fields=tuple(map(str.strip, settings.getlist("NEARDUP_META_FIELDS"))),
            content="html" if html else "text",
        ).for_unit(self._index.settings.unit)

    def _screen(self, item: dict[str, Any]) -> tuple[Id, Verdict]:
        names = self._options.required_fields if self._unseen is None else self._unseen
        self._unseen = {name for name in names if fields.look_up(item, name) is fields.MISSING}
        id = _id_of(item, self._options.id_field)
        try:
            content = fields.content_of(item, self._options)
            meta = fields.meta_of(item, self._options)
            batch = self._settings["NEARDUP_BATCH"]
            return id, self._index.add_if_new(id, content, meta, batch=batch)
        except NearDupError as error:
            raise NearDupError(f"{id!r}: {error}") from error

    def _count(self, what: str) -> None:
        if self._crawler.stats:
            self._crawler.stats.inc_value(f"neardup/{what}")

    def _tag(
        self, item: ItemAdapter, status: str, id: Id | None = None, similarity: float | None = None
    ) -> None:
        if self._tag_field is None:
            return
        try:
            item[self._tag_field] = {"status": status, "duplicate_of": id, "similarity": similarity}
        except (KeyError, AttributeError):
            self._count("untagged")
            logger.error(
                "An item was passed on untagged: %s needs a writable field %r (NEARDUP_TAG_FIELD).",
                type(item.item).__name__,
                self._tag_field,
                extra={"spider": self._crawler.spider},
            )

    async def _off_the_loop(self, work: Callable[[], Result]) -> Result:
        future = self._thread.submit(work)
        if is_asyncio_available():
            return await asyncio.wrap_future(future)
        from twisted.internet import reactor

        finished: Deferred[Future[Result]] = Deferred()
        future.add_done_callback(partial(reactor.callFromThread, finished.callback))
        await maybe_deferred_to_future(finished)
        return future.result()


def _refuse_unknown(names: Iterable[Any]) -> None:
    for name in names:
        if name not in _DEFAULTS:
            raise SettingsError(f"Unknown setting {name}. The settings are {', '.join(_DEFAULTS)}.")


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
