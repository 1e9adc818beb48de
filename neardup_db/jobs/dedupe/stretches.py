"""A stretch of a run's input as the journal takes it: signed rows, and plain values besides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from neardup_db.arrays import Ints
from neardup_db.bulk import Batch
from neardup_db.jobs.dedupe.journal import REST, Reason
from neardup_db.jobs.intake import LENGTH, Part, Position
from neardup_db.jobs.keeping import Keep
from neardup_db.sources import Notice
from neardup_db.sources.rejects import reject_line

# More columns of `rows`, where a cluster has reached the verdicts. A duplicate has the source and
# row of its original, or STORED and that document's number, and the bits of its score. A survivor
# has KEPT. SIZE is 0 for a row that is in no cluster.
OF_SOURCE, OF_ROW, SCORE, SIZE = range(LENGTH + 1, LENGTH + 5)
STORED, KEPT = -1, -2


@dataclass(slots=True)
class Stretch:
    """Sources are named by their place in the run."""

    batch: Batch
    #: As those of a `Part`.
    rows: Ints
    #: Unless the first row is kept, each document's rank, and the kinds of value behind them.
    ranks: list[bytes]
    kinds: list[int]
    #: Rejects and skipped files, as `Journal.leave_out` takes them.
    aside: list[tuple[int, int, Reason, bytes]]
    notices: list[tuple[int, Notice]]
    skipped_records: list[tuple[int, int]]
    revisits: list[tuple[str, float]]
    end: Position

    @classmethod
    def of(cls, part: Part, places: Mapping[str, int], keep: Keep) -> Stretch:
        values = part.rows[:, LENGTH].tolist() if keep.rule == "longest" else part.ranks
        ranked = list(map(keep.rank, values))
        files = [(places[file.source.path], file) for file in part.files]
        rejected = [
            (places[each.source.path], each.number or REST, Reason.REJECTED, reject_line(each))
            for each in part.rejects
        ]
        return cls(
            part.batch,
            part.rows,
            [rank for rank, _ in ranked],
            sorted({int(kind) for _, kind in ranked}),
            rejected + [(at, REST, Reason.BINARY, b"") for at, file in files if file.skipped],
            [(at, notice) for at, file in files for notice in file.notices],
            [(at, file.skipped_records) for at, file in files if file.skipped_records],
            [each for _, file in files for each in file.revisits],
            part.end,
        )
