"""One page of LMDB's B-trees, checked in full: the specification of `native/page.h`."""

import struct
from array import array
from functools import lru_cache

HEADER_SIZE = 16
BRANCH, LEAF = 1, 2
STORED_APART = 1
NODE = struct.Struct("=IHH")

_HEADER = struct.Struct("=QxxHHH")
_PAGE_NUMBER = struct.Struct("=Q")
_BEYOND = 1 << 40


# Most commits meet the same pages again.
@lru_cache(maxsize=64)
def read_page(page: bytes, number: int, /) -> tuple[int, list[bytes], bytes, bool, int] | None:
    """A branch's or leaf's kind, keys, links, order and reach; or None, if it is malformed.

    A node's link is three 64-bit integers: its value's offset in the file, its value's size, and
    the page that it points to, or 0. The reach is one more than the highest page pointed to.
    """
    size = len(page)
    if size < HEADER_SIZE:
        return None
    stored, kind, lower, upper = _HEADER.unpack_from(page)
    if stored != number or kind not in (BRANCH, LEAF):
        return None
    if lower % 2 or not HEADER_SIZE < lower <= upper <= size:
        return None
    keys, links, used, reach = [], array("q"), 0, 0
    for at in memoryview(page)[HEADER_SIZE:lower].cast("H"):
        if not upper <= at <= size - NODE.size:
            return None
        length, flags, key_size = NODE.unpack_from(page, at)
        start = at + NODE.size + key_size
        end = start if kind == BRANCH else start + (8 if flags else length)
        if end > size or (kind == LEAF and flags > STORED_APART):
            return None
        if kind == BRANCH:
            links.extend((0, 0, length | flags << 32))
            reach = max(reach, links[-1] + 1)
        elif flags:
            (first,) = _PAGE_NUMBER.unpack_from(page, start)
            first = first if 2 <= first <= _BEYOND else _BEYOND
            links.extend((first * size + HEADER_SIZE, length, first))
            reach = max(reach, first + (HEADER_SIZE + length + size - 1) // size)
        else:
            links.extend((number * size + start, length, 0))
        keys.append(page[at + NODE.size : start])
        used += end - at + (end - at) % 2
    if used != size - upper:
        return None
    # A branch's first key means nothing.
    in_order = all(map(_is_before, keys[kind == BRANCH :], keys[1 + (kind == BRANCH) :]))
    return kind, keys, links.tobytes(), in_order, reach


def _is_before(one: bytes, other: bytes) -> bool:
    # Only the list of free pages has keys of 8 bytes, and they are integers.
    if len(one) == 8 == len(other):
        return _PAGE_NUMBER.unpack(one) < _PAGE_NUMBER.unpack(other)
    return one < other
