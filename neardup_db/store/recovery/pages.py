"""A reader of LMDB's pages, which every open uses. LMDB trusts them, and can crash on damage."""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from neardup_db.store.codec.blocks import read_page
from neardup_db.store.codec.pages_numpy import BRANCH, HEADER_SIZE, LEAF, NODE

OVERFLOW, _META = 4, 8

_META_PAGE = struct.Struct("=QxxH4xII16x" + "IHH4QQ" * 2 + "QQ")
_LINK = struct.Struct("=qqq")
META_SIZE = _META_PAGE.size
_MAGIC, _VERSION = 0xBEEFC0DE, 1
_INTEGER_KEYS = 8
NO_PAGE = (1 << 64) - 1
_DEEPEST = 32


class PageError(ValueError):
    """The error for a page that is not what its place calls for."""


class Tree(NamedTuple):
    """A B-tree's totals and root page."""

    depth: int
    branches: int
    leaves: int
    overflows: int
    entries: int
    root: int


class Meta(NamedTuple):
    """One of the two pages that describe the last two commits."""

    commit: int
    pages: int
    free: Tree
    main: Tree


class Node(NamedTuple):
    """An entry: its key, where its value is, and the first of its own pages if it has any."""

    key: bytes
    offset: int
    size: int
    page: int


class Leaf(NamedTuple):
    """A leaf's entries, and the keys between which the branches above put it."""

    nodes: list[Node]
    low: bytes
    high: bytes | None


# Told of an unreadable part of a tree, with the keys that bound it.
OnError = Callable[[PageError, bytes, bytes | None], None]


class PageFile:
    """A data file, open for reading page by page."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._descriptor = os.open(path, os.O_RDONLY)
        sizes = (mmap.PAGESIZE, 4096, 8192, 16384, 32768)
        magic = struct.pack("=I", _MAGIC)
        second_meta = (size for size in sizes if self.read(size + HEADER_SIZE, 4) == magic)
        self.page_size = next(second_meta, min(sizes[0], sizes[-1]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def __len__(self) -> int:
        return os.fstat(self._descriptor).st_size // self.page_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def prefetch(self, numbers: list[int]) -> None:
        """Have the disk fetch these pages side by side."""
        if len(numbers) > 1 and hasattr(os, "posix_fadvise"):
            for number in numbers:
                size = self.page_size
                os.posix_fadvise(self._descriptor, number * size, size, os.POSIX_FADV_WILLNEED)

    def span(self, size: Any) -> Any:
        """How many pages a value of this size has, if it is stored apart. It may be an array."""
        return (size + HEADER_SIZE - 1) // self.page_size + 1

    def raw_metas(self) -> list[bytes]:
        return [self.read(slot * self.page_size, _META_PAGE.size) for slot in (0, 1)]

    def meta(self, slot: int, raw: bytes, *, strict: bool = True) -> Meta:
        number, kind, magic, version, *fields = _META_PAGE.unpack(raw.ljust(_META_PAGE.size, b"\0"))
        found = number, kind, magic, version, *fields[:2], *fields[8:10]
        wanted = slot, _META, _MAGIC, _VERSION, self.page_size, _INTEGER_KEYS, 0, 0
        if strict and found != wanted:
            raise PageError(f"meta page {slot} is malformed")
        return Meta(fields[17], fields[16] + 1, Tree(*fields[2:8]), Tree(*fields[10:16]))

    def true_commit(self, meta: Meta) -> int:
        """Each commit but the first files what it freed under its number: a second witness."""
        if meta.free.root == NO_PAGE:
            return int(meta.main.root != NO_PAGE)
        number = meta.free.root
        for _ in range(_DEEPEST):
            kind, nodes = self.nodes(number)
            if kind == LEAF and len(nodes[-1].key) == 8:
                return int(struct.unpack("=Q", nodes[-1].key)[0])
            number = nodes[-1].page
        raise PageError("the list of free pages is malformed")

    def failure_mark(self, metas: list[Meta]) -> Path:
        """A file that exists if the commit after these failed, and LMDB took it back.

        That leaves the new trees under an old number, exactly as damage to the number would.
        """
        return self._folder / f"failed-{max(metas).commit + 1}"

    def kind(self, number: int) -> tuple[int, int]:
        """What a page says that it is, and if it starts a value, how many pages that has."""
        header = self.read(number * self.page_size, HEADER_SIZE).ljust(HEADER_SIZE, b"\0")
        stored, kind, span = struct.unpack("=QxxHI", header)
        return kind if stored == number else 0, span

    def nodes(self, number: int) -> tuple[int, list[Node]]:
        """A branch or a leaf. In a branch, each node's `page` is a child."""
        if not 2 <= number < len(self):
            raise PageError(f"page {number} is outside the file")
        found = read_page(self.read(number * self.page_size, self.page_size), number)
        if found is None:
            raise PageError(f"page {number} is malformed")
        kind, keys, links = found[:3]
        return kind, [
            Node(key, *link) for key, link in zip(keys, _LINK.iter_unpack(links), strict=True)
        ]

    def loose_nodes(self, number: int) -> Iterator[tuple[Node, bool]]:
        """Whatever looks like a value inside a damaged leaf, and whether the header vouches for it.

        The unused middle of a page keeps removed entries, and pointers to them.
        """
        size = self.page_size
        page = self.read(number * size, size)
        lower, upper = struct.unpack_from("=HH", page, HEADER_SIZE - 4)
        pointers = memoryview(page)[HEADER_SIZE : size // 4].cast("H")
        listed = set(pointers[: max(lower - HEADER_SIZE, 0) // 2])
        for at in sorted(set(pointers)):
            if HEADER_SIZE < at <= size - NODE.size:
                length, flags, key_size = NODE.unpack_from(page, at)
                start = at + NODE.size + key_size
                if not flags and length and start + length <= size:
                    node = Node(page[at + NODE.size : start], number * size + start, length, 0)
                    yield node, at in listed and at >= upper


class Walk:
    """A visit to trees that notes which pages they use. Without `on_error`, a fault raises."""

    def __init__(self, file: PageFile, on_error: OnError | None = None) -> None:
        self.file, self._on_error = file, on_error
        self.reached = bytearray(len(file))

    def leaves(self, tree: Tree, *, ordered: bool = True) -> Iterator[Leaf]:
        """With `ordered`, a search for each key that is given would find it."""
        if tree.root != NO_PAGE:
            yield from self._below(tree.root, min(tree.depth, _DEEPEST), b"", None, ordered)

    def value(self, node: Node) -> bytes:
        if node.page:
            kind, span = self.file.kind(node.page) if node.page < len(self.reached) else (0, 0)
            if kind != OVERFLOW or span * self.file.page_size < HEADER_SIZE + node.size:
                raise PageError(f"page {node.page} is malformed or outside the file")
            self._claim(node.page, span)
        return self.file.read(node.offset, node.size)

    def free_pages(self, meta: Meta) -> NDArray[np.int64]:
        lists, last = [np.empty(0, np.int64)], 0
        malformed = PageError("the list of free pages is malformed")
        for leaf in self.leaves(meta.free, ordered=False):
            for node in leaf.nodes:
                value = self.value(node)
                if len(node.key) != 8 or len(value) % 8 or not value:
                    raise malformed
                commit, numbers = struct.unpack("=Q", node.key)[0], np.frombuffer(value, np.int64)
                # LMDB can reserve room for one more page than it lists.
                if commit <= last or not 0 <= numbers[0] < len(numbers):
                    raise malformed
                last, numbers = commit, numbers[1 : 1 + numbers[0]]
                if (numbers[1:] >= numbers[:-1]).any():
                    raise malformed
                lists.append(numbers)
        free = np.concatenate(lists)
        if len(lists) - 1 != meta.free.entries or ((free < 2) | (free >= meta.pages)).any():
            raise malformed
        return free

    def _below(
        self, number: int, depth: int, low: bytes, high: bytes | None, ordered: bool
    ) -> Iterator[Leaf]:
        try:
            kind, nodes = self.file.nodes(number)
            keys = [node.key for node in nodes[kind == BRANCH :]]
            if (kind == LEAF) != (depth == 1) or depth < 1:
                raise PageError(f"page {number} is at the wrong depth")
            if ordered and keys and not _in_order(keys, low, high):
                raise PageError(f"the keys of page {number} are out of order")
            self._claim(number, 1)
        except PageError as error:
            if self._on_error is None:
                raise
            self._on_error(error, low, high)
            return
        if kind == LEAF:
            yield Leaf(nodes, low, high)
            return
        for node, start, stop in zip(nodes, [low, *keys], [*keys, high], strict=True):
            yield from self._below(node.page, depth - 1, start, stop, ordered)

    def _claim(self, first: int, span: int) -> None:
        if first + span > len(self.reached) or 1 in self.reached[first : first + span]:
            raise PageError(f"page {first} is used twice, or runs past the end of the file")
        self.reached[first : first + span] = b"\1" * span


def sound_page(file: PageFile, number: int, depth: int, limit: int) -> tuple[list[bytes], Any]:
    """The keys and links of a tree's page, `depth` levels from its bottom. See `read_page`."""
    size = file.page_size
    found = read_page(file.read(number * size, size), number) if number < limit else None
    if found is None or found[0] != (LEAF if depth == 1 else BRANCH) or not 0 < depth <= _DEEPEST:
        raise PageError(f"page {number} is malformed or outside the file")
    kind, keys, links, in_order, reach = found
    if not in_order or reach > limit or (kind == BRANCH and len(keys) < 2):
        raise PageError(f"page {number} has keys out of order, or points outside the file")
    return keys, memoryview(links).cast("q")


def fault_at_open(path: Path) -> str | None:
    """Damage that LMDB would open without a word, and then crash on or answer wrongly from."""
    with PageFile(path) as file:
        raw = file.raw_metas()
        try:
            _require_sound_metas(file, [file.meta(slot, raw[slot]) for slot in (0, 1)])
        except PageError as error:
            # Pages can be reused under us, but only after a commit, which changes a meta page.
            if file.raw_metas() == raw:
                return str(error)
    return None


def mark_failed_commit(path: Path) -> None:
    """After a write error: keep `fault_at_open` from taking its traces for damage."""
    with suppress(OSError, PageError), PageFile(path) as file:
        metas = [file.meta(slot, raw) for slot, raw in enumerate(file.raw_metas())]
        if file.true_commit(min(metas)) > max(metas).commit:
            file.failure_mark(metas).touch()


def require_all_pages(file: PageFile, meta: Meta) -> None:
    """LMDB never writes pages freed in their own transaction, so a sound file can be short."""
    if (missing := meta.pages - len(file)) > 0:
        try:
            free = Walk(file).free_pages(meta)
        except PageError:
            free = np.empty(0, np.int64)
        if np.count_nonzero(free >= meta.pages - missing) < missing:
            raise PageError(f"the end is truncated, by {missing:,} of {meta.pages:,} pages")


def _require_sound_metas(file: PageFile, metas: list[Meta]) -> None:
    older, newer = sorted(metas)
    require_all_pages(file, newer)
    # LMDB believes the meta page with the higher number, so a wrong one can undo a commit.
    witnesses = [newer] if file.failure_mark(metas).exists() else metas
    wrong = any(meta.commit != file.true_commit(meta) for meta in witnesses)
    if wrong or newer.commit - older.commit != 1:
        raise PageError("a meta page has the wrong commit number")


def _in_order(keys: list[bytes], low: bytes, high: bytes | None) -> bool:
    inside = low <= keys[0] and (high is None or keys[-1] < high)
    return inside and all(map(bytes.__lt__, keys, keys[1:]))
