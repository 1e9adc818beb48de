"""The verdicts on a run of rows, which are the same however often and in whatever batches it comes.

A row's original is its oldest match, by the guard against crowds. A rerun shows each row the crowd
that it first had, so a row that was kept finds no match but its own stored copy, and is kept again.
Each stored copy answers for one row of a run. Nothing is ever deleted or replaced.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, Scores, distinct, distinct_with_places
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import BATCH, DOCUMENTS, SOURCE
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import aliases
from neardup_db.engine.write.verdicts.crowds import Guard
from neardup_db.engine.write.verdicts.length import too_short
from neardup_db.engine.write.verdicts.near import Near
from neardup_db.engine.write.verdicts.own_copies import Original, OwnCopies, alias, are_copies
from neardup_db.engine.write.verdicts.replay import Replay
from neardup_db.engine.write.verdicts.step import NO_ORIGINAL, ROW, Step
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows

# Rows that a step leaves unjudged are looked up again, so larger steps waste more than they save.
_ROWS_PER_STEP = 8192


@dataclass
class Outcome:
    """What became of a batch. `dropped` gives the original of each dropped row, by its place."""

    dropped: dict[int, Original] = field(default_factory=dict)
    #: Each row's own number, as an `Original` would have it, or -1 if it is not stored.
    kept: Ints = field(default_factory=lambda: NONE)
    empty: int = 0
    reused_ids: int = 0
    kept_before: int = 0
    too_short: int = 0
    #: Rows that are kept only by the guard against crowds.
    crowded: int = 0


@dataclass
class Judge(OwnCopies):
    """What gives the verdicts of one run of `dedupe`. Sources are named by their place in it."""

    _: KW_ONLY
    #: In place of the index's own, which it should not be under.
    threshold: float | None = None
    #: For each source, the index's next number when it was first run. A rerun needs them.
    starts: Sequence[int] | None = None
    _replay: Replay = field(default_factory=Replay, init=False)

    def judge(
        self, batch: Batch, sources: Ints, has_id: Ints, writer: Writer, stored: Snapshot | None
    ) -> Outcome:
        """Add the survivors to `writer`. Earlier runs are in `stored`: `writer`, unless dry."""
        signer = writer.signer
        filled = signer.record.has_features(batch.signatures)
        short = too_short(signer, batch.signatures)
        outcome = Outcome(empty=int((~filled & ~short).sum()), too_short=int(short.sum()))
        outcome.kept = np.full(len(batch), -1)
        guard = Guard(signer, self.threshold or signer.settings.threshold)
        past = _Past(writer, stored, self.counts)
        start, waiting = writer.manifest.next_number, (filled & ~short).nonzero()[0]
        matches: dict[int, Original] = {}
        count = len(waiting)
        while len(waiting):
            # Many rows that share keys are taken a few at a time, and the rest asked for again.
            rows = waiting[: min(count, _ROWS_PER_STEP)]
            step, judged = self._step(batch, rows, sources, has_id, past, guard)
            new = judged[step.originals[judged] == NO_ORIGINAL]
            copies = judged[step.originals[judged] != NO_ORIGINAL]
            outcome.crowded += int(step.reached[new].sum())
            first = past.offset + writer.manifest.next_number
            self._add(batch.take(rows[new]), writer, stored, outcome)
            outcome.kept[rows[new]] = first + np.arange(len(new))
            numbers = step.originals[copies]
            numbers = np.where(numbers < ROW, numbers, first + new.searchsorted(numbers - ROW))
            originals = past.originals(numbers, step.scores[copies])
            matches.update(zip(rows[copies].tolist(), originals, strict=True))
            waiting, count = np.delete(waiting, judged), 2 * len(judged) or count

        matches = dict(sorted(matches.items()))
        stop = start if stored is writer else past.offset
        older = {row: match for row, match in matches.items() if match.number < stop}
        own = self.own_copies(batch, sources, has_id, older)
        outcome.kept_before = len(own)
        outcome.kept[list(own)] = [matches[row].number for row in own]
        outcome.reused_ids += sum(matches[row].id != matches[row].stored_id for row in own)
        if stored is writer:
            self.claim(start, writer.manifest.next_number)
            numbers = np.full(len(batch), -1)
            numbers[list(matches)] = [match.number for match in matches.values()]
            aliases.after_dedupe(writer, batch, numbers, np.fromiter(own, np.int64))
        outcome.dropped = {row: match for row, match in matches.items() if row not in own}
        return outcome

    def _step(
        self, batch: Batch, rows: Ints, sources: Ints, has_id: Ints, past: "_Past", guard: Guard
    ) -> tuple[Step, Ints]:
        """The verdicts on these rows, and the places of those that hold."""
        signatures = batch.signatures.take(rows)
        near = past.near(signatures, guard, has_void=len(self.void) > 0)
        judge = partial(Step, past.signer, guard, signatures)
        if self._replay.over or self.starts is None:
            step = judge(near)
            return step, step.judged.nonzero()[0]
        same = (near.scores == 1).nonzero()[0]
        asked = rows[near.rows[same]]
        own = are_copies(batch.documents.take(asked), has_id[asked], past.rows(near.numbers[same]))
        return self._replay.step(near, same[own], np.array(self.starts)[sources[rows]], judge)

    def _add(self, new: Batch, writer: Writer, stored: Snapshot | None, outcome: Outcome) -> None:
        """Store these rows, under another id where theirs is taken."""
        if not len(new):
            return
        taken = set(writer.documents_named(new.ids, new.id_keys)[0].tolist())
        if len(distinct(new.id_keys)) < len(new):
            first: dict[bytes, int] = {}
            taken.update(at for at, id in enumerate(new.ids) if first.setdefault(id, at) != at)
        if stored is not None and stored is not writer:
            places, documents = stored.documents_named(new.ids, new.id_keys)
            taken.update(places[self.counts(documents.keys)].tolist())
        if taken:
            digests = writer.signer.record.digests(new.signatures).tolist()
            ids = enumerate(new.given_ids())
            new = new.with_ids([alias(id, digests[at]) if at in taken else id for at, id in ids])
        # The labels of files whose rows were all dropped need no room.
        used = distinct(new.documents.cells[:, BATCH : SOURCE + 1].ravel()).tolist()
        new.labels = {key: new.labels[key] for key in used if key}
        writer.append(new, share=False)
        outcome.reused_ids += len(taken)


class _Past:
    """The documents that rows are judged against: those of `writer`, and in a dry run `stored`.

    Numbers give age across both, so the writer's are counted on from `offset`.
    """

    def __init__(
        self, writer: Writer, stored: Snapshot | None, counts: Callable[[Ints], Mask]
    ) -> None:
        self.signer, self._counts = writer.signer, counts
        self._writer, self._apart = writer, None if stored is writer else stored
        self.offset = self._apart.manifest.next_number if self._apart else 0

    def near(self, rows: Signatures, guard: Guard, *, has_void: bool) -> Near:
        if self._apart is None:
            return Near.deciding(self._writer, rows, guard)
        near = Near.find(self._writer, rows, guard.floor)
        if not has_void:
            return Near.deciding(self._apart, rows, guard).followed_by(near, self.offset)
        older = Near.find(self._apart, rows, guard.floor)
        return older.take(self._counts(older.numbers).nonzero()[0]).followed_by(near, self.offset)

    def rows(self, numbers: Ints) -> Rows:
        wanted, places = distinct_with_places(numbers)
        older = int(wanted.searchsorted(self.offset))
        documents = self._writer.transaction.find(DOCUMENTS, wanted[older:] - self.offset)[1]
        if self._apart is not None:
            _, before = self._apart.transaction.find(DOCUMENTS, wanted[:older])
            documents = Rows.concatenate([before, documents])
        return documents.take(places)

    def originals(self, numbers: Ints, scores: Scores) -> list[Original]:
        documents = self.rows(numbers)
        ids, labels = codec.decode(documents)[0], documents.cells[:, BATCH : SOURCE + 1].T.tolist()
        return list(map(Original, numbers.tolist(), ids, scores.tolist(), *labels))
