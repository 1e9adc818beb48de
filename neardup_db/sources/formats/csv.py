"""CSV and TSV, as programs and spreadsheets save them."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from neardup_db.decoding import decode
from neardup_db.errors import InputError
from neardup_db.sources.annotations import COLUMNS, FORMULA, Annotation, refuse_clash
from neardup_db.sources.fields import ROW_IDS
from neardup_db.sources.formats.base import Piece
from neardup_db.sources.formats.csv_cells import BYTES, Splitter, first_cells
from neardup_db.sources.formats.json import parse_json
from neardup_db.sources.formats.tabular import TabularText
from neardup_db.sources.model import ReadOptions
from neardup_db.sources.paths import plain_name

HEADER_LINES = 50
_DELIMITERS = ",;\t|"
_ROUNDED_ID = re.compile(r"\d([.,]\d{1,15})?[Ee]\+\d\d")
_NEEDS_QUOTES = re.compile(r'["\r\n;,\t]|^ ')


@dataclass(frozen=True, slots=True)
class Header:
    """A row that may name the columns, split at one delimiter. It ends on the line `last`."""

    line: int
    last: int
    delimiter: str
    names: tuple[str, ...]

    def has(self, field: str) -> bool:
        return plain_name(field) in map(plain_name, self.names)


def header_candidates(head: bytes, options: ReadOptions, first: str = ",") -> list[Header]:
    """The rows that start on each of the first lines, split in each way."""
    found = []
    lines = list(map(decode, head.splitlines(keepends=True)[: 2 * HEADER_LINES]))
    for at in range(min(len(lines), HEADER_LINES)):
        for delimiter in options.delimiter or dict.fromkeys(first + _DELIMITERS):
            cells, count = first_cells(lines[at:], delimiter)
            found.append(Header(at + 1, at + count, delimiter, tuple(map(str.strip, cells))))
    return found


def with_features(fields: dict[str, Any], options: ReadOptions) -> dict[str, Any]:
    """For an index of features, a cell spells a list or an object in JSON."""
    for name in options.text_fields if options.content == "features" else ():
        if isinstance(cell := fields.get(name), str) and cell[:1] in "[{":
            fields[name] = parse_json(cell or "[]")
    return fields


class Csv(TabularText):
    """A table with a header. Titles above it, blank rows and repeats of it are no rows."""

    extension = ".csv"
    likely_delimiter = ","

    def pieces(self) -> Iterator[Piece]:
        stream = self.text.stream
        if not stream.head.strip():
            return
        header, lines = self._header, stream.lines(lone_cr=True)
        self._columns = self.find_columns(header.names, header.line)
        above = [line or b"" for line in islice(lines, header.last)]
        titles, names = b"".join(above[: header.line - 1]), b"".join(above[header.line - 1 :])
        self.line = header.last
        yield Piece(1, titles + self._heading(names), is_row=False)
        splitter = Splitter(header.delimiter, len(header.names), header.last, self.warn)
        splitter.learn(stream.head.splitlines(keepends=True)[header.last :])
        names = names.strip()
        for piece in splitter.rows(lines):
            self.line = splitter.line
            # Files that were joined repeat their header.
            if piece.raw.removeprefix(codecs.BOM_UTF8).strip() == names:
                piece.raw, piece.is_row = self._heading(piece.raw), False
            else:
                piece.is_row = bool(piece.fault) or any(map(str.strip, piece.value))
            yield piece

    def fields(self, piece: Piece) -> dict[str, Any]:
        cells: list[str] = piece.value
        width = len(self._header.names)
        if len(cells) != width and (
            len(cells) <= self._last_needed or any(map(str.strip, cells[width:]))
        ):
            raise InputError(
                f"the row has {len(cells)} cells and the header has {width}; a cell with "
                f"{self._header.delimiter!r} or a line break in it must be in double quotes"
            )
        fields: dict[str, Any] = {
            name: self.text.decode(cells[at].encode(BYTES))
            for name, at in self._columns.items()
            if at < len(cells)
        }
        if (name := self.options.id_field) in fields:
            fields[name] = own_id = fields[name].strip()
            if "+" in own_id and _ROUNDED_ID.fullmatch(own_id):
                self.warn(f"a spreadsheet has rounded the ids, as in 1.23457E+18; {ROW_IDS}")
        return with_features(fields, self.options)

    def check_annotatable(self) -> None:
        super().check_annotatable()
        if self.text.stream.head.strip():
            refuse_clash(self.source.label, self._header.names)

    def annotated(self, piece: Piece, annotation: Annotation) -> bytes:
        missing = len(self._header.names) - len(piece.value)
        return self._extended(piece.raw, missing, list(map(self._cell, annotation)))

    def _heading(self, raw: bytes) -> bytes:
        return self._extended(raw, 0, list(map(self._cell, COLUMNS))) if self.annotations else raw

    def _extended(self, raw: bytes, missing: int, cells: list[bytes]) -> bytes:
        """A row with more cells, which stand under their names even if it is short or long."""
        row, delimiter = raw.rstrip(b"\r\n"), self._header.delimiter.encode()
        kept = row + delimiter * missing if missing >= 0 else row.rsplit(delimiter, -missing)[0]
        return delimiter.join((kept, *cells)) + raw[len(row) :]

    def _cell(self, value: str | float | None) -> bytes:
        text = "" if value is None else str(value)
        if isinstance(value, str) and FORMULA.match(text):
            text = f"'{text}"
        if self._header.delimiter in text or _NEEDS_QUOTES.search(text):
            text = '"' + text.replace('"', '""') + '"'
        return self.text.encode(text)

    @cached_property
    def _last_needed(self) -> int:
        """A row may end early, but not before its text, id and metadata."""
        rank = self.options.rank_field
        needed = (self.options.id_field, *self.options.required_fields)
        places = (at for name, at in self._columns.items() if name != rank or name in needed)
        return max(places, default=0)

    @cached_property
    def _header(self) -> Header:
        """The first row with a cell named as the text field; titles may stand above it."""
        options = self.options
        candidates = header_candidates(self.text.stream.head, options, self.likely_delimiter)
        named = [header for header in candidates if any(map(header.has, options.text_fields))]
        if named:
            return min(named, key=lambda header: (header.line, -len(header.names)))
        return max(candidates[:24], key=lambda header: sum(map(bool, header.names)))


class Tsv(Csv):
    extension = ".tsv"
    likely_delimiter = "\t"
