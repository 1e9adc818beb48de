"""Arrow's own files and streams, which Feather and Hugging Face's `save_to_disk` write."""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from neardup_db.sources.compression import compressing
from neardup_db.sources.formats.base import Keep
from neardup_db.sources.formats.columnar import BATCH_BYTES, BATCH_ROWS, Columnar, lengths_of
from neardup_db.sources.model import DamageError, NoDocumentsError, ReadOptions, Source

FILE_START, STREAM_START = b"ARROW1\0\0", b"\xff\xff\xff\xff"
_CODECS = {b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}


class Arrow(Columnar):
    """An Arrow IPC file or stream. Its copy is of the same kind, with the same schema."""

    extension = ".arrow"
    title = "Arrow"

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        compression: str | None,
        file: BinaryIO,
        reach: Callable[[int], None],
    ) -> None:
        super().__init__(source, options, compression, reach)
        self._size = file.seek(0, io.SEEK_END)
        self._file = _Bounded(file, self._size)
        file.seek(0)
        if (start := file.read(len(FILE_START))).startswith(b"FEA1"):
            raise NoDocumentsError("a Feather file of version 1; pyarrow can save it as version 2")
        self._is_file = start == FILE_START
        with self.reading():
            self.schema = self._open().schema

    def batches(self, columns: list[str]) -> Iterator[Any]:
        for whole in self._stored_batches():
            batch = whole.select(columns)
            with self.reading():
                batch.validate(full=True)
            size = sum(map(self._decoded_bytes, batch.columns))
            step = max(min(BATCH_BYTES * len(batch) // max(size, 1), BATCH_ROWS), 1)
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))

    def write(self, keep: Keep, out: BinaryIO) -> None:
        ipc, done = self.arrow.ipc, 0
        schema = self.annotated_schema(self.schema)
        options = ipc.IpcWriteOptions(compression=self._codec(), emit_dictionary_deltas=True)
        new = ipc.new_file if self._is_file else ipc.new_stream
        with (
            compressing(out, self.compression) as file,
            new(file, schema, options=options) as writer,
        ):
            is_empty = True
            for batch in self._stored_batches():
                with self.reading():
                    batch.validate(full=True)
                if len(kept := self.kept(batch, done, keep)):
                    writer.write_batch(kept)
                    is_empty = False
                done += len(batch)
            # `datasets` cannot join a shard that has no batch at all to the others.
            if is_empty and done:
                writer.write_batch(kept)

    def _open(self) -> Any:
        self._file.seek(0)
        ipc = self.arrow.ipc
        return ipc.open_file(self._file) if self._is_file else ipc.open_stream(self._file)

    def _stored_batches(self) -> Iterator[Any]:
        with self.reading():
            reader = self._open()
            stored = (
                map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader
            )
            for batch in stored:
                yield batch
                self.reach((self.source.size or 0) * self._file.tell() // self._size)
        if not self._is_file and self._file.read(1):
            raise DamageError("there is more after the end of the Arrow stream")

    def _decoded_bytes(self, column: Any) -> int:
        """At most. A dictionary or a view can repeat a large value many times."""
        kind = column.type
        if hasattr(column, "dictionary") and not kind.value_type.num_fields:
            return int(len(column) * lengths_of(column.dictionary).max(initial=0))
        if self.arrow.types.is_struct(kind):
            return sum(map(self._decoded_bytes, column.flatten()))
        if kind.num_fields and hasattr(column, "values"):
            return self._decoded_bytes(column.values) + 8 * len(column)
        return int(lengths_of(column).sum())

    def _codec(self) -> str | None:
        """pyarrow does not tell it, but each compressed buffer starts with its size and a mark."""
        self._file.seek(0)
        start = self._file.read(1 << 10).find(STREAM_START) if self._is_file else 0
        self._file.seek(max(start, 0))
        with suppress(self.arrow.ArrowException, OSError):
            for message in self.arrow.ipc.MessageReader.open_stream(self._file):
                if message.type != "schema" and message.body.size:
                    return _CODECS.get(message.body[8:12].to_pybytes())
        return None


class _Bounded(io.RawIOBase):
    """A file that sets no memory aside for bytes past its end, which a damaged size asks for."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._size = file, size

    def read(self, size: int = -1) -> bytes:
        return self._file.read(min(size, max(self._size - self._file.tell(), 0)))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
