"""The verdicts on a table with no index. They are made in memory, and each drop is exact."""

from dataclasses import replace

import numpy as np

from neardup_db.arrays import Ints, Scores, distinct_with_places
from neardup_db.bulk import confirmed_originals
from neardup_db.jobs.table.contents import Contents
from neardup_db.jobs.table.verdicts import Verdicts
from neardup_db.layout import Layout
from neardup_db.signing import Signatures, Signer

# The features of so many bytes of text are held at once. They take up to eight times the room.
_BYTES_PER_STEP = 16 << 20


def judge_exactly(
    signer: Signer,
    signatures: Signatures,
    order: Ints,
    contents: Contents,
    workers: int | None,
) -> Verdicts:
    """Judge the rows in this order."""
    # Only its features are used, so the rest of its signatures is the least that can be made.
    exact = Signer(
        replace(
            signer.settings, exact=True, layout=Layout(1, 1, 1, 1), sketch_bins=64, sketch_bits=2
        )
    )
    most = _BYTES_PER_STEP // (1 if exact.settings.unit in ("word", "feature") else 4)

    def scores_of(left: Ints, right: Ints) -> Scores:
        if not len(left):
            return np.empty(0)
        rows, places = distinct_with_places(order[np.concatenate((left, right))])
        if (half := len(left) // 2) and contents.sizes[rows].sum() > most:
            halves = scores_of(left[:half], right[:half]), scores_of(left[half:], right[half:])
            return np.concatenate(halves)
        features, signed_at = contents.sign(exact, rows, workers)
        one, other = np.split(signed_at[places], 2)
        return exact.score(features, one, features, other)

    originals, scores = confirmed_originals(signer, signatures.take(order), scores_of)
    verdicts, dropped = Verdicts.all_kept(len(order)), originals >= 0
    verdicts.originals[order[dropped]] = order[originals[dropped]]
    verdicts.scores[order[dropped]] = scores[dropped]
    return verdicts
