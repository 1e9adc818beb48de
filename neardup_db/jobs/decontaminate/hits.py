"""What a matcher is, what it finds in some rows, and how that adds up over a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from neardup_db.arrays import NONE, Ints, Ragged, distinct
from neardup_db.results import Id
from neardup_db.settings import Settings
from neardup_db.sources import Notice

Contents = Sequence[Any] | Ragged


@dataclass(slots=True)
class Tally:
    """How often the reference was hit. A key is a matcher's number for a run or an item."""

    #: Rows with nothing to compare, and those that only the guard against crowds kept.
    empty: int = 0
    crowded: int = 0
    #: How many rows hit each reference file, by its place.
    rows_by_file: Counter[int] = field(default_factory=Counter)
    #: The ids behind the keys, where the matcher has no list of them.
    ids: dict[int, Id] = field(default_factory=dict)
    #: Pairs of keys and their counts. The first pair has each of its keys once.
    parts: list[tuple[Ints, Ints]] = field(default_factory=lambda: [(NONE, NONE)])
    waiting: int = 0

    def count(self, keys: Ints, rows: Ints, files: Ints) -> None:
        """Take a key for each row that hit it, and pairs of a row and a file that it hit."""
        self.rows_by_file.update((distinct(rows << 32 | files) & 0xFFFFFFFF).tolist())
        self._append(np.unique(keys, return_counts=True))

    def add(self, other: Tally) -> None:
        self.empty += other.empty
        self.crowded += other.crowded
        self.rows_by_file.update(other.rows_by_file)
        self.ids |= other.ids
        for part in other.parts:
            self._append(part)

    def rows_by_key(self) -> tuple[Ints, Ints]:
        """The keys that were hit, in order, and by how many rows each."""
        keys, counts = map(np.concatenate, zip(*self.parts, strict=True))
        keys, places = np.unique(keys, return_inverse=True)
        counts = np.bincount(places, counts).astype(np.int64)
        self.parts, self.waiting = [(keys, counts)], 0
        return keys, counts

    def _append(self, part: tuple[Ints, Ints]) -> None:
        if len(part[0]):
            self.parts.append(part)
            self.waiting += len(part[0])
            if self.waiting > len(self.parts[0][0]) + 4096:
                self.rows_by_key()


class Hit(NamedTuple):
    """Why a row goes: an item, its file and row, and what else the dropped file says."""

    item: Id
    against: str
    against_row: int | None
    similarity: float | None = None
    shared: str | None = None
    shared_words: int | None = None


@dataclass(frozen=True, slots=True)
class ReferenceHits:
    """One reference file or index: how many `items` it has, and how many `rows` hit them."""

    reference: str
    items: int
    rows: int
    #: The ids of the items that some row hit.
    found: tuple[Id, ...]


class Findings(NamedTuple):
    """A tally in the reference's own terms."""

    references: list[ReferenceHits]
    warnings: list[str]
    #: About the reference's files.
    notices: Sequence[Notice] = ()


class Matcher(Protocol):
    """A reference set, ready to judge rows. It never changes, and it can be pickled."""

    @property
    def settings(self) -> Settings: ...

    def match(self, contents: Contents, workers: int) -> tuple[dict[int, Hit], Tally]:
        """The places of the contents that must go. An InputError has the `position` at fault."""

    def findings(self, tally: Tally, rows: int) -> Findings:
        """What the tally of a run over so many rows comes to."""
