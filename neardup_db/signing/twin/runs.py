"""The runs of words that texts share with a set of items, by a dict of the runs themselves."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Ragged
from neardup_db.errors import InputError
from neardup_db.signing.content import read_row
from neardup_db.signing.kernel import BREAK, GAP, PASSAGE, TEXT_MARGIN, Bytes, Spec
from neardup_db.signing.unicode import tokenizer


class Table(NamedTuple):
    """The items' words; for each run that counts, its number and place; the runs' widths."""

    text: bytes
    runs: dict[bytes, tuple[int, int]]
    widths: list[int]


def cut_words(
    spec: Spec, texts: tuple[str, ...] | Ragged, records: Bytes, workers: int
) -> tuple[bytes, bytes] | int:
    def cut(at: int, words: list[bytes]) -> bytes:
        records.view(np.int64)[at] = len(words)
        return GAP.join(words) + BREAK * bool(words)

    return _for_each(spec, texts, cut)


def index_runs(
    spec: Spec, text: bytes, lengths: Ints, first_counted: int
) -> tuple[Table, bytes, bytes]:
    runs: dict[bytes, tuple[int, int]] = {}
    repeats, place = [], TEXT_MARGIN
    for item, words in enumerate(text.split(BREAK)[TEXT_MARGIN:-1]):
        for start, end in _spans(words.split(GAP), min(spec.width, lengths[item])):
            number, first = runs.setdefault(words[start:end], (len(runs), place + start))
            if first != place + start:
                repeats.append((number, item))
        place += len(words) + 1
    places = np.array([place for _, place in runs.values()], np.uint32)
    counted = {run: found for run, found in runs.items() if found[1] >= first_counted}
    widths = sorted(set(np.minimum(lengths, spec.width).tolist()), reverse=True)
    return Table(text, counted, widths), places.tobytes(), np.array(repeats, np.uint32).tobytes()


def find_runs(
    spec: Spec, texts: tuple[str, ...] | Ragged, records: Bytes, workers: int, table: Table
) -> tuple[bytes, bytes] | int:
    def find(at: int, words: list[bytes]) -> bytes:
        text, hits, passages = BREAK + GAP.join(words) + BREAK, [], [(0, 0, 0)]
        for width in table.widths:
            covered = 0
            for start, end in _spans(words, width):
                if found := table.runs.get(text[start + 1 : end + 1]):
                    hits.append(found[0])
                    if end > covered:
                        before, after = _agreement(text, start + 1, table.text, found[1])
                        covered, place = start + after, found[1]
                        count = table.text.count(GAP, place - before, place + after) + 1
                        passages.append((place - before, place + after, count))
        records.view(PASSAGE)[at] = (*max(passages, key=lambda each: each[2]), len(words))
        return np.array(hits, np.uint32).tobytes()

    return _for_each(spec, texts, find)


def _for_each(
    spec: Spec, texts: tuple[str, ...] | Ragged, step: Callable[[int, list[bytes]], bytes]
) -> tuple[bytes, bytes] | int:
    rows, cutter = [], tokenizer(spec.symbols, spec.accents)
    for at in range(len(texts)):
        try:
            text = read_row(texts, at) if isinstance(texts, Ragged) else texts[at]
            rows.append(step(at, [word.encode() for word in cutter.words(text)]))
        except (InputError, MemoryError):
            return at
    joined = Ragged.of(rows)
    return joined.data.tobytes(), joined.offsets.tobytes()


def _spans(words: list[bytes], width: int) -> Iterator[tuple[int, int]]:
    """Where each `width` words in a row start and end, once the words are joined."""
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    return zip(starts, (end - 1 for end in starts[width:]), strict=False)


def _agreement(ours: bytes, start: int, theirs: bytes, place: int) -> tuple[int, int]:
    """How many bytes of whole words agree before these two places, and from them on."""

    def reach(at: int, step: int) -> int:
        while ours[start + at] == theirs[place + at] != ord(BREAK):
            at += step
        while max(ours[start + at], theirs[place + at]) > ord(BREAK):
            at -= step
        return at

    return -reach(-1, -1) - 1, reach(0, 1)
