"""Byte strings of varying length, held in two arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(slots=True)
class Ragged:
    """Row i is `data[offsets[i]:offsets[i + 1]]`; the first offset is 0."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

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
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def tolist(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.offsets.tolist())]

    def take(self, rows: NDArray[np.integer[Any]]) -> Ragged:
        starts, lengths = self.offsets[rows], self.lengths[rows]
        offsets = offsets_of(lengths)
        if offsets[-1] <= 64 * len(rows):
            return Ragged(self.data[spans(starts, lengths)], offsets)
        # An index for each byte would take eight times the memory of long rows.
        bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return Ragged(np.concatenate([self.data[start:end] for start, end in bounds]), offsets)


def offsets_of(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def spans(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The ranges `starts[i]` to `starts[i] + lengths[i]`, one after another."""
    offsets = offsets_of(lengths)
    places = np.arange(offsets[-1], dtype=np.int64)
    places += (starts - offsets[:-1]).repeat(lengths)
    return places
