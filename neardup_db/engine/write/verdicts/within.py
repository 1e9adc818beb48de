"""Near-duplicates among rows that are not stored yet."""

import numpy as np

from neardup_db.arrays import ranks, sort_pairs
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.buckets import Buckets
from neardup_db.signing.record import TABLE_SPACE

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
    tables, stops = postings[:, 0] // TABLE_SPACE, np.arange(len(owners))
    buckets = Buckets(signer, rows, signer.record.hashes_by_table(rows), owners, tables)
    starts, threshold = stops - before * (owners < done), signer.settings.threshold
    # Copies collide in every table, so repeats are dropped before any is scored.
    found = buckets.similar(starts, stops, threshold, lambda i, j: signer.score(rows, i, rows, j))
    copies: dict[int, tuple[int, float]] = {}
    if columns := list(map(np.concatenate, zip(*found, strict=True))):
        order = np.lexsort(columns[1::-1])
        for row, other, score in zip(*(each[order].tolist() for each in columns), strict=True):
            if row not in copies and other not in copies:
                copies[row] = other, score
    return done, copies
