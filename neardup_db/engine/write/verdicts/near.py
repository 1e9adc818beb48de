"""The stored documents that come near each of some rows: possible originals, and their crowds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neardup_db.arrays import NONE, Ints, Scores, distinct_with_places, firsts
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import similar_signatures
from neardup_db.engine.write.verdicts.crowds import Guard
from neardup_db.signing import Signatures
from neardup_db.store.transaction import ALL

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
    def deciding(cls, snapshot: Snapshot, rows: Signatures, guard: Guard) -> Near:
        """`find`, but a row whose oldest match clears the guard's ceiling may lack its later pairs.

        That match is its original whatever they are, so it need not meet the whole of a family.
        """
        horizons = np.full(len(rows), ALL)
        near = cls.find(snapshot, rows, guard.floor, horizons)
        if not (is_open := horizons[: near.done] < ALL).any():
            return near
        is_match = (near.scores >= guard.threshold) & (near.numbers <= horizons[near.rows])
        matches = is_match.nonzero()[0]
        matches = matches[np.lexsort((near.numbers[matches], near.rows[matches]))]
        oldest = matches[firsts(near.rows[matches])]
        is_open[near.rows[oldest[near.scores[oldest] >= guard.ceiling]]] = False
        if not len(again := is_open.nonzero()[0]):
            return near
        whole = cls.find(snapshot, rows.take(again), guard.floor)
        whole.done, whole.rows = int(np.append(again, near.done)[whole.done]), again[whole.rows]
        return near.take((~is_open[near.rows]).nonzero()[0]).followed_by(whole, 0)

    @classmethod
    def find(
        cls, snapshot: Snapshot, rows: Signatures, least: float, horizons: Ints | None = None
    ) -> Near:
        """Those from `least` up, for as many of the first rows as fit in memory, at least one."""
        parts, done, pairs = [(NONE, NONE, np.empty(0))], len(rows), 0
        for part in similar_signatures(snapshot, rows, least, horizons):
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
