"""The documents most like a query at any similarity, by a scan of every sketch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from neardup_db.arrays import Ints, Scores
from neardup_db.engine.format.keys import signature_numbers
from neardup_db.engine.format.tables import SIGNATURES
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import NO_HITS, Hits, best_of, exact_scores, rank
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Rows

# A slice of this size stays in the processor's cache.
_BYTES_PER_SLICE = 1 << 19
# An exact index scores this many more exactly, so that the sketch's error has little say.
_SHORTLIST_MARGIN = 256


def nearest(snapshot: Snapshot, query: Signatures, limit: int | None, where: Where | None) -> Hits:
    signer = snapshot.signer
    if signer.record.is_empty(query) or limit == 0:
        return NO_HITS
    if not signer.settings.exact:
        return _by_sketch(snapshot, signer, query, limit, where)
    sketcher = Signer(replace(signer.settings, exact=False))
    hits = _by_sketch(snapshot, sketcher, query, limit and 2 * limit + _SHORTLIST_MARGIN, where)
    documents = hits.documents.take(hits.rows)
    owners = np.zeros(len(documents), np.int64)
    return best_of(
        documents, exact_scores(snapshot, query, owners, signature_numbers(documents)), limit
    )


def _by_sketch(
    snapshot: Snapshot, signer: Signer, query: Signatures, limit: int | None, where: Where | None
) -> Hits:
    """Ranks a slice's signatures only if they reach the worst of the best so far."""
    found, count, least = [NO_HITS], 0, 0.0
    for numbers, scores in _scored(snapshot, signer, query):
        if len(hopeful := (scores >= least).nonzero()[0]):
            found.append(rank(snapshot, numbers[hopeful], scores[hopeful], limit, where))
            if limit is not None and (count := count + len(found[-1].rows)) >= limit:
                found = [_best(found, limit)]
                least = found[0].scores[-1]
    return _best(found, limit)


def _best(found: list[Hits], limit: int | None) -> Hits:
    documents = Rows.concatenate([hits.documents.take(hits.rows) for hits in found])
    return best_of(documents, np.concatenate([hits.scores for hits in found]), limit)


def _scored(snapshot: Snapshot, signer: Signer, query: Signatures) -> Iterator[tuple[Ints, Scores]]:
    for rows in snapshot.transaction.scan(SIGNATURES, size=_BYTES_PER_SLICE):
        stored, owners = Signatures(rows.matrix(signer.record.size)), np.zeros(len(rows), np.int64)
        yield rows.keys, signer.score(query, owners, stored, np.arange(len(rows)))
