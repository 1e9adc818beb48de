"""Turning bytes into text: which of the standard library's codecs reads a file, a row or a page.

The choice decides signatures, so what decodes today must give the same text in every version.
"""

import codecs
import re

from neardup_db.errors import InputError

_BOMS = {
    "\ufeff".encode(codec): codec
    for codec in ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
}
_SAMPLE = 8192
_CONTROLS = bytes(set(range(32)) - set(b"\b\t\n\v\f\r\x1a\x1b"))
_BINARY_MAGIC = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x7fELF", b"GIF8")
_FOREIGN_RUN = re.compile(rb"[\x80-\xff]{4,}")
# Unassigned, or as rare in Western text as they are common in Shift JIS.
_UNUSED_IN_WESTERN = re.compile(rb"[\x81\x83\x88\x8d\x8f\x90\x9d]")
_DECLARATION = re.compile(
    rb"<!--.*?-->|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*[\"']?\s*([\w.:-]+)",
    re.IGNORECASE | re.DOTALL,
)
# Pages name a charset and use its vendor's superset, which is how browsers read them.
_SUPERSETS = {
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "tis-620": "cp874",
}
_LABELS = {"windows-31j": "cp932", "windows-874": "cp874", "iso-8859-8-i": "iso8859-8"}
_WEB_CODECS = ("big5", "cp", "euc", "gb", "iso", "koi8", "mac", "shift", "tis", "utf-16")


def decode(data: bytes, charset: str | None = None) -> str:
    """Text by its charset label from the web, else as UTF-8, else as Windows-1252."""
    if charset and (codec := _web_codec(charset)):
        return data.decode(codec, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("utf-8" if _is_mostly_utf8(data) else "cp1252", "replace")


def decode_page(data: str | bytes, charset: str | None) -> str:
    """A web page, in the order that `Html` states.

    The HTML parser's own detection reads undeclared and mislabelled pages otherwise.
    """
    if isinstance(data, str):
        return data.removeprefix("\ufeff")
    bom, codec = _bom_of(data)
    if codec := codec or {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}.get(data[:2]):
        return data.removeprefix(bom).decode(codec, "replace")
    if charset and (_web_codec(charset) or (_is_mostly_utf8(data) and b"\x1b" not in data)):
        return decode(data, charset)
    declared = next(filter(None, _DECLARATION.findall(data[:_SAMPLE])), b"").decode()
    # A declaration that could be read as ASCII is not in UTF-16.
    return decode(data, None if "utf-16" in declared.lower() else declared)


def decode_or_refuse(data: bytes) -> str:
    """As `decode`, but text in another script raises InputError and is not garbled."""
    # Western words have an accent here and there; other scripts fill whole words with them.
    in_runs = sum(map(len, _FOREIGN_RUN.findall(data)))
    beyond_ascii = len(data) - len(data.decode("ascii", "ignore"))
    is_western = 2 * in_runs <= beyond_ascii and not _UNUSED_IN_WESTERN.search(data)
    if not is_western and not _is_mostly_utf8(data):
        raise InputError(
            "the text is neither UTF-8 nor Windows-1252; "
            "name its encoding, as in --encoding cp1251 or --encoding shift_jis"
        )
    return decode(data)


def codec_of_file(head: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """A file's byte-order mark, and its codec if the mark, the user or its zero bytes tell it."""
    bom, marked = _bom_of(head)
    named = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
    if named in ("utf-16", "utf-32"):
        named = _unmarked_utf16(head) or f"{named}-le"
    return bom, marked or named or _unmarked_utf16(head)


def is_binary(head: bytes) -> bool:
    sample = head[:_SAMPLE]
    if sample.startswith(_BINARY_MAGIC):
        return True
    if not (controls := len(sample) - len(sample.translate(None, _CONTROLS))):
        return False
    if _is_mostly_utf8(sample[:-3] if len(head) > _SAMPLE else sample):
        return controls > 1 + len(sample) // 10
    return b"\0" in sample or controls > len(sample) // 50


def _bom_of(head: bytes) -> tuple[bytes, str | None]:
    return next((pair for pair in _BOMS.items() if head.startswith(pair[0])), (b"", None))


def _web_codec(label: str) -> str | None:
    label = label.strip(" \"'").lower().removeprefix("x-")
    try:
        codec = codecs.lookup(_LABELS.get(label, label)).name
    except (LookupError, ValueError):
        return None
    # These and UTF-8 are mislabelled as each other so often that the bytes are the better witness.
    if codec in ("iso8859-1", "cp1252") or not codec.startswith(_WEB_CODECS):
        return None
    return _SUPERSETS.get(codec, codec)


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether valid non-ASCII sequences at least match the invalid bytes in number."""
    valid = data.decode(errors="ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= len(data) - len(valid.encode())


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
