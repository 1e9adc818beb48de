"""Finds what can still be read in a damaged data file."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.store.codec import blocks_numpy
from neardup_db.store.codec.blocks import unpack
from neardup_db.store.codec.blocks_numpy import CHECKSUM_SIZE, HEADER
from neardup_db.store.codec.pages_numpy import HEADER_SIZE, LEAF
from neardup_db.store.recovery.audit import fits, is_intact, table_of
from neardup_db.store.recovery.pages import OVERFLOW, Meta, Node, PageError, PageFile, Walk
from neardup_db.store.rows import KEY_LIMIT, RECORD_PREFIX, Rows, RowTable

_FIRST, _LAST, _OFFSET, _SIZE = range(4)


class Blocks:
    """A list of intact blocks in a damaged file, by table."""

    def __init__(self, file: PageFile) -> None:
        self._file = file
        self._places: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def add(self, table: int, first: int, last: int, offset: int, size: int) -> None:
        self._places[table].extend((first, last, offset, size))

    def ranges(self, table: RowTable) -> Ints:
        """The first and last key of each block."""
        return self._of(table)[:, :_OFFSET]

    def read(self, table: RowTable, keys: Ints) -> Rows:
        """The rows of every block that could hold one of these sorted keys, in no set order."""
        places = self._of(table)
        if len(keys):
            places = places[(places[:, _LAST] >= keys[0]) & (places[:, _FIRST] <= keys[-1])]
        after = keys.searchsorted(places[:, _LAST], "right")
        wanted = places[keys.searchsorted(places[:, _FIRST]) < after, _OFFSET:].tolist()
        return table.rows(*unpack([self._file.read(*place) for place in wanted], table.width))

    def _of(self, table: RowTable) -> Ints:
        return np.frombuffer(self._places[table.number], np.int64).reshape(-1, 4)


class Remains:
    """The intact records and blocks of `tables`, found through the tree or, failing that, past it.

    `sure` blocks belong to the last commit. `doubtful` ones may be older versions of them.
    """

    def __init__(self, file: PageFile, tables: set[int]) -> None:
        self.sure, self.doubtful = self.both = Blocks(file), Blocks(file)
        # Every intact version of each record that was met.
        self.records: defaultdict[bytes, set[bytes]] = defaultdict(set)
        self.commit: int | None = None
        # Whether the last commit is known to be `commit`, and not one after it.
        self.is_latest = False
        self.found_anything = False
        self._file, self._tables = file, tables
        # Ranges of tables: where values are lost, and where the tree could not be followed.
        self._holes: list[tuple[int, int]] = []
        self._gaps: list[tuple[int, int]] = []
        self._entries = 0
        self._walk = Walk(file, lambda _, low, high: self._gaps.append(_tables_between(low, high)))
        self._gather()

    def may_have_lost(self, table: RowTable) -> bool:
        return any(low <= table.number <= high for low, high in self._holes)

    def _gather(self) -> None:
        meta, free = self._last_meta(), None
        if meta is not None and self.is_latest:
            with suppress(PageError):
                walk = Walk(self._file)
                free = set(walk.free_pages(meta).tolist())
                self._walk.reached = walk.reached
            # A root that is listed as free may be an old one, which a damaged meta page names.
            if free is None or meta.main.root not in free:
                self._follow_tree(meta, free or set())
        wanted = meta.main.entries if meta and self.is_latest else -1
        if self._holes or self._gaps or self._entries != wanted:
            self._read_unreached(free, meta.pages if meta else 0)
            if self._entries != wanted:
                self._holes += self._gaps or [(0, KEY_LIMIT)]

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

    def _follow_tree(self, meta: Meta, free: set[int]) -> None:
        for leaf in self._walk.leaves(meta.main):
            self._entries += len(leaf.nodes)
            for node in leaf.nodes:
                try:
                    value = self._walk.value(node)
                except PageError:
                    value = b""
                # A damaged pointer can lead to an intact block that is no longer in use.
                strayed = node.page in free and not fits(node.key, value)
                if strayed or not self._take(node, value, self.sure):
                    self._holes.append(_tables_between(node.key, node.key))

    def _read_unreached(self, free: set[int] | None, pages: int) -> None:
        """Read the pages that the tree did not lead to. Those that are not free are current."""
        for number in range(2, len(self._file)):
            if self._walk.reached[number]:
                continue
            blocks = self.doubtful if free is None else None
            if free is not None and number < pages and number not in free:
                blocks = self.sure
                self._count_entries(number)
            for node, value, is_listed in self._values_on(number):
                self._take(node, value, blocks if is_listed or blocks is None else self.doubtful)

    def _count_entries(self, number: int) -> None:
        """Count the intact entries of a current leaf: with all of them, no gap hides anything."""
        with suppress(PageError):
            kind, nodes = self._file.nodes(number)
            for node in nodes if kind == LEAF else []:
                if node.offset + node.size <= len(self._file) * self._file.page_size:
                    self._entries += is_intact(self._file.read(node.offset, node.size))

    def _values_on(self, number: int) -> Iterator[tuple[Node, bytes, bool]]:
        file = self._file
        kind, span = file.kind(number)
        if kind == LEAF:
            for node, is_listed in file.loose_nodes(number):
                yield node, file.read(node.offset, node.size), is_listed
        elif kind == OVERFLOW and 0 < span <= len(file) - number:
            offset = number * file.page_size + HEADER_SIZE
            value = self._trimmed(file.read(offset, span * file.page_size - HEADER_SIZE))
            yield Node(b"", offset, len(value), number), value, True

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
        self.found_anything = True
        if node.key.startswith(RECORD_PREFIX):
            self.records[node.key[len(RECORD_PREFIX) :]].add(value[CHECKSUM_SIZE:])
            return True
        table, first, last, *_ = HEADER.unpack_from(value.ljust(64), CHECKSUM_SIZE)
        if blocks is not None and table in self._tables:
            blocks.add(table, first, last, node.offset, node.size)
        return True


def _tables_between(low: bytes, high: bytes | None) -> tuple[int, int]:
    return table_of(low), KEY_LIMIT if high is None else table_of(high)
