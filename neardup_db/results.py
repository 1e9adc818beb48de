"""What goes into an index and what comes out. Later versions may add fields to any of these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from neardup_db.settings import Settings
    from neardup_db.signing import Content, Signature

Id = str | int
#: Called now and then with the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]
#: Called now and then with a job's stage, how much of that is done, and its total if known.
OnProgress = Callable[[str, int, int | None], object]
Status = Literal["new", "duplicate", "unchanged", "updated", "empty", "too_short"]


@dataclass(frozen=True, slots=True)
class Document:
    """An input to a bulk call. `seen` is a datetime or Unix time, and defaults to now."""

    id: Id
    content: Content
    meta: Any = None
    seen: datetime | float | None = None
    source: str | None = None
    row: int | None = None


@dataclass(frozen=True, slots=True)
class StoredDocument:
    """All that the index keeps of a document, with how many `aliases` it has. Times are in UTC."""

    id: Id
    signature: Signature
    meta: Any
    batch: str | None
    added: datetime
    seen: datetime
    source: str | None
    row: int | None
    aliases: int = 0


@dataclass(frozen=True, slots=True)
class Alias:
    """An id that was turned away. `duplicate_of` is None once its original has gone."""

    id: Id
    duplicate_of: Id | None
    batch: str | None
    seen: datetime
    source: str | None


@dataclass(frozen=True, slots=True)
class Match:
    """A stored document that resembles a query, with its metadata."""

    id: Id
    similarity: float
    meta: Any = None


@dataclass(frozen=True, slots=True)
class Pair:
    """Two similar documents, of which `a` is the older."""

    a: Id
    b: Id
    similarity: float


@dataclass(frozen=True, slots=True)
class Cluster:
    """A group of near-duplicates. `members` starts with the representative."""

    representative: Id
    members: list[Id]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What `add_if_new` did, and for a duplicate, the document that it resembles most.

    `similarity` is to that match, or for an updated document, to its old version.
    """

    status: Status
    match: Match | None = None
    similarity: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.similarity is None and self.match is not None:
            object.__setattr__(self, "similarity", self.match.similarity)


@dataclass(frozen=True, slots=True)
class AddResult:
    """The counts of a bulk add: `added` (a new id), `replaced`, `empty`, and in a merge `skipped`.

    `too_short` counts documents with too little text. Of those, `below_min_features` were left out.
    The rest are stored, but have too few sampled shingles for `contained_in` to find.
    """

    added: int = 0
    replaced: int = 0
    empty: int = 0
    skipped: int = 0
    too_short: int = 0
    below_min_features: int = field(default=0, repr=False, compare=False)

    def __add__(self, other: AddResult) -> AddResult:
        return AddResult(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Stats:
    """The totals of an index. Its file has so many `bytes`, of which `free_bytes` await reuse."""

    documents: int
    bytes: int
    free_bytes: int
    runs: int
    format: int
    kernel: str
    settings: Settings
    aliases: int = 0
