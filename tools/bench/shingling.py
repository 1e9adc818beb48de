"""Shingles for the peers that take no text: the fastest ways found in Python."""

import string
from collections.abc import Sequence
from typing import AnyStr

WIDTH = 5
PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def shingles(tokens: Sequence[AnyStr], separator: AnyStr) -> list[AnyStr]:
    """Every run of five tokens; fewer tokens than that make one shingle."""
    if 0 < len(tokens) < WIDTH:
        return [separator.join(tokens)]
    return list(map(separator.join, zip(*(tokens[i:] for i in range(WIDTH)), strict=False)))


def word_shingles(text: str) -> list[bytes]:
    return shingles(text.encode().lower().translate(PUNCTUATION_TO_SPACE).split(), b" ")


def character_shingles(text: str) -> list[bytes]:
    return [text[i : i + WIDTH].encode() for i in range(len(text) - WIDTH + 1)]
