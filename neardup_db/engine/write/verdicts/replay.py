"""What a rerun must not see: the documents that were stored after a row's first turn."""

from collections.abc import Callable

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.engine.write.verdicts.near import Near
from neardup_db.engine.write.verdicts.step import NO_ORIGINAL, Step


class Replay:
    """How far a run has come in the survivors of an earlier one. It is over at its first new row.

    A row that was dropped before its crowd had gathered would be kept if it met that crowd now. So
    it is shown only what was stored up to the survivor before it, as it was the first time. A new
    row must face the whole index, and so must all after it: they may be a crowd of their own.
    """

    def __init__(self) -> None:
        self.over = False
        self._reached = 0

    def step(
        self, near: Near, own: Ints, starts: Ints, judge: Callable[[Near], Step]
    ) -> tuple[Step, Ints]:
        """The verdicts on some rows, and the places of those that hold, which may be none.

        `own` lists the pairs that are a row and its own copy. `starts` has, for each row, the
        index's next number when its source was first run.
        """
        reached = np.full(near.done, self._reached)
        np.maximum.at(reached, near.rows[own], near.numbers[own] + 1)
        reached = np.maximum.accumulate(reached)
        seen = near.numbers < np.maximum(reached, starts[: near.done])[near.rows]
        step = judge(near.take(seen.nonzero()[0]))
        matched = step.judged & (step.originals != NO_ORIGINAL)
        stop = int(np.append(matched, False).argmin())
        self.over = stop < near.done and bool(step.judged[stop])
        self._reached = int(reached[:stop].max(initial=self._reached))
        return step, step.judged.nonzero()[0] if self.over and seen.all() else np.arange(stop)
