"""Near-duplicates among rows that are not stored yet."""

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, Scores, firsts, offsets_of, repeated, sort_pairs
from neardup_db.signing import Signatures, Signer
from neardup_db.store.codec.blocks import unions

_CANDIDATES_PER_STEP = 1 << 20


def pairs_within(
    signer: Signer, rows: Signatures, hopeful: Mask, least: float
) -> tuple[int, Ints, Ints, Scores]:
    """Compare as many of the first rows as fit in memory, at least one, with earlier hopeful ones.

    Gives their number, and in order each (row, earlier row, score) from `least` up.
    """
    if len(rows) < 2 or not hopeful[:-1].any():
        return len(rows), NONE, NONE, np.empty(0)
    tables = signer.record.tables
    ordered = sort_pairs(signer.record.keys(rows).ravel(), np.arange(len(rows) * tables))
    keys, cells = ordered.compress(repeated(ordered[:, 0]), axis=0).T
    # Only the hopeful are listed, so those before a row in its bucket are one stretch of the list.
    listed = hopeful[cells // tables]
    members, stops = cells[listed] // tables, offsets_of(listed.astype(np.int64))[:-1]
    starts, sizes = np.zeros((2, len(rows), tables), np.int64)
    starts.ravel()[cells] = firsts_listed = np.maximum.accumulate(stops * firsts(keys))
    sizes.ravel()[cells] = stops - firsts_listed
    candidates = sizes.sum(axis=1).cumsum()
    done = max(int(candidates.searchsorted(_CANDIDATES_PER_STEP, "right")), 1)
    # Copies collide in every table, so repeats are dropped before any is scored.
    pairs = np.empty((2, candidates[done - 1]), np.int64)
    count = unions(members, len(rows), starts[:done], sizes[:done], tables, pairs)
    later, earlier = pairs[:, :count]
    scores = signer.score(rows, later, rows, earlier)
    near = (scores >= least).nonzero()[0]
    order = near[(later[near] * len(rows) + earlier[near]).argsort()]
    return done, later[order], earlier[order], scores[order]
