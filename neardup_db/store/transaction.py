"""One LMDB transaction, seen as tables of sorted rows and a few named records."""

import struct
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from xxhash import xxh3_64_digest as checksum

from neardup_db.arrays import Ints, offsets_of
from neardup_db.store.codec.blocks import find, pack, unpack
from neardup_db.store.codec.blocks_numpy import seek
from neardup_db.store.codec.pages_numpy import HEADER_SIZE
from neardup_db.store.raw_transaction import FAULTS, RawTransaction
from neardup_db.store.rows import KEY_LIMIT, Rows, RowTable

# A block fills one page of the file, up to the largest that LMDB has.
BLOCK_SIZE = 32768 - HEADER_SIZE
ALL = sys.maxsize

_INT64 = np.dtype(np.int64)
_SEEK_KEY = struct.Struct(">QQ")
_BLOCK_PLACE = struct.Struct("<8xQ8xQ")

# A block's key in LMDB, its bytes, and the key of its last row.
Block = tuple[bytes, Any, int]
# A contiguous buffer of 64-bit integers.
Keys = Any
TableNumbers = tuple[int, ...]
Result = TypeVar("Result")


class Transaction(RawTransaction):
    """A read of one commit, or the making of the next by the holder of the write lock.

    Every read is checksummed and copied, so no result points into the map.
    """

    @property
    def block_size(self) -> int:
        return min(self._file.page_size - HEADER_SIZE, BLOCK_SIZE)

    def find(self, table: RowTable, keys: Ints) -> tuple[Ints, Rows]:
        """The places in `keys` that have a row, and those rows. Sorted keys are fastest."""
        return self.find_ranges(table, (table.number,), keys, keys, 1, ALL)

    def find_ranges(
        self,
        shape: RowTable,
        tables: TableNumbers,
        lows: Ints,
        highs: Ints,
        each: int,
        total: int,
    ) -> tuple[Ints, Rows]:
        """Up to `each` rows per table for each range of keys, and the range that each is in.

        A result of `total` rows or more may be incomplete.
        """
        needles, cells, data = self._find(shape, tables, lows.ravel(), highs.ravel(), each, total)
        return np.frombuffer(needles, _INT64), shape.rows(cells, data)

    def probe(
        self, shape: RowTable, tables: TableNumbers, keys: Keys, each: int = 1
    ) -> tuple[bytearray, bytearray]:
        """The rows with these keys, as flat cells and payload: for a few keys, numpy costs more."""
        return self._find(shape, tables, keys, keys, each, ALL)[1:]

    def run(self, native: Callable[..., Result], table: RowTable, *query: Any) -> Result:
        """Run one of the codec's passes that use a table's rows where they lie."""
        self._live()
        try:
            return native(self._cursor, checksum, self._mapped, self._tree, table.number, *query)
        except FAULTS as error:
            raise self._explain(error) from error

    def scan(
        self, table: RowTable, start: int = 0, stop: int = KEY_LIMIT, size: int = 1 << 20
    ) -> Iterator[Rows]:
        """The rows with keys from `start` to before `stop`, about `size` stored bytes at a time."""
        position = _SEEK_KEY.pack(table.number, start)
        while blocks := self._slice_from(table, position, stop, size):
            position = blocks[-1][0] + b"\0"
            rows = self._unpack(table, blocks)
            first, last = rows.keys[0], rows.keys[-1]
            if first < start or last >= stop:
                rows = rows.where((rows.keys >= start) & (rows.keys < stop))
            if len(rows):
                yield rows
            if last >= stop:
                return

    def read(self, table: RowTable, start: int = 0, stop: int = KEY_LIMIT) -> Rows:
        """The same as `scan`, in one piece, and on a cold file with no reading ahead."""
        lows, highs = np.array([start]), np.array([stop - 1])
        return table.rows(*self._find(table, (table.number,), lows, highs, ALL, ALL)[1:])

    def append(self, table: RowTable, rows: Rows) -> None:
        """Write sorted rows whose keys fall inside no stored block."""
        self._put(pack(table.number, rows.cells, table.width, rows.data, self.block_size))

    def edit(self, table: RowTable, keys: Ints, change: Callable[[Rows], Rows]) -> None:
        """Pass the blocks where these sorted keys belong through `change`, and pack them again.

        `change` may drop or alter any row, and add rows for `keys`. The table's keys are unique.
        """
        blocks, gaps = self._blocks_around(table, keys.tolist())
        rows = change(self._unpack(table, blocks))
        self._delete([key for key, _, _ in blocks])
        cuts = [0, *rows.keys.searchsorted(np.array(gaps, np.int64), "right").tolist(), len(rows)]
        offsets = offsets_of(rows.cells[:, -1])
        for start, stop in pairwise(cuts):
            data = None if rows.data is None else rows.data[offsets[start] : offsets[stop]]
            self.append(table, Rows(rows.cells[start:stop], data))

    def remove(self, table: RowTable, keys: Ints) -> None:
        self.edit(table, keys, lambda rows: rows.where(~np.isin(rows.keys, keys)))

    def replace(self, table: RowTable, new: Rows) -> None:
        """Store sorted rows, over any that have their keys."""

        def change(old: Rows) -> Rows:
            both = Rows.concatenate([old.where(~np.isin(old.keys, new.keys)), new])
            return both.take(both.keys.argsort(kind="stable"))

        self.edit(table, new.keys, change)

    def drop_through(self, table: RowTable, key: int = KEY_LIMIT, value: int = ALL) -> None:
        """Remove the rows of a table sorted by two columns, up to and with (`key`, `value`)."""
        self._live()
        keys = []
        start, end = _SEEK_KEY.pack(table.number, 0), struct.pack(">QQQ", table.number, key, value)
        try:
            moved = seek(cursor := self._cursor(), start)
            while moved and (found := bytes(cursor.key())) <= end:
                keys.append(found)
                moved = cursor.next()
        except FAULTS as error:
            raise self._explain(error) from error
        self._delete(keys)
        if first := next(self._blocks_from(table, start), None):
            rows = self._unpack(table, [first])
            self._delete([first[0]])
            later = (rows.keys > key) | (rows.keys == key) & (rows.cells[:, 1] > value)
            self.append(table, rows.where(later))

    def _find(
        self, shape: RowTable, tables: TableNumbers, lows: Any, highs: Any, each: int, total: int
    ) -> tuple[bytearray, bytearray, bytearray]:
        self._live()
        try:
            cursor, width, mapped = self._cursor, shape.width, self._mapped
            return find(
                cursor, checksum, tables, width, lows, highs, each, total, mapped, self._tree
            )
        except FAULTS as error:
            raise self._explain(error) from error

    def _blocks_from(self, table: RowTable, position: bytes) -> Iterator[Block]:
        """The table's blocks from this LMDB key on. Nothing else may move the cursor meanwhile."""
        self._live()
        try:
            moved = seek(cursor := self._cursor(), position)
            while moved:
                key, block = cursor.item()
                if checksum(block[8:]) != block[:8]:
                    raise self.damage("a block fails its checksum")
                number, last = _BLOCK_PLACE.unpack_from(block)
                if _SEEK_KEY.pack(number, last) != key[:16]:
                    raise self.damage("a block is stored under the wrong key")
                if number != table.number:
                    return
                yield bytes(key), block, last
                moved = cursor.next()
        except FAULTS as error:
            raise self._explain(error) from error

    def _slice_from(self, table: RowTable, position: bytes, stop: int, size: int) -> list[Block]:
        blocks = []
        for block in self._blocks_from(table, position):
            blocks.append(block)
            size -= len(block[1])
            if size <= 0 or block[2] >= stop:
                break
        return blocks

    def _blocks_around(self, table: RowTable, keys: list[int]) -> tuple[list[Block], list[int]]:
        """The blocks for these keys, and the last key before each stretch that is passed over."""
        blocks: list[Block] = []
        gaps, place = [], 0
        while place < len(keys):
            position = _SEEK_KEY.pack(table.number, keys[place])
            for key, block, last in self._blocks_from(table, position):
                wanted = place < len(keys) and keys[place] <= last
                # Taking in a small neighbor keeps edits from leaving ever smaller blocks.
                if not wanted and len(blocks[-1][1]) + len(block) > self.block_size * 9 // 8:
                    gaps.append(blocks[-1][2])
                    break
                blocks.append((key, block, last))
                place = bisect_right(keys, last, place)
            else:
                break
        return blocks, gaps

    def _unpack(self, table: RowTable, blocks: list[Block]) -> Rows:
        try:
            return table.rows(*unpack([block for _, block, _ in blocks], table.width))
        except ValueError as error:
            raise self.damage(str(error)) from error
