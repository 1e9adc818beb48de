"""Verdicts that were reached elsewhere, from a copy of the index, and are only carried out here."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Mask, Scores
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write.verdicts.many import Judge, Outcome
from neardup_db.engine.write.verdicts.step import NO_ORIGINAL, ROW


class Told(NamedTuple):
    """The verdicts on some rows, in the form in which a `Step` has them."""

    originals: Ints
    scores: Scores
    reached: Mask

    @classmethod
    def of(cls, numbers: Ints, places: Ints, scores: Scores) -> "Told":
        """A row's original has a stored number, or a place in the batch. The other is -1."""
        originals = np.select([places >= 0, numbers >= 0], [ROW + places, numbers], NO_ORIGINAL)
        return cls(originals, scores, np.zeros(len(scores), bool))


def state_of(stored: Snapshot | None) -> list[int]:
    """Two counts, of which any addition or deletion changes one."""
    return [stored.manifest.next_number, stored.manifest.documents] if stored else [0, 0]


@dataclass(kw_only=True)
class InformedJudge(Judge):
    """One that takes the verdicts it is `told`, while only it has changed the index.

    Once the index is not as `expected`, they may be wrong, and it judges all further rows itself.
    """

    expected: list[int] | None = None
    told: Told | None = None

    def judge(
        self, batch: Batch, sources: Ints, has_id: Ints, writer: Writer, stored: Snapshot | None
    ) -> Outcome:
        if self.told is None or self.expected != state_of(stored):
            self.expected = self.told = None
        outcome = super().judge(batch, sources, has_id, writer, stored)
        if self.told is not None:
            # No row of this run is a rerun's, so there is nothing to replay.
            self.expected, self.starts = state_of(stored), None
        return outcome

    def _step(self, batch: Batch, rows: Ints, *others: Any) -> tuple[Any, Ints]:
        if self.told is None:
            return super()._step(batch, rows, *others)
        told = self.told
        originals = told.originals[rows]
        within = originals >= ROW
        originals[within] = ROW + rows.searchsorted(originals[within] - ROW)
        return Told(originals, told.scores[rows], told.reached[rows]), np.arange(len(rows))
