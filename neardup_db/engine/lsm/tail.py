"""The tail: the postings of the newest documents, which each process derives from their rows.

Keeping them out of the file lets a small commit write a few pages, not one for each key.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from neardup_db.arrays import NO_PAIRS, Ints
from neardup_db.store.codec import blocks

MAX_POSTINGS = 16384


@dataclass(slots=True)
class Tail:
    """The postings of the numbers from `start` to before `stop` at a commit. Never changed."""

    start: int
    stop: int
    commit: int
    postings: Ints

    @classmethod
    def empty(cls, start: int, commit: int) -> Tail:
        return cls(start, start, commit, NO_PAIRS)

    def extended(self, postings: Ints, stop: int, commit: int) -> Tail:
        return Tail(self.start, stop, commit, merge_pairs(self.postings, postings))


def merge_pairs(one: Ints, other: Ints) -> Ints:
    """Two sorted matrices of non-negative pairs, as one."""
    merged: Ints = np.empty((len(one) + len(other), 2), np.int64)
    blocks.merge(one, other, merged)
    return merged
