"""Streams of documents from the files that people have, and filtered copies of those files.

    sources = find_sources(["dump/*.jsonl.gz", "notes/", "-"])
    options = ReadOptions(text_fields=("title", "body.text"), meta_fields=("lang",))
    with RejectsFile("rejects.jsonl", sources) as rejects:
        reader = Reader(sources, options, on_reject=rejects, on_progress=bar.update)
        for row in reader:
            print(row.id, row.content, row.meta, row.seen, row.place)
    print(reader.rows, reader.rejected, reader.skipped_files, reader.skipped_records)

Without `on_reject`, the first bad row raises an InputError that names its file and line.
`on_progress` is given the number of bytes read since its last call, out of `total_size(sources)`.
For an existing index, pass `content=content_for(unit, html=...)`. Sources and options can be
pickled. `write_source` copies a source without some of its rows.
"""

from neardup_db.sources.finding import find_sources, total_size
from neardup_db.sources.model import FORMATS, ReadOptions, Reject, Row, Source, content_for
from neardup_db.sources.reader import Reader, write_source
from neardup_db.sources.rejects import RejectsFile

__all__ = [
    "FORMATS",
    "ReadOptions",
    "Reader",
    "Reject",
    "RejectsFile",
    "Row",
    "Source",
    "content_for",
    "find_sources",
    "total_size",
    "write_source",
]
