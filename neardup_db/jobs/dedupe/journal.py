"""What a run has decided so far. It is kept in SQLite, so that memory stays level."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import xxhash

from neardup_db.errors import UsageError
from neardup_db.sources import Notice

_TABLES = {
    "progress": "(state)",
    "left_out": "(source, row, reason, line, PRIMARY KEY (source, row)) WITHOUT ROWID",
    "skipped": "(source INTEGER PRIMARY KEY, records)",
    "claimed": "(start INTEGER PRIMARY KEY, stop)",
    "waiting": "(rank, document)",
    "notices": "(source INTEGER PRIMARY KEY, notices)",
    "relies": "(holder, source, PRIMARY KEY (holder, source)) WITHOUT ROWID",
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
    #: With keep="longest", the rank and place of the last row that was judged.
    judged: tuple[int, int] = (-REST, 0)
    written: int = 0
    kept: int = 0
    empty: int = 0
    reused_ids: int = 0
    kept_before: int = 0
    too_short: int = 0
    crowded: int = 0


def is_in_use(folder: Path) -> bool:
    """Whether a run has the journal in this folder open."""
    try:
        with closing(sqlite3.connect(f"{(folder / _FILE).as_uri()}?mode=ro", 0, uri=True)) as db:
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
        state = self._one("SELECT state FROM progress")
        self.progress = Checkpoint(**json.loads(state)) if state else Checkpoint()

    def _create_tables(self) -> None:
        for name, columns in _TABLES.items():
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")

    def close(self) -> None:
        self._db.close()

    def start_over(self, key: str) -> None:
        for name in _TABLES:
            self._db.execute(f"DROP TABLE {name}")
        self._create_tables()
        self.progress = Checkpoint(key)

    def commit(self) -> None:
        self._db.execute("DELETE FROM progress")
        self._db.execute("INSERT INTO progress VALUES (?)", [json.dumps(asdict(self.progress))])
        self._db.commit()

    def leave_out(self, rows: Iterable[tuple[int, int, Reason, bytes]]) -> None:
        """Each is a source, a row, why, and its line for the dropped or rejects file."""
        self._db.executemany("INSERT OR REPLACE INTO left_out VALUES (?, ?, ?, ?)", rows)

    def rows_left_out(self, source: int) -> Iterator[int]:
        rows = self._db.execute("SELECT row FROM left_out WHERE source = ? ORDER BY row", [source])
        return (row for (row,) in rows)

    def keeps(self, source: int) -> Callable[[int], bool]:
        """A test of whether the rows of a source are kept, for rising numbers."""
        left_out, following = self.rows_left_out(source), 0

        def keep(number: int) -> bool:
            nonlocal following
            while following < number:
                following = next(left_out, REST)
            return following != number

        return keep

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

    def note(self, source: int, notices: Iterable[Notice]) -> None:
        text = json.dumps(list(map(asdict, notices)))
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

    def skip_records(self, source: int, count: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO skipped VALUES (?, ?)", (source, count))

    def skipped_records(self) -> int:
        return int(self._one("SELECT total(records) FROM skipped"))

    def claim(self, start: int, stop: int) -> bool:
        """Tie these stored documents to rows of this run, unless the first already is."""
        query = "SELECT stop FROM claimed WHERE start <= ? ORDER BY start DESC LIMIT 1"
        if start == stop or start < (self._one(query, start) or 0):
            return False
        self._db.execute("INSERT INTO claimed VALUES (?, ?)", (start, stop))
        return True

    def hold(self, rows: Iterable[tuple[int, bytes]]) -> None:
        """Each is a rank and a signed row. Low ranks are judged first."""
        self._db.executemany("INSERT INTO waiting (rank, document) VALUES (?, ?)", rows)

    def held(self) -> int:
        return int(self._one("SELECT max(rowid) FROM waiting") or 0)

    def next_held(self, most: int, size: int) -> list[bytes]:
        """The next rows by rank, up to a count and about a size in bytes."""
        self._db.execute("CREATE INDEX IF NOT EXISTS by_rank ON waiting (rank)")
        select = "SELECT rank, rowid, document FROM waiting WHERE "
        rank, place = self.progress.judged
        found = []
        # As one comparison of pairs, it would scan all rows of this rank each time.
        for query, values in (
            ("rank = ? AND rowid > ? ORDER BY rowid", (rank, place)),
            ("rank > ? ORDER BY rank, rowid", (rank,)),
        ):
            for row in self._db.execute(select + query, values):
                self.progress.judged = row[:2]
                found.append(row[2])
                if (size := size - len(row[2])) <= 0 or len(found) == most:
                    return found
        return found

    def _one(self, query: str, *values: object) -> Any:
        row = self._db.execute(query, values).fetchone()
        return row and row[0]
