"""Telling a JSON object that is one document from one that wraps a whole table."""

from typing import Any, NamedTuple

from neardup_db.sources.model import ReadOptions
from neardup_db.sources.paths import first_step, look_up

BY_COLUMNS = (
    "the file holds a table column by column, which pandas writes as JSON Lines with "
    'read_json(OLD).to_json(NEW, orient="records", lines=True)'
)
# What marks a list of objects as the turns of one chat.
_SPEAKERS = frozenset(("role", "from", "speaker"))


class Doubt(NamedTuple):
    """What to tell the user of an object that may be a table, and whether it surely is one."""

    advice: str
    is_sure: bool


def records_advice(fields: dict[str, Any], options: ReadOptions) -> str:
    """What to add to the message that a field is missing, if it is in a list further in."""
    for field in options.required_fields:
        if path := _list_with(field, fields):
            return f"; if the rows are the list at {path!r}, give --records {path}"
    return ""


def doubt_of(fields: dict[str, Any], options: ReadOptions) -> Doubt | None:
    """`fields` is the only row of its file."""
    path, rest = first_step(options.text_fields[0])
    while isinstance(value := look_up(fields, path), dict) and rest and rest[0] != "[":
        name, rest = first_step(rest)
        path = f"{path}.{name}"
    if not isinstance(value, list | dict) or len(value) < 2:
        return None
    if not rest:
        columns = [
            type(each) is type(value) and len(each) == len(value) for each in fields.values()
        ]
        if all(columns) and (len(columns) > 1 if isinstance(value, list) else "0" in value):
            return Doubt(BY_COLUMNS, True)
    if isinstance(value, dict):
        return None
    if not rest and all(isinstance(item, str) for item in value):
        return Doubt(f"if each text in {path!r} is one, give --records {path}", False)
    if rest[:1] not in "[" and isinstance(first := value[0], dict) and _SPEAKERS.isdisjoint(first):
        advice = f"if each item of {path!r} is a row, give --records {path} --text-field {rest}"
        return Doubt(advice, "id" in first and "id" not in fields)
    return None


def _list_with(field: str, fields: dict[str, Any], depth: int = 3) -> str | None:
    """The path of a list of objects that have this field."""
    for name, value in fields.items() if depth else ():
        inner = value[0] if isinstance(value, list) and value else value
        if isinstance(inner, dict):
            if inner is not value and field in inner:
                return name
            if path := _list_with(field, inner, depth - 1):
                return f"{name}.{path}"
    return None
