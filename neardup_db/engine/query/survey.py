"""The scores of an index's pairs, and examples around the threshold.

This walks pairs of signatures, not of documents, so that 100,000 copies of a page are one step.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from neardup_db.arrays import Ints, Scores
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query import buckets
from neardup_db.results import Pair, Progress


@dataclass(slots=True)
class Survey:
    """An index's pairs: `histogram[n]` counts those n bins above the threshold, copies aside."""

    MAX_PAIRS: ClassVar = 10_000_000
    BIN_WIDTH: ClassVar = 0.01
    BINS_BELOW: ClassVar = 10

    threshold: float
    documents: int
    histogram: dict[int, int] = field(default_factory=lambda: defaultdict(int))
    identical: int = 0
    complete: bool = True
    examples: list[Pair] = field(default_factory=list)

    @property
    def pairs(self) -> int:
        return self.identical + sum(count for at, count in self.histogram.items() if at >= 0)


def survey_pairs(snapshot: Snapshot, threshold: float, examples: int, progress: Progress) -> Survey:
    survey = Survey(threshold, snapshot.manifest.documents)
    for signatures in buckets.copied_signatures(snapshot):
        copies = _copies(snapshot, signatures)
        survey.identical += int((copies * (copies - 1) // 2).sum())

    kept: dict[int, list[tuple[int, int, float]]] = defaultdict(list)
    walked = 0
    for left, right, scores in _similar(
        snapshot, threshold - Survey.BINS_BELOW * Survey.BIN_WIDTH, progress
    ):
        if walked >= Survey.MAX_PAIRS:
            survey.complete = False
            break
        walked += len(scores)
        weights = _copies(snapshot, np.concatenate((left, right))).reshape(2, -1).prod(axis=0)
        bins = np.floor((scores - threshold) / Survey.BIN_WIDTH + 1e-9).astype(np.int64)
        bins = np.where(scores < threshold, np.minimum(bins, -1), bins)
        for at in np.unique(bins[weights > 0]).tolist():
            rows = ((bins == at) & (weights > 0)).nonzero()[0]
            survey.histogram[at] += int(weights[rows].sum())
            for row in rows[: examples - len(kept[at])]:
                kept[at].append((int(left[row]), int(right[row]), float(scores[row])))

    for above in (True, False):
        # One from each bin, outwards from the threshold, before a second from any.
        ranked = sorted(
            (rank + abs(at + 0.5) // Survey.BINS_BELOW * examples, abs(at), pair)
            for at, pairs in kept.items()
            if (at >= 0) == above
            for rank, pair in enumerate(pairs)
        )
        survey.examples += [_named(snapshot, *pair) for _, _, pair in ranked[:examples]]
    survey.examples.sort(key=lambda pair: -pair.similarity)
    return survey


def _similar(
    snapshot: Snapshot, lowest: float, progress: Progress
) -> Iterator[tuple[Ints, Ints, Scores]]:
    for postings in buckets.shared_buckets(snapshot, progress):
        yield from buckets.similar_pairs(snapshot, postings, max(lowest, 1e-9))


def _copies(snapshot: Snapshot, signatures: Ints) -> Ints:
    """How many documents have each signature."""
    wanted, places = np.unique(signatures, return_inverse=True)
    return np.bincount(snapshot.holders(wanted)[0], minlength=len(wanted))[places]


def _named(snapshot: Snapshot, left: int, right: int, score: float) -> Pair:
    holders = [snapshot.holders(np.array([signature]), 1)[1] for signature in (left, right)]
    older, newer = sorted(holders, key=lambda documents: int(documents.keys[0]))
    return Pair(codec.decode(older)[0][0], codec.decode(newer)[0][0], score)
