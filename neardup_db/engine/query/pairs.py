"""All similar pairs of documents, each once, and the cursors that pick out the new ones."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import Any, Self

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints, Scores, count_up_to, offsets_of
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query import buckets
from neardup_db.engine.query.many import search
from neardup_db.engine.query.result_lists import build
from neardup_db.errors import InputError
from neardup_db.results import Id, Pair, Progress
from neardup_db.store.rows import Rows

_PAIRS_PER_STEP = 1 << 12
# Looking up one document costs about as much as streaming past this many.
_LOOKUP_COST = 50
_PAIRS_PER_BATCH = 1 << 16
_CURSOR = re.compile(r"([0-9a-f]{16})-([0-9a-f]{1,16})")


class Pairs:
    """An iterator of `Pair` over one snapshot. `cursor` marks that snapshot, for `since`."""

    def __init__(self, pairs: Iterator[Pair], cursor: str) -> None:
        self._pairs = pairs
        self.cursor = cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Pair:
        return next(self._pairs)

    def close(self) -> None:
        """Let go of the snapshot before the pairs are used up."""
        self._pairs = iter(())

    def to_arrow(self, id_type: Any = None) -> Any:
        """The pairs that are left, as a `pyarrow.RecordBatchReader` of `a`, `b` and `similarity`.

        Ids have the Arrow type `id_type`. By default that is int64 if those of the first batch
        are integers, and else string.
        """
        pa = arrow.pyarrow()
        lists = iter(lambda: list(islice(self._pairs, _PAIRS_PER_BATCH)), [])
        first = next(lists, [])
        if id_type is None:
            ids = (id for pair in first for id in (pair.a, pair.b))
            are_integers = first and all(isinstance(id, int) and abs(id) < 1 << 63 for id in ids)
            id_type = pa.int64() if are_integers else pa.string()
        schema = pa.schema({"a": id_type, "b": id_type, "similarity": pa.float64()})
        batches = (_record_batch(pairs, schema) for pairs in chain([first], lists) if pairs)
        return pa.RecordBatchReader.from_batches(schema, batches)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)


def _record_batch(pairs: list[Pair], schema: Any) -> Any:
    pa, id_type = arrow.pyarrow(), schema.field("a").type
    a, b, scores = (list(map(attrgetter(name), pairs)) for name in schema.names)
    if not pa.types.is_integer(id_type):
        a, b = list(map(str, a)), list(map(str, b))
    try:
        return pa.record_batch([a, b, scores], schema=schema)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InputError(
            f"An id is no {id_type} ({error}). Give to_arrow another id_type."
        ) from None


def cursor_of(identity: str, snapshot: Snapshot) -> str:
    return f"{identity}-{snapshot.manifest.next_number:x}"


def first_number_after(cursor: str | None, identity: str, snapshot: Snapshot) -> int:
    if cursor is None:
        return 0
    match = _CURSOR.fullmatch(cursor.strip()) if isinstance(cursor, str) else None
    if not match:
        raise InputError(f"{cursor!r} is not a cursor. Take one from `pairs().cursor`.")
    if match[1] != identity:
        raise InputError(f"The cursor {cursor!r} belongs to another index.")
    if int(match[2], 16) > snapshot.manifest.next_number:
        raise InputError(f"The cursor {cursor!r} is from a later state. Is this index a backup?")
    return int(match[2], 16)


def find_pairs(
    snapshot: Snapshot, threshold: float, since: int, progress: Progress | None
) -> Iterator[Pair]:
    """The pairs whose newer document has a number of `since` or more."""
    manifest = snapshot.manifest
    if since and (manifest.next_number - since) * _LOOKUP_COST < manifest.documents:
        return chain.from_iterable(_by_lookup(snapshot, threshold, since))
    return chain.from_iterable(_by_streaming(snapshot, threshold, since, progress))


def _by_lookup(snapshot: Snapshot, threshold: float, since: int) -> Iterator[Iterator[Pair]]:
    for new in snapshot.scan_documents(since):
        new_ids = _ids(new)
        for hits in search(snapshot, snapshot.signatures_of(new), threshold, None):
            hits = hits.where(hits.numbers < new.keys[hits.queries])
            yield _pairs(_ids(hits.documents)[hits.rows], new_ids[hits.queries], hits.scores)


def _by_streaming(
    snapshot: Snapshot, threshold: float, since: int, progress: Progress | None
) -> Iterator[Iterator[Pair]]:
    for signatures in buckets.copied_signatures(snapshot):
        owners, documents = snapshot.holders(signatures)
        ids, first_of_owner = _ids(documents), owners.searchsorted(owners)
        earlier = (np.arange(len(owners)) - first_of_owner) * (documents.keys >= since)
        for newer, steps in count_up_to(earlier, _PAIRS_PER_STEP):
            yield _pairs(ids[first_of_owner[newer] + steps], ids[newer], np.ones(len(newer)))
    for postings in buckets.shared_buckets(snapshot, progress):
        for left, right, scores in buckets.similar_pairs(snapshot, postings, threshold):
            yield from _between(snapshot, left, right, scores, since)


def _between(
    snapshot: Snapshot, left: Ints, right: Ints, scores: Scores, since: int
) -> Iterator[Iterator[Pair]]:
    """Every document of each left signature, with every document of the right one."""
    signatures, places = np.unique(np.concatenate((left, right)), return_inverse=True)
    left, right = np.split(places, 2)
    owners, documents = snapshot.holders(signatures)
    counts = np.bincount(owners, minlength=len(signatures))
    starts, ids, numbers = offsets_of(counts), _ids(documents), documents.keys
    for pairs, steps in count_up_to(counts[left] * counts[right], _PAIRS_PER_STEP):
        across, along = np.divmod(steps, counts[right[pairs]])
        one, other = starts[left[pairs]] + across, starts[right[pairs]] + along
        in_order = numbers[one] < numbers[other]
        older, newer = np.where(in_order, one, other), np.where(in_order, other, one)
        new = numbers[newer] >= since
        yield _pairs(ids[older[new]], ids[newer[new]], scores[pairs[new]])


def _ids(documents: Rows) -> np.ndarray[tuple[int], np.dtype[np.object_]]:
    ids: list[Id] = codec.decode(documents)[0]
    return np.array(ids, object)


def _pairs(older: np.ndarray, newer: np.ndarray, scores: Scores) -> Iterator[Pair]:
    return iter(build(Pair, len(scores), older.tolist(), newer.tolist(), scores.tolist()))
