"""CSV and TSV, as programs and spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from neardup_db.decoding import decode
from neardup_db.errors import InputError
from neardup_db.sources.fields import plain_name
from neardup_db.sources.formats.base import Piece, TabularText
from neardup_db.sources.formats.json import parse_json
from neardup_db.sources.model import MAX_ROW_BYTES, ReadOptions, too_large

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50
# Each byte is one character in this codec, so cells are split before the encoding matters.
_BYTES = "latin-1"


@dataclass(frozen=True, slots=True)
class Header:
    """A line that may name the columns, split at one delimiter."""

    line: int
    delimiter: str
    names: tuple[str, ...]

    def has(self, field: str) -> bool:
        return plain_name(field) in map(plain_name, self.names)


def header_candidates(head: bytes, options: ReadOptions, first: str = ",") -> list[Header]:
    """Each of the first lines, split in each way."""
    found = []
    for line, raw in enumerate(head.splitlines()[:_HEADER_LINES], 1):
        text = decode(raw)
        for delimiter in options.delimiter or dict.fromkeys(first + _DELIMITERS):
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            found.append(Header(line, delimiter, tuple(cell.strip() for cell in cells)))
    return found


class _Lines(Iterator[str]):
    """The lines that the csv module reads. It remembers those taken, and can take them back."""

    def __init__(self, lines: Iterator[bytes | None]) -> None:
        self._lines = lines
        self._returned: deque[bytes] = deque()
        self.taken: list[bytes] = []
        self._size = 0

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        if line is None:
            self.taken.append(b"")
            raise too_large()
        self.taken.append(line)
        self._size += len(line)
        if self._size > MAX_ROW_BYTES:
            raise csv.Error("unexpected end of data")
        return line.decode(_BYTES)

    def start_row(self) -> None:
        self.taken, self._size = [], 0

    def return_all_but_first(self) -> None:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


class Csv(TabularText):
    extension = ".csv"
    likely_delimiter = ","

    def pieces(self) -> Iterator[Piece]:
        if not self.text.stream.head.strip():
            return
        if csv.field_size_limit() < MAX_ROW_BYTES:
            csv.field_size_limit(MAX_ROW_BYTES)
        self._header = header = self._find_header()
        self._columns = self.find_columns(header.names, header.line)
        lines = _Lines(self.text.stream.lines(lone_cr=True))
        for _ in range(header.line):
            next(lines)
        self.line = line = header.line
        header_line = lines.taken[-1].strip()
        yield Piece(1, b"".join(lines.taken), is_row=False)
        rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        while True:
            lines.start_row()
            cells: list[str] = []
            fault = None
            try:
                cells = next(rows)
            except StopIteration:
                return
            except InputError as error:
                fault = error
            except csv.Error as error:
                # A stray quote must not swallow the rows after it.
                lines.return_all_but_first()
                literal = lines.taken[0].decode(_BYTES).rstrip("\r\n").split("\t")
                # Many programs write TSV with no quoting at all.
                if header.delimiter == "\t" and len(literal) == len(header.names):
                    cells = literal
                else:
                    fault = _quoting_fault(error)
            raw = b"".join(lines.taken)
            # Files that were joined repeat their header.
            repeated = raw.removeprefix(b"\xef\xbb\xbf").strip() == header_line
            is_row = bool(fault) or (any(map(str.strip, cells)) and not repeated)
            first, line = line + 1, line + len(lines.taken)
            self.line = line
            yield Piece(first, raw, cells, fault, is_row)

    def fields(self, piece: Piece) -> dict[str, Any]:
        cells: list[str] = piece.value
        width = len(self._header.names)
        if len(cells) != width and (
            len(cells) <= max(self._columns.values()) or any(map(str.strip, cells[width:]))
        ):
            raise InputError(
                f"the row has {len(cells)} cells and the header has {width}; a cell with "
                f"{self._header.delimiter!r} or a line break in it must be in double quotes"
            )
        fields: dict[str, Any] = {
            name: self.text.decode(cells[at].encode(_BYTES)) for name, at in self._columns.items()
        }
        if self.options.id_field in fields:
            fields[self.options.id_field] = fields[self.options.id_field].strip()
        if self.options.content == "features":
            for name in self.options.text_fields:
                if not fields[name] or fields[name].startswith(("[", "{")):
                    fields[name] = parse_json(fields[name] or "[]")
        return fields

    def _find_header(self) -> Header:
        """The first line with a cell named as the text field; titles may stand above it."""
        options = self.options
        candidates = header_candidates(self.text.stream.head, options, self.likely_delimiter)
        named = [header for header in candidates if any(map(header.has, options.text_fields))]
        if named:
            return min(named, key=lambda header: (header.line, -len(header.names)))
        return max(candidates[:24], key=lambda header: sum(map(bool, header.names)))


class Tsv(Csv):
    extension = ".tsv"
    likely_delimiter = "\t"


def _quoting_fault(error: csv.Error) -> InputError:
    if "end of data" in str(error):
        return InputError("a double quote opens a cell and is never closed")
    return InputError('a quoted cell goes on after its closing quote; write a quote in it as ""')
