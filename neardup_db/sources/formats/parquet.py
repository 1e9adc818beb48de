"""Parquet, through pyarrow."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any, BinaryIO

from neardup_db.extras import require
from neardup_db.sources.ahead import read_ahead
from neardup_db.sources.formats.base import Keep
from neardup_db.sources.formats.columnar import BATCH_BYTES, BATCH_ROWS, Columnar, lengths_of
from neardup_db.sources.formats.parquet_footer import Footer
from neardup_db.sources.model import DamageError, ReadOptions, Source, Span

_ROW_GROUP_BYTES = 32 << 20
# The most that a batch could hold, if every value in it were the longest of its dictionary.
_WORST_BYTES = 128 << 20
_PREFIXED_ROWS = 64
_ARROW_SCHEMA = b"ARROW:schema"
# These would hide added columns from Spark and Avro, which do as well without them.
_OTHER_SCHEMAS = (b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema")


class Parquet(Columnar):
    """A Parquet file. Its copy has the same schema, down to the physical types, and metadata."""

    extension = ".parquet"
    title = "Parquet"

    def __init__(
        self, source: Source, options: ReadOptions, file: BinaryIO, reach: Callable[[int], None]
    ) -> None:
        super().__init__(source, options, None, reach)
        self._parquet = require("pyarrow.parquet", "parquet", "Reading Parquet")
        self._file = file
        with self.reading():
            opened = self._open(None)
            self._metadata, self.schema = opened.metadata, opened.schema_arrow

    def batches(self, columns: list[str]) -> Iterator[Any]:
        with self.reading():
            reader = self._open(self._metadata).reader
        leaves = [at for at, path in enumerate(reader.column_paths) if path[0] in columns]
        return self._batches(reader, leaves)

    def spans(self, size: int) -> list[Span]:
        groups = list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))
        scale = (self.source.size or 0) / max(sum(group.total_byte_size for group in groups), 1)
        spans: list[Span] = []
        start = before = rows = stored = 0
        for stop, group in enumerate(groups, 1):
            rows, stored = rows + group.num_rows, stored + int(group.total_byte_size * scale)
            if (is_last := stop == len(groups)) or stored >= size:
                spans.append(Span(start, stop, before, 0, is_last, stored))
                start, before, stored = stop, rows, 0
        return spans

    def write(self, keep: Keep, out: BinaryIO) -> None:
        original = Footer.of(self._file)
        # The categories of such a column, and their order, are only in its dictionary.
        leaves = [leaf for field in self.schema for leaf in _leaf_types(field.type)]
        categories = [at for at, kind in enumerate(leaves) if hasattr(kind, "index_type")]
        with self.reading():
            self._metadata = self._parquet.read_metadata(io.BytesIO(original.physical()))
            opened = self._open(self._metadata, read_dictionary=categories)
        schema = self.annotated_schema(opened.schema_arrow)
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        ends = set(accumulate(group.num_rows for group in groups))
        sink = _Sink(out)
        writer = self._parquet.ParquetWriter(
            sink, schema, compression=original.codec, store_schema=False, write_page_checksum=True
        )
        group: list[Any] = []
        done = size = 0
        try:
            for batch in self._batches(opened.reader, list(range(self._metadata.num_columns))):
                if len(kept := self.kept(batch, done, keep)):
                    group.append(kept)
                    size += kept.nbytes
                done += len(batch)
                if size >= _ROW_GROUP_BYTES or (group and done in ends):
                    full, group, size = group, [], 0
                    writer.write_table(self.arrow.Table.from_batches(full))
        finally:
            try:
                if group:
                    writer.write_table(self.arrow.Table.from_batches(group))
            finally:
                sink.out = end = io.BytesIO()
                writer.close()
            out.write(self._restored(end, original))

    def _restored(self, end: io.BytesIO, original: Footer) -> bytes:
        """The end of the written file, with the schema and metadata of the original."""
        footer, values = Footer.of(end), original.key_values
        footer.take_schema(original, len(self.annotations.types) if self.annotations else 0)
        if self.annotations:
            values = {key: value for key, value in values.items() if key not in _OTHER_SCHEMAS}
            if stored := values.get(_ARROW_SCHEMA):
                schema = self.arrow.ipc.read_schema(self.arrow.py_buffer(base64.b64decode(stored)))
                values[_ARROW_SCHEMA] = base64.b64encode(self.annotated_schema(schema).serialize())
        footer.key_values = values
        data = end.getvalue()
        return data[: -8 - int.from_bytes(data[-8:-4], "little")] + footer.tail()

    def _open(self, metadata: Any, **options: Any) -> Any:
        return self._parquet.ParquetFile(
            self._file,
            metadata=metadata,
            buffer_size=1 << 20,
            pre_buffer=False,
            page_checksum_verification=True,
            # In nanoseconds, dates after 2262 overflow.
            coerce_int96_timestamp_unit="us",
            **options,
        )

    def _batches(self, reader: Any, leaves: list[int]) -> Iterator[Any]:
        done, total = 0, self._metadata.num_rows
        for batch in read_ahead(self._decoded(reader, leaves), self.size_of):
            yield batch
            done += len(batch)
            self.reach((self.source.size or 0) * done // max(total, done))

    def _decoded(self, reader: Any, leaves: list[int]) -> Iterator[Any]:
        metadata, span = self._metadata, self.source.span
        with self.reading():
            schema = metadata.schema
            texts = [at for at in leaves if schema.column(at).physical_type == "BYTE_ARRAY"]
            dictionaries = self._open(metadata, read_dictionary=texts).reader
            for group in range(span.start, span.stop) if span else range(metadata.num_row_groups):
                if not (left := metadata.row_group(group).num_rows):
                    continue
                start = partial(reader.iter_batches, 1, [group], leaves, use_threads=False)
                size = partial(self._most_rows, dictionaries, group, leaves)
                for batch in filter(len, self._up_to_damage(reader, start, size)):
                    left -= len(batch)
                    yield batch
                if left:
                    raise DamageError(f"row group {group} does not have the rows that it states")

    def _up_to_damage(
        self, reader: Any, start: Callable[[], Iterator[Any]], most_rows: Callable[[], int]
    ) -> Iterator[Any]:
        """A row group's batches. Damage is met at the same row whatever their size."""
        sizes: list[int] = []
        most = 0
        try:
            # One row comes first, as pyarrow aborts if asked about a damaged chunk not yet read.
            for batch in start():
                most = most or most_rows()
                fitting = BATCH_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
                reader.set_batch_size(max(min(fitting, most), 1))
                sizes.append(len(batch))
                yield batch
        except (self.arrow.ArrowException, OSError):
            again = start()
            for size in sizes:
                reader.set_batch_size(size)
                next(again)
            reader.set_batch_size(1)
            yield from again

    def _most_rows(self, dictionaries: Any, group: int, leaves: list[int]) -> int:
        """How many rows are safe to decode at once, though one large value fills them all."""
        about, stored, worst = self._metadata.row_group(group), 1, 1
        for leaf in leaves:
            chunk = about.column(leaf)
            stored += chunk.total_uncompressed_size
            longest = max(self._metadata.schema.column(leaf).length, 8)
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                longest = min(chunk.total_uncompressed_size, _WORST_BYTES // _PREFIXED_ROWS)
            elif chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in str(chunk.encodings):
                longest = chunk.total_uncompressed_size
                if longest * chunk.num_values > _WORST_BYTES:
                    with suppress(self.arrow.ArrowException, OSError, StopIteration):
                        first = next(dictionaries.iter_batches(1, [group], [leaf], False))
                        longest = self._longest(first.column(0))
            worst += longest * chunk.num_values
        rows = about.num_rows
        return int(
            max(min(BATCH_BYTES * rows // stored, _WORST_BYTES * rows // worst, BATCH_ROWS), 1)
        )

    def _longest(self, column: Any) -> int:
        """The length of the longest value in the dictionary of a column with one leaf."""
        while not hasattr(column, "dictionary"):
            if not column.type.num_fields:
                return int(column.nbytes)
            column = column.values if hasattr(column, "values") else column.field(0)
        return int(lengths_of(column.dictionary).max(initial=0))


def _leaf_types(kind: Any) -> list[Any]:
    kind = getattr(kind, "storage_type", kind)
    inner = [leaf for at in range(kind.num_fields) for leaf in _leaf_types(kind.field(at).type)]
    return inner or [kind]


class _Sink(io.RawIOBase):
    """A file for pyarrow, whose last writes can be sent elsewhere."""

    def __init__(self, out: BinaryIO) -> None:
        self.out = out

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self.out.write(data)
