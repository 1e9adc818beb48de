"""The manifest: which runs exist, and the index's counters. Every commit rewrites it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import msgpack

from neardup_db.engine.format.tables import POSTINGS

SETTINGS_RECORD = b"settings"
MANIFEST_RECORD = b"state"
#: The note with the settings that `configure` has set, which overrule the settings record.
SETTINGS_NOTE = "settings"
FORMAT_WITH_ALIASES = 2


class Run(NamedTuple):
    """A run: the sorted postings of the documents numbered from `start` to before `stop`."""

    table: int
    start: int
    stop: int
    postings: int
    documents: int
    # How many of `documents`, which counts aliases too, have been deleted.
    stale: int = 0
    # During a merge, the (table, postings) of the runs that still drain into this one.
    inputs: tuple[tuple[int, int], ...] = ()
    # In a merge that drops dead postings, the number that the sweep of signatures has reached.
    swept: int | None = None


@dataclass
class Manifest:
    """The state of an index at one commit. It is stored as its fields' values, in this order."""

    commits: int = 0
    documents: int = 0
    next_number: int = 0
    next_table: int = POSTINGS.number
    # Documents from this number on are in the tail, and in no run.
    flushed: int = 0
    # How many postings the writes so far have paid to have merged.
    credit: int = 0
    # Whether a compaction needs to hear of changes to old documents.
    logs_changes: bool = False
    runs: tuple[Run, ...] = ()
    # How many there are. In format 1 this is None, and is not stored.
    aliases: int | None = None

    @classmethod
    def decode(cls, record: bytes) -> Manifest:
        manifest = cls(*msgpack.unpackb(record, use_list=False))
        manifest.runs = tuple(Run(*run) for run in manifest.runs)
        return manifest

    def encode(self) -> bytes:
        values = _values(self)[:-1] if self.aliases is None else _values(self)
        return bytes(msgpack.Packer(buf_size=1024).pack(values))

    @property
    def format(self) -> int:
        """The oldest format that can hold this state."""
        return 1 if self.aliases is None else FORMAT_WITH_ALIASES

    def copy(self) -> Manifest:
        # This keeps the cached `tables`, which every small write would otherwise derive again.
        copy = object.__new__(Manifest)
        copy.__dict__.update(self.__dict__)
        return copy

    def set_runs(self, runs: tuple[Run, ...]) -> None:
        self.runs = runs
        self.__dict__.pop("tables", None)

    def new_table(self) -> int:
        self.next_table += 1
        return self.next_table - 1

    @cached_property
    def tables(self) -> tuple[int, ...]:
        """Every table of postings. A posting is in exactly one of them."""
        return tuple(table for table, _ in self.table_sizes())

    @property
    def postings(self) -> int:
        return sum(size for _, size in self.table_sizes())

    def table_sizes(self) -> list[tuple[int, int]]:
        return [size for run in self.runs for size in ((run.table, run.postings), *run.inputs)]


_values = attrgetter(*Manifest.__dataclass_fields__)
