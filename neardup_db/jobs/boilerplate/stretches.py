"""The search for boilerplate, in the hashes of each document's shingles.

1. A shingle is common if enough documents have it.
2. A document has text of its own if several words lie in no common shingle: in a row, or in the
   blanks of a form. Scattered edits do not count.
3. A common shingle is boilerplate if enough of its documents have text of their own. The copies
   of a popular article have none.
4. From the most common down, each such shingle grows into the longest stretch of about equally
   common ones. A site's header and the menu of one section so become two stretches.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Mask, distinct, firsts, offsets_of

WIDTH = 5
MIN_WORDS = 8
MIN_OWN_WORDS = 8
#: Of the documents with a shingle, this share must have text of their own.
MIN_OWN_SHARE = 0.2
#: A stretch ends at a shingle that is rarer than this share of the one that it grew from.
_ABOUT_EQUAL = 0.8
# Where among a shingle's places to look. Even steps could fall in with a pattern in the sample.
_TRIED = np.arange(6) * 0.618 % 1
# A key holds the top bits of a hash, and below them the row of a document.
_ROW_BITS = 16
_ROW = 2**_ROW_BITS - 1


@dataclass(frozen=True, slots=True)
class Stretch:
    """Words in a row of one document, and how many `documents` have their rarest shingle."""

    row: int
    first_word: int
    end_word: int
    documents: int


def shared_stretches(documents: list[bytes], copies: list[int], least: int) -> list[Stretch]:
    """The boilerplate that `least` of these distinct documents share. They are at most 65,536."""
    lengths = np.array([len(hashes) // 8 for hashes in documents], np.int64)
    offsets, rows = offsets_of(lengths), np.arange(len(lengths), dtype=np.uint16).repeat(lengths)
    hashes = np.frombuffer(b"".join(documents), np.int64) >> _ROW_BITS
    common = _common(hashes, rows, least)
    if not len(common):
        return []
    # From here on a shingle is its number among the common ones, or one past them.
    numbers = common.searchsorted(hashes)
    numbers[common.take(numbers, mode="clip") != hashes] = len(common)
    del hashes
    places = (numbers < len(common)).nonzero()[0]
    pairs = distinct(numbers[places] << _ROW_BITS | rows[places])

    def count(weights: Ints | Mask) -> Ints:
        sums = np.bincount(pairs >> _ROW_BITS, weights[pairs & _ROW], len(common) + 1)
        return sums.astype(np.int64)

    holders = count(np.ones(len(lengths), bool))
    with_own = count(
        _have_own_text(places, rows[places].astype(np.int64), numbers[places], offsets)
    )
    holders[(with_own < least) | (with_own < MIN_OWN_SHARE * holders)] = 0
    with_copies = count(np.array(copies))
    return [
        Stretch(
            row=(row := int(rows[start])),
            first_word=int(start - offsets[row]),
            end_word=int(stop - offsets[row]) + WIDTH - 1,
            documents=int(with_copies[numbers[start:stop]].min()),
        )
        for start, stop in _grow(numbers, offsets, holders)
    ]


def _common(hashes: Ints, rows: NDArray[np.uint16], least: int) -> Ints:
    """The hashes that `least` documents have, in order."""
    keys = hashes << _ROW_BITS
    keys |= rows
    keys.sort()
    keys = keys[firsts(keys)]
    keys >>= _ROW_BITS
    later = keys[least - 1 :]
    found: Ints = later[later == keys[: len(later)]]
    return found[firsts(found)]


def _have_own_text(places: Ints, rows: Ints, numbers: Ints, offsets: Ints) -> Mask:
    """For each document, given the places, rows and numbers of all common shingles."""
    is_first = firsts(rows)
    is_last = np.roll(is_first, -1)
    before = np.where(is_first, places - offsets[rows], np.diff(places, prepend=0) - WIDTH)
    after = np.where(is_last, offsets[rows + 1] - 1 - places, 0)
    # A blank is a place where most documents have words that the others lack.
    follows_blank = 2 * np.bincount(numbers, before > 0) > np.bincount(numbers)
    in_blanks = before.clip(0) * follows_blank[numbers]
    own = np.bincount(rows, in_blanks, len(offsets) - 1) >= MIN_OWN_WORDS
    own[rows[np.maximum(before, after) >= MIN_OWN_WORDS]] = True
    return own


def _grow(numbers: Ints, offsets: Ints, holders: Ints) -> Iterator[tuple[int, int]]:
    """The bounds of stretches that hold the shingles with `holders`, as far as any is long."""
    counts = holders[numbers]
    places = counts.nonzero()[0]
    places = places[numbers[places].argsort(kind="stable")]
    starts = offsets_of(np.bincount(numbers[places], minlength=len(holders)))
    tried, listed = holders == 0, np.zeros(len(holders), bool)

    def around(place: int, least: float) -> tuple[int, int]:
        row = offsets.searchsorted(place, "right")
        rare = counts[offsets[row - 1] : offsets[row]] < least
        ends = np.concatenate([[-1], rare.nonzero()[0], [len(rare)]]) + offsets[row - 1]
        at = ends.searchsorted(place)
        return int(ends[at - 1]) + 1, int(ends[at])

    for number in (-holders).argsort(kind="stable").tolist():
        if tried[number]:
            continue
        own = places[starts[number] : starts[number + 1]]
        spread = own[(_TRIED * len(own)).astype(int)].tolist()
        choices = (around(place, _ABOUT_EQUAL * holders[number]) for place in spread)
        start, stop = max(choices, key=lambda bounds: bounds[1] - bounds[0])
        tried[numbers[start:stop]] = True
        # What is listed already splits the stretch, unless it is a mere phrase.
        new = (~listed[numbers[start:stop]]).nonzero()[0] + start
        for part in np.split(new, (np.diff(new) > MIN_WORDS).nonzero()[0] + 1):
            if len(part) + WIDTH - 1 >= MIN_WORDS:
                listed[numbers[part]] = True
                yield int(part[0]), int(part[-1]) + 1
