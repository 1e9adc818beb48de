"""Tables and their rows: the form in which the store takes and gives data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Mask, Ragged, offsets_of, side_by_side

_INT64, _UINT8 = np.dtype(np.int64), np.dtype(np.uint8)
KEY_LIMIT = 1 << 56
# Records are table 0, so a search that runs off a table's end always meets a block.
RECORD_PREFIX = bytes(8)


class RowTable(NamedTuple):
    """A table of sorted rows: each is `width` integers, its key first, and perhaps a payload."""

    number: int
    width: int
    has_payload: bool

    def rows(self, cells: bytearray, data: bytearray) -> Rows:
        """The rows in the buffers that the codec gives."""
        matrix: Ints = np.ndarray((len(cells) // (8 * self.width), self.width), _INT64, cells)
        return Rows(matrix, np.frombuffer(data, _UINT8) if self.has_payload else None)


@dataclass(slots=True)
class Rows:
    """Some rows of a table: a matrix of integers, whose last column has the payloads' lengths."""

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
