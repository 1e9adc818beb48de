"""Rows as JSON Lines, CSV and TSV. They are encoded a column at a time, which is far faster."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import groupby
from json.encoder import encode_basestring
from operator import itemgetter
from typing import Any

from neardup_db.cli.output.text import UNSAFE_BEYOND_C0, printable

Row = tuple[Any, ...]

_UNSAFE_IN_JSON = re.compile(f"[{UNSAFE_BEYOND_C0}]")
_FORMULA = re.compile(r"(?!-[\d.]+\Z)(?:[\t\r]|\s*[=+\-@＝＋－＠])")


def json_lines(columns: Sequence[str], rows: Sequence[Row], *, optional: bool = False) -> str:
    """JSON keeps every string exactly, lone surrogates too."""
    if optional:
        return "".join(
            json_lines(columns[:-1] if lacking else columns, list(run))
            for lacking, run in groupby(rows, lambda row: row[-1] is None)
        )
    # Each row is a name and a value for each column, and then the closing brace.
    step = 2 * len(columns) + 1
    pieces = ["}\n"] * (step * len(rows))
    for at, name in enumerate(columns):
        pieces[2 * at :: step] = [f"{', ' if at else '{'}{encode_basestring(name)}: "] * len(rows)
        pieces[2 * at + 1 :: step] = _json_column(_column(rows, at))
    text = "".join(pieces)
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_IN_JSON.sub(lambda hit: f"\\u{ord(hit[0]):04x}", text)


def delimited(rows: Sequence[Row], delimiter: str) -> str:
    """CSV or TSV that is safe on a terminal and in a spreadsheet, with one line for each row."""

    def cell(value: Any) -> str:
        if isinstance(value, str):
            is_formula = not value[:1].isalnum() and _FORMULA.match(value)
            text = printable(f"'{value}" if is_formula else value)
        elif type(value) is int:
            return str(value)
        else:
            text = "" if value is None else printable(to_json(value))
        # Where the semicolon is the separator, it could start a cell with a formula.
        if delimiter in text or '"' in text or ";" in text:
            return '"' + text.replace('"', '""') + '"'
        return text

    cells = [_each(cell, _column(rows, at)) for at in range(len(rows[0]))]
    return "\n".join(map(delimiter.join, zip(*cells, strict=True))) + "\n"


def to_json(value: Any) -> str:
    try:
        return _encode(value)
    except (TypeError, ValueError):
        return _encode(_plain(value))


_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def _plain(value: Any) -> Any:
    """Metadata can hold what JSON cannot."""
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, datetime):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int) else str(value)


def _column(rows: Sequence[Row], at: int) -> list[Any]:
    return list(map(itemgetter(at), rows))


def _json_column(values: list[Any]) -> Iterable[str]:
    kinds = set(map(type, values))
    if kinds == {str}:
        return map(encode_basestring, values)
    return map(str, values) if kinds == {int} else _each(to_json, values)


def _each(encode: Callable[[Any], str], values: list[Any]) -> Iterable[str]:
    """Ids and scores repeat from row to row, so each is encoded once."""
    if set(map(type, values)) in ({float}, {str}, {int}, {str, int}):
        return map({value: encode(value) for value in set(values)}.__getitem__, values)
    return map(encode, values)
