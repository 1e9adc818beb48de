"""The audit of one commit's pages: the trees, the checksums and the list of free pages."""

import struct
from collections.abc import Callable

import numpy as np
from xxhash import xxh3_64_digest

from neardup_db.arrays import Ints
from neardup_db.store.codec.blocks_numpy import CHECKSUM_SIZE, HEADER
from neardup_db.store.recovery.pages import Meta, Node, PageError, PageFile, Walk
from neardup_db.store.rows import RECORD_PREFIX

_BLOCK_KEY_SIZE = 24


def is_intact(value: bytes) -> bool:
    return xxh3_64_digest(memoryview(value)[CHECKSUM_SIZE:]) == value[:CHECKSUM_SIZE]


def fits(key: bytes, value: bytes) -> bool:
    """Whether an intact value belongs under this key."""
    if key.startswith(RECORD_PREFIX):
        return True
    table, _, last, *_ = HEADER.unpack_from(value[:64].ljust(64), CHECKSUM_SIZE)
    return len(key) == _BLOCK_KEY_SIZE and key[:16] == struct.pack(">QQ", table, last)


def table_of(key: bytes) -> int:
    return int.from_bytes(key[:8].ljust(8, b"\0"), "big")


def audit_pages(
    file: PageFile, meta: Meta, report: Callable[[str], None], progress: Callable[[float], None]
) -> set[int] | None:
    """Report each fault, or else give the tables that were seen. A reader must hold the commit."""
    faults, entries, tables = 0, 0, set()

    def on_error(error: PageError, *bounds: bytes | None) -> None:
        nonlocal faults
        faults += 1
        report(str(error))

    walk = Walk(file, on_error)
    for leaf in walk.leaves(meta.main):
        for node in leaf.nodes:
            try:
                tables.add(_audit_entry(node, walk.value(node), file.page_size))
            except PageError as error:
                on_error(error)
        entries += len(leaf.nodes)
        progress(min(1.0, entries / max(1, meta.main.entries)))
    in_main = walk.reached.count(1)
    try:
        free = walk.free_pages(meta)
        # After another fault, these would only repeat it.
        if not faults:
            tree = meta.main
            if (entries, in_main) != (tree.entries, tree.branches + tree.leaves + tree.overflows):
                raise PageError("the meta page's totals do not match the tree")
            _account_for_pages(walk.reached, free, meta.pages)
    except PageError as error:
        on_error(error)
    return None if faults else tables - {0}


def _audit_entry(node: Node, value: bytes, page_size: int) -> int:
    table = table_of(node.key)
    what = "a record" if node.key.startswith(RECORD_PREFIX) else f"a block of table {table}"
    if not is_intact(value):
        raise PageError(f"{what} on page {node.offset // page_size} fails its checksum")
    if not fits(node.key, value):
        raise PageError(f"{what} on page {node.offset // page_size} is under the wrong key")
    return table


def _account_for_pages(reached: bytearray, free: Ints, pages: int) -> None:
    if pages - 2 > len(reached) + len(free):
        raise PageError("the meta page counts more pages than there are")
    uses = np.frombuffer(reached.ljust(pages, b"\0"), np.uint8)
    np.add.at(uses, free, 1)
    if len(twice := np.flatnonzero(uses > 1)):
        raise PageError(f"page {twice[0]} is listed as free, but is in use or listed again")
    if not uses[2:pages].all() or uses[pages:].any():
        raise PageError("some pages are neither in use nor listed as free")
