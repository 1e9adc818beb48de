"""Reading and signing on a worker, a bounded part at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from neardup_db.engine.format.batch import Batch
from neardup_db.errors import InputError, NearDupError
from neardup_db.results import Document
from neardup_db.signing import Signer
from neardup_db.sources import Reader, ReadOptions, Reject, Row, Source, content_for
from neardup_db.sources.model import STDIN

PART_BYTES = 8 << 20
# What a row costs besides its content, and opening a file besides its size.
_ROW_BYTES, _FILE_BYTES = 512, 4096


@dataclass(frozen=True, slots=True)
class _SharedSource(Source):
    """Has an absolute path, for workers in other folders, but keeps the name that ids come from."""

    given: str = ""

    @property
    def label(self) -> str:
        return self.given


class Position(NamedTuple):
    """Reading goes on with the source at this place in a share, after this row."""

    source: int = 0
    after: int = 0


@dataclass(slots=True)
class Tally:
    """The counts that a Reader keeps."""

    rows: int = 0
    rejected: int = 0
    skipped_files: int = 0
    skipped_records: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(slots=True)
class Part:
    """Consecutive rows, signed. Nothing follows a part that has no `end`."""

    batches: list[Batch] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    end: Position | None = None
    #: The bytes of the share that are read by now.
    reached: int = 0
    #: What stops the job, after these rows.
    error: NearDupError | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """How to read and sign. Unless `lenient`, the first bad row is an error."""

    options: ReadOptions
    lenient: bool
    label: str | None
    part_bytes: int

    def parts(self, signer: Signer, share: Sequence[Source], start: Position) -> Iterator[Part]:
        """The same start always gives the same parts, so a lost one can be made again."""
        part, room = Part(), self.part_bytes
        items: list[Row | Reject] = []
        reached = 0

        def advance(size: int) -> None:
            nonlocal reached
            reached += size

        try:
            before = sum(source.size or 0 for source in share[: start.source])
            for place, source in enumerate(share[start.source :], start.source):
                _require_visible(source)
                reader, reached = Reader([], self.options, on_progress=advance), before
                for item in reader.items_of(source, start.after if place == start.source else 0):
                    items.append(item)
                    room -= _size_of(item)
                    if room <= 0 and item.number is not None:
                        part.end, part.reached = Position(place, item.number), reached
                        yield self._signed(signer, items, part)
                        if part.error is not None:
                            return
                        part, room, items = Part(), self.part_bytes, []
                part.tally += Tally(0, 0, reader.skipped_files, reader.skipped_records)
                part.reached = before = before + (source.size or 0)
        except NearDupError as error:
            part.error, part.end = error, None
        yield self._signed(signer, items, part)

    def _signed(self, signer: Signer, items: list[Row | Reject], part: Part) -> Part:
        # A stack of runs of rows. One that cannot be signed is cut around the row at fault.
        pending = [items]
        while pending:
            run = pending.pop()
            first = None if self.lenient else next(_rejects_in(run), None)
            if first is not None:
                part.error, part.end = first[1].error(), None
                run, pending = run[: first[0]], []
            rows = [(at, item) for at, item in enumerate(run) if isinstance(item, Row)]
            try:
                if documents := [_document(row) for _, row in rows]:
                    part.batches.append(Batch.sign(signer, documents, self.label, workers=1))
            except InputError as fault:
                at, row = rows[fault.position or 0]
                reject = Reject(row.source, row.number, row.line, fault)
                pending += (run[at + 1 :], [*run[:at], reject])
            else:
                part.rejects += (reject for _, reject in _rejects_in(run))
                part.tally += Tally(len(rows), len(run) - len(rows))
        return part


def options_for(options: ReadOptions | None, unit: str) -> ReadOptions:
    options = options or ReadOptions()
    return replace(options, content=content_for(unit)) if options.content == "text" else options


def shares_of(sources: Iterable[Source], size: int) -> list[list[Source]]:
    """The sources in order, cut into shares of about `size` bytes. No file is split."""
    shares: list[list[Source]] = []
    room = -1
    for source in map(_shared, sources):
        cost = size if source.size is None else source.size + _FILE_BYTES
        if cost > room:
            shares.append([])
            room = size
        shares[-1].append(source)
        room -= cost
    return shares


def _shared(source: Source) -> Source:
    if source.is_url:
        return source
    if source.path == STDIN or source.size is None:
        raise InputError(f"Dask workers cannot read {source.label}: save it as a file first.")
    path = str(Path(source.path).absolute())
    return _SharedSource(path, source.name, source.size, source.listed, given=source.label)


def _require_visible(source: Source) -> None:
    """A worker without the file must not pass it off as one more reject."""
    if not source.is_url:
        try:
            size = Path(source.path).stat().st_size
        except OSError:
            size = None
        if size != source.size:
            raise InputError(
                f"{source.path} is missing on a worker, or has another size there. A source must "
                "be a URL or the same file on every worker, and must not change during the job."
            )


def _rejects_in(items: list[Row | Reject]) -> Iterator[tuple[int, Reject]]:
    return ((at, item) for at, item in enumerate(items) if isinstance(item, Reject))


def _document(row: Row) -> Document:
    return Document(row.id, row.content, row.meta, row.seen, row.source.label, row.number)


def _size_of(item: Row | Reject) -> int:
    if isinstance(item, Reject):
        return _ROW_BYTES + len(item.raw)
    content = getattr(item.content, "markup", item.content)
    size = len(content) * (1 if isinstance(content, str | bytes) else 32)
    size += len(item.id) if isinstance(item.id, str) else 0
    return _ROW_BYTES + size + (len(repr(item.meta)) if item.meta else 0)
