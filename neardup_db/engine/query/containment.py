"""Containment: the share of one text's sampled shingles that another also has.

A stock phrase has very long lists of postings. Both searches avoid reading them, and lose nothing:
what only those lists lead to cannot reach the threshold, or is short enough to be asked for alone.
"""

import math

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import NONE, Ints, Scores, distinct, offsets_of, spans
from neardup_db.engine.format.keys import LARGEST_COUNT, sample_hashes, sample_keys
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import Hits, rank
from neardup_db.errors import SettingsError, TooShortError
from neardup_db.settings import Settings
from neardup_db.signing import Signatures
from neardup_db.store.transaction import ALL

FEWEST_SAMPLES = 3

_LONG_LIST = 256
_CANDIDATES_PER_STEP = 1024
_EXACT_MARGIN = 0.7
_ROUNDING = 1e-9


def containing(
    snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None, where: Where | None
) -> Hits:
    """The documents that hold at least `threshold` of the query."""
    hashes = _samples(query)
    keys = sample_keys(hashes)
    needed = max(1, math.ceil(_loosened(snapshot, threshold) * len(hashes) - _ROUNDING))
    each = _LONG_LIST
    while True:
        lows = keys | min(needed, LARGEST_COUNT)
        places, postings = snapshot.lookup(lows, keys | LARGEST_COUNT, each)
        long = np.bincount(places, minlength=len(keys)) >= each
        if (unread := np.count_nonzero(long)) < needed:
            break
        each *= 16
    numbers, counts = np.unique(postings[~long[places], 1], return_counts=True)
    numbers, shared, ours, _ = _overlap(snapshot, query, numbers[counts + unread >= needed])
    return _above(snapshot, numbers, shared / ours, threshold, limit, where)


def contained_in(
    snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None, where: Where | None
) -> Hits:
    """The documents of which the query holds at least `threshold`."""
    keys, least = sample_keys(_samples(query)), _loosened(snapshot, threshold)

    def lookup(keys: Ints, shared: int, each: int) -> tuple[Ints, Ints]:
        """Postings of the documents for which this many shared samples could be enough."""
        largest = min(int(shared / least + _ROUNDING), LARGEST_COUNT)
        return snapshot.lookup(keys | FEWEST_SAMPLES, keys | largest, each)

    places, postings = lookup(keys, len(keys), _LONG_LIST)
    long = np.bincount(places, minlength=len(keys)) >= _LONG_LIST
    unread = int(np.count_nonzero(long))
    postings = postings[~long[places]]
    numbers, first, counts = np.unique(postings[:, 1], return_index=True, return_counts=True)
    sizes = postings[first, 0] & LARGEST_COUNT
    candidates = numbers[counts + unread >= least * sizes - _ROUNDING]
    if unread:
        _, postings = lookup(keys[long], unread, ALL)
        candidates = distinct(np.concatenate((candidates, postings[:, 1])))
    numbers, shared, _, theirs = _overlap(snapshot, query, candidates)
    return _above(snapshot, numbers, shared / theirs, threshold, limit, where)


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


def _loosened(snapshot: Snapshot, threshold: float) -> float:
    """Where exact scores follow, a candidate whose sample was unlucky gets its chance."""
    return _EXACT_MARGIN * threshold if snapshot.signer.settings.exact else threshold


def _overlap(
    snapshot: Snapshot, query: Signatures, candidates: Ints
) -> tuple[Ints, Ints, int, Ints]:
    """The candidates that exist; how many hashes each shares, the query has, and each has."""
    settings = snapshot.signer.settings
    ours, _ = _hashes(settings, query)
    numbers, shared, sizes = [NONE], [NONE], [NONE]
    for start in range(0, len(candidates), _CANDIDATES_PER_STEP):
        part = candidates[start : start + _CANDIDATES_PER_STEP]
        places, stored = snapshot.signatures(part, features=True, samples=not settings.exact)
        theirs, counts = _hashes(settings, stored)
        in_query = ours.take(ours.searchsorted(theirs), mode="clip") == theirs
        numbers.append(part[places])
        shared.append(np.diff(offsets_of(in_query.astype(np.int64))[offsets_of(counts)]))
        sizes.append(counts)
    return np.concatenate(numbers), np.concatenate(shared), len(ours), np.concatenate(sizes)


def _hashes(settings: Settings, signatures: Signatures) -> tuple[NDArray[np.uint64], Ints]:
    """What is compared, all features or the samples, and how many each signature has."""
    part = signatures.features if settings.exact else signatures.samples
    assert part is not None
    hashes, counts = sample_hashes(part), part.lengths // 8
    if settings.exact and settings.weighted:
        # The second half of each row is weights, which containment ignores.
        return hashes[spans(part.offsets[:-1] // 8, counts // 2)], counts // 2
    return hashes, counts


def _above(
    snapshot: Snapshot,
    numbers: Ints,
    scores: Scores,
    threshold: float,
    limit: int | None,
    where: Where | None,
) -> Hits:
    passing = scores >= threshold
    return rank(snapshot, numbers[passing], scores[passing], limit, where)
