"""The shingles that `ignore` stops from counting, and the table in which a kernel finds them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from neardup_db.arrays import Mask, firsts
from neardup_db.errors import LimitError
from neardup_db.signing.kernel import BYTE, CHAR, Spec, load_kernel


def ignored_texts(ignore: Iterable[str], unit: int) -> tuple[str | bytes, ...]:
    """The passages and their lines. A line shorter than the width has a shingle of its own."""
    texts = {each for passage in ignore for each in (passage, *passage.splitlines())}
    return tuple(text.encode("utf-8", "surrogatepass") if unit == BYTE else text for text in texts)


def only_seams_left(ignored: Mask, width: int, unit: int) -> bool:
    """Whether a text is passages from end to end, given which of its shingles are ignored.

    What is left of it then are the shingles that straddle two passages, and those go too.
    """
    places = ignored.nonzero()[0]
    # For characters, a space may stand between the two.
    longest_step = width + (unit == CHAR and width > 1)
    return bool(
        len(places) and ignored[0] and ignored[-1] and (np.diff(places) <= longest_step).all()
    )


@lru_cache(4)
def with_ignored(spec: Spec, ignore: tuple[str, ...], kernel: str) -> Spec:
    """The spec with the table of the shingles of `ignore`.

    A hash's top bits number its bucket. A bucket is two 32-bit words: the place of its first
    hash, and a filter, in which each of its hashes sets the bit that its low 5 bits name.
    """
    texts = ignored_texts(ignore, spec.unit)
    plain = spec._replace(weighted=False, exact=True, modulus=0)
    records = np.empty((len(texts), spec.record.itemsize), np.uint8)
    result = load_kernel(kernel).sign(plain, texts, records, 1)
    if isinstance(result, int) or result[0] is None:
        raise LimitError("The texts of ignore do not fit in memory")
    hashes = np.sort(np.frombuffer(result[0][0], "<u8"))
    hashes = hashes[firsts(hashes)]
    bits = max(1, len(hashes).bit_length())
    numbers = (hashes >> np.uint64(64 - bits)).astype(np.intp)
    buckets = np.zeros((2**bits + 1, 2), "<u4")
    buckets[1:, 0] = np.bincount(numbers, minlength=2**bits).cumsum()
    np.bitwise_or.at(buckets[:, 1], numbers, np.uint32(1) << (hashes.astype(np.uint32) & 31))
    return spec._replace(ignored=hashes.tobytes(), ignored_buckets=buckets.tobytes())
