"""Finding the few rows that the page shows among all those of the sources, in one pass."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePosixPath

from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.jobs.report.dropped.listing import Drop, Listing, Original
from neardup_db.results import Id, StoredDocument
from neardup_db.signing import Content
from neardup_db.sources import Reader, ReadOptions, Row, Source

# What `dedupe` adds to the name of an output that another source has taken.
_RENAMING = re.compile(r"^dataset-\d+/|-\d+$")
_MOST_CANDIDATES = 8
_Rank = tuple[int, ...]


@dataclass(frozen=True)
class Files:
    """Sources, and how to read them."""

    sources: list[Source]
    options: ReadOptions
    #: Gives the options for one source, where the sources differ in their fields.
    options_for: Callable[[Source], ReadOptions] | None = None

    def rows(self, source: Source, reach: Callable[[int], None] | None = None) -> Iterator[Row]:
        """Bad rows are passed over: the run stopped at them, or set them aside."""
        options = self.options_for(source) if self.options_for else self.options
        reader = Reader([source], options, on_progress=reach)
        return (item for item in reader.items() if isinstance(item, Row))


@dataclass
class Scanned:
    """A source that was read: its number of rows, and the texts of drops that may be its own."""

    source: Source
    rows: int = 0
    texts: dict[Drop, Content] = field(default_factory=dict)


class Texts:
    """The texts of the drops that are shown, and of their originals.

    A drop is known by its source and row, and confirmed by its id. An original is known by its id,
    and if the index has it, confirmed by its signature.
    """

    def __init__(self, listing: Listing, index: Index | None) -> None:
        self._listing, self._index = listing, index
        self.scanned: list[Scanned] = []
        #: The source that each name in the dropped file stands for.
        self.named: dict[str, Scanned] = {}
        self._ranks: dict[str, _Rank] = {}
        self._renamed: dict[str, list[str]] = defaultdict(list)
        for name in listing.last:
            for stem in {_stem(name), _RENAMING.sub("", _stem(name), count=1)}:
                self._renamed[stem].append(name)
        self._shown: dict[str, list[Drop]] = defaultdict(list)
        self._by_id: dict[Drop, Content] = {}
        self._wanted: dict[str, set[Original]] = defaultdict(set)
        self._stored: dict[Original, StoredDocument] = {}
        self._candidates: dict[Original, list[tuple[_Rank, Content]]] = defaultdict(list)
        for drop in listing.shown:
            self._shown[drop.source].append(drop)
            self._wanted[_last_part(drop.duplicate_of)].add(drop.original)
            if index is not None and (stored := index.get(drop.original.stored_id)):
                self._stored[drop.original] = stored

    def of_drop(self, drop: Drop) -> Content | None:
        scanned = self.named.get(drop.source)
        return scanned.texts.get(drop) if scanned else self._by_id.get(drop)

    def of_original(self, original: Original) -> list[Content]:
        """The likeliest first. There are several if ids repeat."""
        return [content for _, content in self._candidates[original]]

    def read_source(self, files: Files, source: Source, reach: Callable[[int], None]) -> None:
        scanned, names = Scanned(source), self._names_of(source)
        expected: dict[int, set[Drop]] = defaultdict(set)
        for name in names:
            for drop in (self._listing.last[name], *self._shown.get(name, ())):
                expected[drop.row].add(drop)
        signs: Counter[str] = Counter()
        last_ids: dict[Drop, Id] = {}
        for row in files.rows(source, reach):
            scanned.rows += 1
            drops = [drop for drop in expected.get(row.number, ()) if _has_id(row, drop.id)]
            for drop in drops:
                signs[drop.source] += self._bears_out(row, drop)
                if drop in self._shown.get(drop.source, ()):
                    scanned.texts[drop] = row.content
                if drop == self._listing.last[drop.source]:
                    last_ids[drop] = row.id
            self._offer(row, is_dropped=bool(drops))
        for drop, id in last_ids.items():
            self._propose(scanned, id, drop, signs[drop.source])
        if scanned.rows:
            self.scanned.append(scanned)

    def read_others(self, files: Files, source: Source, reach: Callable[[int], None]) -> None:
        """Look for originals alone. An output has other row numbers, so signatures tell too."""
        lacking = {self._stored[each].signature: each for each in self._lacking()}
        for row in files.rows(source, reach):
            self._offer(row, is_dropped=False)
            if lacking and self._index is not None:
                with suppress(InputError, KeyError):
                    self._keep(lacking.pop(self._index.sign(row.content)), (), row.content)

    def read_documents(self, documents: Iterable[tuple[Id, Content]]) -> None:
        """Documents have no place. Of two with one id, the later was dropped for the earlier."""
        drops = defaultdict(list)
        for drop in self._listing.shown:
            drops[str(drop.id)].append(drop)
        for id, content in documents:
            self._by_id.update(dict.fromkeys(drops.get(str(id), ()), content))
            for original in self._wanted.get(_last_part(id), ()):
                if str(original.id) == str(id) and self._is_as_stored(original, content):
                    self._keep(original, (), content)

    def read_origins(self, options: ReadOptions) -> None:
        """Look for the survivors of earlier runs in the local files that they were read from."""
        last_rows: dict[str, int] = defaultdict(int)
        for stored in map(self._stored.__getitem__, self._lacking()):
            if stored.source and stored.row:
                path = stored.source.removeprefix("file://")
                last_rows[path] = max(last_rows[path], stored.row)
        for path, last in last_rows.items():
            if "://" not in path and os.path.isfile(path):  # noqa: PTH113 - it never raises
                with suppress(InputError):
                    for row in Files([], options).rows(Source(path, Path(path).name)):
                        self._offer(row, is_dropped=False)
                        if row.number >= last:
                            break

    def _lacking(self) -> list[Original]:
        """The stored originals for which no text was found, but at most that of a dropped copy."""
        ranks = {each: [rank for rank, _ in self._candidates[each]] for each in self._stored}
        return [each for each, found in ranks.items() if all(rank[:1] == (0,) for rank in found)]

    def _names_of(self, source: Source) -> set[str]:
        """The names in the dropped file that the output of this source may have."""
        parts = PurePosixPath(_place_of(source)).parts
        endings = ("/".join(parts[at:]) for at in range(len(parts)))
        piped = self._renamed.get("stdin", ())
        return {*self._listing.last.keys() & endings, *self._renamed[_stem(source.name)], *piped}

    def _propose(self, scanned: Scanned, id: Id, drop: Drop, signs: int) -> None:
        """The source has this drop. So may another, as when each month's ids count from 0."""
        rank = (
            signs,
            _common_ending(id, drop.id),
            scanned.source.name == drop.source,
            _common_ending(_place_of(scanned.source), drop.source),
        )
        if rank >= self._ranks.get(drop.source, ()):
            self._ranks[drop.source], self.named[drop.source] = rank, scanned

    def _bears_out(self, row: Row, drop: Drop) -> bool:
        """Whether the index has the row's survivor as a match for it, and not the row itself."""
        if self._index is None:
            return False
        stored = self._index.get(row.id)
        if stored and (stored.row, stored.source) == (row.number, _origin_of(row.source)):
            return False
        with suppress(InputError):
            matches = self._index.query(row.content, limit=_MOST_CANDIDATES)
            return any(match.id == drop.original.stored_id for match in matches)
        return False

    def _offer(self, row: Row, is_dropped: bool) -> None:
        for original in self._wanted.get(_last_part(row.id), ()):
            if _has_id(row, original.id) and self._is_as_stored(original, row.content):
                stored = self._stored.get(original)
                file, number = (stored.source, stored.row) if stored else original[2:]
                rank = (
                    not is_dropped,
                    _common_ending(row.id, original.id),
                    row.number == number,
                    _common_ending(_place_of(row.source), file or ""),
                )
                self._keep(original, rank, row.content)

    def _keep(self, original: Original, rank: _Rank, content: Content) -> None:
        found = [*self._candidates[original], (rank or (1,), content)]
        found.sort(key=lambda each: each[0], reverse=True)
        self._candidates[original] = found[:_MOST_CANDIDATES]

    def _is_as_stored(self, original: Original, content: Content) -> bool:
        if self._index is None or original not in self._stored:
            return True
        with suppress(InputError):
            return self._index.sign(content) == self._stored[original].signature
        return False


def _has_id(row: Row, id: Id) -> bool:
    """An id that was made from a path depends on the folder that the run was started in."""
    if row.has_id:
        return str(row.id) == str(id)
    return _last_part(row.id) == _last_part(id) or str(id).startswith("stdin-")


def _last_part(id: Id) -> str:
    return str(id).rpartition("/")[2]


def _common_ending(one: Id, other: Id) -> int:
    """How many parts two paths have in common at their ends."""
    parts = zip(*(reversed(str(path).split("/")) for path in (one, other)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))


def _stem(name: str) -> str:
    folder, slash, file = name.rpartition("/")
    return f"{folder}{slash}{file.partition('.')[0]}"


def _place_of(source: Source) -> str:
    return source.path if source.is_url else os.path.normpath(Path(source.path).absolute())


def _origin_of(source: Source) -> str:
    return source.path if source.is_url else f"file://{os.path.realpath(source.path)}"
