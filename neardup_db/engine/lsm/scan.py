"""Reading several runs as one sorted stream."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from neardup_db.arrays import NO_PAIRS, Ints
from neardup_db.engine.format.tables import postings_table
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.tail import merge_pairs
from neardup_db.store.rows import KEY_LIMIT
from neardup_db.store.transaction import Transaction

# This many postings at a time stay near the processor's cache, and need no fresh memory.
SLICE = 1 << 17
_BYTES_PER_POSTING = 4.4


def read_runs(
    transaction: Transaction,
    tables: Sequence[tuple[int, int]],
    size: int,
    low: int = 0,
    high: int = KEY_LIMIT,
) -> list[Iterator[Ints]]:
    """A reader for each (table, postings), paced so that together they give about `size`."""
    share = _BYTES_PER_POSTING * size / max(1, sum(postings for _, postings in tables))
    scans = [
        transaction.scan(postings_table(table), low, high, int(share * postings) + 1)
        for table, postings in tables
    ]
    return [(rows.cells for rows in scan) for scan in scans]


def merge(readers: Sequence[Iterator[Ints]]) -> Iterator[tuple[Ints, list[int]]]:
    """Sorted slices of all postings, each with how many every reader gave to it."""
    held = [NO_PAIRS] * len(readers)
    wanted = [1] * len(readers)
    while True:
        for at, reader in enumerate(readers):
            if len(held[at]) < wanted[at]:
                more = next(reader, held[at][:0])
                held[at] = np.concatenate((held[at], more)) if len(held[at]) else more
                wanted[at] = (len(more) + 1) // 2
        if not any(map(len, held)):
            return
        # Nothing beyond what an unfinished reader has shown can be known to come next.
        ends = [part[-1].tolist() for part, more in zip(held, wanted, strict=True) if more]
        key, number = min(ends, default=(KEY_LIMIT, 0))
        counts = [_count_through(part, key, number) for part in held]
        parts = [part[:count] for part, count in zip(held, counts, strict=True) if count]
        held = [part[count:] for part, count in zip(held, counts, strict=True)]
        while len(parts) > 1:
            # The smallest go first, so that the largest are copied the fewest times.
            parts.sort(key=len, reverse=True)
            parts.append(merge_pairs(parts.pop(), parts.pop()))
        yield parts[0], counts


def all_postings(
    snapshot: Snapshot, size: int, low: int = 0, high: int = KEY_LIMIT
) -> Iterator[Ints]:
    """The postings of every run and of the tail, stale ones too, with keys in this range."""
    readers = read_runs(snapshot.transaction, snapshot.manifest.table_sizes(), size, low, high)
    recent = snapshot.tail.postings
    readers.append(iter([recent[(recent[:, 0] >= low) & (recent[:, 0] < high)]]))
    return (postings for postings, _ in merge(readers))


def whole_buckets(slices: Iterator[Ints]) -> Iterator[Ints]:
    """The same postings, cut only where the key changes."""
    unfinished: list[Ints] = []
    for postings in slices:
        cut = _count_through(postings, int(postings[-1, 0]), -1)
        if cut or (unfinished and unfinished[0][0, 0] != postings[0, 0]):
            yield np.concatenate((*unfinished, postings[:cut]))
            unfinished = []
        unfinished.append(postings[cut:])
    if unfinished:
        yield np.concatenate(unfinished)


def _count_through(postings: Ints, key: int, number: int) -> int:
    """How many sorted postings are at most (`key`, `number`)."""
    return bisect_right(postings, [key, number], key=np.ndarray.tolist)
