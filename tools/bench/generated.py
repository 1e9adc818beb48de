"""Distinct texts that cost almost nothing to make, each a pure function of its number."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

WORDS = 16
WORD_BYTES = 5  # Four letters and a space.
ID_BYTES = 10
PLANT_EVERY = 100
# A planted text differs from its original in the last word: 11 shingles shared of 13.
PLANTED_SIMILARITY = (WORDS - 5) / (WORDS - 3)


def ids(numbers: Numbers) -> list[str]:
    """Zero-padded decimal ids of ten bytes."""
    rows = np.empty((len(numbers), ID_BYTES + 1), np.uint8)
    for place in reversed(range(ID_BYTES)):
        numbers, digit = np.divmod(numbers, 10)
        rows[:, place] = digit + ord("0")
    return _strings(rows)


def distinct_texts(numbers: Numbers) -> list[str]:
    return _strings(_letters(numbers))


def is_planted(numbers: Numbers) -> NDArray[np.bool_]:
    return numbers % PLANT_EVERY == PLANT_EVERY - 1


def original_of(planted: Numbers) -> Numbers:
    """A text about half as far into the stream, so that the pair spans old and new runs."""
    block, odd = np.divmod(planted // PLANT_EVERY, 2)
    return block * PLANT_EVERY + odd


def texts_with_planted_pairs(numbers: Numbers) -> list[str]:
    rows = _letters(numbers)
    planted = is_planted(numbers)
    copies = _letters(original_of(numbers[planted]))
    copies[:, -2] = ord("z")  # No other word has this letter.
    rows[planted] = copies
    return _strings(rows)


def _letters(numbers: Numbers) -> NDArray[np.uint8]:
    """Random words over the letters a to p, from SplitMix64 of a counter."""
    lanes = WORDS * WORD_BYTES // 8
    state = (numbers[:, None] * lanes + np.arange(1, lanes + 1)).astype(np.uint64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    rows = (state.view(np.uint8) & 15) + np.uint8(ord("a"))
    rows[:, WORD_BYTES - 1 :: WORD_BYTES] = ord(" ")
    return rows


def _strings(rows: NDArray[np.uint8]) -> list[str]:
    """One string a row; the last column gives way to the separator."""
    rows[:, -1] = ord("\n")
    return rows.tobytes().decode("ascii").split("\n")[:-1]
