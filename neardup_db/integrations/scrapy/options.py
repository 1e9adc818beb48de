"""The crawler's NEARDUP_ settings, and the index that they name."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from scrapy.crawler import Crawler
from scrapy.settings import BaseSettings

from neardup_db.bulk import encode_label
from neardup_db.errors import SettingsError
from neardup_db.index import Index
from neardup_db.signing.html import Html

if TYPE_CHECKING:
    from neardup_db.service.client import RemoteIndex

_DEFAULTS: dict[str, Any] = {
    "NEARDUP_PATH": None,
    "NEARDUP_URL": None,
    "NEARDUP_TOKEN": None,
    "NEARDUP_ID_FIELD": "url",
    "NEARDUP_TEXT_FIELDS": ["text"],
    "NEARDUP_META_FIELDS": [],
    "NEARDUP_WHERE": {},
    "NEARDUP_WHERE_FIELDS": [],
    "NEARDUP_HTML": False,
    "NEARDUP_HTML_SELECT": None,
    "NEARDUP_HTML_DROP": None,
    "NEARDUP_ACTION": "drop",
    "NEARDUP_DROP_UNCHANGED": False,
    "NEARDUP_FOLLOW_DUPLICATES": True,
    "NEARDUP_TAG_FIELD": "neardup",
    "NEARDUP_BATCH": None,
    "NEARDUP_TIMEOUT": None,
    "NEARDUP_WORKERS": None,
    "NEARDUP_SETTINGS": {},
}


def settings_of(crawler: Crawler, component: str) -> BaseSettings:
    """A checked copy, with the defaults filled in."""
    settings = crawler.settings.copy()
    for name in settings:
        if str(name).startswith("NEARDUP_") and name not in _DEFAULTS:
            raise SettingsError(f"Unknown setting {name}. The settings are {', '.join(_DEFAULTS)}.")
    settings.frozen = False
    for name, default in _DEFAULTS.items():
        settings.setdefault(name, default)
    if bool(settings["NEARDUP_PATH"]) == bool(settings["NEARDUP_URL"]):
        raise SettingsError(
            f"{component} needs NEARDUP_PATH, the folder of its index, or else NEARDUP_URL."
        )
    if (action := settings["NEARDUP_ACTION"]) not in ("drop", "tag"):
        raise SettingsError(f"NEARDUP_ACTION must be 'drop' or 'tag', not {action!r}.")
    if settings["NEARDUP_BATCH"] is not None:
        encode_label(settings["NEARDUP_BATCH"])
    Html("", **selectors(settings))
    return settings


def selectors(settings: BaseSettings) -> dict[str, Any]:
    return {name: settings[f"NEARDUP_HTML_{name.upper()}"] or None for name in ("select", "drop")}


def names(settings: BaseSettings, setting: str) -> tuple[str, ...]:
    return tuple(map(str.strip, settings.getlist(setting)))


def open_index(settings: BaseSettings) -> Index | RemoteIndex:
    given = settings.getdict("NEARDUP_SETTINGS")
    if settings["NEARDUP_TIMEOUT"] is not None:
        given["timeout"] = settings.getfloat("NEARDUP_TIMEOUT")
    if not settings["NEARDUP_URL"]:
        return Index(settings["NEARDUP_PATH"], **given)
    from neardup_db.service.client import RemoteIndex

    token = settings["NEARDUP_TOKEN"] or os.environ.get("NEARDUP_DB_TOKEN")
    return RemoteIndex(settings["NEARDUP_URL"], token, **given)
