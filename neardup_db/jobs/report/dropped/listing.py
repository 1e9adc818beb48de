"""A dropped file, and the counts over it. SQLite keeps its lines out of memory."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from neardup_db.errors import InputError, StorageError
from neardup_db.results import Id
from neardup_db.sources import ReadOptions, Reject, Source
from neardup_db.sources.formats.detect import open_format
from neardup_db.sources.formats.tabular import Tabular
from neardup_db.sources.model import DamageError

_LARGEST_GROUPS = 10
_MEMBERS_SHOWN = 50
_DOUBTS_PER_GROUP = 2
_ID, _NOTHING = (str, int), type(None)
_FIELD_TYPES: dict[str, tuple[type, ...]] = {
    "id": _ID,
    "duplicate_of": _ID,
    "source": (str,),
    "row": (int,),
    "similarity": (float, int, _NOTHING),
    "stored_as": (*_ID, _NOTHING),
    "against": (str, _NOTHING),
    "against_row": (int, _NOTHING),
    "shared": (str, _NOTHING),
    "shared_words": (int, _NOTHING),
}


class Original(NamedTuple):
    """What a row was dropped for: a survivor, or an item of a `reference` file."""

    id: Id
    stored_as: Id | None
    reference: str | None
    reference_row: int | None

    @property
    def stored_id(self) -> Id:
        return self.id if self.stored_as is None else self.stored_as


class Drop(NamedTuple):
    """One line of the file. It has a `similarity`, or else the `shared` words."""

    id: Id
    duplicate_of: Id
    source: str
    row: int
    similarity: float | None
    stored_as: Id | None
    reference: str | None
    reference_row: int | None
    shared: str | None
    shared_words: int | None

    @property
    def original(self) -> Original:
        return Original(self.duplicate_of, self.stored_as, self.reference, self.reference_row)

    @property
    def score(self) -> float:
        """The similarity, or the number of shared words. The lower, the more doubt."""
        return (self.shared_words or 0) if self.similarity is None else self.similarity


@dataclass(frozen=True)
class Group:
    """The rows that were dropped for one original. Of many, `members` are the lowest scores."""

    size: int
    members: list[Drop]

    @property
    def original(self) -> Original:
        return self.members[0].original


@dataclass
class Listing:
    """All that the page shows of a dropped file."""

    by_source: Counter[str] = field(default_factory=Counter)
    by_reference: Counter[str] = field(default_factory=Counter)
    #: Drops by their similarity in whole percent, and by their number of shared words.
    by_percent: Counter[int] = field(default_factory=Counter)
    by_words: Counter[int] = field(default_factory=Counter)
    #: The last drop of each source, by which that file can be told from others of its name.
    last: dict[str, Drop] = field(default_factory=dict)
    groups: int = 0
    largest: list[Group] = field(default_factory=list)
    doubtful: list[Drop] = field(default_factory=list)

    @property
    def shown(self) -> list[Drop]:
        """The drops whose texts the page has."""
        return [*self.doubtful, *(group.members[0] for group in self.largest)]


def read_listing(file: Source, examples: int, reach: Callable[[int], None]) -> Listing:
    """Read the file once. `reach` is told how many of its bytes are done."""
    listing = Listing()

    def counted() -> Iterator[tuple[str, float, str]]:
        for drop in _drops(file, reach):
            listing.by_source[drop.source] += 1
            listing.last[drop.source] = drop
            if drop.reference is not None:
                listing.by_reference[drop.reference] += 1
            if drop.similarity is None:
                listing.by_words[int(drop.score)] += 1
            else:
                listing.by_percent[int(drop.similarity * 100 + 1e-6)] += 1
            yield ascii(tuple(drop.original)), drop.score, json.dumps(drop)

    try:
        with closing(sqlite3.connect("")) as table:
            table.execute("CREATE TABLE drops (original, score, line)")
            table.executemany("INSERT INTO drops VALUES (?, ?, ?)", counted())
            table.execute("CREATE INDEX grouped ON drops (original, score)")
            (listing.groups,) = table.execute(
                "SELECT count(DISTINCT original) FROM drops"
            ).fetchone()
            listing.largest, listing.doubtful = _largest(table), _doubtful(table, examples)
    except sqlite3.OperationalError as error:
        raise StorageError(f"Cannot sort {file.label} in the temporary folder: {error}.") from error
    return listing


def _largest(table: sqlite3.Connection) -> list[Group]:
    sizes = "SELECT original, count(*) FROM drops GROUP BY 1 ORDER BY 2 DESC, min(rowid) LIMIT ?"
    members = "SELECT line FROM drops WHERE original = ? ORDER BY score, rowid LIMIT ?"
    return [
        Group(size, list(_unpacked(table.execute(members, (original, _MEMBERS_SHOWN)))))
        for original, size in table.execute(sizes, [_LARGEST_GROUPS]).fetchall()
    ]


def _doubtful(table: sqlite3.Connection, examples: int) -> list[Drop]:
    """The lowest scores. One large group may not crowd out the others."""
    lowest = "SELECT line FROM drops ORDER BY score, rowid LIMIT ?"
    seen: Counter[Original] = Counter()
    drops, ranks = list(_unpacked(table.execute(lowest, [100 * examples]))), []
    for at, drop in enumerate(drops):
        seen[drop.original] += 1
        ranks.append((drop.similarity == 1, seen[drop.original] > _DOUBTS_PER_GROUP, at))
    return [drops[at] for at in sorted(rank[-1] for rank in sorted(ranks)[:examples])]


def _unpacked(lines: sqlite3.Cursor) -> Iterator[Drop]:
    return (Drop(*json.loads(line)) for (line,) in lines)


def _drops(file: Source, reach: Callable[[int], None]) -> Iterator[Drop]:
    line = None
    try:
        with open_format(file, ReadOptions(format="jsonl"), reach) as opened:
            assert isinstance(opened, Tabular)
            for piece in opened.pieces():
                line = piece.line
                if piece.fault:
                    raise piece.fault
                if piece.is_row:
                    yield _drop(opened.fields(piece))
    except InputError as error:
        line = None if isinstance(error, DamageError) else line
        raise Reject(file, None, line, error).error() from None


def _drop(fields: dict[str, Any]) -> Drop:
    drop = Drop._make(map(fields.get, _FIELD_TYPES))
    for value, (name, types) in zip(drop, _FIELD_TYPES.items(), strict=True):
        if type(value) not in types:
            fault = f"it has no {name!r}" if value is None else f"its {name!r} is {value!r:.40}"
            raise InputError(f"this is not a line that --dropped wrote: {fault}")
    if not (drop.shared_words if drop.similarity is None else 0 <= drop.similarity <= 1):
        raise InputError("this is not a line that --dropped wrote: it has no score from 0 to 1")
    return drop
