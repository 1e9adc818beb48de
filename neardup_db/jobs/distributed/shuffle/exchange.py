"""A shuffle through files: rows with equal keys end up in one partition of bounded size.

A task writes spills, which are files with a block for each value of the keys' first byte. A bucket
that is too large is spilled again by the next byte, so nobody chooses a number of partitions.
Spills outlive the worker that wrote them, and count only once their task has reported them, so a
task that is killed or run twice does no harm.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from neardup_db.arrays import offsets_of
from neardup_db.jobs.distributed.cluster import Cluster
from neardup_db.jobs.distributed.shuffle.folders import Folder, damaged
from neardup_db.jobs.distributed.shuffle.tables import Frame, Keys, arrow, numbers

_BUCKETS = 256
_WORTH_A_TASK = 1 << 20
_CHECKSUM_BYTES = 8


class Blocks(NamedTuple):
    """A range of a file that holds whole blocks."""

    path: str
    start: int
    stop: int


def size_of(*chunks: list[Blocks]) -> int:
    return sum(each.stop - each.start for chunk in chunks for each in chunk)


@dataclass(frozen=True, slots=True)
class Spill:
    """A file of rows that a task wrote, in a block for each bucket."""

    path: str
    #: Where each bucket's block starts, and the least and the greatest key in it.
    offsets: NDArray[np.int64]
    lows: Keys
    highs: Keys

    @property
    def size(self) -> int:
        return int(self.offsets[-1])


@dataclass(frozen=True, slots=True)
class Partition:
    """All rows of some keys. Only a single key too large for memory has more than one chunk."""

    chunks: list[list[Blocks]]

    def each_chunk(self) -> Iterator[tuple[list[Blocks], bool]]:
        """The chunks, each with whether it is only a part of its key's rows."""
        return ((chunk, len(self.chunks) > 1) for chunk in self.chunks)


def encode(table: Frame) -> bytes:
    """A block: its length, a checksum, and an Arrow stream."""
    sink = arrow().BufferOutputStream()
    with arrow().ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    body = sink.getvalue()
    return b"".join((len(body).to_bytes(8, "little"), xxh3_64_digest(body), body))


def load(files: Any, ranges: list[Blocks]) -> Frame:
    """The rows of these ranges, in order."""
    tables = []
    paths, starts, stops = map(list, zip(*ranges, strict=True))
    fetched = files.cat_ranges(paths, starts, stops, on_error="return")
    for (path, start, stop), data in zip(ranges, fetched, strict=True):
        if isinstance(data, Exception):
            raise data
        view, at = memoryview(data), 0
        while at < stop - start:
            middle = at + 8 + _CHECKSUM_BYTES
            end = middle + int.from_bytes(view[at : at + 8], "little")
            if xxh3_64_digest(view[middle:end]) != view[at + 8 : middle]:
                raise damaged(path)
            tables.append(arrow().ipc.open_stream(arrow().py_buffer(view[middle:end])).read_all())
            at = end
    return arrow().concat_tables(tables).combine_chunks()


@dataclass(frozen=True, slots=True)
class Exchange:
    """One shuffle. `limit` bounds the bytes of a spill and of a partition."""

    folder: Folder
    limit: int

    def spill(self, tables: Iterable[Frame], level: int = 0) -> list[Spill]:
        """Write rows by byte number `level` of their keys, in order within a bucket."""
        spills, held, size = [], [], 0
        for table in filter(len, tables):
            held.append(table)
            # The task's own work takes memory too.
            if 2 * (size := size + table.nbytes) >= self.limit:
                spills.append(self._write(held, level))
                held, size = [], 0
        return [*spills, self._write(held, level)] if held else spills

    def partitions(
        self, cluster: Cluster, spills: list[Spill], written: list[int], ways: int, level: int = 0
    ) -> Iterator[Partition]:
        """The partitions of these spills. The size of each further spill is put in `written`."""
        if not spills:
            return
        sizes = sum((np.diff(spill.offsets) for spill in spills), np.zeros(_BUCKETS, np.int64))
        # A small job is still spread over the workers, so many `ways`.
        wanted = min(self.limit, max(int(sizes.sum()) // ways + 1, _WORTH_A_TASK))
        for first, stop in _runs(sizes.tolist(), wanted):
            ranges = [Blocks(s.path, int(s.offsets[first]), int(s.offsets[stop])) for s in spills]
            ranges = [each for each in ranges if each.stop > each.start]
            lengths = [each.stop - each.start for each in ranges]
            chunks = [ranges[start:end] for start, end in _runs(lengths, self.limit)]
            if len(chunks) == 1 or (chunks and _has_one_key(spills, first)):
                yield Partition(chunks)
            elif chunks:
                finer = flatten(cluster.run(partial(self._spill_again, level + 1), chunks))
                written += (spill.size for spill in finer)
                yield from self.partitions(cluster, finer, written, ways, level + 1)

    def _spill_again(self, level: int, chunk: list[Blocks]) -> list[Spill]:
        return self.spill([load(self.folder.files, chunk)], level)

    def _write(self, tables: list[Frame], level: int) -> Spill:
        """It empties `tables`. Each is sorted alone, so there is never a copy of them all."""
        by_bucket: list[list[Frame]] = [[] for _ in range(_BUCKETS)]
        while tables:
            table = tables.pop(0).combine_chunks()
            buckets = (numbers(table, "key") >> np.uint64(56 - 8 * level)).astype(np.uint8)
            table, counts = table.take(buckets.argsort(kind="stable")), np.bincount(buckets)
            starts = offsets_of(counts)
            for bucket in counts.nonzero()[0].tolist():
                by_bucket[bucket].append(table.slice(starts[bucket], counts[bucket]))
        sizes = np.zeros(_BUCKETS, np.int64)
        lows, highs = np.full(_BUCKETS, 2**64 - 1, np.uint64), np.zeros(_BUCKETS, np.uint64)
        with self.folder.files.open(path := self.folder.fresh(), "wb") as file:
            for bucket, parts in enumerate(by_bucket):
                if parts:
                    keys = numbers(table := arrow().concat_tables(parts).combine_chunks(), "key")
                    lows[bucket], highs[bucket] = keys.min(), keys.max()
                    file.write(block := encode(table))
                    sizes[bucket] = len(block)
        return Spill(path, offsets_of(sizes), lows, highs)


def flatten(lists: Iterable[list[Spill]]) -> list[Spill]:
    return [spill for spills in lists for spill in spills]


def _has_one_key(spills: list[Spill], bucket: int) -> bool:
    return bool(min(s.lows[bucket] for s in spills) == max(s.highs[bucket] for s in spills))


def _runs(sizes: list[int], limit: int) -> Iterator[tuple[int, int]]:
    """Ranges of neighbors that fit in `limit` together. One that is larger stands alone."""
    first = total = 0
    for place, size in enumerate(sizes):
        if place > first and total + size > limit:
            yield first, place
            first, total = place, 0
        total += size
    if sizes:
        yield first, len(sizes)
