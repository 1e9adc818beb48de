"""The runs that have stored documents and not yet written them. No output has those rows."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.bulk import Bulk
from neardup_db.jobs.dedupe.journal import is_in_use

NOTE = "dedupe unfinished"
_Runs = dict[str, dict[str, Any]]


class Unfinished:
    """The note that lists those runs, by their journals' tokens, as a run into `places` sees it.

    Each has the `places` of its output, its `work` folder, its number of `commits`, and the
    `ranges` of its documents' numbers, as starts and stops by turns.
    """

    def __init__(self, index: Bulk | None, places: list[str], work: Path) -> None:
        self._places, self._work = places, str(work.resolve())
        self._runs: _Runs = (index and index.note(NOTE)) or {}
        #: Those that were writing to the same folder.
        self.ours = [key for key, run in self._runs.items() if set(run["places"]) & set(places)]
        #: Those into other folders that are no longer running.
        self.abandoned = [
            key
            for key, run in self._runs.items()
            if key not in self.ours and not is_in_use(Path(run["work"]))
        ]

    def commits(self, token: str) -> int | None:
        return self._runs[token]["commits"] if token in self._runs else None

    def ranges(self, tokens: Iterable[str]) -> Ints:
        bounds = [bound for token in tokens for bound in self._runs[token]["ranges"]]
        return np.sort(np.array(bounds, np.int64))

    def advanced(
        self, runs: _Runs | None, token: str, commits: int, start: int, stop: int
    ) -> _Runs:
        """The note, once a run has stored the documents from `start` to before `stop`."""
        runs = runs or {}
        ranges = runs.get(token, {}).get("ranges", [])
        if start < stop:
            ranges = [*ranges[:-1], stop] if ranges[-1:] == [start] else [*ranges, start, stop]
        run = {"places": self._places, "work": self._work, "commits": commits, "ranges": ranges}
        return runs | {token: run}


def forget(index: Bulk, tokens: list[str]) -> None:
    def without(runs: _Runs | None) -> _Runs | None:
        return {key: run for key, run in (runs or {}).items() if key not in tokens} or None

    if tokens:
        index.edit_note(NOTE, without)
