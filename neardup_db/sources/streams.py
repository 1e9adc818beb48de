"""A source as a stream of bytes: opened, decompressed, and recoded to UTF-8."""

import codecs
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, cast

from neardup_db.decoding import codec_of_file, decode, decode_or_refuse
from neardup_db.errors import InputError
from neardup_db.sources.compression import compression_of, decompressed
from neardup_db.sources.formats.names import says_compressed
from neardup_db.sources.model import MAX_ROW_BYTES, STDIN, DamageError, Source, too_large
from neardup_db.sources.remote import open_url

CHUNK = 1 << 20
HEAD = 1 << 16


@contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """The bytes of `source` as they are stored."""
    if source.path == STDIN and source.copy is None:
        yield sys.stdin.buffer
    elif source.is_url and source.copy is None:
        with open_url(source.path, source.size, compressed=says_compressed(source.name)) as remote:
            yield remote
    else:
        try:
            file = Path(source.copy or source.path).open("rb")  # noqa: SIM115
        except OSError as error:
            raise DamageError(f"cannot be opened: {error.strerror or repr(error)}") from error
        with file:
            yield file


class _Chunks(io.RawIOBase):
    """A file that reads from an iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(rest), len(buffer))
        buffer[:size] = rest[:size]
        self._rest = rest[size:]
        return size


class _ChunkFile(io.BufferedReader):
    """`_Chunks` with a buffer."""


class Stream:
    """Non-empty chunks of bytes, whose `head` can be looked at before they are read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._first = b""
        # Rows that lie before the damage are still read.
        self._damage: DamageError | None = None
        try:
            while len(self._first) < HEAD and (chunk := next(chunks, b"")):
                self._first += chunk
        except DamageError as damage:
            if not self._first:
                raise
            self._damage = damage
        self.head = self._first[:HEAD]

    def skip(self, size: int) -> None:
        self._first, self.head = self._first[size:], self.head[size:]

    def __iter__(self) -> Iterator[bytes]:
        if self._first:
            yield self._first
        if self._damage:
            raise self._damage
        yield from self._chunks

    def file(self) -> io.BufferedReader:
        return file_of(iter(self))

    def read_all(self, what: str) -> bytes:
        chunks, size = [], 0
        for chunk in self:
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_ROW_BYTES:
                raise too_large(what)
        return b"".join(chunks)

    def lines(self, *, lone_cr: bool = False) -> Iterator[bytes | None]:
        """Lines with their ends; None stands for one over the limit, as soon as that is known."""
        for stretch in self.whole_lines(lone_cr=lone_cr):
            yield from lines_in(stretch, lone_cr=lone_cr)

    def whole_lines(self, *, lone_cr: bool = False) -> Iterator[bytes | None]:
        """As `lines`, but all the lines that end in one chunk come together."""
        parts: list[bytes] = []
        size = 0
        for chunk in self._uncut_line_ends() if lone_cr else self:
            ends = [at for mark in (b"\n", b"\r")[: 1 + lone_cr] if (at := chunk.find(mark)) >= 0]
            first = min(ends) + 1 + chunk.startswith(b"\r\n", min(ends)) if ends else len(chunk)
            if size <= MAX_ROW_BYTES < size + first:
                parts = []
                yield None
            size += first
            if ends:
                last = max(chunk.rfind(b"\n"), chunk.rfind(b"\r") if lone_cr else -1) + 1
                stretch = b"".join(
                    (*parts, memoryview(chunk)[first * (size > MAX_ROW_BYTES) : last])
                )
                parts, size = [chunk[last:]], len(chunk) - last
                if stretch:
                    yield stretch
            elif size <= MAX_ROW_BYTES:
                parts.append(chunk)
        if any(parts):
            yield b"".join(parts)

    def _uncut_line_ends(self) -> Iterator[bytes]:
        held = b""
        for chunk in self:
            chunk = held + chunk
            held = b"\r" if chunk.endswith(b"\r") else b""
            yield chunk[: len(chunk) - len(held)]
        yield held


def lines_in(stretch: bytes | None, *, lone_cr: bool) -> Iterable[bytes | None]:
    if stretch is None:
        return [None]
    return stretch.splitlines(keepends=True) if lone_cr else io.BytesIO(stretch)


class Text:
    """A stream without its byte-order mark, turned into UTF-8 if its encoding is known."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        #: A codec of None leaves the choice between UTF-8 and Windows-1252 to each row.
        self.bom, self.codec = codec_of_file(stream.head, encoding)
        self._recoded = self.codec not in (None, "utf-8")
        self._strict = bool(encoding)
        stream.skip(len(self.bom))
        self.stream = Stream(_to_utf8(stream, str(self.codec))) if self._recoded else stream

    def decode(self, data: bytes) -> str:
        try:
            return data.decode("utf-8", "surrogatepass" if self._recoded else "strict")
        except UnicodeDecodeError as error:
            if self._strict:
                raise InputError(f"byte 0x{data[error.start]:02x} is not valid UTF-8") from None
        return decode_or_refuse(data)

    def encode(self, text: str) -> bytes:
        """New text as `stream` would hold it. What the file's encoding lacks is escaped."""
        if self._recoded:
            return text.encode(str(self.codec), "backslashreplace").decode(str(self.codec)).encode()
        return text.encode("utf-8" if self._is_utf8 else "cp1252", "backslashreplace")

    @cached_property
    def _is_utf8(self) -> bool:
        head = self.stream.head
        return bool(self.codec) or decode(head) == head.decode(errors="replace")

    def writer(self, out: BinaryIO) -> Callable[[bytes], object]:
        """A function that writes parts of `stream` as they were stored."""
        out.write(self.bom)
        if not self._recoded:
            return out.write
        return lambda data: out.write(self.decode(data).encode(str(self.codec), "surrogatepass"))


def _to_utf8(stream: Stream, codec: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(stream, codec, "surrogatepass"):
            yield text.encode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        if sound := error.object[: error.start].decode(codec, "ignore"):
            yield sound.encode()
        raise DamageError(f"the text is not valid {codec} ({error.reason})") from None


def chunks_of(
    file: BinaryIO, reach: Callable[[int], object], size: int = sys.maxsize
) -> Iterator[bytes]:
    """The next `size` bytes of `file`, or all. `reach` is told how many have been read so far."""
    position = 0
    # A full read would lose the bytes that it had gathered before it met damage.
    read = file.read1 if isinstance(file, _ChunkFile) else file.read
    while True:
        try:
            chunk = read(min(CHUNK, size - position))
        except OSError as error:
            raise DamageError(f"cannot be read: {error.strerror or repr(error)}") from error
        if not chunk:
            return
        reach(position := position + len(chunk))
        yield chunk


def file_of(chunks: Iterator[bytes]) -> io.BufferedReader:
    return _ChunkFile(_Chunks(chunks), HEAD)


def unpacked(stream: Stream) -> tuple[Stream, str | None]:
    """The stream without its compression, and which that was."""
    if compression := compression_of(stream.head):
        stream = Stream(decompressed(stream.file(), compression))
    return stream, compression


@contextmanager
def spooled(chunks: Iterable[bytes]) -> Iterator[BinaryIO]:
    """A file that can seek. It moves from memory to the temporary folder as it grows."""
    import tempfile

    with tempfile.SpooledTemporaryFile(8 * CHUNK) as file:
        for chunk in chunks:
            file.write(chunk)
        file.seek(0)
        yield cast(BinaryIO, file)
