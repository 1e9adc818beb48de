"""A record of the rows of one run, to find repeated ids. SQLite keeps it out of memory."""

import json
import sqlite3
from collections.abc import Iterator, Sequence

import msgpack
import numpy as np

from neardup_db.arrays import NONE, Ints, distinct
from neardup_db.bulk import decode_label
from neardup_db.jobs.intake import LINE, SOURCE, Part
from neardup_db.sources.model import Source, place

# Most runs never ask, so a part is written as one value and only a question unpacks it.
_MOST_KEYS = 2_000_000
_SCHEMA = """
CREATE TABLE parts (names, places);
CREATE TABLE revisits (part);
CREATE TABLE rows (at INTEGER PRIMARY KEY, name, source, number, line)
"""
_REPEATS = """
SELECT count(*), min(at), name FROM rows WHERE at NOT IN (SELECT min(at) FROM rows GROUP BY name)
"""


class Ledger:
    """The id, source, row and line of each row that was signed, numbered from 1."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._db, self._next = sources, sqlite3.connect(""), 1
        self._db.executescript(_SCHEMA)
        self.close = self._db.close
        #: The hashes of the ids, while they are few. They show cheaply that none is repeated.
        self._keys: list[Ints] | None = [NONE]

    def note(self, part: Part) -> None:
        packed = msgpack.packb(part.batch.ids), part.rows[:, SOURCE : LINE + 1].T.tobytes()
        self._db.execute("INSERT INTO parts VALUES (?, ?)", packed)
        self._next += len(part.batch)
        if self._keys is not None:
            self._keys = [*self._keys, part.batch.id_keys] if self._next < _MOST_KEYS else None
        revisits = [[json.dumps(file.revisits)] for file in part.files if file.revisits]
        self._db.executemany("INSERT INTO revisits VALUES (?)", revisits)

    def revisits(self) -> Iterator[list[tuple[str, float]]]:
        """Those of each file. They wait for the end, as what they refer to may come later."""
        return (json.loads(part) for (part,) in self._db.execute("SELECT part FROM revisits"))

    def repeats(self) -> tuple[int, str | None]:
        """How many rows have the id of an earlier one, and which is the first."""
        if self._keys is not None and len(distinct(np.concatenate(self._keys))) == self._next - 1:
            return 0, None
        self._unpack()
        count, first, name = self._db.execute(_REPEATS).fetchone()
        if not count:
            return 0, None
        both = f"{self.place('name', name)} and {self.place('at', first)}"
        return count, f"{decode_label(name)[:200]!r} ({both})"

    def place(self, column: str, value: object) -> str:
        """That of the first row with this value in "at" or "name"."""
        self._unpack()
        found = self._db.execute(f"SELECT * FROM rows WHERE {column} = ?", [value])
        _, name, at, number, line = found.fetchone()
        source = self._sources[at]
        is_file = decode_label(name) == source.label
        return source.label if is_file else place(source, number, line or None)

    def _unpack(self) -> None:
        for names, places in self._db.execute("SELECT * FROM parts"):
            columns = np.frombuffer(places, np.int64).reshape(3, -1).tolist()
            rows = zip(msgpack.unpackb(names), *columns, strict=True)
            self._db.executemany("INSERT INTO rows VALUES (NULL, ?, ?, ?, ?)", rows)
        self._db.execute("DELETE FROM parts")
