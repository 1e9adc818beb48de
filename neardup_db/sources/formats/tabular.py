"""What the formats with named fields share: from a row's fields to a document."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any, BinaryIO

from neardup_db.errors import InputError, LimitError
from neardup_db.sources.annotations import Annotation, refuse_clash
from neardup_db.sources.compression import compressing
from neardup_db.sources.fields import (
    content_of,
    field_names,
    id_of,
    meta_of,
    no_such_field,
    rank_of,
)
from neardup_db.sources.formats.base import Format, Keep, Piece
from neardup_db.sources.model import DamageError, ReadOptions, Reject, Row, Source
from neardup_db.sources.paths import MISSING, first_step, look_up, match_name
from neardup_db.sources.streams import CHUNK, Text

_LOOK_AHEAD_ROWS = 1000
_LOOK_AHEAD_BYTES = 16 << 20
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Tabular(Format):
    """A format whose rows have named fields."""

    #: Whether a path may lead into a column.
    columns_nest = False
    #: Whether a file of one row needs `check_only_row`.
    may_wrap_rows = False
    #: Whether reading is past the look-ahead for misspelt fields.
    is_checked = False

    @abstractmethod
    def pieces(self) -> Iterator[Piece]: ...

    def fields(self, piece: Piece) -> Any:
        """The row as a dict of its fields. Raises InputError if it is none."""
        return piece.value

    def advice(self, fields: dict[str, Any]) -> str:
        """What else to say of a file that lacks a field, and whose first row is this."""
        return ""

    def check_only_row(self, fields: dict[str, Any]) -> None:
        """Warn, or raise InputError, if a file with only this row is unlikely to be meant so."""

    def check_annotatable(self) -> None:
        refuse_clash(self.source.label, self.source.partitions)

    @cached_property
    def partitions(self) -> dict[str, Any]:
        """The named fields that the file's folders give. A file's own column comes first."""
        options, given = self.options, self.source.partitions
        values = {}
        # A folder "id=7" must not give all its rows one id, unless that is asked for.
        for field in (*options.required_fields, options.rank_field):
            if field and (value := look_up(given, field)) is not MISSING:
                values[field] = int(value) if _INTEGER.fullmatch(value or "") else value
        return values

    @property
    def rows_before(self) -> int:
        return self.source.span.rows_before if self.source.span else 0

    def read(self, after: int) -> Iterator[Row | Reject]:
        return self.rows_after(self.pieces(), after)

    def rows_after(self, pieces: Iterator[Piece], after: int) -> Iterator[Row | Reject]:
        """The rows numbered above `after`, from all the pieces of the file or its span."""
        after = max(after, self.rows_before)
        wanted = islice((piece for piece in pieces if piece.is_row), after - self.rows_before, None)
        parsed = map(self.parsed, wanted)
        self.is_checked = after > 0
        return self.rows(parsed if after else self._checked(parsed), after)

    def rows(self, pieces: Iterable[Piece], after: int) -> Iterator[Row | Reject]:
        """A row or a reject for each parsed piece. They follow `after` rows."""
        source, options = self.source, self.options
        plain_text = options.content == "text" and len(options.text_fields) == 1
        text_field = options.text_fields[0] if plain_text else MISSING
        for number, piece in enumerate(pieces, after + 1):
            try:
                if piece.fault:
                    raise piece.fault
                fields = piece.value
                if type(content := fields.get(text_field)) is not str:
                    content = content_of(fields, options)
                own_id = None if options.row_ids else id_of(look_up(fields, options.id_field))
                row_id = self.made_id(number, content) if own_id is None else own_id
                meta = meta_of(fields, options) if options.meta_fields else None
                rank = rank_of(fields, options) if options.rank_field else None
            except InputError as fault:
                yield Reject(source, number, piece.line, fault, piece.raw)
            else:
                has_id = own_id is not None
                yield Row(row_id, content, meta, None, source, number, piece.line, has_id, rank)

    def find_columns(self, names: tuple[str, ...], line: int | None) -> dict[str, int]:
        """Where each wanted field is among the columns, whose `names` stand on `line`."""
        columns, required = {}, self.options.required_fields
        try:
            for field in (*self.options.optional_fields, *required):
                if (at := match_name(field, names)) is None and self.columns_nest:
                    at = match_name(first_step(field)[0], names)
                if at is not None:
                    columns[field] = at
                elif field in required and field not in self.partitions:
                    raise no_such_field(field, filter(None, (*names, *self.source.partitions)))
        except InputError as error:
            raise Reject(self.source, None, line, error).error() from None
        return columns

    def parsed(self, piece: Piece) -> Piece:
        """The piece, with its fields as its value, or with its fault."""
        try:
            if not piece.fault:
                piece.value = self.fields(piece)
                self.add_partitions(piece.value)
        except InputError as fault:
            piece.fault = fault
        except MemoryError:
            piece.fault = LimitError("the row does not fit in memory")
        return piece

    def add_partitions(self, fields: dict[str, Any]) -> None:
        for name, value in self.partitions.items():
            if not _has(fields, name):
                fields[name] = value

    def _checked(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Look ahead for each named field, so that a misspelt one is never taken for bad rows."""
        unseen = list(self.options.required_fields)
        ahead: list[Piece] = []
        size, damage, is_all = 0, None, False
        try:
            for piece in pieces:
                ahead.append(piece)
                size += len(piece.raw)
                if not piece.fault:
                    unseen = [name for name in unseen if not _has_items(piece.value, name)]
                is_known = not unseen and (len(ahead) > 1 or not self.may_wrap_rows)
                is_full = len(ahead) >= _LOOK_AHEAD_ROWS or size >= _LOOK_AHEAD_BYTES
                if is_known or is_full or (piece.fault and not piece.raw):
                    break
            else:
                is_all = True
        except DamageError as error:
            damage = error
        if sound := [piece for piece in ahead if not piece.fault]:
            try:
                self._check_unseen(unseen, [piece.value for piece in sound])
                if is_all and len(ahead) == 1:
                    self.check_only_row(sound[0].value)
            except InputError as error:
                raise Reject(self.source, None, sound[0].line, error).error() from None
        self.is_checked = True
        yield from ahead
        if damage:
            raise damage
        yield from pieces

    def _check_unseen(self, unseen: list[str], rows: list[dict[str, Any]]) -> None:
        for name in unseen:
            if not any(_has(fields, name) for fields in rows):
                names = chain.from_iterable(map(field_names, rows))
                raise no_such_field(name, names, self.advice(rows[0]))
            if "=" in name:
                self.warn(f"{name!r} selects nothing in the first rows")


def _has(fields: dict[str, Any], name: str) -> bool:
    try:
        return look_up(fields, name) is not MISSING
    except InputError:
        return True


def _has_items(fields: dict[str, Any], name: str) -> bool:
    """An empty list does not tell whether a path into its items is spelt right."""
    try:
        return (value := look_up(fields, name)) is not MISSING and value != []
    except InputError:
        return True


class TabularText(Tabular):
    """A tabular format in a text file, whose kept rows are written byte for byte."""

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, text: Text
    ) -> None:
        super().__init__(source, options, compression)
        self.text = text
        self.line = source.span.lines_before if source.span else 0

    @abstractmethod
    def annotated(self, piece: Piece, annotation: Annotation) -> bytes:
        """The bytes of a row with the added columns."""

    def kept_pieces(self, keep: Keep) -> Iterator[Piece]:
        number, annotations = 0, self.annotations
        for piece in self.pieces():
            if not piece.is_row:
                yield piece
            elif keep(number := number + 1):
                if annotations:
                    piece.raw = self.annotated(piece, annotations.of(number))
                yield piece

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with compressing(out, self.compression) as file:
            write = self.text.writer(file)
            some: list[bytes] = []
            size = 0
            try:
                for piece in self.kept_pieces(keep):
                    some.append(piece.raw)
                    if (size := size + len(piece.raw)) >= CHUNK:
                        full, some, size = some, [], 0
                        write(b"".join(full))
            finally:
                write(b"".join(some))
