"""The first half of a run: every row is read, signed and judged, and the journal says how."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from neardup_db.arrays import Ints
from neardup_db.bulk import (
    Batch,
    Bulk,
    Judge,
    Original,
    Outcome,
    from_portable,
    pipeline,
    to_portable,
)
from neardup_db.errors import NearDupError
from neardup_db.jobs.advice import Sample
from neardup_db.jobs.dedupe.journal import REST, Journal, Reason
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.dedupe.unfinished import NOTE, Unfinished
from neardup_db.jobs.intake import HAS_ID, LENGTH, NUMBER, SOURCE, Intake, Part, Position
from neardup_db.jobs.keeping import Keep
from neardup_db.results import Id, OnProgress
from neardup_db.sources.rejects import reject_line

_HELD_BYTES = 8 << 20
_TEXT = "surrogatepass"


def fits_integer_column(id: Id) -> bool:
    return isinstance(id, int) and -(1 << 63) <= id < 1 << 63


@dataclass
class Judging:
    """What gets the verdicts of a run from the index, and keeps the journal in step with it."""

    #: Where survivors go. In a dry run it is a scratch index, and `stored` is only read.
    target: Bulk
    stored: Bulk | None
    journal: Journal
    judge: Judge
    entries: list[Entry]
    intake: Intake
    runs: Unfinished
    keep: Keep
    on_progress: OnProgress

    def run(self, sample: Sample) -> None:
        journal, signer = self.journal, self.target.signer
        sources = [entry.input.source for entry in self.entries]
        origins = [entry.dump.origin for entry in self.entries]
        self._places = {source.path: at for at, source in enumerate(sources)}
        start, size = (
            Position(journal.progress.source, journal.progress.row),
            sum(source.size or 0 for source in sources),
        )
        items = self.intake.read(
            sources, start, lambda done: self.on_progress("read", done, size), blocks=True
        )
        items = sample.watch(items)
        try:
            for part, more_follows in self.intake.sign(signer, sources, items, origins):
                self._take(part, more_follows)
        except NearDupError as error:
            error.__notes__ = ["No output was written. Run dedupe again once this is put right."]
            raise
        done, total = journal.progress.kept + journal.count(Reason.DROPPED), journal.held()
        while held := journal.next_held(pipeline.MAX_ITEMS, _HELD_BYTES):
            rows, documents = zip(
                *(msgpack.unpackb(each, unicode_errors=_TEXT) for each in held), strict=True
            )
            done += len(held)
            self._judge(from_portable(signer, documents), np.array(rows), done < total)
            journal.commit()
            self.on_progress("screen", done, total)

    def _take(self, part: Part, more_follows: bool) -> None:
        journal, places = self.journal, self._places
        journal.leave_out(
            (places[each.source.path], each.number or REST, Reason.REJECTED, reject_line(each))
            for each in part.rejects
        )
        for file in part.files:
            if file.skipped:
                journal.leave_out([(places[file.source.path], REST, Reason.BINARY, b"")])
            if file.notices:
                journal.note(places[file.source.path], file.notices)
            if file.skipped_records:
                journal.skip_records(places[file.source.path], file.skipped_records)
        if self.keep.rule != "first":
            self._hold(part)
        elif len(part.batch):
            self._judge(part.batch, part.rows, more_follows)
        self.target.touch([each for file in part.files for each in file.revisits])
        journal.progress.batches += 1
        journal.progress.source, journal.progress.row = part.end
        journal.commit()

    def _hold(self, part: Part) -> None:
        values = part.ranks if self.keep.field else part.rows[:, LENGTH].tolist()
        ranked, progress = list(map(self.keep.rank, values)), self.journal.progress
        progress.kinds = sorted({*progress.kinds, *(kind for _, kind in ranked)})
        held = zip(part.rows.tolist(), to_portable(self.target.signer, part.batch), strict=True)
        self.journal.hold(
            (rank, msgpack.packb(each, unicode_errors=_TEXT))
            for (rank, _), each in zip(ranked, held, strict=True)
        )

    def _judge(self, batch: Batch, rows: Ints, more_follows: bool) -> None:
        progress = self.journal.progress
        if not progress.commits:
            progress.retired = self.target.deleted()

        def advance(runs: Any, start: int, stop: int) -> Any:
            return self.runs.advanced(runs, progress.token, progress.commits + 1, start, stop)

        judged = batch, rows[:, SOURCE], rows[:, HAS_ID]
        outcome, deleted = self.target.judge(
            self.judge, judged, self.stored, (NOTE, advance), more_follows
        )
        progress.retired += deleted
        progress.too_short += outcome.too_short
        progress.crowded += outcome.crowded
        progress.commits += 1
        progress.reached = max(progress.reached, int(outcome.kept.max()) + 1)
        progress.kept += len(batch) - len(outcome.dropped)
        progress.empty += outcome.empty
        progress.reused_ids += outcome.reused_ids
        progress.kept_before += outcome.kept_before
        dropped = np.fromiter(outcome.dropped, np.int64)
        ids, places = batch.given_ids(), rows[dropped, SOURCE : NUMBER + 1].tolist()
        holders = (original.source for original in outcome.dropped.values())
        self.journal.rely(set(zip(holders, rows[dropped, SOURCE].tolist(), strict=True)))
        batches = (original.batch for original in outcome.dropped.values())
        self.journal.count_drops(Counter(zip(rows[dropped, SOURCE].tolist(), batches, strict=True)))
        if progress.annotates:
            self._note_clusters(ids, rows, outcome)
        self.journal.leave_out(
            (source, row, Reason.DROPPED, self._dropped_line(ids[at], source, row, original))
            for (source, row), (at, original) in zip(places, outcome.dropped.items(), strict=True)
        )

    def _note_clusters(self, ids: list[Id], rows: Ints, outcome: Outcome) -> None:
        places, originals = rows[:, SOURCE : NUMBER + 1].tolist(), outcome.dropped
        kept = [
            (*places[at], own, None) for at, own in enumerate(outcome.kept.tolist()) if own >= 0
        ]
        dropped = [
            (*places[at], each.number, (each.id, each.similarity)) for at, each in originals.items()
        ]
        self.journal.join_clusters(kept + dropped)
        named = (*ids, *(each.id for each in originals.values()))
        self.journal.progress.text_ids |= not all(map(fits_integer_column, named))

    def _dropped_line(self, id: Id, source: int, row: int, original: Original) -> bytes:
        fields: dict[str, Any] = {
            "id": id,
            "duplicate_of": original.id,
            "similarity": original.similarity,
            "source": self.entries[source].name,
            "row": row,
        }
        if fields["duplicate_of"] != original.stored_id:
            fields["stored_as"] = original.stored_id
        return json.dumps(fields).encode() + b"\n"
