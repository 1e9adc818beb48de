"""Near-duplicates among rows that are not stored yet."""

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, Scores, firsts, offsets_of, sort_pairs
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.buckets import Buckets
from neardup_db.signing.record import TABLE_SPACE

_CANDIDATES_PER_STEP = 1 << 20


def pairs_within(
    signer: Signer, rows: Signatures, hopeful: Mask, least: float
) -> tuple[int, Ints, Ints, Scores]:
    """Compare as many of the first rows as fit in memory, at least one, with earlier hopeful ones.

    Gives their number, and in order each (row, earlier row, score) from `least` up.
    """
    if len(rows) < 2 or not hopeful[:-1].any():
        return len(rows), NONE, NONE, np.empty(0)
    postings = sort_pairs(
        signer.record.keys(rows).ravel(), np.arange(len(rows)).repeat(signer.record.tables)
    )
    owners, tables = postings[:, 1], postings[:, 0] // TABLE_SPACE
    # The hopeful members come first, so that those before a member in its bucket are one stretch.
    listed = hopeful[owners]
    stops = offsets_of(listed.astype(np.int64))[:-1]
    starts = np.maximum.accumulate(stops * firsts(postings[:, 0]))
    if not listed.all():
        order = np.concatenate((listed.nonzero()[0], (~listed).nonzero()[0]))
        owners, tables, starts, stops = owners[order], tables[order], starts[order], stops[order]
    candidates = np.bincount(owners, stops - starts, len(rows)).cumsum()
    done = max(int(candidates.searchsorted(_CANDIDATES_PER_STEP, "right")), 1)
    buckets = Buckets(signer, rows, signer.record.hashes_by_table(rows), owners, tables)
    starts = np.where(owners < done, starts, stops)
    # Copies collide in every table, so repeats are dropped before any is scored.
    found = buckets.similar(starts, stops, least, lambda i, j: signer.score(rows, i, rows, j))
    if not (columns := list(map(np.concatenate, zip(*found, strict=True)))):
        return done, NONE, NONE, np.empty(0)
    later, earlier, scores = columns
    order = (later * len(rows) + earlier).argsort()
    return done, later[order], earlier[order], scores[order]
