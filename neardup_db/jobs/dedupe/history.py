"""What an index remembers of the sources that dedupe has written, in its notes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from neardup_db.bulk import Bulk
from neardup_db.jobs.destinations import Destination

_NOTES_PER_COMMIT = 20_000


@dataclass
class Dump:
    """A source under one batch label, through its edits and moves. The names are stored."""

    #: The source label of its documents. With `labels[0]`, this names the dump.
    origin: str
    #: The batch labels that it was run under.
    labels: list[str | None]
    #: The documents before this number are not of its present rows.
    start: int = 0
    #: Hashes of its bytes, of how they were read, and of which rows were left out.
    content: str = ""
    reading: str = ""
    verdicts: str = ""
    #: The places of each file that is this dump, and those of its last output.
    files: list[list[str]] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    #: How many of its rows were dropped for the documents of each batch, by that label's key.
    dropped_for: dict[str, int] = field(default_factory=dict)

    @property
    def key(self) -> tuple[str, str | None]:
        return self.origin, self.labels[0]


class History:
    """The notes of an index, or of none. What is `put` is stored by `save`.

    A local file has two places, so that it is found whether or not it moved with the index: its
    path from the index, and its absolute path. A URL has one.
    """

    def __init__(self, index: Bulk | None, index_path: Path) -> None:
        self.index, self._index_path = index, index_path
        self._from_index = cache(partial(os.path.relpath, start=index_path))
        self._waiting: dict[str, Any] = {}

    def places(self, resolved: Path | str) -> list[str]:
        if isinstance(resolved, str):
            return [resolved]
        folder, name = os.path.split(resolved)
        return [f"{self._from_index(folder)}/{name}", str(resolved)]

    def files_at(self, places: list[str]) -> Iterator[Destination]:
        """Those of these places that have a file now."""
        for place in places:
            where = place if "://" in place else Path(os.path.normpath(self._index_path / place))
            if (file := Destination(where)).is_file():
                yield file

    def dump(self, origin: str, label: str | None) -> Dump | None:
        stored = self.get("dump", ascii((origin, label)))
        return stored and Dump(**stored)

    def dump_by(self, kind: str, *names: str) -> Dump | None:
        """The dump that was last at an "input" or "output" place, or first had a "content"."""
        note = self.get(kind, *names)
        return note and self.dump(note[0], note[-1])

    def remember(self, dump: Dump, stamp: str) -> None:
        for place in dump.files[0]:
            self.put("input", place, list(dump.key))
        for place in dump.output:
            # The first release wrote this note and no other.
            self.put("output", place, [dump.origin, stamp, dump.labels[0]])
        first = self.dump_by("content", dump.content)
        if first is None or first.content != dump.content:
            self.put("content", dump.content, list(dump.key))
        self.put_dump(dump)

    def put_dump(self, dump: Dump) -> None:
        self.put("dump", ascii(dump.key), vars(dump))

    def dumps(self) -> Iterator[Dump]:
        return (Dump(**stored) for stored in self.all("dump"))

    def all(self, kind: str) -> list[Any]:
        """The stored notes of this kind, in no order."""
        return self.index.notes(f"dedupe {kind} ") if self.index else []

    def get(self, kind: str, *names: str) -> Any:
        """The note of this kind under the first of `names` that has one."""
        for name in (f"dedupe {kind} {name}" for name in names):
            if note := self._waiting.get(name) or (self.index and self.index.note(name)):
                return note
        return None

    def put(self, kind: str, name: str, value: Any) -> None:
        self._waiting[f"dedupe {kind} {name}"] = value

    def save(self, *, only_if_many: bool = False) -> None:
        if self.index and len(self._waiting) >= (_NOTES_PER_COMMIT if only_if_many else 1):
            self.index.set_notes(self._waiting.items())
            self._waiting = {}
