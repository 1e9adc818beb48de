"""What the formats have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

import xxhash

from neardup_db.errors import InputError
from neardup_db.sources.encoding import Text
from neardup_db.sources.fields import (
    MISSING,
    content_of,
    field_names,
    id_of,
    look_up,
    meta_of,
    no_such_field,
)
from neardup_db.sources.model import STDIN, DamageError, ReadOptions, Reject, Row, Source
from neardup_db.sources.streams import compressing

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
class Record:
    """A row before its fields are picked, or with `is_row` false, what lies between rows."""

    line: int | None
    raw: bytes
    value: Any = None
    fault: InputError | None = None
    is_row: bool = True


class Table(Format):
    """A format whose rows have named fields."""

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    @abstractmethod
    def fields(self, record: Record) -> dict[str, Any]: ...

    def read(self, after: int) -> Iterator[Row | Reject]:
        source, options = self.source, self.options
        plain_text = options.content == "text" and len(options.text_fields) == 1
        text_field = options.text_fields[0] if plain_text else MISSING
        records = self._parsed_records(after) if after else self._checked_records()
        for number, record in enumerate(records, after + 1):
            try:
                if record.fault:
                    raise record.fault
                fields = record.value
                if type(content := fields.get(text_field)) is not str:
                    content = content_of(fields, options)
                own_id = id_of(look_up(fields, options.id_field))
                row_id = self.made_id(number, content) if own_id is None else own_id
                meta = meta_of(fields, options) if options.meta_fields else None
            except InputError as fault:
                yield Reject(source, number, record.line, fault, record.raw)
            else:
                yield Row(
                    row_id, content, meta, None, source, number, record.line, own_id is not None
                )

    def _parsed_records(self, after: int) -> Iterator[Record]:
        for record in islice((record for record in self.records() if record.is_row), after, None):
            try:
                record.value = None if record.fault else self.fields(record)
            except InputError as fault:
                record.fault = fault
            yield record

    def _checked_records(self) -> Iterator[Record]:
        """Look ahead for each named field, so that a misspelt one is never taken for bad rows."""
        records = self._parsed_records(0)
        unseen = list(self.options.required_fields)
        ahead: list[Record] = []
        size = 0
        damage = None
        try:
            for record in records:
                ahead.append(record)
                size += len(record.raw)
                if not record.fault:
                    unseen = [name for name in unseen if not _has(record.value, name)]
                full = len(ahead) >= _LOOK_AHEAD_ROWS or size >= _LOOK_AHEAD_BYTES
                if not unseen or full or (record.fault and not record.raw):
                    break
        except DamageError as error:
            damage = error
        if unseen and (sound := [record for record in ahead if not record.fault]):
            names = chain.from_iterable(field_names(record.value) for record in sound)
            raise Reject(self.source, None, sound[0].line, no_such_field(unseen[0], names)).error()
        yield from ahead
        if damage:
            raise damage
        yield from records


def _has(fields: dict[str, Any], name: str) -> bool:
    try:
        return look_up(fields, name) is not MISSING
    except InputError:
        return True


class TextTable(Table):
    """A table in a text file, whose kept rows are written byte for byte."""

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, text: Text
    ) -> None:
        super().__init__(source, options, compression)
        self.text = text
        self.line = 0

    def kept_records(self, keep: Keep) -> Iterator[Record]:
        number = 0
        for record in self.records():
            number += record.is_row
            if not record.is_row or keep(number):
                yield record

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with compressing(out, self.compression) as file:
            write = self.text.writer(file)
            for record in self.kept_records(keep):
                write(record.raw)
