"""Small array operations that numpy lacks, or does slowly."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from neardup_db.arrays import offsets_of
from neardup_db.store import faults
from neardup_db.store.codec import blocks
from neardup_db.store.rows import Ints, Mask, side_by_side

NONE: Ints = np.empty(0, np.int64)
NO_PAIRS: Ints = np.empty((0, 2), np.int64)

_LARGEST_IN_MEMORY = 32 << 20


def firsts(values: NDArray[Any]) -> Mask:
    """Which values differ from the one before."""
    mask = np.empty(len(values), bool)
    mask[:1] = True
    np.not_equal(values[1:], values[:-1], out=mask[1:])
    return mask


def distinct(values: Ints) -> Ints:
    values = values.copy()
    values.sort()
    return values[firsts(values)]


def distinct_with_places(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, and where each of `values` is among them."""
    if not len(values):
        return NONE, NONE
    least = values.min()
    span = values.max() - least + 1
    if span > 16 * len(values):
        return np.unique(values, return_inverse=True)
    offsets, present = values - least, np.zeros(span, bool)
    present[offsets] = True
    return present.nonzero()[0] + least, (present.cumsum() - 1)[offsets]


def repeated(values: Ints) -> Mask:
    """Which of these sorted values occur more than once."""
    mask = ~firsts(values)
    mask[:-1] |= mask[1:]
    return mask


def ranks(groups: Ints) -> Ints:
    """Each item's place among its equals, for sorted items."""
    places = np.arange(len(groups))
    return places - np.maximum.accumulate(places * firsts(groups))


def sort_pairs(major: Ints, minor: Ints) -> Ints:
    """The pairs as the sorted rows of a matrix."""
    if not len(major):
        return NO_PAIRS
    major_base, minor_base = int(major.min()), int(minor.min())
    shift = (int(minor.max()) - minor_base).bit_length()
    bits = (int(major.max()) - major_base).bit_length() + shift
    if bits > 63:
        order = np.lexsort((minor, major))
        return side_by_side(major[order], minor[order])
    # Sorting plain integers is many times faster than finding an order.
    packed: NDArray[Any] = major - major_base
    packed <<= shift
    packed += minor
    packed -= minor_base
    if bits < 32:
        packed = packed.astype(np.int32)
    packed.sort()
    pairs = np.empty((len(packed), 2), np.int64)
    np.add(packed >> shift, major_base, out=pairs[:, 0], dtype=np.int64)
    packed &= (1 << shift) - 1
    np.add(packed, minor_base, out=pairs[:, 1], dtype=np.int64)
    return pairs


def merge_pairs(one: Ints, other: Ints) -> Ints:
    """Two sorted matrices of non-negative pairs, as one."""
    merged: Ints = np.empty((len(one) + len(other), 2), np.int64)
    blocks.merge(one, other, merged)
    return merged


def count_up_to(counts: Ints, most: int) -> Iterator[tuple[Ints, Ints]]:
    """Every (i, k) with k below `counts[i]`, at most `most` at a time."""
    offsets = offsets_of(counts)
    for start in range(0, offsets[-1], most):
        stop = min(start + most, offsets[-1])
        first, last = offsets.searchsorted(np.array([start, stop - 1]), "right") - 1
        owners = np.arange(first, last + 1).repeat(
            np.diff(offsets[first : last + 2].clip(start, stop))
        )
        yield owners, np.arange(start, stop) - offsets[owners]


def scratch(length: int, dtype: DTypeLike, near: Path) -> NDArray[Any]:
    """Zeros. A large array lives in a nameless file, so that the system can page it out."""
    if length * np.dtype(dtype).itemsize <= _LARGEST_IN_MEMORY:
        return np.zeros(length, dtype)
    import tempfile

    folder = near if os.access(near, os.W_OK) else None
    with faults.explained(near), tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=length))
