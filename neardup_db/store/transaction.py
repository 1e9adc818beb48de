"""One LMDB transaction, seen as tables of sorted rows and a few named records."""

from __future__ import annotations

import struct
import sys
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import lmdb
import numpy as np
from xxhash import xxh3_64_digest as checksum

from neardup_db.arrays import Ints, offsets_of
from neardup_db.errors import CorruptionError, UsageError
from neardup_db.store.codec.blocks import find, pack, unpack
from neardup_db.store.codec.blocks_numpy import seek
from neardup_db.store.rows import KEY_LIMIT, Rows, Table

if TYPE_CHECKING:
    from neardup_db.store.environment import Environment

# With LMDB's 16-byte header, a block of this size fills one page.
BLOCK_SIZE = 4080
ALL = sys.maxsize
# Records are table 0, so a search that runs off a table's end always meets a block.
RECORD_PREFIX = bytes(8)

_INT64, _UINT8 = np.dtype(np.int64), np.dtype(np.uint8)
_SEEK_KEY = struct.Struct(">QQ")
_BLOCK_PLACE = struct.Struct("<8xQ8xQ")

Block = tuple[bytes, Any]
# A contiguous buffer of 64-bit integers.
Keys = Any


class Transaction:
    """Every read is checksummed and copied, so no result points into the map."""

    def __init__(self, environment: Environment, raw: Any, *, write: bool) -> None:
        self.environment = environment
        # LMDB's number for the commit that this began from.
        self.base: int = raw.id() - write
        self.bytes_written = 0
        self._raw = raw
        self._cursor = raw.cursor()
        self._freed_pages = False
        # Dropped at the first change, which the file does not show until the commit.
        self._mapped = environment.mapped

    def commit(self) -> None:
        try:
            self._live().commit()
            if self._freed_pages:
                self.environment.cover_free_pages()
        except (lmdb.Error, OSError) as error:
            raise self.environment.explain(error) from error
        finally:
            self.close()

    def close(self) -> None:
        raw, self._raw, self._cursor, self._mapped = self._raw, None, None, None
        if raw is not None:
            self.environment.end(raw)

    __del__ = close

    def record(self, name: bytes) -> bytes:
        try:
            value = bytes(self._live().get(RECORD_PREFIX + name, b""))
        except lmdb.Error as error:
            raise self.environment.explain(error) from error
        if checksum(value[8:]) != value[:8]:
            raise self.damage(f"the {name.decode()} record is missing or fails its checksum")
        return value[8:]

    def set_record(self, name: bytes, body: bytes) -> None:
        self._put([(RECORD_PREFIX + name, body)])

    def find(self, table: Table, keys: Ints) -> tuple[Ints, Rows]:
        """The places in `keys` that have a row, and those rows. Sorted keys are fastest."""
        return self.find_ranges(table, (table.number,), keys, keys, 1, ALL)

    def find_ranges(
        self, shape: Table, tables: tuple[int, ...], lows: Ints, highs: Ints, each: int, total: int
    ) -> tuple[Ints, Rows]:
        """Up to `each` rows per table for each range of keys, and the range that each is in.

        A result of `total` rows or more may be incomplete.
        """
        needles, cells, data = self._find(shape, tables, lows.ravel(), highs.ravel(), each, total)
        return np.frombuffer(needles, _INT64), _rows(shape, cells, data)

    def probe(
        self, shape: Table, tables: tuple[int, ...], keys: Keys, each: int = 1
    ) -> tuple[bytearray, bytearray]:
        """The rows with these keys, as flat cells and payload: for a few keys, numpy costs more."""
        return self._find(shape, tables, keys, keys, each, ALL)[1:]

    def scan(
        self, table: Table, start: int = 0, stop: int = KEY_LIMIT, size: int = 1 << 20
    ) -> Iterator[Rows]:
        """The rows with keys from `start` to before `stop`, about `size` stored bytes at a time."""
        position = _SEEK_KEY.pack(table.number, start)
        while blocks := self._blocks_from(table, position, stop, size):
            position = blocks[-1][0] + b"\0"
            rows = self._unpack(table, blocks)
            first, last = rows.keys[0], rows.keys[-1]
            if first < start or last >= stop:
                rows = rows.where((rows.keys >= start) & (rows.keys < stop))
            if len(rows):
                yield rows
            if last >= stop:
                return

    def read(self, table: Table, start: int = 0, stop: int = KEY_LIMIT) -> Rows:
        """The same as `scan`, in one piece."""
        return next(self.scan(table, start, stop, ALL), self._unpack(table, []))

    def append(self, table: Table, rows: Rows) -> None:
        """Write sorted rows whose keys fall inside no stored block."""
        self._put(pack(table.number, rows.cells, table.width, rows.data, BLOCK_SIZE))

    def edit(self, table: Table, keys: Ints, change: Callable[[Rows], Rows]) -> None:
        """Pass the blocks where these sorted keys belong through `change`, and pack them again.

        `change` may drop or alter any row, and add rows for `keys`. The table's keys are unique.
        """
        blocks, gaps = self._blocks_around(table, keys.tolist())
        rows = change(self._unpack(table, blocks))
        self._delete(blocks)
        cuts = [0, *rows.keys.searchsorted(np.array(gaps, np.int64), "right").tolist(), len(rows)]
        offsets = offsets_of(rows.cells[:, -1])
        for start, stop in pairwise(cuts):
            data = None if rows.data is None else rows.data[offsets[start] : offsets[stop]]
            self.append(table, Rows(rows.cells[start:stop], data))

    def remove(self, table: Table, keys: Ints) -> None:
        self.edit(table, keys, lambda rows: rows.where(~np.isin(rows.keys, keys)))

    def replace(self, table: Table, new: Rows) -> None:
        """Store sorted rows, over any that have their keys."""

        def change(old: Rows) -> Rows:
            both = Rows.concatenate([old.where(~np.isin(old.keys, new.keys)), new])
            return both.take(both.keys.argsort(kind="stable"))

        self.edit(table, new.keys, change)

    def drop_through(self, table: Table, key: int = KEY_LIMIT, value: int = ALL) -> None:
        """Remove the rows of a table sorted by two columns, up to and with (`key`, `value`)."""
        self._live()
        self._freed_pages, self._mapped = True, None
        cursor, end = self._cursor, struct.pack(">QQQ", table.number, key, value)
        try:
            if not self._seek(_SEEK_KEY.pack(table.number, 0)):
                return
            while b"" < bytes(cursor.key()) <= end:
                cursor.delete()
            found = self._block_here(table) if cursor.key() else None
        except lmdb.Error as error:
            raise self.environment.explain(error) from error
        if found:
            rows = self._unpack(table, [found[0]])
            self._delete([found[0]])
            later = (rows.keys > key) | (rows.keys == key) & (rows.cells[:, 1] > value)
            self.append(table, rows.where(later))

    def damage(self, what: str) -> CorruptionError:
        return self.environment.damage(what)

    def raw_cursor(self) -> Any:
        """A cursor over the stored keys and values, with nothing verified."""
        return self._live().cursor()

    def _live(self) -> Any:
        if self._raw is None or self.environment.inherited:
            raise UsageError("This snapshot has ended, or was begun before a fork.")
        return self._raw

    def _find(
        self, shape: Table, tables: tuple[int, ...], lows: Any, highs: Any, each: int, total: int
    ) -> tuple[bytearray, bytearray, bytearray]:
        self._live()
        try:
            cursor, width, mapped = self._cursor, shape.width, self._mapped
            return find(
                cursor, checksum, tables, width, lows, highs, each, total, mapped, self.base
            )
        except lmdb.Error as error:
            raise self.environment.explain(error) from error
        except ValueError as error:
            raise self.damage(str(error)) from error

    def _seek(self, position: bytes) -> bool:
        try:
            return seek(self._cursor, position)
        except ValueError as error:
            raise self.damage(str(error)) from error

    def _block_here(self, table: Table) -> tuple[Block, int] | None:
        key, block = self._cursor.item()
        if checksum(block[8:]) != block[:8]:
            raise self.damage("a block fails its checksum")
        number, last = _BLOCK_PLACE.unpack_from(block)
        if _SEEK_KEY.pack(number, last) != key[:16]:
            raise self.damage("a block is stored under the wrong key")
        return ((bytes(key), block), last) if number == table.number else None

    def _blocks_from(self, table: Table, position: bytes, stop: int, size: int) -> list[Block]:
        self._live()
        blocks = []
        try:
            moved = self._seek(position)
            while moved and (found := self._block_here(table)):
                block, last = found
                blocks.append(block)
                size -= len(block[1])
                moved = size > 0 and last < stop and self._cursor.next()
        except lmdb.Error as error:
            raise self.environment.explain(error) from error
        return blocks

    def _blocks_around(self, table: Table, keys: list[int]) -> tuple[list[Block], list[int]]:
        """The blocks for these keys, and the last key before each stretch that is passed over."""
        self._live()
        blocks, gaps, place = [], [], 0
        try:
            moved = bool(keys) and self._seek(_SEEK_KEY.pack(table.number, keys[0]))
            found = self._block_here(table) if moved else None
            while found:
                block, last = found
                blocks.append(block)
                place = bisect_right(keys, last, place)
                found = self._block_here(table) if self._cursor.next() else None
                if not found or (place < len(keys) and keys[place] <= found[1]):
                    continue
                # Taking in a small neighbor keeps edits from leaving ever smaller blocks.
                if len(block[1]) + len(found[0][1]) <= BLOCK_SIZE + BLOCK_SIZE // 8:
                    continue
                gaps.append(last)
                moved = place < len(keys) and self._seek(_SEEK_KEY.pack(table.number, keys[place]))
                found = self._block_here(table) if moved else None
        except lmdb.Error as error:
            raise self.environment.explain(error) from error
        return blocks, gaps

    def _unpack(self, table: Table, blocks: list[Block]) -> Rows:
        try:
            return _rows(table, *unpack([block for _, block in blocks], table.width))
        except ValueError as error:
            raise self.damage(str(error)) from error

    def _put(self, items: list[tuple[bytes, bytes]]) -> None:
        put, self._mapped = self._live().put, None
        try:
            for key, body in items:
                put(key, checksum(body) + body)
                self.bytes_written += len(body)
        except lmdb.Error as error:
            raise self.environment.explain(error) from error

    def _delete(self, blocks: list[Block]) -> None:
        self._freed_pages, self._mapped = True, None
        try:
            for key, _ in blocks:
                self._raw.delete(key)
        except lmdb.Error as error:
            raise self.environment.explain(error) from error


def _rows(table: Table, cells: bytearray, data: bytearray) -> Rows:
    matrix: Ints = np.ndarray((len(cells) // (8 * table.width), table.width), _INT64, cells)
    return Rows(matrix, np.frombuffer(data, _UINT8) if table.has_payload else None)
