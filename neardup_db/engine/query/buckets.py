"""Similar signatures, found by streaming over the buckets of equal megashingles."""

from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import Ints, Scores, count_up_to, distinct_with_places, firsts, repeated
from neardup_db.engine.format.keys import CONTENTS, COPIES, MEGASHINGLES, signature_numbers
from neardup_db.engine.format.tables import DOCUMENTS
from neardup_db.engine.lsm.scan import all_postings, whole_buckets
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.results import Progress
from neardup_db.signing.record import TABLE_SPACE

_POSTINGS_PER_STEP = 1 << 17
_PAIRS_PER_STEP = 1 << 16
_EXACT_PAIRS_PER_STEP = 4096


def shared_buckets(snapshot: Snapshot, progress: Progress | None = None) -> Iterator[Ints]:
    """The postings of every megashingle that more than one signature has, in whole buckets."""
    span = TABLE_SPACE * snapshot.signer.record.tables
    stream = all_postings(snapshot, _POSTINGS_PER_STEP, MEGASHINGLES, MEGASHINGLES + span)
    for postings in whole_buckets(stream):
        if len(shared := postings.compress(repeated(postings[:, 0]), axis=0)):
            yield shared
        if progress is not None:
            progress((int(postings[-1, 0]) - MEGASHINGLES) / span)


def bucket_sizes(postings: Ints) -> Ints:
    return np.diff(firsts(postings[:, 0]).nonzero()[0], append=len(postings))


def similar_pairs(
    snapshot: Snapshot, postings: Ints, threshold: float
) -> Iterator[tuple[Ints, Ints, Scores]]:
    """The (older, newer, score) of signatures that share one of these buckets and are similar.

    A pair comes only from the first table in which it collides, so that it comes once.
    """
    signer = snapshot.signer
    wanted, places = distinct_with_places(postings[:, 1])
    found, signatures = snapshot.signatures(wanted)
    rows = np.full(len(wanted), -1)
    rows[found] = np.arange(len(found))
    rows, numbers = rows[places], wanted[found]
    postings, rows = postings.compress(rows >= 0, axis=0), rows[rows >= 0]
    tables = (postings[:, 0] - MEGASHINGLES) // TABLE_SPACE
    keys = signer.record.hashes_by_table(signatures)
    sizes = bucket_sizes(postings)
    later = sizes.cumsum().repeat(sizes) - np.arange(len(postings)) - 1

    for members, steps in count_up_to(later, _PAIRS_PER_STEP):
        left, right, table = rows[members], rows[members + steps + 1], tables[members]
        scores = np.ones(len(left))
        if not signer.settings.exact:
            scores = signer.score(signatures, left, signatures, right)
        keep = (scores >= threshold).nonzero()[0]
        for earlier in range(table[-1]):
            column = keys[earlier]
            keep = keep[(column[left[keep]] != column[right[keep]]) | (table[keep] <= earlier)]
        older, newer, scores = numbers[left[keep]], numbers[right[keep]], scores[keep]
        if signer.settings.exact:
            scores = _exact_scores(snapshot, older, newer)
        if (similar := scores >= threshold).any():
            yield older[similar], newer[similar], scores[similar]


def copied_signatures(snapshot: Snapshot) -> Iterator[Ints]:
    """The signatures that a document other than their first has, each once."""
    stream = all_postings(snapshot, _POSTINGS_PER_STEP // 4, COPIES, CONTENTS)
    for postings in whole_buckets(stream):
        _, copies = snapshot.transaction.find(DOCUMENTS, np.sort(postings[:, 1]))
        if len(copies):
            yield np.unique(signature_numbers(copies))


def _exact_scores(snapshot: Snapshot, older: Ints, newer: Ints) -> Scores:
    scores = np.empty(len(older))
    for start in range(0, len(older), _EXACT_PAIRS_PER_STEP):
        part = slice(start, start + _EXACT_PAIRS_PER_STEP)
        wanted, rows = np.unique(np.concatenate((older[part], newer[part])), return_inverse=True)
        _, signatures = snapshot.signatures(wanted, features=True)
        left, right = np.split(rows, 2)
        scores[part] = snapshot.signer.score(signatures, left, signatures, right)
    return scores
