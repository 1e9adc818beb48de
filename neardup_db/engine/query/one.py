"""One query at a time."""

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import COPIES
from neardup_db.engine.format.tables import DOCUMENTS
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import rank
from neardup_db.engine.query.scoring import HIT, columns, score_candidates
from neardup_db.results import Match
from neardup_db.signing import Signatures
from neardup_db.store.codec import blocks
from neardup_db.store.transaction import ALL

_LONGEST_SHORTLIST = 64
# This many more than a limit are listed, to stand in for documents that have been deleted.
_SPARES = 8


def search_one(
    snapshot: Snapshot, query: Signatures, threshold: float, limit: int | None, where: Where | None
) -> list[Match]:
    """The matching documents: best first, then oldest first.

    1. The candidates are scored, and under a small limit only a shortlist is kept.
    2. C ranks its documents from postings alone, and reads them in turn until there are enough.
    3. If it runs out, or cannot serve, arrays do the same for all that passed the threshold.
    """
    native = blocks.read_holders if where is None else None
    wanted = ALL if limit is None else limit
    most = wanted + _SPARES if native and wanted + _SPARES <= _LONGEST_SHORTLIST else ALL
    if not (hits := score_candidates(snapshot, query, threshold, most)):
        return []
    if native:
        listed, runs = min(most, _LONGEST_SHORTLIST), snapshot.manifest.tables
        found = snapshot.transaction.run(
            native,
            DOCUMENTS,
            DOCUMENTS.width,
            hits,
            listed,
            wanted,
            runs,
            snapshot.tail.postings,
            COPIES,
        )
        if found is not None:
            matches = []
            for score, payload, id_size in found:
                id, meta = codec.decode_one(payload, id_size)
                matches.append(Match(id, score, meta))
            return matches
    if len(hits) == most * HIT.size:
        hits = score_candidates(snapshot, query, threshold)
    return rank(snapshot, *columns(hits), limit, where).matches()
