"""Finds what can still be read in a damaged data file."""

from __future__ import annotations

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from neardup_db.store import blocks_numpy
from neardup_db.store.blocks_numpy import CHECKSUM_SIZE, HEADER
from neardup_db.store.inspection import fits, is_intact, table_of
from neardup_db.store.pages import (
    HEADER_SIZE,
    LEAF,
    OVERFLOW,
    Meta,
    Node,
    PageError,
    PageFile,
    Walk,
    refuse,
)
from neardup_db.store.rows import KEY_LIMIT, Ints, Rows, Table
from neardup_db.store.transaction import RECORD_PREFIX, unpack

_FIRST, _LAST, _OFFSET, _SIZE = range(4)


class Blocks:
    """Where some intact blocks are, by table."""

    def __init__(self, file: PageFile) -> None:
        self._file = file
        self._places: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def add(self, table: int, first: int, last: int, offset: int, size: int) -> None:
        self._places[table].extend((first, last, offset, size))

    def ranges(self, table: Table) -> Ints:
        """The first and last key of each block."""
        return self._of(table)[:, :_OFFSET]

    def read(self, table: Table, keys: Ints) -> Rows:
        """The rows of every block that could hold one of these sorted keys, in no set order."""
        places = self._of(table)
        if len(keys):
            places = places[(places[:, _LAST] >= keys[0]) & (places[:, _FIRST] <= keys[-1])]
        after = keys.searchsorted(places[:, _LAST], "right")
        wanted = places[keys.searchsorted(places[:, _FIRST]) < after, _OFFSET:].tolist()
        cells, data = unpack([self._file.read(*place) for place in wanted], table.width)
        matrix = np.frombuffer(cells, np.int64).reshape(-1, table.width)
        return Rows(matrix, np.frombuffer(data, np.uint8))

    def _of(self, table: Table) -> Ints:
        return np.frombuffer(self._places[table.number], np.int64).reshape(-1, 4)


class Salvage:
    """The blocks of `tables` and the records, by way of the tree and, where that fails, past it.

    `sure` blocks belong to the last commit. `doubtful` ones may be older versions of them.
    """

    def __init__(self, file: PageFile, tables: set[int]) -> None:
        self.sure, self.doubtful = Blocks(file), Blocks(file)
        # Every intact version of each record that was met.
        self.records: defaultdict[bytes, set[bytes]] = defaultdict(set)
        self.commit: int | None = None
        # Whether the last commit is known to be `commit`, and not one after it.
        self.is_latest = False
        self._file, self._tables = file, tables
        self._holes: list[tuple[int, int]] = []
        self._walk = Walk(file, self._note_hole)
        self._gather()

    def may_have_lost(self, table: Table) -> bool:
        return any(low <= table.number <= high for low, high in self._holes)

    def _gather(self) -> None:
        meta, free = self._last_meta(), None
        if meta is not None:
            with suppress(PageError):
                walk = Walk(self._file, refuse)
                free = set(walk.free_pages(meta).tolist())
                self._walk.reached = walk.reached
        if meta is None or not self._follow_tree(meta, free):
            self._holes.append((0, KEY_LIMIT))
        if self._holes:
            self._sweep(free, meta.pages if meta else 0)

    def _last_meta(self) -> Meta | None:
        file, metas = self._file, []
        claimed = [file.meta(slot, raw, strict=False) for slot, raw in enumerate(file.raw_metas())]
        taken_back = file.failure_mark(claimed).exists()
        for slot, meta in enumerate(claimed):
            try:
                metas.append(meta if taken_back else meta._replace(commit=file.true_commit(meta)))
            except PageError:
                if meta.commit and meta.commit % 2 == slot:
                    metas.append(meta)
        if not metas:
            return None
        meta = max(metas)
        self.commit = meta.commit
        self.is_latest = len(metas) == 2 and meta.commit - min(metas).commit == 1
        return meta

    def _follow_tree(self, meta: Meta, free: set[int] | None) -> bool:
        """False if parts of the tree are missing, and nobody can say which."""
        if not self.is_latest or (free is not None and meta.main.root in free):
            return False
        entries = 0
        for leaf in self._walk.leaves(meta.main):
            entries += len(leaf.nodes)
            for node in leaf.nodes:
                try:
                    value = self._walk.value(node)
                    # A damaged pointer can lead to an intact block that is no longer in use.
                    strayed = free is not None and node.page in free and not fits(node.key, value)
                    if strayed or not self._take(node, value, self.sure):
                        raise PageError
                except PageError as error:
                    self._note_hole(error, node.key, node.key)
        return bool(self._holes) or entries == meta.main.entries

    def _sweep(self, free: set[int] | None, pages: int) -> None:
        """Read the pages that the tree did not lead to. Those that are not free are current."""
        for number in range(2, len(self._file)):
            if self._walk.reached[number]:
                continue
            blocks = None
            if free is None or not self.is_latest:
                blocks = self.doubtful
            elif number < pages and number not in free:
                blocks = self.sure
            for node, value in self._values_on(number):
                self._take(node, value, blocks)

    def _values_on(self, number: int) -> Iterator[tuple[Node, bytes]]:
        file = self._file
        kind, span = file.kind(number)
        if kind == LEAF:
            for node in file.loose_nodes(number):
                yield node, file.read(node.offset, node.size)
        elif kind == OVERFLOW and 0 < span <= len(file) - number:
            offset = number * file.page_size + HEADER_SIZE
            value = self._trimmed(file.read(offset, span * file.page_size - HEADER_SIZE))
            yield Node(b"", offset, len(value), number), value

    def _trimmed(self, padded: bytes) -> bytes:
        """A block without what follows it on its last page: its size was in a lost leaf."""
        table, *_, shape = HEADER.unpack_from(padded, CHECKSUM_SIZE)
        if table in self._tables:
            with suppress(ValueError, IndexError, OverflowError, struct.error):
                width = shape & 127
                cells, rest = blocks_numpy.unpack([padded], width)
                payload = int(np.frombuffer(cells, np.int64)[width - 1 :: width].sum())
                return padded[: len(padded) - len(rest) + payload]
        return b""

    def _take(self, node: Node, value: bytes, blocks: Blocks | None) -> bool:
        if not is_intact(value):
            return False
        if node.key.startswith(RECORD_PREFIX):
            self.records[node.key[len(RECORD_PREFIX) :]].add(value[CHECKSUM_SIZE:])
            return True
        table, first, last, *_ = HEADER.unpack_from(value.ljust(64), CHECKSUM_SIZE)
        if blocks is not None and table in self._tables:
            blocks.add(table, first, last, node.offset, node.size)
        return True

    def _note_hole(self, error: PageError, low: bytes, high: bytes | None) -> None:
        self._holes.append((table_of(low), KEY_LIMIT if high is None else table_of(high)))
