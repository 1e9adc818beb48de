"""Reading rows from many sources, and writing one source again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from neardup_db.sources.formats.base import Format, Keep
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.formats.text import WholeFile
from neardup_db.sources.model import BinaryFileError, DamageError, ReadOptions, Reject, Row, Source


class Reader:
    """The rows of `sources`, in order, with counts of what was met on the way."""

    def __init__(
        self,
        sources: Iterable[Source],
        options: ReadOptions | None = None,
        *,
        on_reject: Callable[[Reject], object] | None = None,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        self._sources = sources
        self._options = options or ReadOptions()
        self._on_reject = on_reject
        self._on_progress = on_progress
        self._reached = 0
        self.rows = 0
        self.rejected = 0
        #: Binary files in folders and globs.
        self.skipped_files = 0
        #: WARC captures that hold no document, such as images and error pages.
        self.skipped_records = 0

    def __iter__(self) -> Iterator[Row]:
        for source in self._sources:
            yield from self.rows_of(source)

    def rows_of(self, source: Source, after: int = 0) -> Iterator[Row]:
        """The rows of one source. Those numbered up to `after` are passed over unparsed."""
        self._reached = 0
        for item in self.items_of(source, after):
            if isinstance(item, Row):
                self.rows += 1
                yield item
            else:
                self.reject(item)
        self._reach(source.size or 0)

    def reject(self, reject: Reject) -> None:
        """Set a row aside, or raise its error if there is nowhere to put it."""
        if self._on_reject is None:
            raise reject.error()
        self.rejected += 1
        self._on_reject(reject)

    def items_of(self, source: Source, after: int) -> Iterator[Row | Reject]:
        """As `rows_of`, with the rejects in the same stream and neither of them counted."""
        opened = None
        try:
            with open_format(source, self._options, self._reach) as opened:
                yield from opened.read(after)
        except DamageError as damage:
            if isinstance(damage, BinaryFileError) and source.listed:
                self.skipped_files += 1
            else:
                yield _unreadable(source, opened, damage)
        if opened:
            self.skipped_records += opened.skipped

    def _reach(self, position: int) -> None:
        if self._on_progress and position > self._reached:
            self._on_progress(position - self._reached)
            self._reached = position


def write_source(
    source: Source,
    options: ReadOptions,
    keep: Keep,
    out: BinaryIO,
    *,
    damaged: bool = False,
    reach: Callable[[int], None] = lambda position: None,
) -> bool:
    """Write `source` to `out` in its own format, with the rows whose numbers `keep` accepts.

    `keep` is asked in rising order. The same rows always give the same bytes. If the source is
    known to be `damaged`, what lies before the damage is written as a sound file. Returns False
    if no file is left: it could not be opened, or was one document and is not kept.
    """
    opened = None
    try:
        with open_format(source, options, reach) as opened:
            if isinstance(opened, WholeFile) and (damaged or not keep(1)):
                return False
            opened.write(keep, out)
    except DamageError as damage:
        if not damaged:
            raise _unreadable(source, opened, damage).error() from None
    return opened is not None


def _unreadable(source: Source, opened: Format | None, damage: DamageError) -> Reject:
    line = None if opened is None or opened.line is None else opened.line + 1
    return Reject(source, None, line, damage)
