"""The similarity of pairs of signed documents."""

import math

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ragged, Scores
from neardup_db.signing.kernel import Bytes, Side, Spec
from neardup_db.signing.twin.parity import compare_parities
from neardup_db.signing.twin.sampling import SIZE_RANGE

# Only equal sets score 1, and an estimate should not even be printed as 1.
HIGHEST_ESTIMATE = 0.9999
HIGHEST_EXACT = math.nextafter(1, 0)
PAIRS_AT_ONCE = 8192


def score(spec: Spec, left_side: Side, right_side: Side, out: Scores) -> None:
    left_rows, left_records, left_features, left_offsets = left_side
    right_rows, right_records, right_features, right_offsets = right_side
    if len(left_rows) != len(right_rows) or (left_rows < 0).any() or (right_rows < 0).any():
        raise IndexError("a pair names a row that is not there")
    left, right = Ragged(left_features, left_offsets), Ragged(right_features, right_offsets)
    for first in range(0, len(out), PAIRS_AT_ONCE):
        part = slice(first, first + PAIRS_AT_ONCE)
        i, j = left_rows[part], right_rows[part]
        a, b = left_records[i].view(spec.record)[:, 0], right_records[j].view(spec.record)[:, 0]
        small = np.minimum(a["size"], b["size"]).astype(np.float64)
        large = np.maximum(a["size"], b["size"]).astype(np.float64)
        if spec.exact:
            # Weights so large that their size was capped could overflow a sum.
            scales = np.where(large < SIZE_RANGE[1], 1, 2.0**-64)
            compare = _compare_weights if spec.weighted else _compare_sets
            exact = [compare(left[x], right[y], s) for x, y, s in zip(i, j, scales, strict=True)]
            scores = np.minimum(exact, HIGHEST_EXACT)
        else:
            # Unequal sets of one size each have a feature that the other lacks.
            one = (small == large) & (not spec.weighted)
            bound = (small - one) / np.maximum(large + one, SIZE_RANGE[0])
            if spec.bits == 1:
                estimates = compare_parities(spec, a, b, small, large)
            else:
                estimates = _compare_sketches(a["sketch"], b["sketch"], spec.bits)
            scores = np.minimum(np.minimum(estimates, bound), HIGHEST_ESTIMATE)
        out[part] = np.where(small > 0, np.where(a["digest"] == b["digest"], 1, scores), 0)


def scorer(spec: Spec) -> None:
    """There is no C function to hand out."""


def _compare_sketches(a: Bytes, b: Bytes, bits: int) -> Scores:
    def any_plane(sketches: Bytes) -> NDArray[np.uint64]:
        planes = np.ascontiguousarray(sketches).view(np.uint64).reshape(len(sketches), bits, -1)
        merged: NDArray[np.uint64] = np.bitwise_or.reduce(planes, axis=1)
        return merged

    in_a, in_b, differ = any_plane(a), any_plane(b), any_plane(a ^ b)
    either, both, equal = (
        np.bitwise_count(bins).sum(axis=1, dtype=np.int64)
        for bins in (in_a | in_b, in_a & in_b, in_a & ~differ)
    )
    # Take off the agreements that chance explains. One division keeps exact ratios exact.
    codes = 2**bits - 1
    shared = np.maximum(codes * equal - both, 0)
    estimates: Scores = shared / np.maximum((codes - 1) * either, 1)
    return estimates


def _compare_sets(a: Bytes, b: Bytes, scale: float) -> float:
    shared = len(np.intersect1d(a.view("<u8"), b.view("<u8"), assume_unique=True))
    return shared and shared / ((len(a) + len(b)) // 8 - shared)


def _compare_weights(a: Bytes, b: Bytes, scale: float) -> float:
    if not (len(a) and len(b)):
        return 0
    sides = [side.reshape(2, -1) for side in (a, b)]
    union = np.union1d(*(hashes.view("<u8") for hashes, _ in sides))
    table = np.zeros((2, len(union)))
    for row, (hashes, weights) in zip(table, sides, strict=True):
        row[union.searchsorted(hashes.view("<u8"))] = weights.view("<f8") * scale
    # Unlike sum, cumsum adds in order, and so rounds as the C kernel does.
    shared = float(table.min(axis=0).cumsum()[-1])
    return shared and shared / float(table.max(axis=0).cumsum()[-1])
