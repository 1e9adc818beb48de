"""Connected components: the groups of documents that chains of matches join."""

from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import Ints, Mask, Scores, distinct_with_places, firsts
from neardup_db.engine.format.keys import MEGASHINGLES
from neardup_db.engine.lsm.scan import whole_buckets
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query import buckets
from neardup_db.engine.query.clusters import CROWD, PerSignature, clusters_of
from neardup_db.engine.query.many import exact_scores, signatures_at
from neardup_db.results import Cluster, Progress
from neardup_db.signing.buckets import Buckets
from neardup_db.signing.record import TABLE_SPACE
from neardup_db.store.scratch import scratch

_STEP = 1 << 18
# A round of pivots costs about as much as this many pairs for each member.
_PAIRS_PER_ROUND = 8
_FRUITLESS_ROUNDS = 3
_HELD, _NOT_HELD = 1, 2


def components(
    snapshot: Snapshot, threshold: float, progress: Progress | None
) -> Iterator[Cluster]:
    forest = _Forest(snapshot)
    for signatures in buckets.copied_signatures(snapshot):
        forest.roots(signatures)
    for postings in buckets.shared_buckets(snapshot, progress):
        sizes = buckets.bucket_sizes(postings)
        if (crowded := (sizes > CROWD).repeat(sizes)).any():
            _join_crowds(snapshot, forest, postings[crowded], threshold)
            postings = postings[~crowded]
        for left, right, _ in buckets.similar_pairs(snapshot, postings, threshold):
            held = forest.are_held(left) & forest.are_held(right)
            forest.join(left[held], right[held])
    for part in whole_buckets(forest.members()):
        yield from clusters_of(snapshot, part[:, 0], part[:, 1])


class _Forest:
    """Disjoint sets of signatures. A set's root is its oldest member."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # 0 for a signature on its own; else one more than its parent, which for a root is itself.
        self._parents = PerSignature(snapshot, np.int64)
        self._held = PerSignature(snapshot, np.uint8)

    def are_held(self, signatures: Ints) -> Mask:
        """A signature outlives its documents until a merge, and must not link a chain meanwhile."""
        if len(unknown := distinct_with_places(signatures[self._held[signatures] == 0])[0]):
            self._held[unknown] = _NOT_HELD
            self._held[unknown[self._snapshot.holders(unknown, limit=1)[0]]] = _HELD
        return np.asarray(self._held[signatures] == _HELD)

    def roots(self, numbers: Ints) -> Ints:
        parents = self._parents
        found = np.where(parents[numbers] > 0, parents[numbers] - 1, numbers)
        parents[numbers] = found + 1
        while ((above := parents[found] - 1) != found).any():
            parents[found] = parents[above]
            found = above
        parents[numbers] = found + 1
        return found

    def join(self, left: Ints, right: Ints) -> None:
        while len(left):
            left, right = self.roots(left), self.roots(right)
            apart = left != right
            left, right = np.minimum(left, right)[apart], np.maximum(left, right)[apart]
            np.minimum.at(self._parents.values, right - self._parents.base, left + 1)

    def members(self) -> Iterator[Ints]:
        """Sorted slices of (root, signature), for all signatures that have been met."""
        count = sum(len(numbers) for numbers in self._met())
        folder = self._snapshot.transaction.environment.folder.parent
        # Big-endian pairs sort as bytes, in place, however large the scratch file is.
        members, filled = scratch(2 * count, ">i8", folder).reshape(-1, 2), 0
        for numbers in self._met():
            members[filled : filled + len(numbers)] = np.column_stack(
                (self.roots(numbers), numbers)
            )
            filled += len(numbers)
        members.view("S16").sort(axis=0)
        return (members[at : at + _STEP].astype(np.int64) for at in range(0, count, _STEP))

    def _met(self) -> Iterator[Ints]:
        values, base = self._parents.values, self._parents.base
        for start in range(0, len(values), _STEP):
            yield values[start : start + _STEP].nonzero()[0] + start + base


def _join_crowds(snapshot: Snapshot, forest: _Forest, postings: Ints, threshold: float) -> None:
    """Join the matches in large buckets, without comparing two that are joined already.

    1. In each round, one member of each bucket is compared with all. That joins most of a family.
    2. Once rounds no longer pay, all the pairs that are still apart are compared.
    """
    signer = snapshot.signer
    rows, numbers, signatures = signatures_at(snapshot, postings[:, 1])
    keys, rows = postings[rows >= 0, 0], rows[rows >= 0]
    held = forest.are_held(numbers)[rows]
    keys, rows = keys[held], rows[held]

    def score(left: Ints, right: Ints) -> Scores:
        if signer.settings.exact:
            return exact_scores(snapshot, None, numbers[left], numbers[right])
        return signer.score(signatures, left, signatures, right)

    chance, fruitless, before = np.random.default_rng(0), 0, np.inf
    while True:
        keys, rows, roots = _divided_buckets(keys, rows, forest.roots(numbers)[rows])
        if not len(rows):
            return
        # The members that are still apart from each, and come after it.
        starts, stops = _stops(firsts(keys) | firsts(roots)), _stops(firsts(keys))
        apart = int((stops - starts).sum())
        fruitless, before = fruitless + (apart > 0.9 * before), apart
        if apart <= _PAIRS_PER_ROUND * len(rows) or fruitless == _FRUITLESS_ROUNDS:
            break
        first = firsts(keys).nonzero()[0]
        pivots = chance.integers(first, stops[first]).repeat(stops[first] - first)
        others = (roots != roots[pivots]).nonzero()[0]
        left, right = rows[pivots[others]], rows[others]
        similar = score(left, right) >= threshold
        forest.join(numbers[left[similar]], numbers[right[similar]])

    hashes, tables = signer.record.hashes_by_table(signatures), (keys - MEGASHINGLES) // TABLE_SPACE
    rest = Buckets(signer, signatures, hashes, rows, tables)
    for left, right, _ in rest.similar(
        starts, stops, threshold, score if signer.settings.exact else None
    ):
        forest.join(numbers[left], numbers[right])


def _divided_buckets(keys: Ints, rows: Ints, roots: Ints) -> tuple[Ints, Ints, Ints]:
    """The members of the buckets that have more than one root, by bucket and root."""
    is_first = firsts(keys)
    bucket = is_first.cumsum() - 1
    divided = np.bincount(bucket, firsts(roots) & ~is_first)[bucket].nonzero()[0]
    order = divided[np.lexsort((roots[divided], bucket[divided]))]
    return keys[order], rows[order], roots[order]


def _stops(is_first: Mask) -> Ints:
    """For each item, where its stretch ends."""
    stops: Ints = np.append(is_first.nonzero()[0][1:], len(is_first))[is_first.cumsum() - 1]
    return stops
