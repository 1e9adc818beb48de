"""Exact search for the runs of words that texts share with a set of items.

A run is `width` words in a row of one item, or the whole of an item that has fewer. The items are
kept as one string of normalized words, with a GAP after each word and a BREAK after each item.
Distinct runs are numbered in the order in which they first come there, and that is their place.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Ragged, distinct
from neardup_db.errors import LimitError
from neardup_db.settings import Settings
from neardup_db.signing.content import contiguous, declined
from neardup_db.signing.ignoring import ignored_texts
from neardup_db.signing.kernel import (
    BREAK,
    GAP,
    PASSAGE,
    TEXT_MARGIN,
    WORD,
    Spec,
    kernel_name,
    load_kernel,
)

#: Places are numbered in 32 bits.
MAX_BYTES = 4_000_000_000
_PADDING = GAP * 128

Texts = Sequence[str] | Ragged


class Words(NamedTuple):
    """Texts as normalized words, end to end, and how many words each has."""

    data: bytes
    counts: Ints


class Shared(NamedTuple):
    """What some texts share with the items: text `texts[k]` has run `runs[k]`, each pair once."""

    texts: Ints
    runs: Ints
    #: For each text, a `PASSAGE`: the longest that it was found to share, and its own length.
    passages: np.ndarray[Any, np.dtype[np.void]]


class Cutter:
    """What cuts texts into the words that a signer with these settings would see."""

    def __init__(self, settings: Settings, kernel: str | None = None) -> None:
        self.settings, kernel = settings, kernel or kernel_name()
        self.kernel, self.spec = load_kernel(kernel), Spec.of(settings, kernel)

    def __reduce__(self) -> tuple[type[Cutter], tuple[Settings]]:
        # The process that unpickles it may have other kernels.
        return Cutter, (self.settings,)

    def cut(self, texts: Texts, workers: int = 1) -> Words:
        """An InputError has the `position` of the text at fault."""
        counts, given = np.empty(len(texts), np.int64), _for_kernel(texts)
        result = self.kernel.cut_words(self.spec, given, counts.view(np.uint8), workers)
        if isinstance(result, int):
            raise declined(given, result)
        return Words(result[0], counts)


class RunFinder:
    """The runs of some items, as wide as the cutter's shingles. Threads may share it.

    Items are numbered in order, without those that have no words. The runs of `ignore` are never
    found.
    """

    def __init__(self, cutter: Cutter, parts: Iterable[Words]) -> None:
        self._cutter, settings = cutter, cutter.settings
        ignored = cutter.cut(sorted(map(str, ignored_texts(settings.ignore, WORD))))
        parts = [ignored, *parts]
        if sum(len(part.data) for part in parts) > MAX_BYTES:
            raise LimitError(f"A reference set may have at most {MAX_BYTES:,} bytes of words.")
        self._text = b"".join([BREAK * TEXT_MARGIN, *(part.data for part in parts), _PADDING])
        counts = np.concatenate([part.counts for part in parts])
        counts, first = counts[counts > 0], np.count_nonzero(ignored.counts)
        self._first = TEXT_MARGIN + len(ignored.data)
        self._table, places, repeats = cutter.kernel.index_runs(
            cutter.spec, self._text, counts, self._first
        )
        self._places = np.frombuffer(places, np.uint32)
        self._ends = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord(BREAK))
        self._ends = self._ends[TEXT_MARGIN + first :]
        #: How many words each item has.
        self.lengths = counts[first:]
        pairs = np.frombuffer(repeats, np.uint32).reshape(-1, 2)
        #: Pairs of a run and an item that has it too, after its first.
        self.repeats: Ints = pairs[pairs[:, 1] >= first].astype(np.int64) - np.array([0, first])

    def __reduce__(self) -> tuple[type[RunFinder], tuple[Cutter, list[Words]]]:
        words = Words(self._text[self._first : -len(_PADDING)], self.lengths)
        return RunFinder, (self._cutter, [words])

    def find(self, texts: Texts, workers: int = 1) -> Shared:
        """An InputError has the `position` of the text at fault."""
        cutter, passages, given = self._cutter, np.empty(len(texts), PASSAGE), _for_kernel(texts)
        records = passages.view(np.uint8)
        result = cutter.kernel.find_runs(cutter.spec, given, records, workers, self._table)
        if isinstance(result, int):
            raise declined(given, result)
        counts = np.diff(np.frombuffer(result[1], np.int64) >> 2)
        pairs = distinct(
            np.arange(len(texts)).repeat(counts) << 32 | np.frombuffer(result[0], "u4")
        )
        return Shared(pairs >> 32, pairs & 0xFFFFFFFF, passages)

    def items_at(self, places: Any) -> Ints:
        return np.asarray(self._ends.searchsorted(places), np.int64)

    def first_holders(self, runs: Ints) -> Ints:
        return self.items_at(self._places[runs])

    def words(self, start: int, end: int, most: int) -> str:
        """At most so many of the words between two places, with spaces between them."""
        return b" ".join(self._text[start:end].split(GAP, most)[:most]).decode()

    def run_words(self, run: int) -> str:
        start = int(self._places[run])
        return self.words(start, self._text.index(BREAK, start), self._cutter.spec.width)


def _for_kernel(texts: Texts) -> tuple[str, ...] | Ragged:
    return contiguous(texts) if isinstance(texts, Ragged) else tuple(texts)
