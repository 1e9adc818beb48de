"""Finding a field of a row by its name, or by a path such as `messages[role=user].content`."""

import json
import re
import unicodedata
from functools import lru_cache
from typing import Any

from neardup_db.errors import InputError

MISSING: Any = object()
_GAPS = re.compile(r"[\s_-]+")
_STEP_END = re.compile(r"[.\[]|\Z")
POSITION = re.compile(r"(?:(-?\d{1,18})|\[(-?\d{1,18})\])(?:\.|(?=\[)|\Z)")
SELECTOR = re.compile(r"""\[([^\]=!]+)(!?=)=?\s*("[^"]*"|'[^']*'|[^\]]*)\s*\]\.?""")
_TEXT_OF_PARTS = re.compile(r"(\[[^\]]*\]\.|-?\d+\.)?text")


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


@lru_cache(maxsize=1024)
def first_step(path: str) -> tuple[str, str]:
    """The name that a path starts with, and its rest."""
    name = _STEP_END.split(path, maxsplit=1)[0]
    return name, path[len(name) :].removeprefix(".")


def look_up(value: Any, path: str) -> Any:
    """The value at a path, or MISSING. A list is entered by a position, or else item by item."""
    if isinstance(value, dict):
        return _in_object(value, path)
    if isinstance(value, list):
        return _in_list(value, path)
    return None if value is None else MISSING


def _in_object(fields: dict[Any, Any], path: str) -> Any:
    if path in fields:
        return fields[path]
    names = tuple(map(str, fields))
    if (at := match_name(path, names)) is not None:
        return list(fields.values())[at]
    name, rest = first_step(path)
    if not rest or (at := match_name(name, names)) is None:
        return MISSING
    value = list(fields.values())[at]
    if isinstance(value, str) and name == "content" and _TEXT_OF_PARTS.fullmatch(rest):
        # In a chat, a string is short for a list of one text part.
        value = [{"type": "text", "text": value}]
    return look_up(value, rest)


def _in_list(items: list[Any], path: str) -> Any:
    if step := POSITION.match(path):
        at, rest = int(step[1] or step[2]), path[step.end() :]
        item = items[at] if -len(items) <= at < len(items) else None
        return look_up(item, rest) if rest else item
    if step := SELECTOR.match(path):
        key, wanted, rest = step[1].strip(), unquoted(step[3]), path[step.end() :]
        values = [look_up(item, key) for item in items]
        if values and all(value is MISSING for value in values):
            return MISSING
        pairs = zip(items, values, strict=True)
        chosen = [item for item, value in pairs if _is(value, wanted) == (step[2] == "=")]
        return _in_list(chosen, rest) if rest else chosen
    found = [item for item in (look_up(item, path) for item in items) if item is not MISSING]
    return found if found or not items else MISSING


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text.strip()


def _is(value: Any, wanted: str) -> bool:
    """Numbers, true, false and null are spelt as in JSON."""
    if value is None or isinstance(value, int | float):
        return json.dumps(value) == wanted
    return isinstance(value, str) and value == wanted
