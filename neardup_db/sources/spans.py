"""Splitting one large file into spans, which can be read at the same time."""

from dataclasses import replace

from neardup_db.errors import InputError, MissingExtraError
from neardup_db.sources.compression import compression_of
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.model import ReadOptions, Source
from neardup_db.sources.streams import open_source


def split_source(source: Source, options: ReadOptions, size: int) -> list[Source]:
    """Sources of about `size` stored bytes, which together give the rows of `source`.

    Only Parquet and uncompressed JSON Lines in UTF-8 are split. The lines are counted first, so
    that rows have the same numbers, lines and ids as in the whole file.
    """
    if source.side_file or source.span or source.size is None or source.size <= size:
        return [source]
    try:
        with open_source(source) as file:
            if not file.seekable() or compression_of(file.read(16)):
                return [source]
        with open_format(source, options, lambda position: None) as opened:
            spans = opened.spans(size)
    except (InputError, MissingExtraError):
        # Reading it will say why.
        spans = []
    return [replace(source, span=span) for span in spans] if len(spans) > 1 else [source]
