"""The records of a WARC file, with their exact bytes. warcio parses the headers."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from neardup_db.extras import require
from neardup_db.sources.model import MAX_ROW_BYTES, DamageError
from neardup_db.sources.streams import CHUNK


@dataclass(slots=True, eq=False)
class Record:
    """A WARC record, whose bytes are `head`, `block` (None if over the limit) and `gap`."""

    headers: Any
    head: bytes
    block: bytes | None
    gap: bytes = b""
    #: The HTTP method of a response, if its request is the record before or after it.
    method: bytes | None = None
    #: For the first segment of a capture, the later ones, and whether some are missing.
    segments: list[Record] = field(default_factory=list)
    incomplete: bool = False

    def get(self, name: str) -> str:
        return str(self.headers.get_header(name) or "")

    @property
    def type(self) -> str:
        return self.get("WARC-Type")


def header_parser() -> Any:
    module = require("warcio.statusandheaders", "warc", "A WARC file")
    return module.StatusAndHeadersParser([], verify=False)


def records_of(file: BinaryIO) -> Iterator[Record]:
    """The records in order. Each is held back until those that explain it have been read."""
    held: deque[Record] = deque()
    unfinished: dict[str, Record] = {}
    size, before = 0, None
    try:
        for record in _Framing(file).records():
            if before:
                _note_method(before, record)
                _note_method(record, before)
            _note_segment(record, unfinished)
            held.append(before := record)
            size += _size(record)
            while len(held) > 1 and (not held[0].incomplete or size > MAX_ROW_BYTES):
                size -= _size(first := held.popleft())
                if first.incomplete:
                    unfinished.pop(first.get("WARC-Record-ID"), None)
                yield first
    except DamageError:
        yield from held
        raise
    yield from held


def _size(record: Record) -> int:
    return 8 * len(record.head) + len(record.block or b"")


def _note_method(request: Record, response: Record) -> None:
    if request.type != "request" or response.type != "response":
        return
    links = {request.get("WARC-Concurrent-To"), response.get("WARC-Concurrent-To")} - {""}
    if links:
        belongs = bool(links & {request.get("WARC-Record-ID"), response.get("WARC-Record-ID")})
    else:
        belongs = request.get("WARC-Target-URI") == response.get("WARC-Target-URI")
    if belongs and response.method != b"HEAD":
        response.method = (request.block or b"")[:16].partition(b" ")[0]


def _note_segment(record: Record, unfinished: dict[str, Record]) -> None:
    if not (number := record.get("WARC-Segment-Number")):
        return
    if record.type != "continuation":
        record.incomplete = not record.get("WARC-Segment-Total-Length")
        if record.incomplete:
            unfinished[record.get("WARC-Record-ID")] = record
        return
    first = unfinished.get(origin := record.get("WARC-Segment-Origin-ID"))
    if first and number == str(len(first.segments) + 2) and record.block is not None:
        first.segments.append(record)
        if record.get("WARC-Segment-Total-Length"):
            unfinished.pop(origin).incomplete = False


class _Framing:
    """Cuts a file into records. warcio's own reader neither keeps their bytes nor tells damage."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._parser = file, header_parser()

    def records(self) -> Iterator[Record]:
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

    def _read_record(self, line: bytes) -> Record:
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
        return Record(headers, bytes(head), self._read_block(int(length)))

    def _read_block(self, length: int) -> bytes | None:
        chunks, left = [], length
        while left:
            if not (chunk := self._file.read(min(left, CHUNK))):
                raise DamageError("the file is truncated")
            left -= len(chunk)
            if length <= MAX_ROW_BYTES:
                chunks.append(chunk)
        return b"".join(chunks) if length <= MAX_ROW_BYTES else None
