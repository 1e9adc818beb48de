"""The fields of a row, turned into its id, content and metadata."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from neardup_db.decoding import decode
from neardup_db.errors import InputError
from neardup_db.signing.html import Html, check_depth
from neardup_db.sources.model import Content, ReadOptions
from neardup_db.sources.paths import MISSING as MISSING
from neardup_db.sources.paths import look_up as look_up
from neardup_db.sources.paths import match_name as match_name

ROW_IDS = "to make ids from file and row instead, give --row-ids"
_NAMES_SHOWN = 40
_PART_TEXTS = ("text", "content", "thinking", "refusal", "input")
_PART_TYPE = re.compile(r"text|image|audio|video|file|document|tool|thinking|refusal")


def field_names(fields: Mapping[str, Any], prefix: str = "") -> list[str]:
    names = []
    for name, value in fields.items():
        inner = value[0] if isinstance(value, list) and value else value
        nested = isinstance(inner, dict) and 0 < len(inner) <= 12 and prefix.count(".") < 2
        names += field_names(inner, f"{prefix}{name}.") if nested else [f"{prefix}{name}"]
    return names


def no_such_field(wanted: str, found: Iterable[str], advice: str = "") -> InputError:
    return InputError(f"there is no field {wanted!r}; the fields found are: {_some(found)}{advice}")


def _some(fields: Iterable[str]) -> str:
    names = [repr(name[:60]) for name in dict.fromkeys(fields)]
    return ", ".join(names[:_NAMES_SHOWN]) + (", ..." * (len(names) > _NAMES_SHOWN)) or "none"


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
            raise InputError(
                f"the id {value!r} has lost digits; store ids as text or integers, or {ROW_IDS}"
            )
        # A data frame turns a column of integers with a gap into floats.
        return int(value) if value.is_integer() else repr(value)
    if isinstance(value, bool | list | dict):
        raise InputError(f"an id must be text or a number, not {_kind(value)}; {ROW_IDS}")
    if isinstance(value, bytes):
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return str(value)


def content_of(fields: Mapping[str, Any], options: ReadOptions) -> Any:
    values = {name: look_up(fields, name) for name in options.text_fields}
    values = {name: value for name, value in values.items() if value is not MISSING}
    if not values:
        wanted, found = options.text_fields[0], _some(field_names(fields))
        raise InputError(f"this row has no field {wanted!r}; its fields are: {found}")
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


def rank_of(fields: Mapping[str, Any], options: ReadOptions) -> Any:
    """The value of the rank field, as its format types it. None if it is missing."""
    value = look_up(fields, options.rank_field) if options.rank_field else None
    # A path that selects list items gives a list, even of one.
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        raise InputError(f"the field {options.rank_field!r} holds {_kind(value)}, not one value")
    is_blank = isinstance(value, str) and not value.strip()
    return None if value is MISSING or is_blank or value != value else value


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
        if _is_chat_part(value):
            text = next(filter(None, map(value.get, _PART_TEXTS)), None)
            is_call = isinstance(text, dict) and not _is_chat_part(text)
            return json.dumps(_storable(text), default=repr) if is_call else _text(name, text)
        inner = ", ".join(map(repr, field_names(value, f"{name}.")[:_NAMES_SHOWN]))
        raise InputError(f"the field {name!r} holds an object, not text; its fields are: {inner}")
    return decode(value) if isinstance(value, bytes) else str(value)


def _is_chat_part(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    return isinstance(kind, str) and "role" not in value and bool(_PART_TYPE.search(kind))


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
