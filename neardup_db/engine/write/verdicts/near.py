"""The stored documents that come near each of some rows: possible originals, and their crowds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neardup_db.arrays import NONE, Ints, Scores, distinct_with_places, firsts
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import similar_signatures
from neardup_db.signing import Signatures

_PAIRS_PER_STEP = 1 << 21


@dataclass(slots=True)
class Near:
    """Pairs in the order of their rows: row `rows[k]` scores `scores[k]` with `numbers[k]`.

    They are all the pairs of the first `done` rows. Of identical documents, only the oldest is in.
    """

    done: int
    rows: Ints
    numbers: Ints
    scores: Scores

    @classmethod
    def find(cls, snapshot: Snapshot, rows: Signatures, least: float) -> Near:
        """Those from `least` up, for as many of the first rows as fit in memory, at least one."""
        parts, done, pairs = [(NONE, NONE, np.empty(0))], len(rows), 0
        for part in similar_signatures(snapshot, rows, least):
            parts.append(part)
            if (pairs := pairs + len(part[0])) > _PAIRS_PER_STEP:
                done = int(part[0][-1]) + 1
                break
        asked, homes, scores = map(np.concatenate, zip(*parts, strict=True))
        if not pairs:
            return cls(done, asked, homes, scores)
        homes, places = distinct_with_places(homes)
        owners, documents = snapshot.holders(homes, 1)
        oldest, numbers = firsts(owners), np.full(len(homes), -1)
        numbers[owners[oldest]] = documents.keys[oldest]
        near = cls(done, asked, numbers[places], scores)
        return near if numbers.min() >= 0 else near.take((near.numbers >= 0).nonzero()[0])

    def take(self, pairs: Ints) -> Near:
        return Near(self.done, self.rows[pairs], self.numbers[pairs], self.scores[pairs])

    def followed_by(self, newer: Near, offset: int) -> Near:
        """These and the pairs from another index, whose numbers are counted on from `offset`."""
        done = min(self.done, newer.done)
        both = Near(
            done,
            np.concatenate((self.rows, newer.rows)),
            np.concatenate((self.numbers, newer.numbers + offset)),
            np.concatenate((self.scores, newer.scores)),
        )
        order = both.rows.argsort(kind="stable")
        return both.take(order[both.rows[order] < done])
