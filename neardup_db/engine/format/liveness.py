"""Liveness bits: for each number in a run, whether its document and its signature still exist.

Merges drop postings by these bits, since reading the rows would cost far more.
"""

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Mask, distinct
from neardup_db.engine.format.keys import CONTENTS
from neardup_db.engine.format.tables import LIVE
from neardup_db.store.rows import Rows
from neardup_db.store.scratch import scratch
from neardup_db.store.transaction import Transaction

PAGE = 256
_PAGE_BYTES = PAGE // 4

Bitmap = NDArray[np.uint8]


def document_bits(numbers: Ints) -> Ints:
    return 2 * numbers


def signature_bits(numbers: Ints) -> Ints:
    return 2 * numbers + 1


def mark(transaction: Transaction, bits: Ints, *, alive: bool) -> None:
    touched = distinct(bits // (2 * PAGE))

    def change(old: Rows) -> Rows:
        pages = distinct(np.concatenate((old.keys, touched)))
        flags = np.zeros((len(pages), 2 * PAGE), np.uint8)
        flags[pages.searchsorted(old.keys)] = _flags(old)
        flags[pages.searchsorted(bits // (2 * PAGE)), bits % (2 * PAGE)] = alive
        used = flags.any(axis=1)
        return Rows.of_matrix(pages[used], np.packbits(flags[used], axis=1, bitorder="little"))

    transaction.edit(LIVE, touched, change)


def bits_in(pages: Rows) -> Ints:
    """The bits that are set in these rows of the table, in order."""
    rows, places = _flags(pages).nonzero()
    return pages.keys[rows] * (2 * PAGE) + places


def load(transaction: Transaction, start: int, stop: int) -> Bitmap:
    """The bits of the numbers from `start` to before `stop`."""
    first, end = start // PAGE, -(-stop // PAGE)
    bitmap = scratch((end - first) * _PAGE_BYTES, np.uint8, transaction.environment.index)
    for pages in transaction.scan(LIVE, first, end):
        bitmap.reshape(-1, _PAGE_BYTES)[pages.keys - first] = pages.matrix(_PAGE_BYTES)
    return bitmap


def are_set(bitmap: Bitmap, start: int, bits: Ints) -> Mask:
    """Look bits up in a bitmap that was loaded from `start`."""
    octets = bitmap[(bits >> 3) - start // PAGE * _PAGE_BYTES]
    return (octets >> (bits.astype(np.uint8) & 7) & 1).view(bool)


def alive(bitmap: Bitmap, start: int, postings: Ints) -> Mask:
    """Which of these postings lead to a row."""
    return are_set(bitmap, start, document_bits(postings[:, 1]) + (postings[:, 0] >= CONTENTS))


def _flags(pages: Rows) -> NDArray[np.uint8]:
    return np.unpackbits(pages.matrix(_PAGE_BYTES), axis=1, bitorder="little")
