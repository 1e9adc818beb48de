"""Which format a source has: by the user's word, by its extension, or by its first bytes."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from neardup_db.decoding import is_binary
from neardup_db.sources.formats.archive import Archive, Nesting
from neardup_db.sources.formats.arrow import Arrow
from neardup_db.sources.formats.base import Format
from neardup_db.sources.formats.containers import Budget, Tar, Zip
from neardup_db.sources.formats.csv import Csv, Tsv, header_candidates
from neardup_db.sources.formats.json import JsonLines
from neardup_db.sources.formats.json_values import JsonValues
from neardup_db.sources.formats.names import ARCHIVES, MBOX_SEPARATOR, extension_of, format_by_name
from neardup_db.sources.formats.parquet import Parquet
from neardup_db.sources.formats.pdf import Pdf
from neardup_db.sources.formats.text import Lines, WholeFile
from neardup_db.sources.formats.warc import Warc
from neardup_db.sources.formats.xlsx import Xlsx
from neardup_db.sources.model import BINARY, NoDocumentsError, ReadOptions, Source, Span
from neardup_db.sources.paths import first_step
from neardup_db.sources.streams import Stream, Text, chunks_of, open_source, spooled, unpacked

_ARC = "an ARC file, which `warcio recompress OLD.arc.gz NEW.warc.gz` turns into WARC"
_SEEKING = ("parquet", "arrow", "xlsx", "zip", "tar")
_ARROW_START = re.compile(rb"ARROW1\0\0|\xff{4}..\0\0\x10\0\0\0\0\0\x0a\0", re.DOTALL)
_ARC_START = b"filedesc://"
# With `--unit byte` these are read by rows, if they are named directly.
_ROWS_OF_BYTES = (None, "jsonl", "json", "csv", "tsv", "parquet", "warc")
_HTML_START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\]\s*\Z')
_JSON_LINE = re.compile(rb'^\{\s*".*\}\s*$', re.MULTILINE)
_INDENTED_OBJECT = re.compile(rb"\s*\{[ \t]*[\r\n]")


@contextmanager
def open_format(
    source: Source, options: ReadOptions, reach: Callable[[int], None]
) -> Iterator[Format]:
    """Open `source`. `reach` is told how many of its stored bytes have been dealt with."""
    with open_source(source) as file, _open_file(source, options, file, None, reach) as opened:
        yield opened


@contextmanager
def _open_file(
    source: Source,
    options: ReadOptions,
    file: BinaryIO,
    nesting: Nesting | None,
    reach: Callable[[int], None] = lambda position: None,
) -> Iterator[Format]:
    """`nesting` is given for a member of an archive."""
    name = _format_by_name(source, options)
    if source.span:
        yield _span(source, source.span, options, file, reach)
        return
    stored = Stream(chunks_of(file, reach))
    if options.content == "bytes" and (name == "text" or (not name and not _is_pipe(source))):
        yield WholeFile(source, options, stored, "bytes")
        return
    with ExitStack() as stack:
        if not file.seekable() and name == "tar":
            file = stack.enter_context(spooled(stored))
            stored = Stream(chunks_of(file, reach))
        stream, compression = unpacked(stored)
        if compression and source.is_url and not nesting:
            # A server may compress a compressed file once more.
            stream, inner = unpacked(stream)
            compression = inner or compression
        if compression and nesting:
            stream = Stream(nesting.budget.metered(stream))
        name = name or _format_by_magic(stream.head, source, options)
        if name in _SEEKING and (not file.seekable() or (compression and name != "tar")):
            file = stack.enter_context(spooled(stream))
        if name in ARCHIVES:
            nesting = nesting or Nesting(0, Budget(file.seek(0, io.SEEK_END)))
            container = Zip(file) if name == "zip" else Tar(file)
            yield Archive(source, options, container, reach, nesting, _open_file)
        elif name == "parquet":
            yield Parquet(source, options, file, reach)
        elif name == "arrow":
            yield Arrow(source, options, compression, file, reach)
        elif name == "xlsx":
            yield Xlsx(source, options, file)
        else:
            yield _streamed_format(name, source, options, compression, stream)


def _span(
    source: Source, span: Span, options: ReadOptions, file: BinaryIO, reach: Callable[[int], None]
) -> Format:
    if file.read(4) == b"PAR1":
        return Parquet(source, options, file, reach)
    file.seek(span.start)
    stream = Stream(chunks_of(file, reach, span.stop - span.start))
    return JsonLines(source, options, None, Text(stream, options.encoding))


def _is_pipe(source: Source) -> bool:
    return source.size is None or source.copy is not None


def _format_by_name(source: Source, options: ReadOptions) -> str | None:
    name, given = format_by_name(source.name), options.format
    if options.content == "bytes" and not given:
        return name if name in _ROWS_OF_BYTES and not source.listed else "text"
    # Any other format that the user names is that of an archive's members.
    is_archive = name in ARCHIVES and given not in ARCHIVES and options.content != "bytes"
    return name if is_archive else given or name


def _format_by_magic(head: bytes, source: Source, options: ReadOptions) -> str | None:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if re.match(rb"WARC/\d", head):
        return "warc"
    if options.content == "bytes":
        return None
    if _ARROW_START.match(head):
        return "arrow"
    if head.startswith(b"%PDF-"):
        return "pdf"
    # Many formats are a zip file inside, and a patch starts as a mailbox does.
    if not extension_of(source.name):
        if head.startswith(b"PK\x03\x04"):
            return "xlsx" if b"[Content_Types].xml" in head and b"xl/" in head else "zip"
        if head[257:262] == b"ustar":
            return "tar"
        if MBOX_SEPARATOR.match(head[:500]):
            return "mbox"
    return None


def _streamed_format(
    name: str | None, source: Source, options: ReadOptions, compression: str | None, stream: Stream
) -> Format:
    if name in ("warc", None) and options.content != "bytes" and stream.head.startswith(_ARC_START):
        raise NoDocumentsError(_ARC)
    if name == "warc":
        return Warc(source, options, compression, stream)
    if name in ("mbox", "eml"):
        # The email package would add a tenth to the start of every command.
        from neardup_db.sources.formats.mail import Eml, Mbox

        if name == "mbox":
            return Mbox(source, options, compression, stream)
        return Eml(source, options, stream)
    if name == "pdf":
        return Pdf(source, options, stream)
    if options.content == "bytes" and not name and not _JSON_START.match(stream.head):
        return WholeFile(source, options, stream, "bytes")
    return _text_format(name, source, options, compression, stream)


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
        kind = JsonValues if options.records or _spans_lines(head, name) else JsonLines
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
    field = f'"{first_step(options.text_fields[0])[0]}"'.encode()
    if options.records and not source.listed and _JSON_START.match(head):
        return "json"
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
