"""Queries: from signatures, through candidates and scores, to matches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from neardup_db.arrays import (
    NONE,
    Ints,
    Mask,
    Scores,
    distinct_with_places,
    firsts,
    offsets_of,
    ranks,
    sort_pairs,
    spans,
)
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import megashingle_keys
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import NO_DOCUMENTS, Snapshot
from neardup_db.engine.query.result_lists import build, collector_paused
from neardup_db.results import Match
from neardup_db.signing import Signatures
from neardup_db.store.codec.blocks import unions
from neardup_db.store.rows import Rows
from neardup_db.store.transaction import ALL

NO_SCORES: Scores = np.empty(0)

# These bound a step's memory. Nothing is lost to them: a step that would pass one is split.
_POSTINGS_PER_STEP = 1 << 20
_QUERIES_PER_STEP = 16384
_PAIRS_PER_STEP = 1 << 16
_EXACT_PAIRS_PER_STEP = 4096
# How many of a bucket's members are tried first, by those who want only the oldest match.
_OLDEST = 32


@dataclass(slots=True)
class Hits:
    """Matches, by query, best and oldest first: query `queries[k]` has row `rows[k]`."""

    queries: Ints
    rows: Ints
    scores: Scores
    documents: Rows

    @property
    def numbers(self) -> Ints:
        return self.documents.keys[self.rows]

    def where(self, mask: Mask) -> Hits:
        return Hits(self.queries[mask], self.rows[mask], self.scores[mask], self.documents)

    def matches(self) -> list[Match]:
        if not len(self.rows):
            return []
        documents, rows, scores = self.documents, self.rows.tolist(), self.scores.tolist()
        if 2 * len(rows) < len(documents):
            documents, rows = documents.take(self.rows), list(range(len(rows)))
        ids, metas = codec.decode(documents)
        decoded: Iterator[Any] = repeat(None)
        if any(metas):
            decoded = map(codec.decode_meta, map(metas.__getitem__, rows))
        return build(Match, len(rows), map(ids.__getitem__, rows), scores, decoded)


NO_HITS = Hits(NONE, NONE, NO_SCORES, NO_DOCUMENTS)


def rank(
    snapshot: Snapshot, signatures: Ints, scores: Scores, limit: int | None, where: Where | None
) -> Hits:
    """The documents of one query's scored signatures, oldest first. Few others are read."""
    if not len(signatures) or limit == 0:
        return NO_HITS
    if limit is None:
        owners, documents = snapshot.holders(signatures, None, where)
        return best_of(documents, scores[owners], None)
    count = limit
    while True:
        best = best_signatures(signatures, scores, count + 1)
        read = np.sort(best[:count])
        owners, documents = snapshot.holders(signatures[read], limit, where)
        hits = best_of(documents, scores[read][owners], limit)
        # No holder is older than its signature, so the next signature bounds all that is unread.
        if len(best) <= count or (
            len(hits.rows) == limit
            and (-hits.scores[-1], hits.numbers[-1]) < (-scores[best[-1]], signatures[best[-1]])
        ):
            return hits
        count *= 8


def best_signatures(signatures: Ints, scores: Scores, count: int) -> Ints:
    """The places of the first `count`, best and then oldest first."""
    places = np.arange(len(scores))
    if len(scores) > 8 * count:
        least = np.partition(scores, -count)[-count]
        places = np.concatenate((places[scores > least], places[scores == least][:count]))
    return places[np.lexsort((signatures[places], -scores[places]))[:count]]


def best_of(documents: Rows, scores: Scores, limit: int | None) -> Hits:
    """One query's hits among these scored documents."""
    order = np.lexsort((documents.keys, -scores))[:limit]
    return Hits(np.zeros(len(order), np.int64), order, scores[order], documents)


def search(
    snapshot: Snapshot,
    queries: Signatures,
    threshold: float,
    limit: int | None,
    where: Where | None = None,
) -> Iterator[Hits]:
    """The hits of many queries, in order. One query's hits are never split."""
    for owners, numbers, scores in similar_signatures(snapshot, queries, threshold):
        signatures, places = distinct_with_places(numbers)
        holders, documents = snapshot.holders(signatures, limit, where)
        counts = np.bincount(holders, minlength=len(signatures))
        starts, counts = offsets_of(counts)[places], counts[places]
        # Many queries times many copies would not fit in memory at once.
        steps = offsets_of(counts)[:-1] // _POSTINGS_PER_STEP
        query_starts = firsts(owners).nonzero()[0]
        for start, stop in pairwise([*query_starts[firsts(steps[query_starts])], len(owners)]):
            part = slice(start, stop)
            rows = spans(starts[part], counts[part])
            asked, scored = owners[part].repeat(counts[part]), scores[part].repeat(counts[part])
            order = np.lexsort((documents.keys[rows], -scored, asked))
            hits = Hits(asked[order], rows[order], scored[order], documents)
            yield hits if limit is None else hits.where(ranks(hits.queries) < limit)


def search_lists(
    snapshot: Snapshot,
    queries: Signatures,
    threshold: float,
    limit: int | None,
    where: Where | None = None,
) -> list[list[Match]]:
    with collector_paused():
        results: list[list[Match]] = [[] for _ in range(len(queries))]
        for hits in search(snapshot, queries, threshold, limit, where):
            matches, starts = hits.matches(), firsts(hits.queries).nonzero()[0]
            bounds = pairwise([*starts.tolist(), len(matches)])
            for query, (start, stop) in zip(hits.queries[starts].tolist(), bounds, strict=True):
                results[query] = matches[start:stop]
    return results


def similar_signatures(
    snapshot: Snapshot, queries: Signatures, threshold: float, horizons: Ints | None = None
) -> Iterator[tuple[Ints, Ints, Scores]]:
    """Each (query, stored signature, score) at or above the threshold, by query.

    Given `horizons`, it takes only the oldest members of a large bucket, and writes there for each
    query the number up to which it has passed none over, or ALL.
    """
    signer = snapshot.signer
    waiting, step = signer.record.has_features(queries).nonzero()[0], _QUERIES_PER_STEP
    while len(waiting):
        asked = waiting[:step]
        # Similar queries share their largest buckets, so each bucket is read once.
        ordered = sort_pairs(
            megashingle_keys(signer, queries.take(asked)).ravel(),
            np.arange(len(asked) * signer.record.tables),
        )
        new_key = firsts(ordered[:, 0])
        bound = _POSTINGS_PER_STEP if len(asked) > 1 else ALL
        keys, each = ordered[:, 0][new_key], ALL if horizons is None else _OLDEST
        buckets, postings = snapshot.lookup(keys, None, each, bound, in_order=True)
        if len(buckets) >= bound:
            step = max(1, len(asked) // 4)
            continue
        waiting = waiting[step:]
        if len(buckets) < _POSTINGS_PER_STEP // 4:
            step = min(2 * step, _QUERIES_PER_STEP)
        bucket_of: Ints = np.empty(len(ordered), np.int64)
        bucket_of[ordered[:, 1]] = new_key.cumsum() - 1
        bucket_of = bucket_of.reshape(len(asked), -1)
        if horizons is not None:
            horizons[asked] = _horizons(buckets, postings, len(keys))[bucket_of].min(axis=1)
        yield from _score_buckets(snapshot, queries, asked, bucket_of, buckets, postings, threshold)


def _horizons(buckets: Ints, postings: Ints, count: int) -> Ints:
    """For each bucket, the number up to which the `_OLDEST` of each run are all its members."""
    horizons, large = np.full(count, ALL), np.bincount(buckets, minlength=count) >= _OLDEST
    if large.any():
        members = sort_pairs(buckets[large[buckets]], postings[large[buckets], 1])
        horizons[large] = members[ranks(members[:, 0]) == _OLDEST - 1, 1]
    return horizons


def _score_buckets(
    snapshot: Snapshot,
    queries: Signatures,
    asked: Ints,
    bucket_of: Ints,
    buckets: Ints,
    postings: Ints,
    threshold: float,
) -> Iterator[tuple[Ints, Ints, Scores]]:
    """Score each asked query against the members of its row of `bucket_of`."""
    rows, numbers, stored = signatures_at(snapshot, postings[:, 1])
    members = sort_pairs(buckets[rows >= 0], rows[rows >= 0])
    sizes = np.bincount(members[:, 0], minlength=bucket_of.max() + 1)
    starts, sizes, rows = offsets_of(sizes)[bucket_of], sizes[bucket_of], members[:, 1].copy()
    totals = sizes.sum(axis=1)
    steps = firsts(offsets_of(totals)[:-1] // _PAIRS_PER_STEP).nonzero()[0].tolist()
    results: list[tuple[Ints, Ints, Scores]] = []
    for start, stop in pairwise([*steps, len(asked)]):
        part = slice(start, stop)
        pairs: Ints = np.empty((2, totals[part].sum()), np.int64)
        count = unions(rows, len(numbers), starts[part], sizes[part], sizes.shape[1], pairs)
        owners, candidates = asked[part][pairs[0, :count]], pairs[1, :count]
        if snapshot.signer.settings.exact:
            scores = exact_scores(snapshot, queries, owners, numbers[candidates])
        else:
            scores = snapshot.signer.score(queries, owners, stored, candidates)
        if len(similar := (scores >= threshold).nonzero()[0]):
            results.append((owners[similar], numbers[candidates[similar]], scores[similar]))
        enough = sum(len(each[0]) for each in results) > _PAIRS_PER_STEP
        if results and (enough or stop == len(asked)):
            owners, candidates, scores = map(np.concatenate, zip(*results, strict=True))
            yield owners, candidates, scores
            results = []


def signatures_at(snapshot: Snapshot, numbers: Ints) -> tuple[Ints, Ints, Signatures]:
    """The row of each number, or -1 if it is stale; and the rows' numbers and signatures."""
    wanted, places = distinct_with_places(numbers)
    found, signatures = snapshot.signatures(wanted)
    rows = np.full(len(wanted), -1)
    rows[found] = np.arange(len(found))
    return rows[places], wanted[found], signatures


def exact_scores(snapshot: Snapshot, queries: Signatures | None, left: Ints, right: Ints) -> Scores:
    """Score rows of `queries`, or else stored signatures, against stored signatures that exist."""

    def load(numbers: Ints) -> tuple[Signatures, Ints]:
        wanted, rows = distinct_with_places(numbers)
        return snapshot.signatures(wanted, features=True)[1], rows

    scores = np.empty(len(right))
    # Features are large, so few are loaded at a time.
    for start in range(0, len(right), _EXACT_PAIRS_PER_STEP):
        part = slice(start, start + _EXACT_PAIRS_PER_STEP)
        ours = load(left[part]) if queries is None else (queries, left[part])
        scores[part] = snapshot.signer.score(*ours, *load(right[part]))
    return scores
