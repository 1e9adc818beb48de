"""Text encodings: telling them apart, and giving every reader bytes that extend ASCII."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from neardup_db.errors import InputError
from neardup_db.signing.html.rules1 import decode_utf8_or_western, is_mostly_utf8
from neardup_db.sources.model import DamageError
from neardup_db.sources.streams import Stream

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CONTROLS = bytes(set(range(32)) - set(b"\b\t\n\v\f\r\x1a\x1b"))
_ASCII = bytes(range(128))
_FOREIGN_RUN = re.compile(rb"[\x80-\xff]{4,}")
# Unassigned, or as rare in Western text as they are common in Shift JIS.
_UNUSED_IN_WESTERN = re.compile(rb"[\x81\x83\x88\x8d\x8f\x90\x9d]")
_BINARY_MAGIC = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x7fELF", b"GIF8")
_SAMPLE = 8192


class Text:
    """A stream without its byte-order mark, turned into UTF-8 if its encoding is known."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        self._bom, marked = next(
            ((bom, codec) for bom, codec in _BOMS if stream.head.startswith(bom)), (b"", None)
        )
        named = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        if named in ("utf-16", "utf-32"):
            named = _unmarked_utf16(stream.head) or f"{named}-le"
        #: None leaves the choice between UTF-8 and Windows-1252 to each row.
        self.codec = marked or named or _unmarked_utf16(stream.head)
        self._recoded = self.codec not in (None, "utf-8")
        self._strict = bool(named)
        stream.skip(len(self._bom))
        self.stream = Stream(_to_utf8(stream, str(self.codec))) if self._recoded else stream

    def decode(self, data: bytes) -> str:
        try:
            return data.decode("utf-8", "surrogatepass" if self._recoded else "strict")
        except UnicodeDecodeError as error:
            if self._strict:
                raise InputError(f"byte 0x{data[error.start]:02x} is not valid UTF-8") from None
        if not is_mostly_utf8(data) and not _is_western(data):
            raise InputError(
                "the text is neither UTF-8 nor Windows-1252; "
                "name its encoding, as in --encoding cp1251 or --encoding shift_jis"
            )
        return decode_utf8_or_western(data)

    def writer(self, out: BinaryIO) -> Callable[[bytes], object]:
        """A function that writes parts of `stream` as they were stored."""
        out.write(self._bom)
        if not self._recoded:
            return out.write
        codec = str(self.codec)
        return lambda data: out.write(self.decode(data).encode(codec, "surrogatepass"))


def is_binary(head: bytes) -> bool:
    sample = head[:_SAMPLE]
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    if sample.startswith(_BINARY_MAGIC):
        return True
    if not controls:
        return False
    if is_mostly_utf8(sample[:-3] if len(head) > _SAMPLE else sample):
        return controls > 1 + len(sample) // 10
    return b"\0" in sample or controls > len(sample) // 50


def _is_western(data: bytes) -> bool:
    """Western words have an accent here and there; other scripts fill whole words with them."""
    in_runs = sum(map(len, _FOREIGN_RUN.findall(data)))
    return 2 * in_runs <= len(data.translate(None, _ASCII)) and not _UNUSED_IN_WESTERN.search(data)


def _unmarked_utf16(head: bytes) -> str | None:
    sample = head[:_SAMPLE]
    if b"\0" not in sample:
        return None
    for codec, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if sample[high::2].count(0) > 2 + len(sample) // 8 >= 16 * sample[low::2].count(0):
            text = sample.decode(codec, "ignore").encode()
            if text.translate(None, _CONTROLS) == text:
                return codec
    return None


def _to_utf8(stream: Stream, codec: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(codec)("surrogatepass")
    try:
        for chunk in stream:
            if text := decoder.decode(chunk):
                yield text.encode(errors="surrogatepass")
        if text := decoder.decode(b"", final=True):
            yield text.encode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        if sound := error.object[: error.start].decode(codec, "ignore"):
            yield sound.encode()
        raise DamageError(f"the text is not valid {codec} ({error.reason})") from None
