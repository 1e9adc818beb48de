"""Normalization and words by pinned Unicode 15.1 tables: the twin of native/normalize.h.

unicode.bin, from tools/generate/unicode_tables.py, is zlib over little-endian 32-bit words: the
lengths of the eight arrays of `Arrays`, then the arrays. The files beside it have the same form,
and serve `symbols=True` and `accents=False`.
"""

import re
import zlib
from functools import cache, cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Codes: TypeAlias = NDArray[np.uint32]

# An entry holds the kind of its character's normal form (bits 0-1), whether the character can
# interact with the one before it (2), whether its normal form is not one character (3), the rank
# of its combining class (4-9), and the distance to its normal form (10-31).
SEPARATOR, LETTER, MARK, SOLO = range(4)
KIND, JOINS, EXPANDS = 3, 4, 8


class Arrays(NamedTuple):
    """The contents of unicode.bin."""

    blocks: Codes  # where the entries of each 128 code points start
    entries: Codes
    changed: Codes  # the code points that decompose or fold, in order
    part_offsets: Codes
    parts: Codes  # what they become
    firsts: Codes  # the pairs that compose, in order
    seconds: Codes
    composites: Codes


def codes_of(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _text_of(codes: NDArray[np.integer[Any]]) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def table_bytes(symbols: bool = False, accents: bool = True) -> bytes:
    name = f"unicode{'-symbols' * symbols}{'-unaccented' * (not accents)}.bin"
    return zlib.decompress(Path(__file__).with_name(name).read_bytes())


class Tokenizer:
    """What cuts text into words or characters, by one file of tables. `tokenizer` shares them."""

    def __init__(self, symbols: bool, accents: bool) -> None:
        words = np.frombuffer(table_bytes(symbols, accents), "<u4")
        self._arrays = Arrays(*np.split(words[8:], words[:7].cumsum()))
        self._symbols = symbols

    def words(self, text: str) -> list[str]:
        """Runs of letters and digits, and characters that stand alone, with their marks."""
        if text.isascii():
            return re.findall("[a-z0-9]+|[!-~]" if self._symbols else "[a-z0-9]+", text.lower())
        return self._matches(text, b"%c[%c%c]*|%c%c*" % (LETTER, LETTER, MARK, SOLO, MARK))

    def characters(self, text: str) -> str:
        """The words, with one space wherever separators stood between two.

        With symbols, only between two that would otherwise run together.
        """
        if not self._symbols:
            return " ".join(self._matches(text, b"[%c%c][^%c]*" % (LETTER, SOLO, SEPARATOR)))
        words = self.words(text)
        is_run = self.kinds(codes_of("".join(word[0] for word in words))) == LETTER
        spaced = pairwise([False, *is_run.tolist()])
        return "".join(" " * all(both) + word for both, word in zip(spaced, words, strict=True))

    def kinds(self, codes: Codes) -> NDArray[np.uint8]:
        return (self._entries(codes) & KIND).astype(np.uint8)

    def normalize(self, text: str) -> str:
        """NFKC with case folded and ignorable characters dropped."""
        codes = codes_of(text)
        entries = self._entries(codes)
        singly = _text_of((codes + (entries >> 10)) & 0x3FFFFF)
        # Most characters are right by now. The rest are redone with those that they join.
        marked = np.select([entries & JOINS > 0, entries & EXPANDS > 0], [b"j", b"e"], b".")
        parts: list[str] = []
        done, redo = 0, cache(self._normalize_segment)
        for match in re.finditer(b"[je]j*", marked.tobytes()):
            start = max(0, match.start() - match[0].startswith(b"j"))
            parts += singly[done:start], redo(text[start : match.end()])
            done = match.end()
        return "".join([*parts, singly[done:]])

    def _matches(self, text: str, pattern: bytes) -> list[str]:
        """The parts of the normalized text whose kinds of character match `pattern`."""
        text = self.normalize(text)
        kinds = self.kinds(codes_of(text)).tobytes()
        return [text[match.start() : match.end()] for match in re.finditer(pattern, kinds)]

    def _entries(self, codes: Codes) -> Codes:
        entries: Codes = self._arrays.entries[self._arrays.blocks[codes >> 7] + (codes & 127)]
        return entries

    @cached_property
    def _decompositions(self) -> dict[int, str]:
        arrays = self._arrays
        parts, bounds = _text_of(arrays.parts), pairwise(arrays.part_offsets.tolist())
        return {c: parts[a:b] for c, (a, b) in zip(arrays.changed.tolist(), bounds, strict=True)}

    @cached_property
    def _compositions(self) -> dict[tuple[int, int], int]:
        pairs = zip(self._arrays.firsts.tolist(), self._arrays.seconds.tolist(), strict=True)
        return dict(zip(pairs, self._arrays.composites.tolist(), strict=True))

    def _composite(self, first: int, second: int) -> int | None:
        # Hangul composes by arithmetic.
        if 0x1100 <= first <= 0x1112 and 0x1161 <= second <= 0x1175:
            return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28
        if 0xAC00 <= first <= 0xD7A3 and (first - 0xAC00) % 28 == 0 and 0x11A8 <= second <= 0x11C2:
            return first + second - 0x11A7
        return self._compositions.get((first, second))

    def _normalize_segment(self, text: str) -> str:
        """Decompose and fold, put each run of marks in order, and compose."""
        codes = codes_of(text.translate(self._decompositions))
        ranked = zip(codes.tolist(), (self._entries(codes) >> 4 & 63).tolist(), strict=True)
        kept: list[int] = []
        starter, previous_rank = None, 0
        for _, run in groupby(ranked, key=lambda pair: pair[1] > 0):
            for code, rank in sorted(run, key=lambda pair: pair[1]):
                # The iota subscript folds to a letter, so it waits until the marks are in order.
                if code == 0x345:
                    code, rank = 0x3B9, 0
                free = not previous_rank or previous_rank < rank
                if starter is not None and free and (both := self._composite(kept[starter], code)):
                    kept[starter] = both
                    continue
                if not rank:
                    starter = len(kept)
                previous_rank = rank
                kept.append(code)
        return "".join(map(chr, kept))


@cache
def tokenizer(symbols: bool = False, accents: bool = True) -> Tokenizer:
    return Tokenizer(symbols, accents)
