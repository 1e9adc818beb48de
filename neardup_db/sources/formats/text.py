"""Files that are one document, and files with a document on each line."""

from collections.abc import Iterator
from typing import Any, BinaryIO

from neardup_db.errors import InputError
from neardup_db.sources.fields import as_content
from neardup_db.sources.formats.base import Format, Keep, Piece
from neardup_db.sources.formats.json import JsonLines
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


class WholeFile(Format):
    """A text file, an HTML page, or any bytes. Its id is its path."""

    extension = ""

    def __init__(
        self, source: Source, options: ReadOptions, body: Text | Stream, content: Content
    ) -> None:
        super().__init__(source, options, None)
        self._body = body
        self._content = content

    def read(self, after: int) -> Iterator[Row | Reject]:
        if after:
            return
        try:
            content = self._read_content()
        except DamageError:
            raise
        except InputError as fault:
            yield Reject(self.source, 1, None, fault)
        else:
            yield Row(self.made_id(None, content), content, None, None, self.source, 1, None)

    def write(self, keep: Keep, out: BinaryIO) -> None:
        with open_source(self.source) as file:
            out.writelines(chunks_of(file, lambda position: None))

    def _read_content(self) -> Any:
        body = self._body
        if (self.source.size or 0) > MAX_ROW_BYTES:
            raise too_large("the file")
        if isinstance(body, Stream):
            return as_content(body.read_all("the file"), self._content)
        data = body.stream.read_all("the file")
        if self._content == "html" and body.codec is None:
            # The page may declare its own charset.
            return as_content(data, "html")
        return as_content(body.decode(data), self._content)


class Lines(JsonLines):
    """Plain text in which each line that is not blank is a document."""

    extension = ".txt"

    def fields(self, piece: Piece) -> dict[str, Any]:
        return {self.options.text_fields[0]: self.text.decode(piece.raw).rstrip("\r\n")}
