"""Containment: the share of one text's sampled shingles that another also has.

A stock phrase has very long lists of postings. Both searches avoid reading them, and lose nothing:
what only those lists lead to cannot reach the threshold, or is short enough to be asked for alone.
"""

import math

import numpy as np
from numpy.typing import NDArray

from neardup_db.engine.arrays import NONE, distinct
from neardup_db.engine.keys import LARGEST_COUNT, sample_hashes, sample_keys
from neardup_db.engine.search import Hits, Scores, rank
from neardup_db.engine.snapshot import Snapshot
from neardup_db.errors import SettingsError, TooShortError
from neardup_db.ragged import offsets_of
from neardup_db.signing import Signatures
from neardup_db.store.rows import Ints

FEWEST_SAMPLES = 3

_LONG_LIST = 256
_CANDIDATES_PER_STEP = 4096
_ROUNDING = 1e-9


def containing(snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None) -> Hits:
    """The documents that hold at least `threshold` of the query."""
    hashes = _samples(query)
    keys = sample_keys(hashes)
    needed = max(1, math.ceil(threshold * len(hashes) - _ROUNDING))
    each = _LONG_LIST
    while True:
        lows = keys | min(needed, LARGEST_COUNT)
        places, postings = snapshot.lookup(lows, keys | LARGEST_COUNT, each)
        long = np.bincount(places, minlength=len(keys)) >= each
        if (unread := np.count_nonzero(long)) < needed:
            break
        each *= 16
    numbers, counts = np.unique(postings[~long[places], 1], return_counts=True)
    numbers, shared, _ = _overlap(snapshot, hashes, numbers[counts + unread >= needed])
    return _above(snapshot, numbers, shared / len(hashes), threshold, limit)


def contained_in(
    snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None
) -> Hits:
    """The documents of which the query holds at least `threshold`."""
    hashes = _samples(query)
    keys = sample_keys(hashes)

    def lookup(keys: Ints, shared: int, each: int) -> tuple[Ints, Ints]:
        """Postings of the documents for which this many shared samples could be enough."""
        largest = min(int(shared / threshold + _ROUNDING), LARGEST_COUNT)
        return snapshot.lookup(keys | FEWEST_SAMPLES, keys | largest, each)

    places, postings = lookup(keys, len(keys), _LONG_LIST)
    long = np.bincount(places, minlength=len(keys)) >= _LONG_LIST
    unread = int(np.count_nonzero(long))
    postings = postings[~long[places]]
    numbers, first, counts = np.unique(postings[:, 1], return_index=True, return_counts=True)
    sizes = postings[first, 0] & LARGEST_COUNT
    candidates = numbers[counts + unread >= threshold * sizes - _ROUNDING]
    if unread:
        _, postings = lookup(keys[long], unread, 1 << 62)
        candidates = distinct(np.concatenate((candidates, postings[:, 1])))
    numbers, shared, sizes = _overlap(snapshot, hashes, candidates)
    return _above(snapshot, numbers, shared / sizes, threshold, limit)


def _samples(query: Signatures) -> NDArray[np.uint64]:
    if query.samples is None:
        raise SettingsError("This index keeps no sampled shingles. Create one with containment on.")
    hashes = sample_hashes(query.samples)
    if len(hashes) < FEWEST_SAMPLES:
        raise TooShortError(
            f"The text is too short to judge: it has {len(hashes)} sampled shingles, and "
            f"containment needs {FEWEST_SAMPLES}. A smaller containment_modulus samples more."
        )
    return hashes


def _overlap(
    snapshot: Snapshot, hashes: NDArray[np.uint64], candidates: Ints
) -> tuple[Ints, Ints, Ints]:
    """The candidates that exist, how many of `hashes` each has, and how many samples in all."""
    numbers, shared, sizes = [NONE], [NONE], [NONE]
    for start in range(0, len(candidates), _CANDIDATES_PER_STEP):
        part = candidates[start : start + _CANDIDATES_PER_STEP]
        places, stored = snapshot.signatures(part, samples=True)
        assert stored.samples is not None
        theirs = sample_hashes(stored.samples)
        in_query = hashes.take(hashes.searchsorted(theirs), mode="clip") == theirs
        numbers.append(part[places])
        shared.append(np.diff(offsets_of(in_query.astype(np.int64))[stored.samples.offsets // 8]))
        sizes.append(stored.samples.lengths // 8)
    return np.concatenate(numbers), np.concatenate(shared), np.concatenate(sizes)


def _above(
    snapshot: Snapshot, numbers: Ints, scores: Scores, threshold: float, limit: int | None
) -> Hits:
    passing = scores >= threshold
    return rank(snapshot, numbers[passing], scores[passing], limit)
