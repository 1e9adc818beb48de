"""Which format a source has: by the user's word, by its extension, or by its first bytes."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath

from neardup_db.decoding import is_binary
from neardup_db.sources.formats.base import Format
from neardup_db.sources.formats.csv import Csv, Tsv, header_candidates
from neardup_db.sources.formats.json import JsonLines, JsonValues
from neardup_db.sources.formats.parquet import Parquet
from neardup_db.sources.formats.text import Lines, WholeFile
from neardup_db.sources.formats.warc import Warc
from neardup_db.sources.model import BINARY, NoDocumentsError, ReadOptions, Source
from neardup_db.sources.streams import (
    SUFFIXES,
    Stream,
    Text,
    chunks_of,
    compression_of,
    decompressed,
    open_source,
)

_EXTENSIONS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jl", ".jsonlines"), "jsonl"),
    **dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), "html"),
    **dict.fromkeys((".txt", ".text", ".md", ".rst"), "text"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".warc", ".wet"), "warc"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    ".json": "json",
    ".csv": "csv",
}
_HTML_START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*\Z')
_JSON_LINE = re.compile(rb'^\{\s*".*\}\s*$', re.MULTILINE)
_INDENTED_OBJECT = re.compile(rb"\s*\{[ \t]*[\r\n]")


@contextmanager
def open_format(
    source: Source, options: ReadOptions, reach: Callable[[int], None]
) -> Iterator[Format]:
    """Open `source`. `reach` is told how many of its stored bytes have been dealt with."""
    with ExitStack() as stack:
        file = stack.enter_context(open_source(source))
        name = options.format or _format_by_name(source, options)
        stream = Stream(chunks_of(file, reach))
        if options.content == "bytes" and (name == "text" or (not name and not _is_pipe(source))):
            yield WholeFile(source, options, stream, "bytes")
            return
        if compression := compression_of(stream.head):
            stream = Stream(decompressed(stream, compression))
        if name == "parquet" or (not name and stream.head.startswith(b"PAR1\x15")):
            if compression or not file.seekable():
                import tempfile

                file = stack.enter_context(tempfile.TemporaryFile())
                file.writelines(stream)
            yield Parquet(source, options, file, reach)
        elif name == "warc" or (not name and re.match(rb"WARC/\d", stream.head)):
            yield Warc(source, options, compression, stream)
        elif options.content == "bytes" and not name and not _JSON_START.match(stream.head):
            yield WholeFile(source, options, stream, "bytes")
        else:
            yield _text_format(name, source, options, compression, stream)


def _is_pipe(source: Source) -> bool:
    return source.size is None or source.copy is not None


def _format_by_name(source: Source, options: ReadOptions) -> str | None:
    path = PurePosixPath(source.name.lower())
    name = _EXTENSIONS.get(
        PurePosixPath(path.stem).suffix if path.suffix in SUFFIXES else path.suffix
    )
    if options.content == "bytes" and (source.listed or name == "html"):
        return "text"
    return name


def _text_format(
    name: str | None, source: Source, options: ReadOptions, compression: str | None, stream: Stream
) -> Format:
    text = Text(stream, options.encoding)
    head = text.stream.head
    name = name or _format_by_content(head, source, options)
    if name in ("text", "html"):
        if is_binary(head):
            raise NoDocumentsError(BINARY)
        is_page = name == "html" and options.content == "text"
        return WholeFile(source, options, text, "html" if is_page else options.content)
    if name in ("json", "jsonl"):
        kind = JsonValues if _spans_lines(head, name) else JsonLines
        return kind(source, options, compression, text)
    return {"csv": Csv, "tsv": Tsv, "lines": Lines}[name](source, options, compression, text)


def _spans_lines(head: bytes, name: str) -> bool:
    first, _, rest = head.lstrip().partition(b"\n")
    if first.startswith(b"["):
        # One whole array with more rows after it is a bad row in JSON Lines.
        return not (first.rstrip().endswith(b"]") and rest.lstrip().startswith(b"{"))
    if _JSON_LINE.search(head):
        return False
    return bool(_INDENTED_OBJECT.match(head)) or (name == "json" and rest.startswith((b" ", b"\t")))


def _format_by_content(head: bytes, source: Source, options: ReadOptions) -> str:
    if _HTML_START.match(head):
        return "html"
    if is_binary(head):
        return "text"
    # Notebooks, settings and logs are JSON too, so a file must also name the text field.
    field = f'"{options.text_fields[0].partition(".")[0]}"'.encode()
    if _is_pipe(source):
        start = b"\n".join(head.lstrip().split(b"\n", 3)[:3])
        if _JSON_START.match(head) or _JSON_LINE.search(start) or not head.strip():
            return "jsonl"
        for header in header_candidates(start, options):
            if any(map(header.has, options.text_fields)) and (
                header.line == 1 or len(header.names) > 1
            ):
                return "csv"
    elif head.startswith(b'{"') and (field in head.partition(b"\n")[0] or not source.listed):
        return "jsonl"
    return "text"
