"""Groups of near-duplicates around a representative."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, firsts
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import signature_numbers
from neardup_db.engine.format.tables import SIGNATURES
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query import buckets
from neardup_db.engine.query.many import similar_signatures
from neardup_db.results import Cluster, Progress
from neardup_db.store.scratch import scratch

# The members of a larger bucket are not all compared in pairs.
CROWD = 64
_MOST_QUERIES = 2048
_STEP = 1 << 18


class PerSignature:
    """A value, at first 0, for every signature number."""

    def __init__(self, snapshot: Snapshot, dtype: Any) -> None:
        first = next(snapshot.transaction.scan(SIGNATURES, size=1), None)
        self.base = snapshot.manifest.next_number if first is None else int(first.keys[0])
        folder = snapshot.transaction.environment.folder.parent
        self.values = scratch(snapshot.manifest.next_number - self.base, dtype, folder)

    def __getitem__(self, numbers: Ints) -> NDArray[Any]:
        return self.values[numbers - self.base]

    def __setitem__(self, numbers: Ints, value: Any) -> None:
        self.values[numbers - self.base] = value


def stars(snapshot: Snapshot, threshold: float, progress: Progress | None) -> Iterator[Cluster]:
    """The oldest unclaimed document claims all unclaimed ones that match it, and so on."""
    unclaimed = _may_have_neighbors(snapshot, threshold, progress)
    step = 1
    for documents in snapshot.scan_documents():
        numbers = signature_numbers(documents)
        waiting = np.arange(len(numbers))
        while len(waiting := waiting[unclaimed[numbers[waiting]]]):
            asked, waiting = waiting[:step], waiting[step:]
            queries = snapshot.signatures_of(documents.take(asked))
            groups, work = [], 0
            for owners, found, _ in similar_signatures(snapshot, queries, threshold):
                starts = firsts(owners).nonzero()[0]
                centers = numbers[asked[owners[starts]]]
                for at, (start, stop) in enumerate(pairwise([*starts.tolist(), len(owners)])):
                    if unclaimed[centers[at]]:
                        members = found[start:stop][unclaimed[found[start:stop]]]
                        unclaimed[members] = False
                        groups.append(members)
                work += len(found)
            # Queries from one large cluster would each find all of it, so those go few at a time.
            step = min(2 * step, _MOST_QUERIES) if work < _STEP // 4 else max(1, step // 4)
            if groups:
                labels = np.arange(len(groups)).repeat([len(group) for group in groups])
                yield from clusters_of(snapshot, labels, np.concatenate(groups))


def _may_have_neighbors(
    snapshot: Snapshot, threshold: float, progress: Progress | None
) -> PerSignature:
    marks = PerSignature(snapshot, np.bool_)
    for signatures in buckets.copied_signatures(snapshot):
        marks[signatures] = True
    for postings in buckets.shared_buckets(snapshot, progress):
        sizes = buckets.bucket_sizes(postings)
        crowded = (sizes > CROWD).repeat(sizes)
        marks[postings[crowded & (postings[:, 1] >= marks.base), 1]] = True
        for left, right, _ in buckets.similar_pairs(snapshot, postings[~crowded], threshold):
            marks[left] = marks[right] = True
    return marks


def clusters_of(snapshot: Snapshot, labels: Ints, signatures: Ints) -> Iterator[Cluster]:
    """The documents of equally labelled signatures, where there are two or more."""
    owners, documents = snapshot.holders(signatures)
    ids = codec.decode(documents)[0]
    order = np.lexsort((documents.keys, labels[owners]))
    starts = firsts(labels[owners][order]).nonzero()[0].tolist()
    members = [ids[row] for row in order.tolist()]
    for start, stop in pairwise([*starts, len(members)]):
        if stop - start > 1:
            yield Cluster(members[start], members[start:stop])
