"""Queries: from signatures, through candidates and scores, to matches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.engine import documents as codec
from neardup_db.engine.arrays import NONE, distinct, distinct_with_places, firsts, ranks, sort_pairs
from neardup_db.engine.building import build
from neardup_db.engine.snapshot import NO_DOCUMENTS, Snapshot
from neardup_db.ragged import offsets_of, spans
from neardup_db.results import Match
from neardup_db.signing import Signatures
from neardup_db.store.rows import Ints, Mask, Rows

Scores = NDArray[np.float64]

NO_SCORES: Scores = np.empty(0)
_FIRST: Ints = np.zeros(1, np.int64)

# These bound a step's memory. Nothing is lost to them: a step that would pass one is split.
_POSTINGS_PER_STEP = 1 << 22
_QUERIES_PER_STEP = 8192
_EXACT_PAIRS_PER_STEP = 4096
_FEW_MATCHES = 16


@dataclass(slots=True)
class Hits:
    """Query `queries[k]` matches row `rows[k]` of `documents`. By query, best and oldest first."""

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
        if len(rows) <= _FEW_MATCHES:
            found = zip(codec.decode_some(documents, rows), scores, strict=True)
            return [Match(id, score, meta) for (id, meta), score in found]
        ids, metas = codec.decode(documents)
        decoded: Iterator[Any] = repeat(None)
        if any(metas):
            decoded = map(codec.decode_meta, map(metas.__getitem__, rows))
        return build(Match, len(rows), map(ids.__getitem__, rows), scores, decoded)


NO_HITS = Hits(NONE, NONE, NO_SCORES, NO_DOCUMENTS)


def search_one(snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None) -> Hits:
    if snapshot.scheme.is_empty(query):
        return NO_HITS
    _, postings = snapshot.lookup(snapshot.scheme.megashingles(query)[0])
    if not len(postings):
        return NO_HITS
    numbers = distinct(postings[:, 1])
    if snapshot.scheme.settings.exact:
        queries = np.zeros(len(numbers), np.int64)
        _, numbers, scores = _score(snapshot, query, queries, numbers, threshold)
        return rank(snapshot, numbers, scores, limit)
    places, stored = snapshot.signatures(numbers)
    count = len(places)
    scores = snapshot.scheme.signer.score(
        query, np.zeros(count, np.int64), stored, np.arange(count)
    )
    similar = (scores >= threshold).nonzero()[0]
    return rank(snapshot, numbers[places[similar]], scores[similar], limit)


def rank(snapshot: Snapshot, signatures: Ints, scores: Scores, limit: int | None) -> Hits:
    """The documents of one query's distinct, scored signatures."""
    if not len(signatures):
        return NO_HITS
    owners, documents = snapshot.holders(signatures, limit)
    scores = scores[owners]
    if len(scores) == 1 and limit != 0:
        return Hits(_FIRST, _FIRST, scores, documents)
    order = np.lexsort((documents.keys, -scores))[:limit]
    return Hits(np.zeros(len(order), np.int64), order, scores[order], documents)


def search(
    snapshot: Snapshot, queries: Signatures, threshold: float, limit: int | None
) -> Iterator[Hits]:
    """The hits of many queries, in order. One query's hits are never split."""
    if len(queries) == 1:
        yield search_one(snapshot, queries, threshold, limit)
        return
    for owners, numbers, scores in similar_signatures(snapshot, queries, threshold):
        signatures, places = distinct_with_places(numbers)
        holders, documents = snapshot.holders(signatures, limit)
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
    snapshot: Snapshot, queries: Signatures, threshold: float, limit: int | None
) -> list[list[Match]]:
    results: list[list[Match]] = [[] for _ in range(len(queries))]
    for hits in search(snapshot, queries, threshold, limit):
        matches, starts = hits.matches(), firsts(hits.queries).nonzero()[0]
        bounds = pairwise([*starts.tolist(), len(matches)])
        for query, (start, stop) in zip(hits.queries[starts].tolist(), bounds, strict=True):
            results[query] = matches[start:stop]
    return results


def similar_signatures(
    snapshot: Snapshot, queries: Signatures, threshold: float
) -> Iterator[tuple[Ints, Ints, Scores]]:
    """Each (query, stored signature, score) at or above the threshold, by query."""
    scheme = snapshot.scheme
    waiting = scheme.has_features(queries).nonzero()[0]
    keys, step = scheme.megashingles(queries), _QUERIES_PER_STEP
    while len(waiting):
        asked = waiting[:step]
        if len(asked) == 1:
            places, postings = snapshot.lookup(keys[asked[0]])
        else:
            places, postings = snapshot.lookup(keys[asked].ravel(), total=_POSTINGS_PER_STEP)
            if len(places) >= _POSTINGS_PER_STEP:
                step = max(1, len(asked) // 8)
                continue
        waiting = waiting[step:]
        # Aiming well under the bound leaves room for the next queries to be heavier.
        aimed = step * _POSTINGS_PER_STEP // (8 * len(places) + 1)
        step = max(1, min(aimed, 4 * step, _QUERIES_PER_STEP))
        pairs = sort_pairs(places // scheme.tables, postings[:, 1], distinct=True)
        found = _score(snapshot, queries, asked[pairs[:, 0]], pairs[:, 1], threshold)
        if len(found[0]):
            yield found


def _score(
    snapshot: Snapshot, queries: Signatures, owners: Ints, numbers: Ints, threshold: float
) -> tuple[Ints, Ints, Scores]:
    """The candidates that still exist and reach the threshold."""
    scores = np.full(len(numbers), -1.0)
    step = _EXACT_PAIRS_PER_STEP if snapshot.scheme.settings.exact else max(1, len(numbers))
    for start in range(0, len(numbers), step):
        wanted, places = distinct_with_places(numbers[start : start + step])
        found, stored = snapshot.signatures(wanted, features=True)
        rows = np.full(len(wanted), -1)
        rows[found] = np.arange(len(found))
        rows = rows[places]
        present = (rows >= 0).nonzero()[0]
        scores[start + present] = snapshot.scheme.signer.score(
            queries, owners[start + present], stored, rows[present]
        )
    similar = (scores >= threshold).nonzero()[0]
    return owners[similar], numbers[similar], scores[similar]
