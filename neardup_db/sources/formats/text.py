"""Files that are one document, and files with a document on each line."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, BinaryIO

from neardup_db.errors import InputError
from neardup_db.sources.annotations import no_columns
from neardup_db.sources.fields import as_content
from neardup_db.sources.formats.base import Format, Keep, Piece
from neardup_db.sources.formats.json import JsonLines
from neardup_db.sources.formats.names import extension_of
from neardup_db.sources.model import (
    MAX_ROW_BYTES,
    Content,
    DamageError,
    ReadOptions,
    Reject,
    Row,
    Source,
    too_large,
)
from neardup_db.sources.streams import Stream, Text, chunks_of, open_source

_JSON_LINES = re.compile(rb'\s*\{\s*".*\}\s*\n\s*\{\s*"')
# Prose is wrapped, or has blank lines between its paragraphs.
_LONG_LINE, _MANY_LINES = 100, 200


class OneDocument(Format):
    """A file that is one document. Its id is its path, and it is written by copying it."""

    extension = ""

    @abstractmethod
    def content(self) -> Any: ...

    def row(self, content: Any) -> Row:
        return Row(self.made_id(None, content), content, None, None, self.source, 1, None)

    def read(self, after: int) -> Iterator[Row | Reject]:
        if after:
            return
        try:
            row = self.row(self.content())
        except DamageError:
            raise
        except InputError as fault:
            yield Reject(self.source, 1, None, fault)
        else:
            yield row

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with open_source(self.source) as file:
            out.writelines(chunks_of(file, lambda position: None))


class WholeFile(OneDocument):
    """A text file, an HTML page, or any bytes."""

    def __init__(
        self, source: Source, options: ReadOptions, body: Text | Stream, content: Content
    ) -> None:
        super().__init__(source, options, None)
        self._body = body
        self._content = content

    def content(self) -> Any:
        body = self._body
        if (self.source.size or 0) > MAX_ROW_BYTES:
            raise too_large("the file")
        if isinstance(body, Stream):
            return as_content(body.read_all("the file"), self._content)
        data = body.stream.read_all("the file")
        if self._content == "html" and body.codec is None:
            # The page may declare its own charset.
            return as_content(data, "html")
        if self._content == "text" and not self.options.format:
            self._hint(body.stream.head)
        return as_content(body.decode(data), self._content)

    def _hint(self, head: bytes) -> None:
        if _JSON_LINES.match(head):
            self.warn("read as one document; if these are JSON Lines, give --input-format jsonl")
        elif not self.source.listed and extension_of(self.source.name) in ("", ".txt", ".text"):
            lines = head.strip().splitlines()
            are_long = len(lines) > 2 and len(head) > _LONG_LINE * len(lines)
            if (are_long or len(lines) > _MANY_LINES) and all(map(bytes.strip, lines)):
                self.warn("read as one document; if each line is one, give --input-format lines")


class Lines(JsonLines):
    """Plain text in which each line that is not blank is a document."""

    extension = ".txt"

    def check_annotatable(self) -> None:
        raise no_columns(self.source.label)

    def fields(self, piece: Piece) -> dict[str, Any]:
        return {self.options.text_fields[0]: self.text.decode(piece.raw).rstrip("\r\n")}
