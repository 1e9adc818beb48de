"""The postings of the newest documents, which each process derives from their rows.

Keeping them out of the file lets a small commit write a few pages, not one for each key.
"""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from neardup_db.engine.arrays import NONE
from neardup_db.ragged import spans
from neardup_db.store.rows import Ints, side_by_side

MAX_POSTINGS = 16384
_OFFSET_BITS = 16
MAX_SPAN = 1 << _OFFSET_BITS


@dataclass(slots=True)
class Tail:
    """Covers the numbers from `start` to before `stop`, as of a commit. Never changed in place."""

    start: int
    stop: int
    commit: int
    # Sorted: a key, then its number's offset from `start`.
    packed: Ints

    @classmethod
    def empty(cls, start: int, commit: int) -> Tail:
        return cls(start, start, commit, NONE)

    def extended(self, keys: Ints, numbers: Ints, stop: int, commit: int) -> Tail:
        packed = np.concatenate((self.packed, keys << _OFFSET_BITS | numbers - self.start))
        packed.sort(kind="stable")
        return Tail(self.start, stop, commit, packed)

    def postings(self) -> Ints:
        return self._unpack(self.packed)

    def find(self, lows: Ints, highs: Ints, each: int) -> tuple[Ints, Ints] | None:
        starts = self.packed.searchsorted(lows << _OFFSET_BITS)
        stops = self.packed.searchsorted(highs + 1 << _OFFSET_BITS)
        counts = stops - starts
        if not np.count_nonzero(counts):
            return None
        counts = np.minimum(counts, each)
        return np.arange(len(lows)).repeat(counts), self._unpack(self.packed[spans(starts, counts)])

    def numbers_under(self, keys: list[int], each: int) -> list[int]:
        if not len(self.packed):
            return []
        packed = self.packed.data
        numbers: list[int] = []
        starts = self.packed.searchsorted([key << _OFFSET_BITS for key in keys]).tolist()
        for key, start in zip(keys, starts, strict=True):
            if start < len(packed) and packed[start] >> _OFFSET_BITS == key:
                stop = min(bisect_left(packed, key + 1 << _OFFSET_BITS, start), start + each)
                numbers += [(posting & MAX_SPAN - 1) + self.start for posting in packed[start:stop]]
        return numbers

    def _unpack(self, packed: Ints) -> Ints:
        return side_by_side(packed >> _OFFSET_BITS, (packed & MAX_SPAN - 1) + self.start)
