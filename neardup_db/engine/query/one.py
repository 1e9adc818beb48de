"""One query at a time. It has few candidates as a rule, so lists are faster than arrays."""

import struct
from array import array

import numpy as np

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import MEGASHINGLES, copy_keys
from neardup_db.engine.format.tables import DOCUMENTS, ID_SIZE, LENGTH, NUMBER, SIGNATURES
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import exact_scores, rank
from neardup_db.results import Match
from neardup_db.signing import Signatures

_MOST_FOR_LISTS = 64
_DOCUMENT_ROW = struct.Struct(f"{DOCUMENTS.width}q")
_BYTE = np.dtype(np.uint8)


def search_one(
    snapshot: Snapshot,
    query: Signatures,
    threshold: float,
    limit: int | None,
    where: Where | None = None,
) -> tuple[list[int], list[Match]]:
    """The numbers of the matching documents and their matches: best first, then oldest first."""
    scores = similar_to_one(snapshot, query, threshold)
    if not scores:
        return [], []
    many = len(scores) > _MOST_FOR_LISTS
    if many or where is not None or snapshot.numbers_under(array("q", map(copy_keys, scores)), 1):
        hits = rank(snapshot, np.array(list(scores)), np.array(list(scores.values())), limit, where)
        return hits.numbers.tolist(), hits.matches()

    # No signature has a copy, so each one's document, if it exists, has the same number.
    packed, data = snapshot.transaction.probe(DOCUMENTS, (DOCUMENTS.number,), array("q", scores))
    ranked, end = [], 0
    for row in _DOCUMENT_ROW.iter_unpack(packed):
        start, end = end, end + row[LENGTH]
        ranked.append((-scores[row[NUMBER]], row[NUMBER], data[start:end], row[ID_SIZE]))
    ranked.sort()
    numbers, matches = [], []
    for _, number, payload, id_size in ranked[:limit]:
        id, meta = codec.decode_one(payload, id_size)
        numbers.append(number)
        matches.append(Match(id, scores[number], meta))
    return numbers, matches


def similar_to_one(snapshot: Snapshot, query: Signatures, threshold: float) -> dict[int, float]:
    """Scores by signature number, oldest first."""
    signer = snapshot.signer
    if signer.record.is_empty(query):
        return {}
    candidates = snapshot.numbers_under(signer.record.keys_of_one(query) + MEGASHINGLES)
    if not candidates:
        return {}
    cells, data = snapshot.transaction.probe(SIGNATURES, (SIGNATURES.number,), candidates)
    numbers = memoryview(cells).cast("q")[::2]
    owners = np.zeros(len(numbers), np.int64)
    if signer.settings.exact:
        scores = exact_scores(snapshot, query, owners, np.array(numbers, np.int64))
    else:
        stored = Signatures(np.ndarray((len(numbers), signer.record.size), _BYTE, data))
        scores = signer.score(query, owners, stored, np.arange(len(numbers)))
    scored = zip(numbers, scores.tolist(), strict=True)
    return {number: score for number, score in scored if score >= threshold}
