"""Near-duplicates among rows that are not stored yet."""

from __future__ import annotations

import numpy as np

from neardup_db.arrays import firsts, ranks, sort_pairs, spans
from neardup_db.signing import Signatures, Signer

_CANDIDATES_PER_STEP = 1 << 20


def match_within(signer: Signer, rows: Signatures) -> tuple[int, dict[int, tuple[int, float]]]:
    """Judge as many of the first rows as fit in memory, at least one.

    Gives their number, and for each duplicate among them, the first row that it matches and that
    is no duplicate itself, with their similarity.
    """
    if len(rows) < 2:
        return len(rows), {}
    postings = sort_pairs(
        signer.record.keys(rows).ravel(), np.arange(len(rows)).repeat(signer.record.tables)
    )
    owners, before = postings[:, 1], ranks(postings[:, 0])
    candidates = np.bincount(owners, before, len(rows)).cumsum()
    done = max(int(candidates.searchsorted(_CANDIDATES_PER_STEP, "right")), 1)
    places = ((before > 0) & (owners < done)).nonzero()[0]
    counts = before[places]
    pairs = sort_pairs(owners[places].repeat(counts), owners[spans(places - counts, counts)])
    pairs = pairs[(firsts(pairs[:, 0]) | firsts(pairs[:, 1])) & (pairs[:, 0] != pairs[:, 1])]
    scores = signer.score(rows, pairs[:, 0], rows, pairs[:, 1])
    similar = scores >= signer.settings.threshold
    copies: dict[int, tuple[int, float]] = {}
    later, earlier = pairs[similar].T.tolist()
    for row, other, score in zip(later, earlier, scores[similar].tolist(), strict=True):
        if row not in copies and other not in copies:
            copies[row] = other, score
    return done, copies
