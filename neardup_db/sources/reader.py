"""Reading rows from many sources, and writing one source again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from threading import get_ident
from typing import BinaryIO, TypeVar

from neardup_db.errors import InputError
from neardup_db.sources.annotations import Annotations
from neardup_db.sources.formats.base import Format, Keep
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.formats.text import OneDocument
from neardup_db.sources.formats.warc import HasCaptures
from neardup_db.sources.model import (
    Block,
    DamageError,
    FileEnd,
    NoDocumentsError,
    Notice,
    ReadOptions,
    Reject,
    Row,
    Source,
)
from neardup_db.sources.notices import refuse_all_skipped
from neardup_db.sources.side_files import is_copied, rewritten
from neardup_db.sources.streams import open_source

Read = TypeVar("Read")


class Reader:
    """The rows of `sources`, in order, with counts of what was met on the way.

    Without `on_reject`, a bad row raises InputError. `on_progress` is told the bytes read so far.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        options: ReadOptions | None = None,
        *,
        on_reject: Callable[[Reject], object] | None = None,
        on_progress: Callable[[int], object] | None = None,
    ) -> None:
        self._sources = list(sources)
        self._options = options or ReadOptions()
        self._on_reject = on_reject
        self._on_progress = on_progress
        self._before = self._reached = self._reported = 0
        self.rows = self.rejected = self.skipped_files = self.skipped_records = 0
        self.notices: list[Notice] = []

    def __iter__(self) -> Iterator[Row]:
        for item in self.items():
            if isinstance(item, Row):
                self.rows += 1
                yield item
            elif isinstance(item, Reject):
                self.reject(item)
            else:
                self.notices += item.notices
                self.skipped_files += sum(notice.skipped for notice in item.notices)
                self.skipped_records += item.skipped_records
                if item.damage is not None:
                    self.reject(item.damage)
        refuse_all_skipped(self._sources, self.notices)

    def items(self, after: int = 0) -> Iterator[Row | Reject | FileEnd]:
        """All that the sources hold, uncounted. The first's rows up to `after` are not parsed."""
        return self._items(after, lambda opened, after: opened.read(after))

    def blocks(self, after: int = 0) -> Iterator[Row | Block | Reject | FileEnd]:
        """As `items`, but where that is faster, with many rows in a block."""
        for item in self._items(after, lambda opened, after: opened.blocks(after)):
            self._report()
            yield item

    def _items(
        self, after: int, read: Callable[[Format, int], Iterator[Read]]
    ) -> Iterator[Read | FileEnd]:
        self._thread = get_ident()
        for source in self._sources:
            opened, end, self._before = None, FileEnd(source), self._reached
            try:
                if source.side_file:
                    raise NoDocumentsError(source.side_file)
                with open_format(source, self._options, self._reach) as opened:
                    yield from read(opened, after)
            except DamageError as damage:
                if isinstance(damage, NoDocumentsError) and source.listed:
                    end.skipped, end.notices = True, (Notice(source.label, str(damage), True),)
                else:
                    end.damage = _unreadable(source, opened, damage)
            end.notices = (*(opened.notices if opened else ()), *end.notices)
            if isinstance(opened, HasCaptures):
                end.revisits = opened.revisits
            end.skipped_records, after = opened.skipped if opened else 0, 0
            self._reach(source.bytes_to_read)
            yield end

    def reject(self, reject: Reject) -> None:
        """Set a bad row aside, or raise its error."""
        if self._on_reject is None:
            raise reject.error()
        self.rejected += 1
        self._on_reject(reject)

    def _reach(self, position: int) -> None:
        self._reached = max(self._reached, self._before + position)
        # A thread that reads ahead must not run the caller's code.
        if get_ident() == self._thread:
            self._report()

    def _report(self) -> None:
        if (reached := self._reached) > self._reported:
            self._reported = reached
            if self._on_progress:
                self._on_progress(reached)


def check_annotatable(source: Source, options: ReadOptions) -> None:
    """Raise SettingsError if `source` has no columns, or has one that annotating would add."""
    if not source.side_file:
        # What cannot be read is refused or skipped when it is read.
        with suppress(InputError), open_format(source, options, lambda position: None) as opened:
            opened.check_annotatable()


def write_source(
    source: Source,
    options: ReadOptions,
    keep: Keep,
    out: BinaryIO,
    *,
    damaged: bool = False,
    reach: Callable[[int], None] = lambda position: None,
    dropped_records: set[bytes] | None = None,
    annotations: Annotations | None = None,
) -> bool:
    """Write `source` to `out` in its own format, with the rows whose numbers `keep` accepts.

    `keep` is asked in rising order. The same rows always give the same bytes. If the source is
    known to be `damaged`, what lies before the damage is written as a sound file. Returns False
    if no file is left: it could not be opened, or was one document and is not kept.

    A side file is copied, if it is still true. Calls that share one set of `dropped_records` leave
    no WARC record pointing at one that an earlier call dropped. `annotations` are for a source
    that has passed `check_annotatable`.
    """
    if source.side_file:
        if not is_copied(source.name, annotations):
            return False
        with open_source(source) as file:
            out.write(rewritten(source.name, file.read(), annotations))
        return True
    opened = None
    try:
        with open_format(source, options, reach) as opened:
            if isinstance(opened, OneDocument) and (damaged or not keep(1)):
                return False
            if isinstance(opened, HasCaptures) and dropped_records is not None:
                opened.dropped_records = dropped_records
            opened.annotations = annotations
            opened.write(keep, out)
    except DamageError as damage:
        if not damaged:
            raise _unreadable(source, opened, damage).error() from None
    return opened is not None


def _unreadable(source: Source, opened: Format | None, damage: DamageError) -> Reject:
    line = None if opened is None or opened.line is None else opened.line + 1
    return Reject(source, None, line, damage)
