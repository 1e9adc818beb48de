"""Mail, through the standard library: a message in an .eml file, or many in an mbox."""

import email
import email.policy
import hashlib
import html
import re
from collections.abc import Iterator
from datetime import datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any, BinaryIO

from neardup_db.decoding import decode
from neardup_db.errors import InputError
from neardup_db.sources.compression import compressing
from neardup_db.sources.fields import as_content, no_such_field
from neardup_db.sources.formats.base import Format, Keep, Piece
from neardup_db.sources.formats.names import MBOX_SEPARATOR
from neardup_db.sources.formats.text import OneDocument
from neardup_db.sources.model import (
    MAX_ROW_BYTES,
    DamageError,
    ReadOptions,
    Reject,
    Row,
    Source,
    too_deep,
    too_large,
)
from neardup_db.sources.paths import match_name
from neardup_db.sources.streams import Stream, Text

_TAGS = re.compile(r"<style[^<]*|<[^<>]*>", re.IGNORECASE)
_ESCAPED_FROM = re.compile(rb"(?<=[\r\n])>(>*From )")
_MAX_HEADER = 1 << 14
_FEWEST_HASH_WORDS = 8
_COMMON_HEADERS = ("Subject", "From", "To", "Cc", "Date", "Message-ID", "In-Reply-To", "References")


class Eml(OneDocument):
    """A file that holds one message."""

    extension = ".eml"

    def __init__(self, source: Source, options: ReadOptions, stream: Stream) -> None:
        super().__init__(source, options, None)
        self._stream = Text(stream, None).stream

    def content(self) -> bytes:
        return self._stream.read_all("the message")

    def row(self, content: Any) -> Row:
        return _row(self, content, None, None)


class Mbox(Format):
    """A mailbox. The messages that are kept are written byte for byte."""

    extension = ".mbox"

    def __init__(
        self, source: Source, options: ReadOptions, compression: str | None, stream: Stream
    ) -> None:
        super().__init__(source, options, compression)
        self._text = Text(stream, None)
        self._end = b"\n" if b"\n" in self._text.stream.head else b"\r"

    def read(self, after: int) -> Iterator[Row | Reject]:
        for number, piece in enumerate(self._messages(), 1):
            if number <= after:
                continue
            try:
                if piece.fault:
                    raise piece.fault
                message = _ESCAPED_FROM.sub(rb"\1", piece.raw.partition(self._end)[2])
                yield _row(self, message, number, piece.line)
            except InputError as fault:
                yield Reject(self.source, number, piece.line, fault, piece.raw)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with compressing(out, self.compression) as file:
            write = self._text.writer(file)
            for number, piece in enumerate(self._messages(), 1):
                if keep(number):
                    write(piece.raw)

    def _messages(self) -> Iterator[Piece]:
        piece, data = None, bytearray()
        for number, line in enumerate(self._text.stream.lines(lone_cr=self._end == b"\r"), 1):
            if (
                line
                and line.startswith(b"From ")
                and (not piece or MBOX_SEPARATOR.match(line[:500]))
            ):
                if piece:
                    piece.raw = bytes(data)
                    yield piece
                piece, data, self.line = Piece(number, b""), bytearray(), number - 1
            if piece is None:
                if line is None or line.strip():
                    raise DamageError("not an mbox: it does not start with a 'From ' line")
            elif line is None or len(data) + len(line) > MAX_ROW_BYTES:
                piece.fault, data = too_large("the message"), bytearray()
            elif not piece.fault:
                data += line
        if piece:
            piece.raw = bytes(data)
            yield piece


def _row(file: Format, data: bytes, number: int | None, line: int | None) -> Row:
    options = file.options
    # Without a header first, the parser would take all that follows for the body.
    data = data.lstrip()
    try:
        message = email.message_from_bytes(data)
        parts = [
            part
            for name in options.text_fields
            for part in (_body(message) if name == "text" else [(_header(message, name), False)])
        ]
    except RecursionError:
        raise too_deep() from None
    if options.content != "bytes" and any(is_html for _, is_html in parts):
        blocks = [text if is_html else f"<pre>{html.escape(text)}</pre>" for text, is_html in parts]
        content = as_content(
            "\n".join(blocks), "features" if options.content == "features" else "html"
        )
    else:
        wanted = "text" if options.content == "html" else options.content
        content = as_content("\n".join(text for text, _ in parts if text), wanted)
    own_id = "" if options.id_field == "id" else _header(message, options.id_field)
    meta = {name: value for name in options.meta_fields if (value := _header(message, name))}
    row_id = own_id or file.made_id(number, content)
    row = Row(row_id, content, meta or None, None, file.source, number or 1, line, bool(own_id))
    if options.rank_field:
        row.rank = _rank(message, options.rank_field)
    return row


def _rank(message: Message, name: str) -> datetime | str | None:
    try:
        value = _header(message, name)
        return parsedate_to_datetime(value) if name.lower() == "date" else value or None
    except (InputError, ValueError, OverflowError):
        return None


def _header(message: Message, name: str) -> str:
    """Empty if a message lacks a common header. To lack any other is a fault, as a typo is."""
    headers = {key.title(): value for key, value in reversed(list(message.raw_items()))}
    if (at := match_name(name, tuple(headers))) is None:
        if match_name(name, _COMMON_HEADERS) is None and not name.lower().startswith("x-"):
            raise no_such_field(name, ["text", *message.keys()])
        return ""
    value = decode(list(headers.values())[at].encode(errors="surrogateescape"))
    # As a subject, any header is plain text, whose encoded words are decoded.
    unfolded = " ".join(value[:_MAX_HEADER].split())
    return str(email.policy.default.header_fetch_parse("Subject", unfolded))


def _body(message: Message) -> list[tuple[str, bool]]:
    """Each text of a message, with whether it is HTML, and a hash of its other attachments."""
    files: list[bytes] = []
    texts = _texts(message, files)
    if files:
        # The hash weighs as much as the text, so one note with two different files is no duplicate.
        words = max(_size(texts), _FEWEST_HASH_WORDS)
        texts.append((hashlib.shake_128(b"".join(files)).digest(4 * words).hex(" ", 4), False))
    return texts


def _texts(part: Message, files: list[bytes]) -> list[tuple[str, bool]]:
    if part.is_multipart():
        inner = [_texts(each, files) for each in part.get_payload() if isinstance(each, Message)]
        if part.get_content_subtype() == "alternative":
            # The first is the plainest, but may be blank or only point to the others.
            longest = max((_size(each) for each in inner), default=0)
            return next((each for each in inner if 2 * _size(each) >= longest), [])
        return [text for each in inner for text in each]
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    if part.get_content_maintype() in ("text", "multipart"):
        return [(decode(data, part.get_content_charset()), part.get_content_subtype() == "html")]
    files.append(hashlib.sha256(data).digest())
    return []


def _size(texts: list[tuple[str, bool]]) -> int:
    """About how many words they have, also in a script without spaces."""
    plain = (_TAGS.sub(" ", text) if is_html else text for text, is_html in texts)
    return sum(
        1 + len(word.encode(errors="replace")) // 9 for text in plain for word in text.split()
    )
