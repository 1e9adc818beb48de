"""Similar signatures, found by streaming over the buckets of equal megashingles."""

from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import Ints, Scores, firsts, repeated
from neardup_db.engine.format.keys import CONTENTS, COPIES, MEGASHINGLES, signature_numbers
from neardup_db.engine.format.tables import DOCUMENTS
from neardup_db.engine.lsm.scan import all_postings, whole_buckets
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import exact_scores, signatures_at
from neardup_db.results import Progress
from neardup_db.signing.buckets import Buckets
from neardup_db.signing.record import TABLE_SPACE

_POSTINGS_PER_STEP = 1 << 17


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
    """The (older, newer, score) of signatures that share one of these buckets and are similar."""
    signer = snapshot.signer
    rows, numbers, signatures = signatures_at(snapshot, postings[:, 1])
    postings, rows = postings.compress(rows >= 0, axis=0), rows[rows >= 0]
    tables, sizes = (postings[:, 0] - MEGASHINGLES) // TABLE_SPACE, bucket_sizes(postings)
    buckets = Buckets(signer, signatures, signer.record.hashes_by_table(signatures), rows, tables)

    def exact(left: Ints, right: Ints) -> Scores:
        return exact_scores(snapshot, None, numbers[left], numbers[right])

    starts, stops = np.arange(len(rows)) + 1, sizes.cumsum().repeat(sizes)
    score = exact if signer.settings.exact else None
    for left, right, scores in buckets.similar(starts, stops, threshold, score):
        yield numbers[left], numbers[right], scores


def copied_signatures(snapshot: Snapshot) -> Iterator[Ints]:
    """The signatures that a document other than their first has, each once."""
    stream = all_postings(snapshot, _POSTINGS_PER_STEP // 4, COPIES, CONTENTS)
    for postings in whole_buckets(stream):
        _, copies = snapshot.transaction.find(DOCUMENTS, np.sort(postings[:, 1]))
        if len(copies):
            yield np.unique(signature_numbers(copies))
