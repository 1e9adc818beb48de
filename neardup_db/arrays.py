"""Array types, and the small operations on them that numpy lacks or does slowly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]

NONE: Ints = np.empty(0, np.int64)
NO_PAIRS: Ints = np.empty((0, 2), np.int64)


@dataclass(slots=True)
class Ragged:
    """Byte strings in two arrays: row i is `data[offsets[i]:offsets[i + 1]]`, from offset 0."""

    data: NDArray[np.uint8]
    offsets: Ints

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> Ragged:
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(np.frombuffer(b"".join(rows), np.uint8), offsets_of(lengths))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.data for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def tolist(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.offsets.tolist())]

    def slice(self, start: int, stop: int) -> Ragged:
        """These rows, whose bytes are not copied."""
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: NDArray[np.integer[Any]]) -> Ragged:
        starts, lengths = self.offsets[rows], self.lengths[rows]
        offsets = offsets_of(lengths)
        if offsets[-1] <= 64 * len(rows):
            return Ragged(self.data[spans(starts, lengths)], offsets)
        # An index for each byte would take eight times the memory of long rows.
        bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return Ragged(np.concatenate([self.data[start:end] for start, end in bounds]), offsets)


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges `starts[i]` to `starts[i] + lengths[i]`, one after another."""
    offsets = offsets_of(lengths)
    places = np.arange(offsets[-1], dtype=np.int64)
    places += (starts - offsets[:-1]).repeat(lengths)
    return places


def side_by_side(keys: Ints, values: Ints | int) -> Ints:
    cells = np.empty((len(keys), 2), np.int64)
    cells[:, 0], cells[:, 1] = keys, values
    return cells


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
