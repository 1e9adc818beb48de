"""What Parquet and Arrow share: rows from record batches, and batches without some rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np

from neardup_db.arrays import Ints, Ragged
from neardup_db.arrow import plain, ragged
from neardup_db.errors import InputError, LimitError
from neardup_db.extras import require
from neardup_db.sources.annotations import refuse_clash
from neardup_db.sources.formats.base import Keep, Piece
from neardup_db.sources.formats.stretches import InStretches
from neardup_db.sources.model import Block, DamageError, ReadOptions, Source

#: How much is decoded at once.
BATCH_BYTES = 2 << 20
BATCH_ROWS = 8192
_OF_BYTES = ("string", "binary")
# What pyarrow raises for a value that it cannot turn into one of Python's.
_UNREADABLE = (ValueError, OverflowError, KeyError)


class Columnar(InStretches):
    """A format that pyarrow reads as record batches."""

    columns_nest = True
    #: Its name in messages.
    title: str
    #: The Arrow schema of the file.
    schema: Any

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        compression: str | None,
        reach: Callable[[int], None],
    ) -> None:
        super().__init__(source, options, compression)
        self.arrow = require("pyarrow", "parquet", f"Reading {self.title}")
        self.reach = reach

    @abstractmethod
    def batches(self, columns: list[str]) -> Iterator[Any]:
        """These columns, in record batches that are of a bounded size once they are decoded."""

    def stretches(self) -> Iterator[Any]:
        with self.reading():
            names = tuple(self.schema.names)
        self._names = {field: names[at] for field, at in self.find_columns(names, None).items()}
        return self.batches(list(dict.fromkeys(self._names.values())))

    def pieces_in(self, stretch: Any) -> Iterator[Piece]:
        return iter(self._pieces_of(stretch))

    def size_of(self, stretch: Any) -> int:
        return int(stretch.get_total_buffer_size())

    def lift(self, stretch: Any) -> Ragged | None:
        name = self._names.get(self.options.text_fields[0])
        try:
            return self._texts(stretch.column(name)) if name else None
        except _UNREADABLE:
            return None

    def block_in(self, stretch: Any, lifted: Ragged, before: int) -> tuple[Block | None, Any]:
        try:
            others = self._fields(stretch.drop_columns([self._names[self.options.text_fields[0]]]))
        except _UNREADABLE:
            return None, stretch
        block = self.block(lifted, others, before)
        return block, None if block else stretch

    def check_annotatable(self) -> None:
        super().check_annotatable()
        with self.reading():
            refuse_clash(self.source.label, self.schema.names)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            # Not damage, for with more memory the rest of the file could be read.
            raise LimitError(f"{self.source.label}: its next rows do not fit in memory") from None
        except (self.arrow.ArrowException, OSError, UnicodeDecodeError) as error:
            cause = str(error).strip()
            raise DamageError(f"not a readable {self.title} file ({cause})") from None

    def annotated_schema(self, schema: Any) -> Any:
        for name, kind in self.annotations.types.items() if self.annotations else ():
            schema = schema.append(self.arrow.field(name, kind))
        return schema

    def kept(self, batch: Any, before: int, keep: Keep) -> Any:
        """The kept rows of a batch that follows `before` rows, with any annotations."""
        arrow, numbers = self.arrow, range(before + 1, before + len(batch) + 1)
        mask = np.fromiter(map(keep, numbers), bool, len(batch))
        if not mask.all():
            batch = self._filtered(batch, mask)
        if added := self.annotations:
            rows = list(map(added.of, compress(numbers, mask)))
            for at, (name, kind) in enumerate(added.types.items()):
                values: list[Any] = [row[at] for row in rows]
                if kind == "string":
                    values = [each if each is None else _utf8(str(each)) for each in values]
                batch = batch.append_column(name, arrow.array(values, kind))
        return batch

    def _filtered(self, batch: Any, mask: Any) -> Any:
        arrow = self.arrow
        # `arrow.array` would import pandas, which takes longer than most files do.
        bits = arrow.py_buffer(np.packbits(mask, bitorder="little"))
        try:
            return batch.filter(arrow.Array.from_buffers(arrow.bool_(), len(mask), [None, bits]))
        except arrow.ArrowNotImplementedError:
            # Some types, such as string_view, can only be sliced.
            edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
            runs = [batch.slice(start, stop - start) for start, stop in edges.tolist()]
            return arrow.concat_batches(runs or [batch.slice(0, 0)])

    def _texts(self, column: Any) -> Ragged | None:
        """None unless it is a column of strings. Raises ValueError if they are not UTF-8."""
        kind = column.type.value_type if hasattr(column, "dictionary") else column.type
        if str(kind) not in ("string", "large_string", "string_view"):
            return None
        column.validate(full=True)
        if column.type != self.arrow.string() or column.null_count:
            return ragged(plain(column))
        # The common case needs no cast, for which pyarrow would load all its functions.
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
        return Ragged(np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0])

    def _pieces_of(self, batch: Any) -> list[Piece]:
        try:
            return [Piece(None, b"", fields) for fields in self._fields(batch)]
        except _UNREADABLE as error:
            if len(batch) == 1:
                return [Piece(None, b"", fault=InputError(f"a value cannot be read ({error})"))]
        # In halves, so that a bad value spoils no other row.
        half = len(batch) // 2
        return self._pieces_of(batch.slice(0, half)) + self._pieces_of(batch.slice(half))

    def _fields(self, batch: Any) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in range(len(batch))]
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            for fields, value in zip(rows, self._values(column), strict=True):
                fields[name] = value
        return rows

    def _values(self, column: Any) -> list[Any]:
        """A column as Python objects, which are the same whether pandas is installed or not."""
        kind, values = column.type, column
        if "[ns" in str(kind):
            values = column.cast(self._in_microseconds(kind), safe=False)
        if not self.arrow.types.is_timestamp(kind) or kind.unit != "ns":
            return list(values.to_pylist(maps_as_pydicts="strict" if kind.num_fields else None))
        counts = column.cast("int64").to_pylist()
        return list(map(_Nanoseconds.of, values.to_pylist(), counts))

    def _in_microseconds(self, kind: Any) -> Any:
        arrow, types = self.arrow, self.arrow.types
        if getattr(kind, "unit", None) == "ns":
            if types.is_timestamp(kind):
                return arrow.timestamp("us", kind.tz)
            return arrow.time64("us") if types.is_time(kind) else arrow.duration("us")
        if types.is_struct(kind):
            return arrow.struct([each.with_type(self._in_microseconds(each.type)) for each in kind])
        if types.is_map(kind):
            return arrow.map_(kind.key_type, self._in_microseconds(kind.item_type))
        if types.is_dictionary(kind):
            return self._in_microseconds(kind.value_type)
        is_list = hasattr(kind, "value_field")
        return arrow.large_list(self._in_microseconds(kind.value_type)) if is_list else kind


class _Nanoseconds(datetime):
    """A time that is written with the three more digits that `datetime` has no room for."""

    digits = 0

    @classmethod
    def of(cls, time: datetime | None, count: int) -> datetime | None:
        if time is None or not count % 1000:
            return time
        # The cast to microseconds rounded toward 1970.
        time -= timedelta(microseconds=count < 0)
        exact = cls.combine(time.date(), time.timetz())
        exact.digits = count % 1000
        return exact

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        text = super().isoformat(sep, "microseconds")
        return f"{text[:26]}{self.digits:03}{text[26:]}"


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def lengths_of(column: Any) -> Ints:
    """The bytes of each value of a column of texts or binaries, and for another, a guess."""
    kind, stop = str(column.type), column.offset + len(column)
    if not len(column) or kind.removeprefix("large_").removesuffix("_view") not in _OF_BYTES:
        return np.full(len(column), 8, np.int64)
    width = np.int64 if kind.startswith("large_") else np.int32
    if kind.endswith("_view"):
        lengths = np.frombuffer(column.buffers()[1], width, 4 * stop)[::4]
    else:
        lengths = np.diff(np.frombuffer(column.buffers()[1], width, stop + 1))
    return lengths[column.offset :].astype(np.int64)
