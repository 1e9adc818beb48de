"""A source as a stream of bytes: opened, decompressed, and recoded to UTF-8."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from neardup_db.decoding import codec_of_file, decode_or_refuse
from neardup_db.errors import InputError, NearDupError
from neardup_db.extras import require
from neardup_db.sources.model import MAX_ROW_BYTES, STDIN, DamageError, Source, too_large

CHUNK = 1 << 20
HEAD = 1 << 16
SUFFIXES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}


@contextmanager
def open_source(source: Source) -> Iterator[BinaryIO]:
    """The bytes of `source` as they are stored."""
    if source.path == STDIN and source.copy is None:
        yield sys.stdin.buffer
        return
    try:
        if source.is_url and source.copy is None:
            files, path = require("fsspec", "remote", "Reading a URL").url_to_fs(source.path)
            file = files.open(path, "rb")
        else:
            file = Path(source.copy or source.path).open("rb")  # noqa: SIM115
    except NearDupError:
        raise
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

    def file(self) -> BinaryIO:
        return io.BufferedReader(_Chunks(iter(self)), HEAD)

    def read_all(self, what: str) -> bytes:
        chunks, size = [], 0
        for chunk in self:
            chunks.append(chunk)
            if (size := size + len(chunk)) > MAX_ROW_BYTES:
                raise too_large(what)
        return b"".join(chunks)

    def lines(self, *, lone_cr: bool = False) -> Iterator[bytes | None]:
        """Lines with their ends; None stands for one over the limit, as soon as that is known."""
        parts: list[bytes] = []
        size = 0
        for chunk in self._uncut_line_ends() if lone_cr else self:
            ends = (b"\n", b"\r") if lone_cr else b"\n"
            for line in chunk.splitlines(keepends=True) if lone_cr else io.BytesIO(chunk):
                whole = line.endswith(ends)
                if whole and not size:
                    yield line
                    continue
                if size + len(line) <= MAX_ROW_BYTES:
                    parts.append(line)
                elif size <= MAX_ROW_BYTES:
                    parts = []
                    yield None
                size += len(line)
                if whole:
                    line, parts, size = b"".join(parts), [], 0
                    if line:
                        yield line
        if parts:
            yield b"".join(parts)

    def _uncut_line_ends(self) -> Iterator[bytes]:
        held = b""
        for chunk in self:
            chunk = held + chunk
            held = b"\r" if chunk.endswith(b"\r") else b""
            yield chunk[: len(chunk) - len(held)]
        yield held


class Text:
    """A stream without its byte-order mark, turned into UTF-8 if its encoding is known."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        #: A codec of None leaves the choice between UTF-8 and Windows-1252 to each row.
        self._bom, self.codec = codec_of_file(stream.head, encoding)
        self._recoded = self.codec not in (None, "utf-8")
        self._strict = bool(encoding)
        stream.skip(len(self._bom))
        self.stream = Stream(_to_utf8(stream, str(self.codec))) if self._recoded else stream

    def decode(self, data: bytes) -> str:
        try:
            return data.decode("utf-8", "surrogatepass" if self._recoded else "strict")
        except UnicodeDecodeError as error:
            if self._strict:
                raise InputError(f"byte 0x{data[error.start]:02x} is not valid UTF-8") from None
        return decode_or_refuse(data)

    def writer(self, out: BinaryIO) -> Callable[[bytes], object]:
        """A function that writes parts of `stream` as they were stored."""
        out.write(self._bom)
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


def chunks_of(file: BinaryIO, reach: Callable[[int], object]) -> Iterator[bytes]:
    """The bytes of `file`. `reach` is told how many have been read so far."""
    position = 0
    while True:
        try:
            chunk = file.read(CHUNK)
        except OSError as error:
            raise DamageError(f"cannot be read: {error.strerror or repr(error)}") from error
        if not chunk:
            return
        reach(position := position + len(chunk))
        yield chunk


def compression_of(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def decompressed(stream: Stream, compression: str) -> Iterator[bytes]:
    file, fault = _open_compressed(stream.file(), compression, "rb")
    try:
        yield from iter(lambda: file.read1(CHUNK), b"")
    except EOFError:
        raise DamageError(f"the {compression} data is truncated") from None
    except (OSError, fault) as error:
        raise DamageError(f"the {compression} data is damaged ({error})") from None


def compressing(out: BinaryIO, compression: str | None) -> AbstractContextManager[BinaryIO]:
    """Writes to `out`, with no time or name in the header, and leaves it open."""
    return _open_compressed(out, compression, "wb")[0] if compression else nullcontext(out)


def _open_compressed(file: BinaryIO, compression: str, mode: Any) -> tuple[Any, type[Exception]]:
    """The file, and what it raises on damage. Some Pythons are built without bz2 or lzma."""
    if compression == "gzip":
        import gzip
        import zlib

        return gzip.GzipFile("", mode, 6, file, mtime=0), zlib.error
    if compression == "bzip2":
        import bz2

        return bz2.BZ2File(file, mode), OSError
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(file, mode), lzma.LZMAError
    module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    zstd = require(module, "zstd", "A zstd file")
    if mode == "wb":
        options = {zstd.CompressionParameter.checksum_flag: 1}
    else:
        # Large public dumps are made with --long=31.
        options = {zstd.DecompressionParameter.window_log_max: 31}
    return zstd.ZstdFile(file, mode, options=options), zstd.ZstdError
