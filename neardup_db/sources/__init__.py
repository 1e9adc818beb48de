"""Streams of documents from the files that people have, and filtered copies of those files."""

from neardup_db.sources.annotations import Annotations
from neardup_db.sources.finding import find_sources, total_size
from neardup_db.sources.model import FORMATS, Notice, ReadOptions, Reject, Row, Source, Span
from neardup_db.sources.reader import Reader, check_annotatable, write_source
from neardup_db.sources.rejects import RejectsFile
from neardup_db.sources.spans import split_source

__all__ = [
    "FORMATS",
    "Annotations",
    "Notice",
    "ReadOptions",
    "Reader",
    "Reject",
    "RejectsFile",
    "Row",
    "Source",
    "Span",
    "check_annotatable",
    "find_sources",
    "split_source",
    "total_size",
    "write_source",
]
