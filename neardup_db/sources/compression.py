"""gzip, bzip2, xz and zstd. Modules load late, as some Pythons are built without bz2 or lzma."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO

from neardup_db.extras import require
from neardup_db.sources.model import DamageError

SUFFIXES = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_MAGIC = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
}
_STEP_IN, _STEP_OUT = 1 << 16, 1 << 20
# The skippable frame in which a .warc.zst holds its dictionary.
_DICTIONARY_FRAME = b"\x5d\x2a\x4d\x18"
_DICTIONARY = b"\x37\xa4\x30\xec"
_MAX_DICTIONARY_BYTES = 32 << 20


class TruncatedError(DamageError):
    """Compressed data ends too early."""


def compression_of(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if magic.match(head)), None)


def decompressed(file: BufferedReader, compression: str) -> Iterator[bytes]:
    """The content of all the streams in `file`, in chunks that are not empty."""
    fault: type[Exception]
    if compression == "gzip":
        import gzip
        import zlib

        chunks, fault = iter(partial(gzip.GzipFile(fileobj=file).read1, _STEP_OUT), b""), zlib.error
    elif compression == "bzip2":
        import bz2

        chunks, fault = _each_stream(file, bz2.BZ2Decompressor), OSError
    elif compression == "xz":
        import lzma

        chunks, fault = _each_stream(file, lzma.LZMADecompressor), lzma.LZMAError
    else:
        chunks, fault = _zstd_frames(file), _zstd().ZstdError
    try:
        yield from chunks
    except EOFError:
        raise TruncatedError(f"the {compression} data is truncated") from None
    except (OSError, fault) as error:
        raise DamageError(f"the {compression} data is damaged ({error})") from None


def _each_stream(
    file: BufferedReader, start: Callable[[], Any], data: bytes = b""
) -> Iterator[bytes]:
    """The standard library's files take padding, or damage in a later stream, for the end."""
    while data or (data := file.read1(_STEP_IN)):
        if not (data := data.lstrip(b"\0")):
            continue
        stream = start()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read1(_STEP_IN)):
                raise EOFError
            chunk, data = stream.decompress(data, _STEP_OUT), b""
            if chunk:
                yield chunk
        data = stream.unused_data


def _zstd_frames(file: BufferedReader) -> Iterator[bytes]:
    zstd, dictionary, head = _zstd(), None, file.read(8)
    # Large public dumps are made with --long=31.
    start = partial(zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: 31})
    size = int.from_bytes(head[4:], "little")
    if head.startswith(_DICTIONARY_FRAME) and size <= _MAX_DICTIONARY_BYTES:
        head += (content := file.read(size))
        if compression_of(content) == "zstd":
            content = start().decompress(content, _MAX_DICTIONARY_BYTES)
        if content.startswith(_DICTIONARY):
            dictionary = zstd.ZstdDict(content)
    yield from _each_stream(file, partial(start, dictionary), head)


def compressing(out: BinaryIO, compression: str | None) -> AbstractContextManager[Any]:
    """Writes to `out`, with no time or name in the header, and leaves it open."""
    if compression is None:
        return nullcontext(out)
    if compression == "gzip":
        import gzip

        return gzip.GzipFile("", "wb", 6, out, mtime=0)
    if compression == "bzip2":
        import bz2

        return bz2.BZ2File(out, "wb")
    if compression == "xz":
        import lzma

        return lzma.LZMAFile(out, "wb")
    file: AbstractContextManager[Any] = _zstd().ZstdFile(out, "wb", options=_with_checksum())
    return file


def compressed(data: bytes, compression: str | None) -> bytes:
    """One whole stream. Unlike a frame that is streamed, one of zstd states its content's size."""
    if compression == "zstd":
        return bytes(_zstd().compress(data, options=_with_checksum()))
    with compressing(out := BytesIO(), compression) as file:
        file.write(data)
    return out.getvalue()


def _zstd() -> Any:
    module = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return require(module, "zstd", "A zstd file")


def _with_checksum() -> dict[Any, int]:
    return {_zstd().CompressionParameter.checksum_flag: 1}
