"""What a run has decided so far. It is kept in SQLite, so that memory stays level."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from neardup_db.errors import UsageError

_TABLES = {
    "progress": "(state)",
    "left_out": "(source, row, reason, line, PRIMARY KEY (source, row)) WITHOUT ROWID",
    "skipped": "(source INTEGER PRIMARY KEY, records)",
    "claimed": "(start INTEGER PRIMARY KEY, stop)",
    "waiting": "(rank, document)",
}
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


class Journal:
    """The decisions of a run, by each source's place in it. Nothing lasts until `commit`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal.sqlite"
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
        for name, columns in _TABLES.items():
            self._db.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
        state = self._one("SELECT state FROM progress")
        self.progress = Checkpoint(**json.loads(state)) if state else Checkpoint()

    def close(self) -> None:
        self._db.close()

    def start_over(self, key: str) -> None:
        for name in _TABLES:
            self._db.execute(f"DELETE FROM {name}")
        self._db.execute("DROP INDEX IF EXISTS by_rank")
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
