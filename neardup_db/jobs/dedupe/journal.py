"""What a run has decided so far. It is kept in SQLite, so that memory stays level."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import xxhash

from neardup_db.errors import UsageError
from neardup_db.jobs.dedupe.marks import Mark
from neardup_db.sources import Notice

_TABLES = {
    "progress": "(state)",
    "left_out": "(source, row, reason, line, PRIMARY KEY (source, row)) WITHOUT ROWID",
    "skipped": "(source INTEGER PRIMARY KEY, records)",
    "claimed": "(start INTEGER PRIMARY KEY, stop)",
    "waiting": "(rank, document)",
    "notices": "(source INTEGER PRIMARY KEY, notices)",
    "relies": "(holder, source, PRIMARY KEY (holder, source)) WITHOUT ROWID",
    "dropped_for": "(source, batch, rows, PRIMARY KEY (source, batch)) WITHOUT ROWID",
    "members": "(source, row, survivor, mark, PRIMARY KEY (source, row)) WITHOUT ROWID",
    "duplicates": "(survivor INTEGER PRIMARY KEY, rows)",
    "numbered": "(source, row, number, PRIMARY KEY (source, row)) WITHOUT ROWID",
    "compared": "(text INTEGER PRIMARY KEY, fate)",
}
_FILE = "journal.sqlite"
#: The row number of what concerns the whole rest of a file.
REST = 1 << 62


class Reason(IntEnum):
    """Why a row, or a file, is not in the output."""

    DROPPED = 1
    REJECTED = 2
    BINARY = 3


@dataclass
class Checkpoint:
    """How far a run has got. The names are those of the stored JSON."""

    #: A hash of everything that the decisions depend on, the index aside.
    key: str = ""
    #: With `commits` and `retired`, tells whether the index is still the one that was judged by.
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    commits: int = 0
    retired: int = 0
    #: How many batches were read, and the last row of the last one.
    batches: int = 0
    source: int = 0
    row: int = 0
    #: Where rows are held to be judged by rank, the place of the last one that was.
    last_judged: int = 0
    written: int = 0
    kept: int = 0
    empty: int = 0
    reused_ids: int = 0
    kept_before: int = 0
    too_short: int = 0
    crowded: int = 0
    #: The kinds of value that rows were ranked by, and whether any id is no 64-bit integer.
    kinds: list[int] = field(default_factory=list)
    text_ids: bool = False
    #: A WARC file has revisit records, which may point into another.
    has_revisits: bool = False
    #: Dropped rows stay in the outputs.
    annotates: bool = False
    #: The number after that of its last survivor.
    reached: int = 0
    #: The index's state when the run began, and that in which a cluster's verdicts still hold.
    began_with: list[int] = field(default_factory=lambda: [0, 0])
    expected: list[int] | None = None
    crowded_elsewhere: int = 0


def is_in_use(folder: Path) -> bool:
    """Whether a run has the journal in this folder open."""
    try:
        uri = f"{(folder / _FILE).as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, timeout=0, uri=True)) as db:
            db.execute("PRAGMA schema_version")
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


class Journal:
    """The decisions of a run, by each source's place in it. Nothing lasts until `commit`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            self.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UsageError(f"Another dedupe is writing to {folder.parent}.") from None
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self._path.unlink()
            self._open()

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=0)
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        self._db.execute("BEGIN EXCLUSIVE")
        self._create_tables()
        state = json.loads(self._one("SELECT state FROM progress") or "{}")
        # Only the first release wrote this.
        state.pop("judged", None)
        self.progress = Checkpoint(**state)

    def _create_tables(self) -> None:
        for name, columns in _TABLES.items():
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")

    def close(self) -> None:
        self._db.close()

    def start_over(self, progress: Checkpoint) -> None:
        for name in _TABLES:
            self._db.execute(f"DROP TABLE {name}")
        self._create_tables()
        self.progress = progress

    def commit(self) -> None:
        self._db.execute("DELETE FROM progress")
        self._db.execute("INSERT INTO progress VALUES (?)", [json.dumps(asdict(self.progress))])
        self._db.commit()

    def leave_out(self, rows: Iterable[tuple[int, int, Reason, bytes]]) -> None:
        """Each is a source, a row, why, and its line for the dropped or rejects file."""
        self._db.executemany("INSERT OR REPLACE INTO left_out VALUES (?, ?, ?, ?)", rows)

    def rows_left_out(self, source: int) -> Iterator[int]:
        query = "SELECT row FROM left_out WHERE source = ? AND reason IS NOT ? ORDER BY row"
        rows = self._db.execute(query, (source, self.progress.annotates and Reason.DROPPED))
        return (row for (row,) in rows)

    def digest(self, source: int) -> str:
        """A hash of which rows of a source are left out."""
        digest = xxhash.xxh3_64()
        for row in self.rows_left_out(source):
            digest.update(row.to_bytes(8))
        return digest.hexdigest()

    def compare(self, old: Iterable[int], new: Iterable[tuple[bool, int]]) -> tuple[int, int, int]:
        """How many `old` texts there are, how many are only left out of `new`, and how many absent.

        Texts are given as hashes, the new ones after whether they are kept.
        """
        self._db.executemany("INSERT OR IGNORE INTO compared VALUES (?, -1)", zip(old))
        self._db.executemany("UPDATE compared SET fate = max(fate, ?) WHERE text = ?", new)
        fates = dict(self._db.execute("SELECT fate, count(*) FROM compared GROUP BY fate"))
        self._db.execute("DELETE FROM compared")
        return sum(fates.values()), fates.get(0, 0), fates.get(-1, 0)

    def rely(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Each is the key of a source label, and a source that dropped rows for its documents."""
        self._db.executemany("INSERT OR IGNORE INTO relies VALUES (?, ?)", pairs)

    def reliances(self) -> Iterable[tuple[int, int]]:
        return self._db.execute("SELECT holder, source FROM relies")

    def count_drops(self, counts: Mapping[tuple[int, int], int]) -> None:
        """Add to how many rows each source dropped for the documents of each batch label's key."""
        self._db.executemany(
            "INSERT INTO dropped_for VALUES (?, ?, ?) "
            "ON CONFLICT (source, batch) DO UPDATE SET rows = rows + excluded.rows",
            ((*pair, rows) for pair, rows in counts.items()),
        )

    def dropped_for(self, source: int) -> dict[str, int]:
        rows = self._db.execute("SELECT batch, rows FROM dropped_for WHERE source = ?", [source])
        return {str(batch): count for batch, count in rows}

    def join_clusters(self, rows: Sequence[Sequence[Any]]) -> None:
        """Each is a source, a row, its survivor's number, and if dropped its id and score."""
        self._db.executemany(
            "INSERT INTO members VALUES (?, ?, ?, ?)",
            ((*row[:3], row[3] and json.dumps(row[3])) for row in rows),
        )
        self._db.executemany(
            "INSERT INTO duplicates VALUES (?, ?) "
            "ON CONFLICT (survivor) DO UPDATE SET rows = rows + excluded.rows",
            Counter(row[2] for row in rows if row[3]).items(),
        )

    def marks(self, source: int) -> Iterator[Mark]:
        members = self._db.execute(
            "SELECT row, mark, rows + 1 FROM members JOIN duplicates USING (survivor) "
            "WHERE source = ? ORDER BY row",
            [source],
        )
        return ((row, *json.loads(mark or "[null, null]"), size) for row, mark, size in members)

    def number_survivors(self, rows: Iterable[Sequence[int]]) -> None:
        """Each is a source, a row that has duplicates, and the number that it is stored under."""
        self._db.executemany("INSERT INTO numbered VALUES (?, ?, ?)", rows)

    def number_of(self, source: int, row: int) -> int:
        return int(
            self._one("SELECT number FROM numbered WHERE source = ? AND row = ?", source, row)
        )

    def note(self, notices: Iterable[tuple[int, Notice]]) -> None:
        """Each comes with its source. One that is read in spans may give the same from each."""
        for source, group in groupby(notices, itemgetter(0)):
            stored = self._one("SELECT notices FROM notices WHERE source = ?", source)
            known = json.loads(stored or "[]")
            new = [each for _, notice in group if (each := asdict(notice)) not in known]
            text = json.dumps(known + new)
            self._db.execute("INSERT OR REPLACE INTO notices VALUES (?, ?)", (source, text))

    def notices(self) -> list[Notice]:
        rows = self._db.execute("SELECT notices FROM notices ORDER BY source")
        return [Notice(**each) for (text,) in rows for each in json.loads(text)]

    def is_damaged(self, source: int) -> bool:
        return bool(self._one("SELECT 1 FROM left_out WHERE source = ? AND row = ?", source, REST))

    def lines(self, reason: Reason) -> Iterator[bytes]:
        query = "SELECT line FROM left_out WHERE reason = ? ORDER BY source, row"
        return (line for (line,) in self._db.execute(query, [reason]))

    def count(self, reason: Reason) -> int:
        return int(self._one("SELECT count(*) FROM left_out WHERE reason = ?", reason))

    def skip_records(self, counts: Iterable[tuple[int, int]]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?)", counts)

    def skipped_records(self) -> int:
        return int(self._one("SELECT total(records) FROM skipped"))

    def claim(self, start: int, stop: int) -> bool:
        """Tie these stored documents to rows of this run, unless the first already is."""
        query = "SELECT stop FROM claimed WHERE start <= ? ORDER BY start DESC LIMIT 1"
        if start == stop or start < (self._one(query, start) or 0):
            return False
        self._db.execute("INSERT INTO claimed VALUES (?, ?)", (start, stop))
        return True

    def hold(self, rows: Iterable[tuple[bytes, bytes]]) -> None:
        """Each is a rank and a signed row. Low ranks are judged first."""
        self._db.executemany("INSERT INTO waiting (rank, document) VALUES (?, ?)", rows)

    def held(self) -> int:
        return int(self._one("SELECT max(rowid) FROM waiting") or 0)

    def next_held(self, most: int, size: int) -> list[bytes]:
        """The next rows by rank, up to a count and about a size in bytes."""
        self._db.execute("CREATE INDEX IF NOT EXISTS by_rank ON waiting (rank)")
        select = "SELECT rowid, document FROM waiting WHERE "
        place = self.progress.last_judged
        rank = self._one("SELECT rank FROM waiting WHERE rowid = ?", place) or b""
        found = []
        # As one comparison of pairs, it would scan all rows of this rank each time.
        for query, values in (
            ("rank = ? AND rowid > ? ORDER BY rowid", (rank, place)),
            ("rank > ? ORDER BY rank, rowid", (rank,)),
        ):
            for row in self._db.execute(select + query, values):
                self.progress.last_judged = row[0]
                found.append(row[1])
                if (size := size - len(row[1])) <= 0 or len(found) == most:
                    return found
        return found

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]
