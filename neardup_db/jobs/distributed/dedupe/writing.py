"""The last stages of a dedupe with no index: the outputs, and the survivors' signatures."""

import heapq
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from neardup_db.bulk import too_short
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import REST
from neardup_db.jobs.dedupe.marks import Mark
from neardup_db.jobs.dedupe.outputs import dropped_line
from neardup_db.jobs.dedupe.rewriting import Rewrite
from neardup_db.jobs.dedupe.stretches import KEPT, OF_SOURCE
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.distributed.dedupe.deciding import with_verdicts
from neardup_db.jobs.distributed.dedupe.shelves import RANK, WIDE, DedupeJob, Shelf, aside_at
from neardup_db.jobs.distributed.dedupe.verdicts import (
    ids_in,
    is_duplicate,
    originals_in,
    verdicts_at,
)
from neardup_db.jobs.distributed.shuffle.course import Output
from neardup_db.jobs.distributed.shuffle.tables import Frame, arrow, numbers
from neardup_db.jobs.distributed.writing import write_all
from neardup_db.jobs.signature_files import signature_rows, signature_writer


@dataclass(frozen=True, slots=True)
class Outputs:
    """Some neighboring sources that one task writes, with the shelves that have their rows."""

    first: int
    inputs: list[Input]
    names: list[str]
    out: Destination
    shelves: list[Shelf]
    judged: set[int]
    integer_ids: bool


def write(job: DedupeJob, groups: Sequence[Outputs]) -> Output:
    """Write these sources again. Several groups come at once only if they must be in order."""
    rewrites = (each for group in groups for each in _Filed(job, group).rewrites())
    left = write_all(Path(job.pending.path), rewrites)
    size = sum(each.source.size or 0 for group in groups for each in group.inputs)
    return Output(facts={"left": left}, input_bytes=size)


def list_dropped(job: DedupeJob, shelf: Shelf, names: list[str]) -> Output:
    """The lines of the dropped file for a shelf. `names` start with its first source's output."""
    table = verdicts_at(job, shelf.number)
    table = table.take(is_duplicate(table).nonzero()[0])
    sources = [names[at - shelf.first] for at in numbers(table, "source").tolist()]
    rows = numbers(table, "row").tolist()
    lines = b"".join(map(dropped_line, ids_in(table), sources, rows, originals_in(table)))
    (job.work / "dropped").put_value(str(shelf.number), lines)
    return Output(input_bytes=1, shelved_bytes=len(lines))


def save(job: DedupeJob, shelf: int, is_judged: bool, file: Destination) -> Output:
    """The signatures of a shelf's survivors, as `export` would write them."""
    (stretch, rest), signer = with_verdicts(job, shelf, is_judged), job.narrow_signer()
    signatures = stretch.batch.signatures
    stored = signer.record.has_features(signatures) & ~too_short(signer, signatures)
    kept = (stored & (stretch.rows[:, OF_SOURCE] == KEPT)).nonzero()[0]
    table = signature_rows(signer, stretch.batch.take(kept))
    if job.wide:
        table = table.append_column(WIDE, rest[WIDE].take(kept).cast(arrow().large_binary()))
    if job.rules.keep.rule != "first":
        ranks = [stretch.ranks[at] for at in kept.tolist()]
        table = table.append_column(RANK, arrow().array(ranks, arrow().large_binary()))
    with (
        file.whole(f".{uuid.uuid4().hex}.partial") as opened,
        signature_writer(opened, table.schema, signer.settings) as writer,
    ):
        writer.write_table(table)
    return Output(input_bytes=1)


class _Filed:
    """The verdicts on some sources, read from their shelves' files one at a time."""

    def __init__(self, job: DedupeJob, group: Outputs) -> None:
        self._job, self._group = job, group
        self._verdicts = lru_cache(1)(partial(verdicts_at, job))
        self._aside = lru_cache(1)(partial(aside_at, job))

    def rewrites(self) -> Iterator[Rewrite]:
        group, annotate = self._group, self._job.rules.annotate
        for at, (each, name) in enumerate(zip(group.inputs, group.names, strict=True), group.first):
            shelves = [shelf for shelf in group.shelves if shelf.first <= at <= shelf.end.source]
            yield Rewrite(
                each,
                self._job.intake.options,
                group.out / name,
                heapq.merge(
                    self._set_aside(at, shelves), () if annotate else self._dropped(at, shelves)
                ),
                REST in self._set_aside(at, shelves),
                self._marks(at, shelves) if annotate else None,
                group.integer_ids,
                may_replace=False,
            )

    def _set_aside(self, source: int, shelves: list[Shelf]) -> Iterator[int]:
        listed = (self._aside(shelf.number) for shelf in shelves if shelf.has_aside)
        return (row for aside in listed for at, row, _, _ in aside if at == source)

    def _dropped(self, source: int, shelves: list[Shelf]) -> Iterator[int]:
        for table in self._tables(source, shelves):
            yield from numbers(table, "row")[is_duplicate(table)].tolist()

    def _marks(self, source: int, shelves: list[Shelf]) -> Iterator[Mark]:
        for table in self._tables(source, shelves):
            columns = (numbers(table, name).tolist() for name in ("row", "size"))
            rows = zip(*columns, is_duplicate(table), originals_in(table), strict=True)
            for row, size, is_dropped, of in rows:
                yield (row, of.id, of.similarity, size) if is_dropped else (row, None, None, size)

    def _tables(self, source: int, shelves: list[Shelf]) -> Iterator[Frame]:
        for shelf in shelves:
            if shelf.number in self._group.judged:
                table = self._verdicts(shelf.number)
                start, stop = numbers(table, "source").searchsorted([source, source + 1])
                yield table.slice(start, stop - start)
