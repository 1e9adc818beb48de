"""WARC and WET, through warcio."""

import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, BinaryIO

from neardup_db.decoding import decode, is_binary
from neardup_db.errors import InputError
from neardup_db.extras import require
from neardup_db.sources.fields import as_content, no_such_field
from neardup_db.sources.formats.base import Format, Keep
from neardup_db.sources.model import (
    MAX_ROW_BYTES,
    DamageError,
    ReadOptions,
    Reject,
    Row,
    Source,
    too_large,
)
from neardup_db.sources.streams import CHUNK, Stream, compressing, compression_of, decompressed

_PAYLOAD_TYPES = ("response", "resource", "conversion")
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_ALIASES = {"id": "WARC-Target-URI", "url": "WARC-Target-URI", "date": "WARC-Date"}
_CHARSET = re.compile(r"charset\s*=\s*([^\s;]+)", re.IGNORECASE)


def _warcio(module: str) -> Any:
    return require(f"warcio.{module}", "warc", "A WARC file")


@dataclass(slots=True)
class _Record:
    """A WARC record, whose bytes are `head`, `block` (None if over the limit) and `gap`."""

    headers: Any
    head: bytes
    block: bytes | None
    gap: bytes = b""
    http: Any = None
    body_at: int = 0
    #: "html", "text" or "other" for a captured document, else None.
    kind: str | None = None

    @property
    def content_type(self) -> str:
        return str((self.http or self.headers).get_header("Content-Type") or "")


class Warc(Format):
    """A web archive. Its rows are the pages and texts fetched with success, with URLs as ids."""

    extension = ".warc"

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, stream: Stream
    ) -> None:
        super().__init__(source, options, compression)
        self._file = stream.file()
        self._parser = _warcio("statusandheaders").StatusAndHeadersParser([], verify=False)

    def read(self, after: int) -> Iterator[Row | Reject]:
        number = 0
        for record in self._records():
            if not self._is_row(record):
                self.skipped += record.headers.get_header("WARC-Type") in _PAYLOAD_TYPES
                continue
            if (number := number + 1) <= after:
                continue
            if number == 1:
                self._check_id_field(record)
            try:
                yield self._row(record, number)
            except InputError as fault:
                yield Reject(self.source, number, None, fault, record.head)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        # Tools that seek in a WARC file need each record compressed by itself.
        each = self.compression if self.compression in ("gzip", "zstd") else None
        with compressing(out, None if each else self.compression) as file:
            number = 0
            for record in self._records():
                is_row = self._is_row(record)
                number += is_row
                if record.block is not None and (not is_row or keep(number)):
                    with compressing(file, each) as member:
                        member.writelines((record.head, record.block, record.gap))

    def _is_row(self, record: _Record) -> bool:
        wanted = ("html", "text", "other") if self.options.content == "bytes" else ("html", "text")
        # A record too large to be copied is a row, so that it is refused and not lost unseen.
        return record.block is None or record.kind in wanted

    def _records(self) -> Iterator[_Record]:
        count = 0
        _, line = self._skip_gap()
        while line:
            count += 1
            try:
                record = self._read_record(line)
            except DamageError as error:
                raise DamageError(f"in WARC record {count}, {error}") from None
            try:
                record.gap, line = self._skip_gap()
            except DamageError as error:
                record.gap = b"\r\n\r\n"
                yield record
                raise DamageError(f"after WARC record {count}, {error}") from None
            if line and not record.gap:
                raise DamageError(f"WARC record {count} is longer than its Content-Length")
            yield record

    def _skip_gap(self) -> tuple[bytes, bytes]:
        gap = bytearray()
        while (line := self._file.readline(CHUNK)).isspace() and len(gap) < CHUNK:
            gap += line
        return bytes(gap), line

    def _read_record(self, line: bytes) -> _Record:
        if not line.startswith(b"WARC/"):
            raise DamageError(f"the first line is {line[:40]!r}, not 'WARC/1.0' or the like")
        head = bytearray(line)
        while line.strip():
            line = self._file.readline(CHUNK)
            head += line
            if not line or len(head) > CHUNK:
                raise DamageError("the headers do not end; the file may be truncated")
        headers = self._parser.parse(io.BytesIO(head))
        length = headers.get_header("Content-Length") or ""
        if not length.isdecimal() or len(length) > 18:
            raise DamageError("the Content-Length is missing or not a number")
        record = _Record(headers, bytes(head), self._read_block(int(length)))
        if record.block is not None and headers.get_header("WARC-Type") in _PAYLOAD_TYPES:
            self._classify(record, record.block)
        return record

    def _read_block(self, length: int) -> bytes | None:
        chunks, left = [], length
        while left:
            if not (chunk := self._file.read(min(left, CHUNK))):
                raise DamageError("the file is truncated")
            left -= len(chunk)
            if length <= MAX_ROW_BYTES:
                chunks.append(chunk)
        return b"".join(chunks) if length <= MAX_ROW_BYTES else None

    def _classify(self, record: _Record, block: bytes) -> None:
        if record.headers.get_header("WARC-Type") == "response":
            if not block.startswith(b"HTTP/"):
                return
            message = io.BytesIO(block)
            record.http = self._parser.parse(message)
            record.body_at = message.tell()
            if not record.http.get_statuscode().startswith("2"):
                return
        media = record.content_type.partition(";")[0].strip().lower()
        start = block[record.body_at : record.body_at + 1024]
        if media in _HTML_TYPES or (not media and b"<html" in start.lower()):
            record.kind = "html"
        elif media in ("text/plain", "text/markdown") or not (media or is_binary(start)):
            record.kind = "text"
        else:
            record.kind = "other"

    def _row(self, record: _Record, number: int) -> Row:
        if record.block is None:
            raise too_large("the record")
        body = _payload(record.http, record.block[record.body_at :])
        charset = found[1] if (found := _CHARSET.search(record.content_type)) else None
        wanted = self.options.content
        if wanted == "text" and record.kind == "text":
            content = decode(body, charset) or decode(body)
        else:
            content = as_content(body, "html" if wanted == "text" else wanted, charset)
        own_id = self._field(record, self.options.id_field)
        row_id = own_id or self.made_id(number, content)
        values = {name: self._field(record, name) for name in self.options.meta_fields}
        meta = {name: value for name, value in values.items() if value is not None}
        seen = _seconds(record.headers.get_header("WARC-Date"))
        return Row(row_id, content, meta or None, seen, self.source, number, None, bool(own_id))

    def _field(self, record: _Record, name: str) -> str | None:
        """A WARC header, or else an HTTP header."""
        name = _ALIASES.get(name, name)
        value = record.headers.get_header(name) or (record.http and record.http.get_header(name))
        # Some crawlers put the URL in angle brackets.
        return (value.strip("<>") if name == "WARC-Target-URI" else value) if value else None

    def _check_id_field(self, record: _Record) -> None:
        if self.options.id_field != "id" and self._field(record, self.options.id_field) is None:
            names = [name for name, _ in record.headers.headers]
            error = no_such_field(self.options.id_field, ["url", "date", *names])
            raise Reject(self.source, 1, None, error).error()


def _seconds(date: str | None) -> float | None:
    if not date:
        return None
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        raise InputError(f"the WARC-Date {date!r} is not a date") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _payload(http: Any, body: bytes) -> bytes:
    """Undo the transfer and content encodings, unless the crawler already has."""
    if http is None:
        return body
    if "chunked" in (http.get_header("Transfer-Encoding") or "").lower():
        body = _warcio("bufferedreaders").ChunkedDataReader(io.BytesIO(body)).read()
    encoding = (http.get_header("Content-Encoding") or "").strip().lower()
    if encoding in ("gzip", "x-gzip", "zstd") and (compression := compression_of(body)):
        return Stream(decompressed(Stream(iter([body])), compression)).read_all("the page")
    if encoding in ("deflate", "br"):
        if (inflated := _inflate(body) if encoding == "deflate" else _unbrotli(body)) is not None:
            if len(inflated) > MAX_ROW_BYTES:
                raise too_large("the page")
            return inflated
        if is_binary(body):
            raise InputError(f"the page's {encoding} data is damaged")
    return body


def _inflate(body: bytes) -> bytes | None:
    # Servers send "deflate" both with and without its zlib wrapper.
    for window in (zlib.MAX_WBITS, -zlib.MAX_WBITS):
        inflater = zlib.decompressobj(window)
        try:
            data = inflater.decompress(body, MAX_ROW_BYTES + 1)
        except zlib.error:
            continue
        if inflater.eof or len(data) > MAX_ROW_BYTES:
            return data
    return None


def _unbrotli(body: bytes) -> bytes | None:
    brotli = require("brotli", "warc", "A page compressed with Brotli")
    decoder = brotli.Decompressor()
    try:
        data: bytes = decoder.process(body, output_buffer_limit=MAX_ROW_BYTES + 1)
    except brotli.error:
        return None
    return data if decoder.is_finished() or len(data) > MAX_ROW_BYTES else None
