"""The base classes of the file formats."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import xxhash

from neardup_db.errors import InputError
from neardup_db.sources.fields import (
    MISSING,
    content_of,
    field_names,
    id_of,
    look_up,
    match_name,
    meta_of,
    no_such_field,
)
from neardup_db.sources.model import STDIN, DamageError, ReadOptions, Reject, Row, Source
from neardup_db.sources.streams import Text, compressing

Keep = Callable[[int], bool]
_LOOK_AHEAD_ROWS = 1000
_LOOK_AHEAD_BYTES = 16 << 20


class Format(ABC):
    """One open source, which is either read or written again, once."""

    extension: str

    def __init__(self, source: Source, options: ReadOptions, compression: str | None) -> None:
        self.source = source
        self.options = options
        self.compression = compression
        #: The last whole line that was read, in formats that have lines.
        self.line: int | None = None
        #: Records that hold something other than a document.
        self.skipped = 0

    @abstractmethod
    def read(self, after: int) -> Iterator[Row | Reject]:
        """The rows numbered above `after`. Raises DamageError where no more can be read."""

    @abstractmethod
    def write(self, keep: Keep, out: BinaryIO) -> None:
        """Write the source without the rows whose numbers `keep` declines."""

    def made_id(self, number: int | None, content: Any) -> str:
        name = self.source.label
        if self.source.path == STDIN or name.startswith(("/dev/", "/proc/")):
            # Every pipe has the same name, so its rows would replace those of the last one.
            name = f"stdin-{xxhash.xxh3_64_hexdigest(ascii(content).encode())[:12]}"
        return name if number is None else f"{name}:{number}"


@dataclass(slots=True)
class Piece:
    """A piece of a file: a row before its fields are picked, or what lies between rows."""

    line: int | None
    raw: bytes
    value: Any = None
    fault: InputError | None = None
    is_row: bool = True


class Tabular(Format):
    """A format whose rows have named fields."""

    columns_nest = False

    @abstractmethod
    def pieces(self) -> Iterator[Piece]: ...

    def fields(self, piece: Piece) -> Any:
        """The row as a dict of its fields. Raises InputError if it is none."""
        return piece.value

    def read(self, after: int) -> Iterator[Row | Reject]:
        source, options = self.source, self.options
        plain_text = options.content == "text" and len(options.text_fields) == 1
        text_field = options.text_fields[0] if plain_text else MISSING
        pieces = self._parsed_pieces(after) if after else self._checked_pieces()
        for number, piece in enumerate(pieces, after + 1):
            try:
                if piece.fault:
                    raise piece.fault
                fields = piece.value
                if type(content := fields.get(text_field)) is not str:
                    content = content_of(fields, options)
                own_id = id_of(look_up(fields, options.id_field))
                row_id = self.made_id(number, content) if own_id is None else own_id
                meta = meta_of(fields, options) if options.meta_fields else None
            except InputError as fault:
                yield Reject(source, number, piece.line, fault, piece.raw)
            else:
                yield Row(
                    row_id, content, meta, None, source, number, piece.line, own_id is not None
                )

    def find_columns(self, names: tuple[str, ...], line: int | None) -> dict[str, int]:
        """Where each wanted field is among the columns, whose `names` stand on `line`."""
        columns = {}
        try:
            for field in (self.options.id_field, *self.options.required_fields):
                if (at := match_name(field, names)) is None and self.columns_nest:
                    at = match_name(field.partition(".")[0], names)
                if at is not None:
                    columns[field] = at
                elif field in self.options.required_fields:
                    raise no_such_field(field, filter(None, names))
        except InputError as error:
            raise Reject(self.source, None, line, error).error() from None
        return columns

    def _parsed_pieces(self, after: int) -> Iterator[Piece]:
        for piece in islice((piece for piece in self.pieces() if piece.is_row), after, None):
            try:
                piece.value = None if piece.fault else self.fields(piece)
            except InputError as fault:
                piece.fault = fault
            yield piece

    def _checked_pieces(self) -> Iterator[Piece]:
        """Look ahead for each named field, so that a misspelt one is never taken for bad rows."""
        pieces = self._parsed_pieces(0)
        unseen = list(self.options.required_fields)
        ahead: list[Piece] = []
        size = 0
        damage = None
        try:
            for piece in pieces:
                ahead.append(piece)
                size += len(piece.raw)
                if not piece.fault:
                    unseen = [name for name in unseen if not _has(piece.value, name)]
                full = len(ahead) >= _LOOK_AHEAD_ROWS or size >= _LOOK_AHEAD_BYTES
                if not unseen or full or (piece.fault and not piece.raw):
                    break
        except DamageError as error:
            damage = error
        if unseen and (sound := [piece for piece in ahead if not piece.fault]):
            names = chain.from_iterable(field_names(piece.value) for piece in sound)
            raise Reject(self.source, None, sound[0].line, no_such_field(unseen[0], names)).error()
        yield from ahead
        if damage:
            raise damage
        yield from pieces


def _has(fields: dict[str, Any], name: str) -> bool:
    try:
        return look_up(fields, name) is not MISSING
    except InputError:
        return True


class TabularText(Tabular):
    """A tabular format in a text file, whose kept rows are written byte for byte."""

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, text: Text
    ) -> None:
        super().__init__(source, options, compression)
        self.text = text
        self.line = 0

    def kept_pieces(self, keep: Keep) -> Iterator[Piece]:
        number = 0
        for piece in self.pieces():
            number += piece.is_row
            if not piece.is_row or keep(number):
                yield piece

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with compressing(out, self.compression) as file:
            write = self.text.writer(file)
            for piece in self.kept_pieces(keep):
                write(piece.raw)
