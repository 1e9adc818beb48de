"""Reading the file of `--ignore`: plain text, or what the verb `boilerplate` wrote.

Its content tells which, since `> ignore.txt` is as likely a name for rows as any.
"""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from neardup_db.decoding import codec_of_file, decode_or_refuse, is_binary
from neardup_db.errors import InputError, LimitError
from neardup_db.settings import MAX_IGNORED_CHARACTERS

# JSON may spell a character as two escapes of six bytes.
_MAX_BYTES = 12 * MAX_IGNORED_CHARACTERS
_JSON_START = re.compile(r'\s*\[?\s*\{\s*"(text|documents)"\s*:')
_BETWEEN_ROWS = re.compile(r"(?:[\s\ufeff]|(?:#|//|```).*)*+")
_COUNT = re.compile(r"[\W\d]*(?:e[+-]?\d+)?\s*", re.IGNORECASE)
_LINES_BEFORE_HEADER = 10


def read_passages(path: str | os.PathLike[str]) -> list[str]:
    """The `text` of each row in JSON, CSV or TSV. Any other text file is one passage."""
    suffix = Path(path).suffix.lower()
    try:
        text = _read_text(path)
        if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text, _skip(text, 0)):
            passages = list(_from_json(text))
        else:
            passages = _from_table(text, named=suffix in (".csv", ".tsv"))
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
    return [passage.strip() for passage in passages if passage.strip()]


def _read_text(path: str | os.PathLike[str]) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(error.strerror) from None
    if len(data) > _MAX_BYTES:
        raise LimitError(f"ignore may hold at most {MAX_IGNORED_CHARACTERS:,} characters")
    bom, codec = codec_of_file(data, None)
    try:
        if not codec and is_binary(data):
            raise InputError
        text = data.removeprefix(bom).decode(codec) if codec else decode_or_refuse(data)
    except (InputError, UnicodeError):
        raise InputError("this is not text in a known encoding; save it as UTF-8") from None
    return io.StringIO(text, newline=None).read()


def _skip(text: str, at: int) -> int:
    """The place after any white space, comments and Markdown fences."""
    return found.end() if (found := _BETWEEN_ROWS.match(text, at)) else at


def _from_json(text: str) -> Iterator[str]:
    """Objects one after another, on a line or on several, or in a list."""
    decoder, at = json.JSONDecoder(strict=False), 0
    while (start := _skip(text, at)) < len(text):
        try:
            value, at = decoder.raw_decode(text, start)
            for row in value if isinstance(value, list) else [value]:
                passage = row.get("text") if isinstance(row, dict) else row
                if not isinstance(passage, str):
                    raise ValueError('a row needs a string under "text"')
                yield passage
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno:,}: this is not JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start) + 1
            raise InputError(f"line {line:,}: {error}") from None


def _from_table(text: str, named: bool) -> list[str]:
    """The cells under the header `text`. With no such header, the whole text."""
    lines = io.StringIO(text)
    for number, line in zip(range(1, _LINES_BEFORE_HEADER + 1), lines, strict=False):
        for delimiter in ",;\t|":
            names = [name.strip(' \t\n\xa0"').lower() for name in line.split(delimiter)]
            if "text" in names and (named or "documents" in names):
                return list(_cells(lines, number, delimiter, names))
    if named and text.strip():
        raise InputError("no column is named text")
    return [text]


def _cells(lines: Iterator[str], header: int, delimiter: str, names: list[str]) -> Iterator[str]:
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            cells = dict(zip(names, row, strict=False))
            if [cell.strip().lower() for cell in row] == names:
                continue  # Two files were joined.
            count = cells.get("documents", "")
            if any(row[len(names) :]) or not _COUNT.fullmatch(count):
                raise csv.Error(
                    f"documents must be a number, and a text with {delimiter!r} needs double quotes"
                )
            yield cells.get("text", "")
    except csv.Error as error:
        raise InputError(f"line {header + rows.line_num:,}: {error}") from None
