"""The lines of a pipe as they come, for a program that sends one and waits for its answer."""

import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from io import BufferedReader
from select import select

from neardup_db import system
from neardup_db.decoding import codec_of_file
from neardup_db.sources.compression import compression_of
from neardup_db.sources.formats.base import Piece
from neardup_db.sources.formats.csv import header_candidates
from neardup_db.sources.formats.json import JsonLines
from neardup_db.sources.formats.text import Lines
from neardup_db.sources.model import (
    MAX_ROW_BYTES,
    STDIN,
    ReadOptions,
    Reject,
    Row,
    Source,
    too_large,
)
from neardup_db.sources.streams import CHUNK, Stream, Text

_BYTES_PER_PART = 4 << 20
_OBJECT = re.compile(rb'\s*\{[ \t]*"')
_OTHER_FORMAT = re.compile(rb'WARC/\d|PAR1|%PDF-|PK\x03\x04|\s*\[\s*\{|\s*\{\s*\n\s+"')


class Pipe:
    """Standard input, if it is a pipe or terminal with a document on each line, in UTF-8."""

    def __init__(self, source: Source, options: ReadOptions, file: BufferedReader) -> None:
        self._file = file
        kind = Lines if options.format == "lines" else JsonLines
        self._format = kind(source, options, None, Text(Stream(iter(())), options.encoding))

    @classmethod
    def open(
        cls, sources: Sequence[Source], options: ReadOptions, *, expect_json: bool
    ) -> "Pipe | None":
        """Waits for the first bytes, and takes none of them if they are of another format.

        With `expect_json`, what is of no known format is a bad line, and not a whole document.
        """
        if [source.path for source in sources] != [STDIN]:
            return None
        file = sys.stdin.buffer
        if not isinstance(file, BufferedReader) or file.seekable():
            return None
        return (
            cls(sources[0], options, file) if _is_lines(file.peek(), options, expect_json) else None
        )

    def parts(self) -> Iterator[list[Row | Reject | None]]:
        """Each part has the lines that had come by then. None stands for a blank one."""
        system.widen_pipe(self._file.fileno())
        line = rows = 0
        for lines in self._lines():
            part: list[Row | Reject | None] = []
            for raw in lines:
                line += 1
                if raw is not None and not raw.strip():
                    part.append(None)
                else:
                    part += self._format.rows([self._parsed(line, raw)], rows)
                    rows += 1
            yield part

    def _lines(self) -> Iterator[list[bytes | None]]:
        """Whole lines, as many as can be had without waiting. None is one over the limit."""
        lines: list[bytes | None] = []
        begun: list[bytes] = []
        begun_size = size = 0
        while chunk := self._file.read1(CHUNK):
            *ended, rest = chunk.split(b"\n")
            if ended:
                fits = begun_size + len(ended[0]) <= MAX_ROW_BYTES
                lines += [b"".join([*begun, ended[0]]) if fits else None, *ended[1:]]
                begun, begun_size = [], 0
            begun_size, size = begun_size + len(rest), size + len(chunk)
            if begun_size <= MAX_ROW_BYTES:
                begun.append(rest)
            if lines and (size >= _BYTES_PER_PART or not select([self._file], [], [], 0)[0]):
                yield lines
                lines, size = [], 0
        if begun_size:
            lines.append(b"".join(begun) if begun_size <= MAX_ROW_BYTES else None)
        if lines:
            yield lines

    def _parsed(self, line: int, raw: bytes | None) -> Piece:
        if raw is None:
            return Piece(line, b"", fault=too_large())
        return self._format.parsed(Piece(line, raw.removeprefix(BOM_UTF8) + b"\n"))


def _is_lines(head: bytes, options: ReadOptions, expect_json: bool) -> bool:
    if compression_of(head) or codec_of_file(head, options.encoding)[1] not in (None, "utf-8"):
        return False
    head = head.removeprefix(BOM_UTF8)
    if b"\r" in head[:-1] and b"\n" not in head:
        return False
    if options.format == "lines":
        return True
    if options.format not in (None, "jsonl") or _OTHER_FORMAT.match(head):
        return False
    if options.format or _OBJECT.match(head):
        return True
    return expect_json and not any(
        any(map(header.has, options.text_fields))
        for header in header_candidates(head.partition(b"\n")[0], options)
    )
