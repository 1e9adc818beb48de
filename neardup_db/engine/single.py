"""One query at a time. It has few candidates as a rule, so lists are faster than arrays."""

from itertools import accumulate

import numpy as np

from neardup_db.engine import documents as codec
from neardup_db.engine.keys import copy_keys
from neardup_db.engine.search import exact_scores, rank
from neardup_db.engine.snapshot import Snapshot
from neardup_db.engine.tables import DOCUMENTS, ID_SIZE, LENGTH, SIGNATURES
from neardup_db.results import Match
from neardup_db.signing import Signatures

_MOST_FOR_LISTS = 64


def search_one(
    snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None
) -> tuple[list[int], list[Match]]:
    """The numbers of the matching documents and their matches: best first, then oldest first."""
    scores = _similar_signatures(snapshot, query, threshold)
    if not scores:
        return [], []
    if len(scores) > _MOST_FOR_LISTS or snapshot.numbers_under(map(copy_keys, scores), 1):
        hits = rank(snapshot, np.array(list(scores)), np.array(list(scores.values())), limit)
        return hits.numbers.tolist(), hits.matches()

    # No signature has a copy, so each one's document, if it exists, has the same number.
    cells, data = snapshot.transaction.probe(DOCUMENTS, (DOCUMENTS.number,), scores)
    width = DOCUMENTS.width
    rows = zip(cells[::width], range(0, len(cells), width), strict=True)
    ends = list(accumulate(cells[LENGTH::width]))
    numbers, matches = [], []
    for number, at in sorted(rows, key=lambda row: -scores[row[0]])[:limit]:
        end = ends[at // width]
        id, meta = codec.decode_one(data[end - cells[at + LENGTH] : end], cells[at + ID_SIZE])
        numbers.append(number)
        matches.append(Match(id, scores[number], meta))
    return numbers, matches


def _similar_signatures(
    snapshot: Snapshot, query: Signatures, threshold: float
) -> dict[int, float]:
    """Scores by signature number, oldest first."""
    scheme = snapshot.scheme
    if scheme.is_empty(query):
        return {}
    candidates = snapshot.numbers_under(scheme.megashingles_of_one(query))
    if not candidates:
        return {}
    cells, data = snapshot.transaction.probe(SIGNATURES, (SIGNATURES.number,), sorted(candidates))
    numbers = cells[::2].tolist()
    owners = np.zeros(len(numbers), np.int64)
    if scheme.settings.exact:
        scores = exact_scores(snapshot, query, owners, np.array(numbers, np.int64))
    else:
        stored = Signatures(np.ndarray((len(numbers), scheme.record_size), "u1", data), None, None)
        scores = scheme.signer.score(query, owners, stored, np.arange(len(numbers)))
    scored = zip(numbers, scores.tolist(), strict=True)
    return {number: score for number, score in scored if score >= threshold}
