"""The first stage: rows and earlier survivors go on shelves, and their postings are sent by key.

A shelf is a file of consecutive documents. An address is a shelf's number and then a place on it.
Addresses rise with age: the earlier survivors come first, and then the rows in order.
"""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Ragged
from neardup_db.bulk import Batch, batch_of_parts, too_short
from neardup_db.jobs.dedupe.journal import Reason
from neardup_db.jobs.dedupe.marks import fits_integer_column
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.stretches import STORED, Stretch
from neardup_db.jobs.distributed.reading import Share, parts_of
from neardup_db.jobs.distributed.shuffle.course import Job, Output
from neardup_db.jobs.distributed.shuffle.exchange import Exchange, encode
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.stages import ROW_BITS, note_reach, postings, shelf_at
from neardup_db.jobs.distributed.shuffle.tables import (
    Frame,
    arrow,
    matrix,
    numbers,
    ragged,
    signatures_in,
    table_of,
)
from neardup_db.jobs.intake import NUMBER, SOURCE, Part, Position
from neardup_db.jobs.signature_files import read_signatures
from neardup_db.settings import Settings
from neardup_db.sources import Notice, Source

#: A shelf's number is its task's, and then a count.
SHELF_BITS = 17
#: More columns of a saved file: what wide keys are made from, and what `keep` ranked a row by.
WIDE, RANK = "wide", "rank"
FOLDERS = ("shelves", "stretches", "aside", "keys")


@dataclass(frozen=True, slots=True)
class DedupeJob(Job):
    """What every task of a dedupe needs to know."""

    rules: Rules
    #: Whether stretches will be needed whole again, to store or to save their survivors.
    keeps_stretches: bool

    def exchange(self, name: str) -> Exchange:
        # A task needs several times more room for a byte of these than for one of postings.
        is_costly = name.startswith(("links", "groups", "verdicts"))
        return Exchange(self.work / name, self.limit // 4 if is_costly else self.limit)

    def narrow_signer(self) -> KeySigner:
        """That of the signatures on the shelves, which are an index's even if the keys are wide."""
        return KeySigner(Settings.from_dict(self.settings), False, samples=True)


class Shelf(NamedTuple):
    """What the caller knows of a shelf of rows."""

    number: int
    #: The first source that it has anything of, and where it ends in the run.
    first: int
    end: Position
    has_aside: bool


def sign(job: DedupeJob, number: int, share: Share) -> Output:
    """From a share of the sources to shelves."""
    signer = KeySigner(Settings.from_dict(job.settings), job.wide, samples=True)
    places = {each.path: share.start.source + at for at, each in enumerate(share.sources)}
    counts = dict.fromkeys(("empty", "too_short", "text_ids", "revisits"), 0)
    output = Output(facts={"shelves": [], "kinds": []} | counts)
    facts = output.facts

    def parts() -> Iterator[Part]:
        held, size = [], 0
        for part, output.input_bytes in parts_of(job.intake, signer, share, Position()):
            held.append(share.placed(part))
            note_reach(output, share, held[-1])
            size += part.batch.nbytes + sum(512 + len(each.raw) for each in part.rejects)
            if 4 * size >= job.limit:
                yield Part.concatenate(held)
                held, size = [], 0
        yield from [Part.concatenate(held)] if held else ()

    def shelved() -> Iterator[Frame]:
        first = share.start.source
        for shelf, part in enumerate(parts(), number << SHELF_BITS):
            stretch, signatures = Stretch.of(part, places, job.rules.keep), part.batch.signatures
            short, filled = too_short(signer, signatures), signer.record.has_features(signatures)
            output.shelved_bytes += _shelve_rows(job, signer, shelf, stretch)
            output.tally += part.tally
            facts["shelves"].append((shelf, first, part.end, bool(stretch.aside)))
            facts["kinds"] = sorted({*facts["kinds"], *stretch.kinds})
            facts["empty"] += int((~filled & ~short).sum())
            facts["too_short"] += int(short.sum())
            facts["revisits"] += len(stretch.revisits)
            if job.rules.annotate:
                facts["text_ids"] |= not all(map(fits_integer_column, part.batch.given_ids()))
            judged, first = (filled & ~short).nonzero()[0], part.end.source
            yield from postings(job, signer, signatures.take(judged), (shelf << ROW_BITS) + judged)

    output.spills = job.exchange("keys").spill(shelved())
    return output


def recall(
    job: DedupeJob, number: int, file: Source, groups: range, era: int, ranked: bool
) -> Output:
    """From row groups of a file of signatures to shelves.

    An index has the survivors of a run in the order of their ranks. To the same effect, the files
    of one job have one `era`, and if it had `ranked` rows, their ranks.
    """
    output, signer, narrow = Output(input_bytes=len(groups)), job.signer(), job.narrow_signer()
    names = compress((WIDE, RANK), (job.wide, ranked))
    more = [arrow().field(name, arrow().large_binary()) for name in names]

    def shelved() -> Iterator[Frame]:
        batches = read_signatures(file, narrow, groups, more)
        for shelf, (batch, columns) in enumerate(batches, number << SHELF_BITS):
            rest, signatures = arrow().table(columns), batch.signatures
            own = ragged(rest, RANK).tolist() if ranked else [b""] * len(batch)
            ranks = list(map(era.to_bytes(4).__add__, own))
            output.shelved_bytes += shelve_stored(job, shelf, batch, ranks)
            if job.wide:
                wide = ragged(rest, WIDE).data.reshape(len(batch), -1)
                signatures = signer.recast(narrow, signatures, wide.view("<u4"))
            yield from postings(
                job, signer, signatures, (shelf << ROW_BITS) + np.arange(len(batch))
            )

    output.spills = job.exchange("keys").spill(shelved())
    return output


def post(job: DedupeJob, number: int, documents: int) -> Output:
    """From a shelf that the caller has filled from its index to postings."""
    table = shelf_at(job, number << SHELF_BITS)
    found = postings(job, job.signer(), signatures_in(table), numbers(table, "address"))
    return Output(job.exchange("keys").spill(found), input_bytes=documents)


def shelve_stored(job: Job, number: int, batch: Batch, ranks: list[bytes]) -> int:
    """Put earlier survivors on a shelf, and give its size. Their numbers stand for rows."""
    return _shelve(job, number, batch, np.full(len(batch), STORED), batch.documents.keys, ranks)


def stretch_at(job: DedupeJob, number: int) -> tuple[Stretch, Frame]:
    """The stretch that `sign` put on a shelf, and a table with its column of wide supershingles."""
    shelf, folder = shelf_at(job, number), job.work / "stretches"
    rest, (labels, notices, skipped, revisits, kinds, end) = (
        job.load_file(folder.file(str(number))),
        folder.value(f"{number}.rest"),
    )
    samples = ragged(rest, "samples") if "samples" in rest.column_names else None
    batch = batch_of_parts(
        matrix(rest, "cells").view(np.int64).copy(),
        ragged(rest, "payload").data,
        replace(signatures_in(shelf), samples=samples),
        ragged(shelf, "id").tolist(),
        dict(labels),
    )
    stretch = Stretch(
        batch,
        matrix(rest, "rows").view(np.int64),
        ragged(shelf, "rank").tolist() if job.rules.keep.rule != "first" else [],
        kinds,
        aside_at(job, number) if (job.work / "aside").has(str(number)) else [],
        [(at, Notice(*notice)) for at, notice in notices],
        skipped,
        list(map(tuple, revisits)),
        Position(*end),
    )
    return stretch, rest


def aside_at(job: Job, number: int) -> list[tuple[int, int, Reason, bytes]]:
    """The rejects and skipped files of a shelf, in order."""
    stored = (job.work / "aside").value(str(number))
    return [(source, row, Reason(reason), line) for source, row, reason, line in stored]


def _shelve_rows(job: DedupeJob, signer: KeySigner, number: int, stretch: Stretch) -> int:
    batch, rows, wide = stretch.batch, stretch.rows, None
    if job.wide:
        wide = signer.record.field(batch.signatures, "supershingles").copy()
        batch = replace(
            batch, signatures=job.narrow_signer().recast(signer, batch.signatures, wide)
        )
    size = _shelve(job, number, batch, rows[:, SOURCE], rows[:, NUMBER], stretch.ranks)
    if stretch.aside:
        (job.work / "aside").put_value(str(number), sorted(stretch.aside))
    if job.keeps_stretches:
        rest = table_of(
            cells=np.ascontiguousarray(batch.documents.cells).view(np.uint8),
            payload=batch.documents.payload,
            samples=batch.signatures.samples,
            rows=np.ascontiguousarray(rows).view(np.uint8),
            **{WIDE: None if wide is None else wide.view(np.uint8)},
        )
        notices = [(at, astuple(notice)) for at, notice in stretch.notices]
        plain: Iterable[Any] = (stretch.skipped_records, stretch.revisits, stretch.kinds)
        folder = job.work / "stretches"
        folder.put(str(number), block := encode(rest))
        folder.put_value(f"{number}.rest", [[*batch.labels.items()], notices, *plain, stretch.end])
        size += len(block)
    return size


def _shelve(
    job: Job, number: int, batch: Batch, sources: Ints, rows: Ints, ranks: list[bytes]
) -> int:
    unranked = Ragged(np.empty(0, np.uint8), np.zeros(len(batch) + 1, np.int64))
    table = table_of(
        key=np.zeros(len(batch), np.uint8),
        address=(number << ROW_BITS) + np.arange(len(batch)),
        source=sources,
        row=rows,
        id=Ragged.of(batch.ids),
        is_int=batch.integer_ids.view(np.uint8),
        rank=Ragged.of(ranks) if ranks else unranked,
        record=batch.signatures.records,
        features=batch.signatures.features,
    )
    (job.work / "shelves").put(str(number), block := encode(table))
    return len(block)
