"""One query's scores with stored signatures: in place by C where that can be, or else once read."""

import struct

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints
from neardup_db.engine.format.keys import MEGASHINGLES
from neardup_db.engine.format.tables import SIGNATURES
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import exact_scores
from neardup_db.signing import Signatures, Signer
from neardup_db.store.codec import blocks
from neardup_db.store.transaction import ALL

#: Scores are packed, each after its signature's number: most queries have too few for numpy to pay.
Packed = bytes | bytearray
HIT = struct.Struct("qd")

_HIT_FIELDS = np.dtype([("number", np.int64), ("score", np.float64)])


def score_candidates(
    snapshot: Snapshot, query: Signatures, least: float, most: int = ALL
) -> Packed:
    """The signatures that share a bucket with the query and score `least` or more, oldest first.

    If they are more than `most`, only the best so many, and in no set order.
    """
    signer = snapshot.signer
    if signer.record.is_empty(query):
        return b""
    keys = signer.record.keys_of_one(query, MEGASHINGLES)
    if (native := blocks.score_buckets) and (scorer := signer.native_scorer):
        runs, tail = snapshot.manifest.tables, snapshot.tail.covering(keys)
        return snapshot.transaction.run(
            native, SIGNATURES, scorer, query.records, least, most, runs, tail, keys
        )
    if not (candidates := snapshot.numbers_under(keys)):
        return b""
    _, rows = snapshot.transaction.find(SIGNATURES, np.frombuffer(candidates, np.int64))
    hits = _score(snapshot, signer, query, rows.keys, rows.matrix(signer.record.size), least)
    if len(hits) > most:
        hits = hits[(-hits["score"]).argsort(kind="stable")[:most]]
    return hits.tobytes()


def score_range(
    snapshot: Snapshot, signer: Signer, query: Signatures, least: float, start: int, stop: int
) -> Packed:
    """The same among all signatures from number `start` to before `stop`, by this signer."""
    if (native := blocks.score_all) and (scorer := signer.native_scorer):
        return snapshot.transaction.run(
            native, SIGNATURES, scorer, query.records, least, start, stop
        )
    return b"".join(
        _score(snapshot, signer, query, rows.keys, rows.matrix(signer.record.size), least).tobytes()
        for rows in snapshot.transaction.scan(SIGNATURES, start, stop)
    )


def columns(hits: Packed) -> tuple[Ints, NDArray[np.float64]]:
    """The numbers and the scores."""
    fields = np.frombuffer(hits, _HIT_FIELDS)
    return fields["number"], fields["score"]


def _score(
    snapshot: Snapshot,
    signer: Signer,
    query: Signatures,
    numbers: Ints,
    records: NDArray[np.uint8],
    least: float,
) -> NDArray[np.void]:
    hits, owners = np.empty(len(numbers), _HIT_FIELDS), np.zeros(len(numbers), np.int64)
    hits["number"] = numbers
    if signer.settings.exact:
        hits["score"] = exact_scores(snapshot, query, owners, numbers)
    else:
        hits["score"] = signer.score(query, owners, Signatures(records), np.arange(len(numbers)))
    passing: NDArray[np.void] = hits[hits["score"] >= least]
    return passing
