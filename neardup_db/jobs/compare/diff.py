"""Aligning two documents, word by word or byte by byte, in close to linear time.

difflib alone takes minutes on long or repetitive documents. So phrases that occur once in each
are matched first, as in a patience diff, and difflib gets only the short gaps between them.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby, islice

_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff"
)
_SEPARATORS = (
    r"\s\x00-/:-@\[-`{-~" + "\xa1\xab\xbb\xbf\u2010-\u205e\u3001-\u3003\u3008-\u3011！，．：；？"
)
# A word, with the separators around it.
_TOKEN = re.compile(
    f"([{_SEPARATORS}]*+([{_UNSPACED}]|[^{_SEPARATORS}{_UNSPACED}]+)?[{_SEPARATORS}]*)"
)
_ANCHOR_WIDTH = 4
_MOST_ANCHORS = 50_000
_SMALL_GAP = 200 * 200
# Pairs of tokens that difflib may weigh in all; past that, a gap is shown as one change.
_BUDGET = 100 * _SMALL_GAP

_Keys = Sequence[Hashable]
_Span = tuple[bool, int, int, int, int]


@dataclass(frozen=True, slots=True)
class Part:
    """A stretch of each of two documents. Where they are the `same`, case and punctuation aside."""

    a: str
    b: str
    same: bool


def diff_texts(a: str, b: str) -> list[Part]:
    """Joined, the parts give each text again."""

    def tokenize(text: str) -> tuple[list[str], list[str]]:
        tokens = [(whole, word) for whole, word in _TOKEN.findall(text) if whole]
        return [whole for whole, _ in tokens], [_key(word) for _, word in tokens]

    (shown_a, keys_a), (shown_b, keys_b) = tokenize(a), tokenize(b)
    return [
        Part("".join(shown_a[i:end_i]), "".join(shown_b[j:end_j]), same)
        for same, i, end_i, j, end_j in _spans(keys_a, keys_b)
    ]


def diff_bytes(a: bytes, b: bytes) -> list[Part]:
    """Bytes other than printable ASCII are shown as escapes."""

    def show(data: bytes) -> str:
        return data.decode("latin-1").encode("unicode_escape").decode()

    return [
        Part(show(a[i:end_i]), show(b[j:end_j]), same) for same, i, end_i, j, end_j in _spans(a, b)
    ]


def _key(word: str) -> str:
    # Normalization is quadratic in a run of combining marks.
    return (unicodedata.normalize("NFKC", word) if len(word) < 200 else word).casefold()


def _spans(a: _Keys, b: _Keys) -> Iterator[_Span]:
    """(same, start in a, end in a, start in b, end in b), covering both, changes in turn."""

    def pieces() -> Iterator[_Span]:
        i = j = 0
        for next_i, next_j, size in _blocks(a, b):
            if (next_i, next_j) != (i, j):
                yield False, i, next_i, j, next_j
            i, j = next_i + size, next_j + size
            if size:
                yield True, next_i, i, next_j, j

    for same, group in groupby(pieces(), key=lambda piece: piece[0]):
        run = list(group)
        yield same, run[0][1], run[-1][2], run[0][3], run[-1][4]


def _blocks(a: _Keys, b: _Keys) -> Iterator[tuple[int, int, int]]:
    """Equal stretches as (start in a, start in b, size), in order, up to the end of both."""
    i = j = 0
    budget = _BUDGET
    for anchor_i, anchor_j in [*_anchors(a, b), (len(a), len(b))]:
        if anchor_i < i or anchor_j < j:
            continue
        head = 0
        while i + head < anchor_i and j + head < anchor_j and a[i + head] == b[j + head]:
            head += 1
        yield i, j, head
        i, j, end_i, end_j = i + head, j + head, anchor_i, anchor_j
        while end_i > i and end_j > j and a[end_i - 1] == b[end_j - 1]:
            end_i, end_j = end_i - 1, end_j - 1
        if 1 < (work := (end_i - i) * (end_j - j)) <= min(_SMALL_GAP, budget):
            budget -= work
            matcher = SequenceMatcher(None, a[i:end_i], b[j:end_j], autojunk=False)
            for x, y, size in matcher.get_matching_blocks()[:-1]:
                yield i + x, j + y, size
        i, j = anchor_i, anchor_j
        while i < len(a) and j < len(b) and a[i] == b[j]:
            i, j = i + 1, j + 1
        yield end_i, end_j, i - end_i


def _anchors(a: _Keys, b: _Keys) -> list[tuple[int, int]]:
    """The places of the most phrases that occur once in each, and in the same order."""

    def phrases(keys: _Keys) -> Iterator[Hashable]:
        return zip(*(keys[shift:] for shift in range(_ANCHOR_WIDTH)), strict=False)

    # Long documents need only some of their phrases: a match is followed for as long as it goes.
    stride = 1 + len(a) // _MOST_ANCHORS
    tried = set(islice(phrases(a), 0, None, stride))

    def unique_phrases(keys: _Keys) -> dict[Hashable, int]:
        places: dict[Hashable, int] = {}
        for at, phrase in enumerate(phrases(keys)):
            if phrase in tried:
                places[phrase] = -1 if phrase in places else at
        return {phrase: at for phrase, at in places.items() if at >= 0}

    in_b = unique_phrases(b)
    shared = [(i, in_b[phrase]) for phrase, i in unique_phrases(a).items() if phrase in in_b]
    # The longest increasing subsequence: `ends[n]` ends the best chain of n + 1 phrases.
    ends: list[int] = []
    previous: list[int] = []
    for at, (_, j) in enumerate(shared):
        length = bisect_left(ends, j, key=lambda end: shared[end][1])
        previous.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [at]
    chain, at = [], ends[-1] if ends else -1
    while at >= 0:
        chain.append(shared[at])
        at = previous[at]
    return chain[::-1]
