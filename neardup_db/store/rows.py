"""Rows: what tables are read and written in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Mask, Ragged, offsets_of, side_by_side

KEY_LIMIT = 1 << 56


class Table(NamedTuple):
    """A table's number, how many integers a row has (its key first), and whether bytes follow."""

    number: int
    width: int
    has_payload: bool


@dataclass(slots=True)
class Rows:
    """A matrix of integers, and a payload whose lengths are the matrix's last column."""

    cells: Ints
    data: NDArray[np.uint8] | None = None

    @classmethod
    def of_payload(cls, keys: Ints, payload: Ragged) -> Rows:
        return cls(side_by_side(keys, payload.lengths), payload.data)

    @classmethod
    def of_matrix(cls, keys: Ints, matrix: NDArray[np.uint8]) -> Rows:
        return cls(side_by_side(keys, matrix.shape[1]), matrix.reshape(-1))

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        data = [part.data for part in parts if part.data is not None]
        cells = np.concatenate([part.cells for part in parts])
        return cls(cells, np.concatenate(data) if data else None)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def keys(self) -> Ints:
        return self.cells[:, 0]

    @property
    def payload(self) -> Ragged:
        assert self.data is not None
        return Ragged(self.data, offsets_of(self.cells[:, -1]))

    def matrix(self, row_size: int) -> NDArray[np.uint8]:
        """The payload of rows that all have one length."""
        assert self.data is not None
        return self.data.reshape(-1, row_size)

    def take(self, rows: NDArray[np.integer[Any]]) -> Rows:
        data = None if self.data is None else self.payload.take(rows).data
        return Rows(self.cells.take(rows, axis=0), data)

    def where(self, mask: Mask) -> Rows:
        return self if mask.all() else self.take(mask.nonzero()[0])
