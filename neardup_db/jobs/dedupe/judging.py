"""The first half of a run: every row is read, signed and judged, and the journal says how."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from neardup_db.arrays import Ints
from neardup_db.bulk import (
    Batch,
    Bulk,
    InformedJudge,
    Outcome,
    Told,
    from_portable,
    pipeline,
    to_portable,
)
from neardup_db.errors import NearDupError
from neardup_db.jobs.dedupe.hands import Hands, Request
from neardup_db.jobs.dedupe.journal import Journal, Reason
from neardup_db.jobs.dedupe.marks import fits_integer_column
from neardup_db.jobs.dedupe.outputs import dropped_line
from neardup_db.jobs.dedupe.stretches import KEPT, OF_ROW, OF_SOURCE, SCORE, SIZE, STORED, Stretch
from neardup_db.jobs.dedupe.unfinished import NOTE, Unfinished
from neardup_db.jobs.intake import HAS_ID, NUMBER, SOURCE

_HELD_BYTES = 8 << 20
_TEXT = "surrogatepass"


@dataclass
class Judging:
    """What gets the verdicts of a run from the index, and keeps the journal in step with it."""

    #: Where survivors go. In a dry run it is a scratch index, and the request's is only read.
    target: Bulk
    request: Request
    journal: Journal
    judge: InformedJudge
    #: Those of the sources' outputs.
    names: list[str]
    hands: Hands
    runs: Unfinished

    def run(self) -> None:
        journal = self.journal
        try:
            with closing(self.hands.stretches(self.request)) as stretches:
                for stretch, more_follows in stretches:
                    self._take(stretch, more_follows)
        except NearDupError as error:
            error.__notes__ = ["No output was written. Run dedupe again once this is put right."]
            raise
        done, total = journal.progress.kept + journal.count(Reason.DROPPED), journal.held()
        while held := journal.next_held(pipeline.MAX_ITEMS, _HELD_BYTES):
            rows, documents = zip(
                *(msgpack.unpackb(each, unicode_errors=_TEXT) for each in held), strict=True
            )
            done += len(held)
            # If only some came with a verdict, none of those is used.
            columns = np.array(list(zip(*rows, strict=False))).T
            self._judge(from_portable(self.target.signer, documents), columns, done < total)
            journal.commit()
            self.request.on_progress("screen", done, total)

    def _take(self, stretch: Stretch, more_follows: bool) -> None:
        journal, progress = self.journal, self.journal.progress
        journal.leave_out(stretch.aside)
        journal.note(stretch.notices)
        journal.skip_records(stretch.skipped_records)
        if stretch.ranks:
            documents = to_portable(self.target.signer, stretch.batch)
            held = zip(stretch.rows.tolist(), documents, strict=True)
            packed = (msgpack.packb(each, unicode_errors=_TEXT) for each in held)
            journal.hold(zip(stretch.ranks, packed, strict=True))
        elif len(stretch.batch):
            self._judge(stretch.batch, stretch.rows, more_follows)
        self.target.touch(stretch.revisits)
        progress.kinds = sorted({*progress.kinds, *stretch.kinds})
        progress.has_revisits |= bool(stretch.revisits)
        progress.batches += 1
        progress.source, progress.row = stretch.end
        journal.commit()

    def _judge(self, batch: Batch, rows: Ints, more_follows: bool) -> None:
        progress, judge = self.journal.progress, self.judge
        if not progress.commits:
            progress.retired = self.target.deleted()

        def advance(runs: Any, start: int, stop: int) -> Any:
            return self.runs.advanced(runs, progress.token, progress.commits + 1, start, stop)

        judge.expected = progress.expected
        judge.told = self._told(rows) if progress.expected and rows.shape[1] > SIZE else None
        judged = batch, rows[:, SOURCE], rows[:, HAS_ID]
        outcome, deleted = self.target.judge(
            judge, judged, self.request.stored, (NOTE, advance), more_follows
        )
        progress.expected = judge.expected
        if judge.told:
            heads = (rows[:, OF_SOURCE] == KEPT) & (rows[:, SIZE] > 1)
            numbered = np.column_stack((rows[heads, SOURCE : NUMBER + 1], outcome.kept[heads]))
            self.journal.number_survivors(numbered.tolist())
        progress.retired += deleted
        progress.too_short += outcome.too_short
        progress.crowded += outcome.crowded
        progress.commits += 1
        progress.reached = max(progress.reached, int(outcome.kept.max()) + 1)
        progress.kept += len(batch) - len(outcome.dropped)
        progress.empty += outcome.empty
        progress.reused_ids += outcome.reused_ids
        progress.kept_before += outcome.kept_before
        self._note_dropped(batch, rows, outcome)
        if progress.annotates:
            self._note_clusters(batch, rows, outcome)

    def _told(self, rows: Ints) -> Told:
        """The cluster names an original of this run by its row, and the index by its number."""
        numbers = np.where(rows[:, OF_SOURCE] == STORED, rows[:, OF_ROW], -1)
        places, heads = np.full(len(rows), -1), (rows[:, SIZE] > 1).nonzero()[0]
        named = map(tuple, rows[heads, SOURCE : NUMBER + 1].tolist())
        here = dict(zip(named, heads.tolist(), strict=True))
        copies = (rows[:, OF_SOURCE] >= 0).nonzero()[0]
        wanted = list(map(tuple, rows[copies, OF_SOURCE : OF_ROW + 1].tolist()))
        earlier = {each: self.journal.number_of(*each) for each in set(wanted) - here.keys()}
        places[copies] = [here.get(each, -1) for each in wanted]
        numbers[copies] = [earlier.get(each, -1) for each in wanted]
        return Told.of(numbers, places, rows[:, SCORE].copy().view(np.float64))

    def _note_dropped(self, batch: Batch, rows: Ints, outcome: Outcome) -> None:
        dropped, originals = np.fromiter(outcome.dropped, np.int64), outcome.dropped.values()
        sources, numbers = rows[dropped, SOURCE : NUMBER + 1].T.tolist()
        ids, names = batch.take(dropped).given_ids(), self.names
        self.journal.rely(set(zip((each.source for each in originals), sources, strict=True)))
        batches = (each.batch for each in originals)
        self.journal.count_drops(Counter(zip(sources, batches, strict=True)))
        self.journal.leave_out(
            (source, row, Reason.DROPPED, dropped_line(id, names[source], row, original))
            for id, source, row, original in zip(ids, sources, numbers, originals, strict=True)
        )

    def _note_clusters(self, batch: Batch, rows: Ints, outcome: Outcome) -> None:
        places, originals = rows[:, SOURCE : NUMBER + 1].tolist(), outcome.dropped
        owned = enumerate(outcome.kept.tolist())
        kept = [(*places[at], own, None) for at, own in owned if own >= 0]
        dropped = [
            (*places[at], each.number, (each.id, each.similarity)) for at, each in originals.items()
        ]
        self.journal.join_clusters([*kept, *dropped])
        named = (*batch.given_ids(), *(each.id for each in originals.values()))
        self.journal.progress.text_ids |= not all(map(fits_integer_column, named))
