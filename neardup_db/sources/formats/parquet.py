"""Parquet, through pyarrow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.sources.formats.base import Keep, Piece, Tabular
from neardup_db.sources.model import DamageError, ReadOptions, Source

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 2048
_ROW_GROUP_BYTES = 32 << 20
_CODECS = {"UNCOMPRESSED": "none", "LZ4_RAW": "lz4", "LZO": "snappy", "UNKNOWN": "lz4"}


class Parquet(Tabular):
    extension = ".parquet"
    columns_nest = True

    def __init__(
        self, source: Source, options: ReadOptions, file: BinaryIO, reach: Callable[[int], None]
    ) -> None:
        super().__init__(source, options, None)
        self._arrow = require("pyarrow", "parquet", "A Parquet file")
        self._parquet = require("pyarrow.parquet", "parquet", "A Parquet file")
        self._reach = reach
        with self._reading():
            self._file = self._parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)

    def pieces(self) -> Iterator[Piece]:
        names, done = tuple(self._file.schema_arrow.names), 0
        columns = dict.fromkeys(names[at] for at in self.find_columns(names, None).values())
        for batch in self._batches(list(columns)):
            yield from _pieces_of(batch)
            done += len(batch)
            self._reach((self.source.size or 0) * done // self._file.metadata.num_rows)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        schema, metadata = self._file.schema_arrow, self._file.metadata
        codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else "snappy"
        writer = self._parquet.ParquetWriter(out, schema, compression=_CODECS.get(codec, codec))
        group: list[Any] = []
        done = size = 0
        with writer:
            try:
                for batch in self._batches(None):
                    mask = [keep(done + at + 1) for at in range(len(batch))]
                    done += len(batch)
                    if any(mask):
                        group.append(batch.filter(self._arrow.array(mask)))
                        size += group[-1].nbytes
                    if size >= _ROW_GROUP_BYTES:
                        full, group, size = group, [], 0
                        writer.write_table(self._arrow.Table.from_batches(full))
            finally:
                if group:
                    writer.write_table(self._arrow.Table.from_batches(group))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (self._arrow.ArrowException, OSError) as error:
            raise DamageError(f"not a readable Parquet file ({str(error).strip()})") from None

    def _batches(self, columns: list[str] | None) -> Iterator[Any]:
        for group in range(self._file.num_row_groups):
            about = self._file.metadata.row_group(group)
            rows = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
            rows = min(max(rows, 1), _BATCH_ROWS)
            with self._reading():
                yield from self._file.iter_batches(rows, [group], columns, use_threads=False)


def _pieces_of(batch: Any) -> list[Piece]:
    try:
        return [Piece(None, b"", fields) for fields in batch.to_pylist(maps_as_pydicts="strict")]
    except (ValueError, OverflowError, KeyError) as error:
        if len(batch) == 1:
            return [Piece(None, b"", fault=InputError(f"a value cannot be read ({error})"))]
    # One row at a time, so that a bad value spoils no other row.
    return [piece for at in range(len(batch)) for piece in _pieces_of(batch.slice(at, 1))]
