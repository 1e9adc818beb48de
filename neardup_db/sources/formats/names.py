"""What a file's name says of its format, and the line by which a mailbox is known."""

import re
from posixpath import splitext

from neardup_db.sources.compression import SUFFIXES

ARCHIVES = ("zip", "tar")
TABLES = ("jsonl", "json", "csv", "tsv", "parquet", "arrow", "xlsx")
_PACKED_TAR = (".tgz", ".tbz", ".tbz2", ".txz", ".tzst")
_EXTENSIONS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".jl", ".jsonlines"), "jsonl"),
    **dict.fromkeys((".html", ".htm", ".xhtml", ".shtml"), "html"),
    **dict.fromkeys((".txt", ".text", ".md", ".rst"), "text"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".warc", ".wet"), "warc"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".tar", *_PACKED_TAR), "tar"),
    **{f".{name}": name for name in ("json", "csv", "xlsx", "zip", "mbox", "eml", "pdf")},
}
#: The line before each message. Not every writer escapes "From " in a body, so it needs a time.
MBOX_SEPARATOR = re.compile(
    rb"From .* \w{3} +\d?\d,? (\d{4} )?\d?\d:\d\d|From .* \d{4} \d\d:\d\d|"
    rb"From (-|\S+@\S+|MAILER-DAEMON) *\r?$"
)


def extension_of(name: str) -> str:
    """In lower case, and without that of a compression: ".csv" for "a.CSV.gz"."""
    stem, extension = splitext(name.lower())
    return splitext(stem)[1] if extension in SUFFIXES else extension


def format_by_name(name: str) -> str | None:
    return _EXTENSIONS.get(extension_of(name))


def says_compressed(name: str) -> bool:
    return name.lower().endswith((*SUFFIXES, *_PACKED_TAR))
