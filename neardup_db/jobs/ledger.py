"""A record of the rows of one run, to find repeated ids. SQLite keeps it out of memory."""

import sqlite3
from collections.abc import Sequence

from neardup_db.bulk import decode_label
from neardup_db.jobs.intake import LINE, SOURCE, Part
from neardup_db.sources.model import Source, place

_REPEATS = "SELECT count(*), min(rowid), * FROM rows WHERE rowid NOT IN (%s)"
_FIRST_OF_EACH = "SELECT min(rowid) FROM rows GROUP BY id"


class Ledger:
    """The id, source, row and line of each row that was signed, in order."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._db = sources, sqlite3.connect("")
        self._db.execute("CREATE TABLE rows (id, source, row, line)")
        self.close = self._db.close

    def note(self, part: Part) -> None:
        rows = zip(part.batch.ids, *part.rows[:, SOURCE : LINE + 1].T.tolist(), strict=True)
        self._db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", rows)

    def place(self, condition: str, value: object) -> str:
        query = f"SELECT * FROM rows WHERE {condition} = ?"
        id, at, number, line = self._db.execute(query, [value]).fetchone()
        source = self._sources[at]
        return (
            source.label
            if decode_label(id) == source.label
            else place(source, number, line or None)
        )

    def repeats(self) -> tuple[int, str | None]:
        """How many rows have the id of an earlier one, and which is the first."""
        count, first, id, *_ = self._db.execute(_REPEATS % _FIRST_OF_EACH).fetchone()
        if not count:
            return 0, None
        places = self.place("id", id), self.place("rowid", first)
        return count, f"{decode_label(id)[:200]!r} ({' and '.join(places)})"
