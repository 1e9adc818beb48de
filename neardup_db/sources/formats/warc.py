"""WARC and WET: which records are documents, and what remains when some are dropped."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, BinaryIO

import xxhash

from neardup_db.decoding import codec_of_file, decode, is_binary
from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources.compression import compressed, compressing
from neardup_db.sources.fields import as_content, no_such_field
from neardup_db.sources.formats.base import Format, Keep
from neardup_db.sources.formats.http_bodies import decoded_body
from neardup_db.sources.formats.pdf import pdf_text
from neardup_db.sources.formats.warc_records import Record, header_parser, records_of
from neardup_db.sources.model import ReadOptions, Reject, Row, Source, too_large
from neardup_db.sources.streams import Stream

_PAYLOAD_TYPES = ("response", "resource", "conversion")
_KINDS = {
    **dict.fromkeys(("text/html", "application/xhtml+xml"), "html"),
    **dict.fromkeys(("text/plain", "text/markdown"), "text"),
    **dict.fromkeys(("application/pdf", "application/x-pdf"), "pdf"),
}
_URL = "WARC-Target-URI"
_ALIASES = {"id": _URL, "url": _URL, "date": "WARC-Date"}
_CHARSET = re.compile(r"charset\s*=\s*([^\s;]+)", re.IGNORECASE)
_RANGE_FROM_START = re.compile(r"bytes 0-(\d{1,18})/(\d{1,18})")
_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")


@dataclass(slots=True)
class _Capture:
    """A record that holds a document of this `kind`: "html", "text", "pdf" or "other"."""

    record: Record
    kind: str = "other"
    http: Any = None
    content_type: str = ""
    body: bytes = b""


class HasCaptures(Format):
    """A format that can hold WARC records, whose revisits tie one file to another."""

    def __init__(self, source: Source, options: ReadOptions, compression: str | None) -> None:
        super().__init__(source, options, compression)
        self.revisits: list[tuple[str, float]] = []
        #: The names of the records that `write` left out, here or in earlier files.
        self.dropped_records: set[bytes] = set()


class Warc(HasCaptures):
    """A web archive. Its rows are the pages and texts fetched with success, with URLs as ids."""

    extension = ".warc"

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, stream: Stream
    ) -> None:
        super().__init__(source, options, compression)
        self._file, self._parser = stream.file(), header_parser()

    def read(self, after: int) -> Iterator[Row | Reject]:
        number = 0
        for record in records_of(self._file):
            if (capture := self._capture(record)) is None:
                self._pass_over(record)
                continue
            if (number := number + 1) == 1:
                self._check_id_field(capture)
            if number <= after and capture.kind != "pdf":
                continue
            try:
                row = self._row(capture, number)
            except (InputError, MissingExtraError) as fault:
                # Crawlers cut long files short. Such a PDF keeps its number, but is no row.
                if capture.kind == "pdf" and self.options.content != "bytes":
                    self.skipped += 1
                    self.warn(f"PDF captures were skipped ({fault})")
                elif not isinstance(fault, InputError):
                    raise
                elif number > after:
                    yield Reject(self.source, number, None, fault, record.head)
            else:
                if number > after:
                    yield row

    def write(self, keep: Keep, out: BinaryIO) -> None:
        # Tools that seek in a WARC file need each record compressed by itself.
        each = self.compression if self.compression in ("gzip", "zstd") else None
        dropped, number = self.dropped_records, 0
        with compressing(out, None if each else self.compression) as file:
            for record in records_of(self._file):
                if self._capture(record):
                    if not keep(number := number + 1):
                        dropped.update(_names_of(record))
                        continue
                    dropped.difference_update(_names_of(record))
                elif _referent_of(record) in dropped:
                    continue
                if record.block is not None:
                    file.write(compressed(record.head + record.block + record.gap, each))

    def _capture(self, record: Record) -> _Capture | None:
        # A record too large to be copied is a row, so that it is refused and not lost unseen.
        if record.block is None:
            return _Capture(record)
        if record.type not in _PAYLOAD_TYPES or record.incomplete:
            return None
        http, body = None, b"".join(each.block or b"" for each in (record, *record.segments))
        if record.type == "response":
            http, body = self._final_response(body)
            if http is None or not _is_whole_page(http, body, record.method):
                return None
        content_type = str((http or record.headers).get_header("Content-Type") or "")
        media, start = content_type.partition(";")[0].strip().lower(), body[:1024]
        kind = _KINDS.get(media, "other")
        if not media:
            kind = "html" if b"<html" in start.lower() else "other" if is_binary(start) else "text"
        if kind == "other" and start.startswith(b"%PDF-"):
            kind = "pdf"
        if kind == "other" and self.options.content != "bytes":
            return None
        return _Capture(record, kind, http, content_type, body)

    def _final_response(self, block: bytes) -> tuple[Any, bytes]:
        """The headers and body that follow any 100 Continue and 103 Early Hints."""
        message = io.BytesIO(block)
        while block.startswith(b"HTTP/", message.tell()):
            http = self._parser.parse(message)
            if not http.get_statuscode().startswith("1"):
                return http, message.read()
        return None, b""

    def _pass_over(self, record: Record) -> None:
        self.skipped += record.type in (*_PAYLOAD_TYPES, "revisit")
        if record.incomplete:
            self.warn("captures that go on in another file were skipped")
        elif record.type == "revisit" and self._id_header() == _URL:
            http, _ = self._final_response(record.block or b"")
            if http is None or http.get_statuscode() in ("200", "304"):
                try:
                    if (url := record.get(_URL).strip("<>")) and (seen := _seconds(record)):
                        self.revisits.append((url, seen))
                except InputError:
                    self.warn("revisits with a bad WARC-Date were skipped")

    def _row(self, capture: _Capture, number: int) -> Row:
        if capture.record.block is None:
            raise too_large("the record")
        content = self._content(capture)
        own_id = _field(capture, name) if (name := self._id_header()) else None
        row_id = own_id or self.made_id(number, content)
        values = {name: _field(capture, name) for name in self.options.meta_fields}
        meta = {name: value for name, value in values.items() if value is not None}
        seen = _seconds(capture.record)
        rank = _field(capture, name) if (name := self.options.rank_field) else None
        has_id = bool(own_id)
        return Row(row_id, content, meta or None, seen, self.source, number, None, has_id, rank)

    def _content(self, capture: _Capture) -> Any:
        body, wanted, record = capture.body, self.options.content, capture.record
        if capture.http:
            truncated = any(each.get("WARC-Truncated") for each in (record, *record.segments))
            body = decoded_body(capture.http.headers, body, truncated=truncated)
        charset = found[1] if (found := _CHARSET.search(capture.content_type)) else None
        if wanted in ("text", "html") and capture.kind == "pdf":
            return pdf_text(body)
        if wanted == "text" and capture.kind == "text":
            mark, codec = codec_of_file(body, None)
            return (
                body[len(mark) :].decode(str(codec), "replace") if mark else decode(body, charset)
            )
        return as_content(body, "html" if wanted == "text" else wanted, charset)

    def _id_header(self) -> str | None:
        name = self.options.id_field
        return None if self.options.row_ids else _ALIASES.get(name, name)

    def _check_id_field(self, capture: _Capture) -> None:
        if self.options.id_field != "id" and _field(capture, self.options.id_field) is None:
            names = [name for name, _ in capture.record.headers.headers]
            error = no_such_field(self.options.id_field, ["url", "date", *names])
            raise Reject(self.source, 1, None, error).error()


def _is_whole_page(http: Any, body: bytes, method: bytes | None) -> bool:
    status = http.get_statuscode()
    if not status.startswith("2") or status in ("204", "205"):
        return False
    if status == "206":
        span = _RANGE_FROM_START.fullmatch(http.get_header("Content-Range") or "")
        return bool(body and span and int(span[1]) + 1 == int(span[2]))
    # An empty page deletes the stored one, so it must not be an answer to HEAD.
    length = (http.get_header("Content-Length") or "").strip()
    is_empty_page = length == "0" or (not length and method is not None)
    return bool(body) or (is_empty_page and method != b"HEAD")


def _field(capture: _Capture, name: str) -> str | None:
    """A WARC header, or else an HTTP header."""
    name = _ALIASES.get(name, name)
    value = capture.record.get(name) or (capture.http and capture.http.get_header(name))
    # Some crawlers put the URL in angle brackets.
    return (value.strip("<>") if name == _URL else value) if value else None


def _seconds(record: Record) -> float | None:
    if not (date := record.get("WARC-Date")):
        return None
    try:
        whole = f"{date}-01-01"[:10] if _YEAR_OR_MONTH.fullmatch(date) else date
        moment = datetime.fromisoformat(whole)
    except ValueError:
        raise InputError(f"the WARC-Date {date!r} is not a date") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _names_of(record: Record) -> list[bytes]:
    """The ways in which another record can point to this one."""
    url, digest = record.get(_URL), record.get("WARC-Payload-Digest")
    ways = [(record.get("WARC-Record-ID"),), (url, record.get("WARC-Date")), (url, digest)]
    return [_name(*way) for way in ways if all(way)]


def _referent_of(record: Record) -> bytes | None:
    """The name of the record without which a revisit or a continuation means nothing."""
    if record.type == "continuation":
        return _name(record.get("WARC-Segment-Origin-ID"))
    if record.type != "revisit":
        return None
    if record_id := record.get("WARC-Refers-To"):
        return _name(record_id)
    url = record.get("WARC-Refers-To-Target-URI") or record.get(_URL)
    return _name(url, record.get("WARC-Refers-To-Date") or record.get("WARC-Payload-Digest"))


def _name(*parts: str) -> bytes:
    return xxhash.xxh3_128_digest(ascii([part.strip("<>") for part in parts]).encode())
