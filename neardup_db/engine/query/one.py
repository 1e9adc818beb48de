"""One query at a time. It wants few documents as a rule, so lists are faster than arrays."""

import struct
from array import array

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import copy_keys
from neardup_db.engine.format.tables import DOCUMENTS, ID_SIZE, LENGTH, NUMBER, SHARES
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import rank
from neardup_db.engine.query.scoring import HIT, Packed, columns, score_candidates
from neardup_db.results import Match
from neardup_db.signing import Signatures
from neardup_db.store.transaction import ALL

Found = tuple[list[int], list[Match]]
# A document that may exist: its score negated, its number, and its signature's number.
Place = tuple[float, int, int]

_MOST_FOR_LISTS = 64
# This many more than a limit are ranked, to stand in for documents that have been deleted.
_SPARES = 8
_DOCUMENT_ROW = struct.Struct(f"{DOCUMENTS.width}q")
_POSTING = struct.Struct("2q")


def search_one(
    snapshot: Snapshot,
    query: Signatures,
    threshold: float,
    limit: int | None,
    where: Where | None = None,
) -> Found:
    """The numbers of the matching documents and their matches: best first, then oldest first.

    1. The candidates are scored, and under a small limit only a shortlist is kept.
    2. Its documents are ranked from postings alone, and read in that order until there are enough.
    3. If it runs out, or cannot serve, arrays do the same for all that passed the threshold.
    """
    most = ALL
    if where is None and limit is not None and limit + _SPARES <= _MOST_FOR_LISTS:
        most = limit + _SPARES
    if not (hits := score_candidates(snapshot, query, threshold, most)):
        return [], []
    if where is None and len(hits) <= _MOST_FOR_LISTS * HIT.size:
        listed = min(most, _MOST_FOR_LISTS)
        places = _first_places(snapshot, hits, listed)
        if len(places) < listed:
            return _read(snapshot, places, limit)
        if most != ALL and len((found := _read(snapshot, places, limit))[0]) == limit:
            return found
    if len(hits) == most * HIT.size:
        hits = score_candidates(snapshot, query, threshold)
    ranked = rank(snapshot, *columns(hits), limit, where)
    return ranked.numbers.tolist(), ranked.matches()


def _first_places(snapshot: Snapshot, hits: Packed, count: int) -> list[Place]:
    """The first `count` among these signatures' first documents and later copies."""
    homes = {copy_keys(home): (-score, home, home) for home, score in HIT.iter_unpack(hits)}
    places = list(homes.values())
    for key, number in _POSTING.iter_unpack(snapshot.postings_under(array("q", homes), count)):
        cost, _, home = homes[key]
        places.append((cost, number, home))
    places.sort()
    return places[:count]


def _read(snapshot: Snapshot, places: list[Place], limit: int | None) -> Found:
    """The first `limit` of these documents that exist."""
    numbers: list[int] = []
    matches: list[Match] = []
    while places and (wanted := len(places) if limit is None else limit - len(numbers)):
        asked, places = places[:wanted], places[wanted:]
        keys = array("q", sorted([place[1] for place in asked]))
        packed, data = snapshot.transaction.probe(DOCUMENTS, (DOCUMENTS.number,), keys)
        stored, end = {}, 0
        for row in _DOCUMENT_ROW.iter_unpack(packed):
            start, end = end, end + row[LENGTH]
            stored[row[NUMBER], row[NUMBER] - row[SHARES]] = data[start:end], row[ID_SIZE]
        for cost, number, home in asked:
            if document := stored.get((number, home)):
                id, meta = codec.decode_one(*document)
                numbers.append(number)
                matches.append(Match(id, -cost, meta))
    return numbers, matches
