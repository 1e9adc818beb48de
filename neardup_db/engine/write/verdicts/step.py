"""The verdicts on some rows at once, which are just those that they would get one by one."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from neardup_db.arrays import Ints, Scores, firsts
from neardup_db.engine.write.verdicts.crowds import FEWEST, Guard
from neardup_db.engine.write.verdicts.near import Near
from neardup_db.engine.write.verdicts.within import pairs_within
from neardup_db.signing import Signatures, Signer

NO_ORIGINAL = -1
#: An original from this number on is no stored document, but the row with the place beyond it.
ROW = 1 << 62
#: Gives some of the (row, earlier row, score) pairs, in order, with truer scores.
Rescore = Callable[[Ints, Ints, Scores], tuple[Ints, Ints, Scores]]


class Step:
    """Rows and their originals. Only the verdicts of `judged` rows hold: ask again for the rest.

    1. Each row gets its original from among the stored documents.
    2. One that scores over the guard's ceiling is settled. The others are compared with the rows
       before them, which can be their originals, or join their crowds.
    """

    def __init__(
        self,
        signer: Signer,
        guard: Guard,
        rows: Signatures,
        stored: Near,
        rescore: Rescore | None = None,
    ) -> None:
        self._guard, self._stored = guard, stored
        self._features = signer.record.field(rows, "size")
        self._bounds = stored.rows.searchsorted(np.arange(stored.done + 1))
        self._crowds = np.diff(self._bounds)
        self.originals: Ints = np.full(stored.done, NO_ORIGINAL)
        self.scores: Scores = np.zeros(stored.done)
        #: The rows that have a score at the threshold, be it their original's or not.
        self.reached = np.zeros(stored.done, bool)

        self._take_oldest_matches()
        self.judged = self.scores >= guard.ceiling
        for row in (self.reached & ~self.judged & (self._crowds >= FEWEST)).nonzero()[0].tolist():
            self._judge_in_crowd(row, stored.numbers[:0], stored.scores[:0])
        open_rows = (~self.judged).nonzero()[0]
        hopeful = self.originals[open_rows] == NO_ORIGINAL
        done, later, earlier, scores = pairs_within(
            signer, rows.take(open_rows), hopeful, guard.floor
        )
        pairs = open_rows[later], open_rows[earlier], scores
        last = self._judge_in_order(*(rescore(*pairs) if rescore else pairs))
        self.judged[open_rows[:done][open_rows[:done] <= last]] = True

    def _take_oldest_matches(self) -> None:
        matches = self._stored.take((self._stored.scores >= self._guard.threshold).nonzero()[0])
        order = np.lexsort((matches.numbers, matches.rows))
        oldest = matches.take(order[firsts(matches.rows[order])])
        self.originals[oldest.rows], self.scores[oldest.rows] = oldest.numbers, oldest.scores
        self.reached[oldest.rows] = True

    def _judge_in_order(self, later: Ints, earlier: Ints, scores: Scores) -> int:
        """Take in the pairs among the rows, and give the last row whose verdict can hold."""
        starts, threshold = firsts(later).nonzero()[0], self._guard.threshold
        originals, rows = self.originals, later[starts]
        spans = pairwise([*starts.tolist(), len(later)])
        for row, crowd, (start, stop) in zip(
            rows.tolist(), self._crowds[rows].tolist(), spans, strict=True
        ):
            had_original = originals[row] != NO_ORIGINAL
            if crowd + stop - start >= FEWEST:
                kept = start + (originals[earlier[start:stop]] == NO_ORIGINAL).nonzero()[0]
                self._judge_in_crowd(row, ROW + earlier[kept], scores[kept])
                if had_original and originals[row] == NO_ORIGINAL:
                    # It is kept after all, and the rows after it were not compared with it.
                    return int(row)
            elif not had_original:
                for pair in range(start, stop):
                    if scores[pair] >= threshold and originals[earlier[pair]] == NO_ORIGINAL:
                        originals[row], self.scores[row] = ROW + earlier[pair], scores[pair]
                        break
        return len(originals)

    def _judge_in_crowd(self, row: int, newer: Ints, newer_scores: Scores) -> None:
        stored = slice(*self._bounds[row : row + 2])
        scores = np.concatenate((self._stored.scores[stored], newer_scores))
        if not len(scores) or (best := scores.max()) < self._guard.threshold:
            return
        self.reached[row] = True
        numbers = np.concatenate((self._stored.numbers[stored], newer))
        # A row is judged as its identical document was, which had only the older ones as a crowd.
        crowd = scores if best < 1 else scores[numbers < numbers[scores == 1].min()]
        matches = (scores >= self._guard.bar(crowd, float(self._features[row]))).nonzero()[0]
        self.originals[row] = NO_ORIGINAL
        if len(matches):
            oldest = matches[numbers[matches].argmin()]
            self.originals[row], self.scores[row] = numbers[oldest], scores[oldest]
