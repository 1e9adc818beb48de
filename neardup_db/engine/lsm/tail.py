"""The tail: the postings of the newest documents, which each process derives from their rows.

Keeping them out of the file lets a small commit write a few pages, not one for each key.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neardup_db.arrays import NO_PAIRS, Ints
from neardup_db.store.codec import blocks
from neardup_db.store.transaction import Keys

MAX_POSTINGS = 16384
_MOST_APART = 1024


@dataclass(slots=True)
class Tail:
    """The postings of the numbers from `start` to before `stop` at a commit.

    They never change. The newest few are kept apart until a look-up needs them, or each small
    commit would copy all the rest.
    """

    start: int
    stop: int
    commit: int
    # The older and the newest, each sorted. Threads share a tail, so this is replaced whole.
    _parts: tuple[Ints, Ints]

    @classmethod
    def empty(cls, start: int, commit: int) -> Tail:
        return cls(start, start, commit, (NO_PAIRS, NO_PAIRS))

    @property
    def size(self) -> int:
        older, newest = self._parts
        return len(older) + len(newest)

    @property
    def postings(self) -> Ints:
        older, newest = self._parts
        if len(newest):
            older = merge_pairs(older, newest)
            self._parts = older, NO_PAIRS
        return older

    def covering(self, keys: Keys) -> Ints:
        """Sorted postings, among which are all those under these few keys."""
        older, newest = self._parts
        if len(newest) and blocks.find_pairs(newest, keys, keys, 1)[1]:
            return self.postings
        return older

    def extended(self, postings: Ints, stop: int, commit: int) -> Tail:
        older, newest = self._parts
        newest = merge_pairs(newest, postings)
        if len(newest) > _MOST_APART:
            older, newest = merge_pairs(older, newest), NO_PAIRS
        return Tail(self.start, stop, commit, (older, newest))


def merge_pairs(one: Ints, other: Ints) -> Ints:
    """Two sorted matrices of non-negative pairs, as one."""
    merged: Ints = np.empty((len(one) + len(other), 2), np.int64)
    blocks.merge(one, other, merged)
    return merged
