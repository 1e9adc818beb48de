"""The body of a captured HTTP response, with its transfer and content encodings undone."""

import io
import re
import zlib
from typing import Any

from neardup_db.decoding import codec_of_file, is_binary
from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.sources.compression import TruncatedError, compression_of, decompressed
from neardup_db.sources.model import MAX_ROW_BYTES, too_large
from neardup_db.sources.streams import file_of

_CHUNK_SIZE = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,16})[ \t]*(?:;[^\n]*)?\r?\n")
_MAX_CODINGS = 8


def decoded_body(headers: list[tuple[str, str]], body: bytes, *, truncated: bool) -> bytes:
    """Crawlers may store a body decoded and keep its headers. A `truncated` one gives its start."""
    codings = [
        coding.strip()
        for wanted in ("content-encoding", "transfer-encoding")
        for name, value in headers
        if name.lower() == wanted
        for coding in value.lower().split(",")
        if coding.strip() not in ("", "identity")
    ]
    if len(codings) > _MAX_CODINGS:
        raise InputError(f"the page has more than {_MAX_CODINGS} encodings")
    failed = None
    for coding in reversed(codings):
        if coding == "chunked":
            body = _unchunked(body)
        elif (decoded := _undone(coding, body, truncated)) is None:
            failed = failed or coding
        elif len(body := decoded) > MAX_ROW_BYTES:
            raise too_large("the page")
    # PDF and UTF-16 look binary too.
    if failed and is_binary(body) and not (body[:5] == b"%PDF-" or codec_of_file(body, None)[1]):
        raise InputError(f"the page's {failed} data is damaged, or of an unknown kind")
    return body


def _unchunked(body: bytes) -> bytes:
    """warcio's reader would give the trailers as text."""
    out, at = io.BytesIO(), 0
    while found := _CHUNK_SIZE.match(body, at):
        if not (size := int(found[1], 16)):
            return out.getvalue()
        out.write(body[found.end() : (at := min(found.end() + size, len(body)))])
    # Where the framing breaks off, or there is none, the rest is taken as it is.
    return out.getvalue() + body[at:].removeprefix(b"\r\n" if at else b"")


def _undone(coding: str, body: bytes, truncated: bool) -> bytes | None:
    if coding in ("gzip", "x-gzip", "zstd") and (compression := compression_of(body)):
        data = bytearray()
        try:
            for chunk in decompressed(file_of(iter([body])), compression):
                data += chunk
                if len(data) > MAX_ROW_BYTES:
                    break
        except TruncatedError:
            if not (truncated and data):
                raise
        return bytes(data)
    if coding == "deflate":
        return _inflated(body, truncated)
    return _without_brotli(body, truncated) if coding == "br" else None


def _inflated(body: bytes, truncated: bool) -> bytes | None:
    # Servers send "deflate" both with and without its zlib wrapper.
    for window in (zlib.MAX_WBITS, -zlib.MAX_WBITS):
        inflater = zlib.decompressobj(window)
        try:
            data = inflater.decompress(body, MAX_ROW_BYTES + 1)
        except zlib.error:
            continue
        if inflater.eof or len(data) > MAX_ROW_BYTES or (truncated and data and is_binary(body)):
            return data
    return None


def _without_brotli(body: bytes, truncated: bool) -> bytes | None:
    brotli: Any = require("brotli", "warc", "A page compressed with Brotli")
    decoder = brotli.Decompressor()
    try:
        data: bytes = decoder.process(body, output_buffer_limit=MAX_ROW_BYTES + 1)
    except brotli.error:
        return None
    is_all = decoder.is_finished() or (truncated and data and is_binary(body))
    return data if is_all or len(data) > MAX_ROW_BYTES else None
