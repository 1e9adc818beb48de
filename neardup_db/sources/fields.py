"""The fields of a row: found by name, and turned into its id, content and metadata."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from neardup_db.decoding import decode
from neardup_db.errors import InputError
from neardup_db.signing.html import Html, check_depth
from neardup_db.sources.model import Content, ReadOptions

MISSING: Any = object()
_GAPS = re.compile(r"[\s_-]+")
_NAMES_SHOWN = 40


def plain_name(name: str) -> str:
    """What "Body Text", " body_text" and "bodyText" have in common."""
    return _GAPS.sub("", unicodedata.normalize("NFKC", name).casefold()) or name.strip()


@lru_cache(maxsize=1024)
def match_name(wanted: str, names: tuple[str, ...]) -> int | None:
    """Which of `names` is meant by `wanted`."""
    # "_id" is a field of its own, not a way to spell "id".
    hits = [at for at, name in enumerate(names) if name == wanted] or [
        at
        for at, name in enumerate(names)
        if plain_name(name) == plain_name(wanted) and name.startswith("_") == wanted.startswith("_")
    ]
    if len(hits) > 1:
        candidates = " or ".join(repr(names[at]) for at in hits)
        raise InputError(f"the field {wanted!r} is ambiguous: it could be {candidates}")
    return hits[0] if hits else None


def look_up(value: Any, path: str) -> Any:
    """The value at a dotted path. A list is entered by a number, or else item by item."""
    head, dot, rest = path.partition(".")
    if isinstance(value, dict):
        if path in value:
            return value[path]
        names = tuple(map(str, value))
        if (at := match_name(path, names)) is not None:
            return list(value.values())[at]
        if not dot or (at := match_name(head, names)) is None:
            return MISSING
        return look_up(list(value.values())[at], rest)
    if isinstance(value, list):
        if head.isdecimal():
            item = value[int(head)] if int(head) < len(value) else None
            return look_up(item, rest) if dot else item
        found = [item for item in (look_up(item, path) for item in value) if item is not MISSING]
        return found if found or not value else MISSING
    return None if value is None else MISSING


def field_names(fields: Mapping[str, Any], prefix: str = "") -> list[str]:
    names = []
    for name, value in fields.items():
        inner = value[0] if isinstance(value, list) and value else value
        nested = isinstance(inner, dict) and 0 < len(inner) <= 12 and prefix.count(".") < 2
        names += field_names(inner, f"{prefix}{name}.") if nested else [f"{prefix}{name}"]
    return names


def no_such_field(wanted: str, found: Iterable[str]) -> InputError:
    names = [repr(name[:60]) for name in dict.fromkeys(found)]
    shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    return InputError(f"there is no field {wanted!r}; the fields found are: {shown or 'none'}")


def id_of(value: Any) -> str | int | None:
    """None if the row has no id of its own."""
    if type(value) is str:
        return value if value.strip() else None
    if type(value) is int or value is None:
        return value
    if value is MISSING:
        return None
    if isinstance(value, float):
        if math.isnan(value):
            return None
        if abs(value) > 2**53:
            raise InputError(f"the id {value!r} has lost digits; store ids as text or integers")
        # A data frame turns a column of integers with a gap into floats.
        return int(value) if value.is_integer() else repr(value)
    if isinstance(value, bool | list | dict):
        raise InputError(f"an id must be text or a number, not {_kind(value)}")
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return str(value)


def content_of(fields: Mapping[str, Any], options: ReadOptions) -> Any:
    values = {name: look_up(fields, name) for name in options.text_fields}
    values = {name: value for name, value in values.items() if value is not MISSING}
    if not values:
        raise no_such_field(options.text_fields[0], field_names(fields))
    if options.content == "features":
        return _features(values)
    if len(values) == 1 and isinstance(data := next(iter(values.values())), bytes):
        return as_content(data, options.content)
    text = "\n".join(filter(None, (_text(name, value) for name, value in values.items())))
    return as_content(text, options.content)


def as_content(value: str | bytes, content: Content, charset: str | None = None) -> Any:
    if content == "html":
        page = Html(value, charset)
        check_depth(page)
        return page
    if content == "bytes":
        return value if isinstance(value, bytes) else value.encode(errors="surrogatepass")
    if content == "features":
        raise InputError("an index of features needs lists or objects from JSON, CSV or Parquet")
    return value if isinstance(value, str) else decode(value)


def meta_of(fields: Mapping[str, Any], options: ReadOptions) -> dict[str, Any] | None:
    values = ((name, look_up(fields, name)) for name in options.meta_fields)
    return {name: _storable(value) for name, value in values if value is not MISSING} or None


def _kind(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", bool: "true or false", str: "text"}
    return "null" if value is None else kinds.get(type(value), "a number")


def _text(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        return "\n".join(filter(None, (_text(name, item) for item in value)))
    if isinstance(value, dict):
        inner = ", ".join(map(repr, field_names(value, f"{name}.")[:_NAMES_SHOWN]))
        raise InputError(f"the field {name!r} holds an object, not text; its fields are: {inner}")
    return decode(value) if isinstance(value, bytes) else str(value)


def _features(values: dict[str, Any]) -> list[Any] | dict[Any, float]:
    """Several fields are joined; a feature in a list beside weights counts for 1."""
    listed: list[Any] = []
    weights: dict[Any, float] = {}
    for name, value in values.items():
        if value is None:
            continue
        if not isinstance(value, list | dict):
            raise InputError(f"the field {name!r} holds {_kind(value)}, not a list of features")
        if not set(map(type, value)) <= {str, int, bytes}:
            raise InputError(f"the features in {name!r} must be text or integers")
        if isinstance(value, list):
            listed += value
            continue
        for feature, weight in value.items():
            if type(weight) not in (int, float) or not 0 <= weight < 1e308:
                raise InputError(f"the weight of {feature!r} must be a finite number, 0 or more")
            weights[feature] = weights.get(feature, 0) + weight
    if not weights:
        return listed
    for feature in listed:
        weights[feature] = weights.get(feature, 0) + 1
    return weights


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(name): _storable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
