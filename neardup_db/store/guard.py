"""Vets the pages of LMDB's trees before LMDB touches them: it trusts them, and damage crashes it.

A transaction's tree is that of the commit it began from, but for pages that it has written itself.
So it is enough to vet, in that commit's tree, the way to each key that LMDB is given, and the
neighbors to which LMDB may go on from there.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from neardup_db.store.codec.blocks import vet_way
from neardup_db.store.codec.blocks_numpy import TreeShape
from neardup_db.store.codec.pages_numpy import NODE
from neardup_db.store.recovery.pages import NO_PAGE, OVERFLOW, Meta, PageError, PageFile, sound_page

# What LMDB is about to do at a key. To step is to go to the first entry after it, or at it.
TO_FIND, TO_STEP, TO_STEP_BACK, TO_PUT, TO_DELETE = range(5)

# After every key.
_END = b"\xff" * 32
# A commit takes pages for the branches above its changes, and for the list of free pages.
_PAGES_TO_COMMIT = 32
_PAGES_REMEMBERED = 256


class Page(NamedTuple):
    """A sound branch or leaf: its keys, three integers for each, and the keys that bound it."""

    keys: list[bytes]
    links: memoryview
    low: bytes = b""
    high: bytes = _END


_NO_LEAF = Page([], memoryview(b""), _END, b"")


class Ways:
    """Vets the pages that LMDB may touch in a move at a key: the twin of `native/ways.h`."""

    def __init__(self, file: PageFile, tree: TreeShape) -> None:
        self._file, (self._root, self._depth, self._limit) = file, tree
        self._pages: dict[tuple[int, bytes], Page] = {}
        self._path = [_NO_LEAF]
        self._emptying = _NO_LEAF

    def vet(self, key: bytes, move: int) -> None:
        if self._root == NO_PAGE:
            return
        if not self._path[-1].low <= key < self._path[-1].high:
            self._path = self._descend(key)
        keys, links, low, high = leaf = self._path[-1]
        if move == TO_STEP and key >= keys[-1]:
            self._descend(high)
        elif move == TO_STEP_BACK and key <= keys[0]:
            self._descend(low, just_before=True)
        elif move >= TO_PUT and keys[(at := bisect_left(keys, key)) : at + 1] == [key]:
            # LMDB frees as many pages as the header of an old value's first page says.
            size, first = links[3 * at + 1 : 3 * at + 3]
            if first and self._file.kind(first) != (OVERFLOW, self._file.span(size)):
                raise PageError(f"page {first} is malformed")
        if move == TO_DELETE and leaf is not self._emptying:
            self._vet_neighbors(self._path)
            self._vet_joinable(leaf, backward=True)
            self._vet_joinable(leaf, backward=False)
            self._emptying = leaf

    def _vet_neighbors(self, path: list[Page]) -> None:
        """A page that gets too empty takes from a neighbor, and so on up the tree."""
        for page in path[1:]:
            self._descend(page.low)
            self._descend(page.low, just_before=True)
            self._descend(page.high)

    def _vet_joinable(self, leaf: Page, *, backward: bool) -> None:
        """Deletes can join one thin leaf after another to this one, until it is a quarter full."""
        joined = 0
        while 4 * joined < self._file.page_size:
            if (edge := leaf.low if backward else leaf.high) in (b"", _END):
                return
            self._vet_neighbors(path := self._descend(edge, just_before=backward))
            keys, links, _, _ = leaf = path[-1]
            for key, size, first in zip(keys, links[1::3], links[2::3], strict=True):
                joined += NODE.size + len(key) + (0 if first else size)

    def _descend(self, key: bytes, *, just_before: bool = False) -> list[Page]:
        search = bisect_left if just_before else bisect_right
        path = [page := self._page(self._root, self._depth, b"", _END)]
        for depth in range(self._depth - 1, 0, -1):
            keys, links, low, high = page
            at = search(keys, key, 1) - 1
            low, high = keys[at] if at else low, keys[at + 1] if at + 1 < len(keys) else high
            path.append(page := self._page(links[3 * at + 2], depth, low, high))
        return path

    def _page(self, number: int, depth: int, low: bytes, high: bytes) -> Page:
        page = self._pages.get((number, low))
        if page is None or page.high != high:
            keys, links = sound_page(self._file, number, depth, self._limit)
            if keys[depth != 1] < low or keys[-1] >= high:
                raise PageError(f"the keys of page {number} are out of order")
            if len(self._pages) >= _PAGES_REMEMBERED:
                self._pages.clear()
            page = self._pages[number, low] = Page(keys, links, low, high)
        return page


class Guard:
    """What one transaction has vetted. Each method raises ValueError on damage."""

    def __init__(self, file: PageFile, meta: Meta, tree: TreeShape, mapped: object) -> None:
        self._file, self._meta, self._limit = file, meta, tree[2]
        self._free_leaves: Iterator[int] | None = None
        self._free_pages = -_PAGES_TO_COMMIT
        self.vet: Callable[[bytes, int], object] = partial(
            vet_way, mapped, tree, bytearray(8 * _PAGES_REMEMBERED)
        )
        if not self.vet(b"", TO_FIND):
            self.vet = Ways(file, tree).vet

    def before_put(self, items: list[tuple[bytes, bytes]]) -> int:
        """Vet the ways to all these keys, and the free pages for their values. Gives their size."""
        size, vet = 0, self.vet
        for key, body in items:
            vet(key, TO_PUT)
            size += len(body)
        self._allocate(size // self._file.page_size + 2 * len(items))
        return size

    def before_delete(self, key: bytes) -> None:
        self.vet(key, TO_DELETE)
        self._allocate(2)

    def _allocate(self, pages: int) -> None:
        """LMDB takes free pages from the front of their list, and adds to its end."""
        if self._free_leaves is None:
            free = self._meta.free
            self._free_leaves = iter(())
            if free.root != NO_PAGE:
                self._free_leaves = self._listed_below(free.root, free.depth, 1)
                if free.depth > 1:
                    next(self._listed_below(free.root, free.depth, -1))
                    # The leaf after the last that is used may be joined to it.
                    next(self._free_leaves)
        self._free_pages -= pages
        while self._free_pages < 0:
            self._free_pages += next(self._free_leaves, 1 << 62)

    def _listed_below(self, number: int, depth: int, direction: int) -> Iterator[int]:
        """Vet the leaves of the list of free pages in turn, and give how many pages each lists."""
        keys, links = sound_page(self._file, number, depth, self._limit)
        if depth == 1:
            yield sum(links[1::3]) // 8 - len(keys)
            return
        children = links[2::3].tolist()[::direction]
        for at, child in enumerate(children):
            if depth > 2 and at + 1 < len(children):
                sound_page(self._file, children[at + 1], depth - 1, self._limit)
            yield from self._listed_below(child, depth - 1, direction)


class GuardedCursor:
    """One of LMDB's cursors, which moves only over vetted pages."""

    def __init__(self, cursor: Any, guard: Guard) -> None:
        self._cursor, self.guard, self._vet = cursor, guard, guard.vet
        self.key, self.value, self.item = cursor.key, cursor.value, cursor.item

    def set_range(self, key: bytes) -> Any:
        self._vet(key, TO_STEP)
        return self._cursor.set_range(key)

    def next(self) -> Any:
        self._vet(bytes(self.key()), TO_STEP)
        return self._cursor.next()

    def prev(self) -> Any:
        self._vet(bytes(self.key()), TO_STEP_BACK)
        return self._cursor.prev()

    def last(self) -> Any:
        self._vet(_END[:-1], TO_FIND)
        return self._cursor.last()
