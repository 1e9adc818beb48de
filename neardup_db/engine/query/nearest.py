"""The documents most like a query at any similarity, by a scan of every sketch."""

import math
from dataclasses import replace

import numpy as np

from neardup_db.engine.format.keys import signature_numbers
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import NO_HITS, Hits, best_of, exact_scores, rank
from neardup_db.engine.query.scoring import columns, score_range
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Rows

# Slices grow: the first sets a score that few in the later ones reach.
_FIRST_SLICE, _LARGEST_SLICE = 1 << 10, 1 << 18
# An exact index scores this many more exactly, so that the sketch's error has little say.
_SHORTLIST_MARGIN = 256


def nearest(snapshot: Snapshot, query: Signatures, limit: int | None, where: Where | None) -> Hits:
    signer = snapshot.signer
    if signer.record.is_empty(query) or limit == 0:
        return NO_HITS
    if not signer.settings.exact or signer.settings.sketch_bits == 1:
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
    # A parity sketch scores 0 for all that it cannot tell apart, so that would be no order.
    found, count, least = [NO_HITS], 0, math.ulp(0) if signer.settings.lowest_threshold else 0.0
    start, size = snapshot.oldest_number(), _FIRST_SLICE
    while start < snapshot.manifest.next_number:
        hopeful = score_range(snapshot, signer, query, least, start, start + size)
        start, size = start + size, min(8 * size, _LARGEST_SLICE)
        if hopeful:
            found.append(rank(snapshot, *columns(hopeful), limit, where))
            if limit is not None and (count := count + len(found[-1].rows)) >= limit:
                found = [_best(found, limit)]
                least = found[0].scores[-1]
    return _best(found, limit)


def _best(found: list[Hits], limit: int | None) -> Hits:
    documents = Rows.concatenate([hits.documents.take(hits.rows) for hits in found])
    return best_of(documents, np.concatenate([hits.scores for hits in found]), limit)
