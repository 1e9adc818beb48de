"""The parity sketch of a set, and the similarity that two of them show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Scores
from neardup_db.signing.hashing import LOW_HALF, Hashes
from neardup_db.signing.kernel import MAX_LENGTH, Bytes, Spec

SURE_SIGNAL, LEAST_SIGNAL = 6, 3


def parities(hashes: Hashes, bins: int) -> Bytes:
    places = ((hashes >> 32) * bins >> 32).astype(np.intp)
    levels = _levels(np.array([len(hashes)], np.float32), bins // 64)[0].astype(np.uint64)
    sampled = hashes & LOW_HALF <= LOW_HALF >> levels[places >> 6]
    return np.packbits(np.bincount(places[sampled], minlength=bins) & 1, bitorder="little")


def compare_parities(
    spec: Spec, a: NDArray[np.void], b: NDArray[np.void], small: Scores, large: Scores
) -> Scores:
    low, high = _levels(small, spec.bins // 64), _levels(large, spec.bins // 64)
    alike, halvings = low == high, low[:, -1]
    bins = 64 * alike.sum(axis=1)
    thin = 64 * (alike & (low > halvings[:, None])).sum(axis=1)
    flipped = np.bitwise_count(np.ascontiguousarray(a["sketch"] ^ b["sketch"]).view(np.uint64))
    lead = bins - 2 * (flipped * alike).sum(axis=1, dtype=np.int64)
    related = (a["supershingles"] == b["supershingles"]).sum(axis=1) * spec.supershingle_bytes >= 4
    is_clear = (lead > 0) & (lead**2 >= np.where(related, LEAST_SIGNAL, SURE_SIGNAL) ** 2 * bins)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A thin bin's signal, of which a dense one's is the square.
        signal = 2 * lead / (thin + np.sqrt(thin**2 + 4 * (bins - thin) * lead))
        # Its logarithm by Simpson's rule, which unlike `log` rounds alike on every machine.
        load = 6 * (1 - signal) / (1 + 4 * np.sqrt(signal) + signal)
        shared = (small + large - load * (spec.bins << halvings)) / 2
        # Where nothing was left out of the samples, the count is a whole number.
        shared = np.where(high[:, 0] > 0, shared, np.floor(shared + 0.5))
        return np.where(is_clear & (shared > 0), shared / (small + large - shared), 0)


def _levels(sizes: NDArray[np.floating[Any]], words: int) -> Ints:
    """For each size and each word of the sketch, how often the rate of sampling is halved."""
    steps = np.fmin(sizes, MAX_LENGTH).astype(np.int64) >> 7
    halvings = np.maximum(np.frexp(steps // words)[1] - 1, 0).astype(np.int64)
    thinned = (steps >> halvings) - words
    levels: Ints = halvings[:, None] + (np.arange(words) < thinned[:, None])
    return levels
