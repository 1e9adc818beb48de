"""Groups of near-duplicates among a few given ids. No other document is read."""

from collections.abc import Iterable

import numpy as np

from neardup_db.arrays import Ints, distinct, firsts, sort_pairs, spans
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.tables import DOCUMENTS, ORIGINAL
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.results import Cluster, Id
from neardup_db.signing import Signatures, Signer


def named_once(ids: Iterable[Id]) -> dict[bytes, Id]:
    """Each id by its name, as it is first given."""
    named: dict[bytes, Id] = {}
    for id in ids:
        named.setdefault(codec.encode_id(id), id)
    return named


def collapse(snapshot: Snapshot, named: dict[bytes, Id], threshold: float) -> list[Cluster]:
    """An alias stands for its original, and an id that is not known stays alone."""
    names, leaders = list(named), np.arange(len(named))
    places, documents = snapshot.documents_named(names)
    alias_places, aliases = snapshot.aliases_named(names)
    pairs = sort_pairs(
        np.concatenate((places, alias_places)),
        np.concatenate((documents.keys, aliases.cells[:, ORIGINAL])),
    )
    found, documents = snapshot.transaction.find(DOCUMENTS, pairs[:, 1])
    if len(places := pairs[found, 0]) > 1:
        signatures = snapshot.signatures_of(documents, whole=snapshot.signer.settings.exact)
        leaders[places] = places[_leaders(snapshot.signer, signatures, threshold)]
    groups: dict[int, list[Id]] = {}
    for leader, id in zip(leaders.tolist(), named.values(), strict=True):
        groups.setdefault(leader, []).append(id)
    return [Cluster(members[0], members) for members in groups.values()]


def _leaders(signer: Signer, rows: Signatures, threshold: float) -> Ints:
    """Each row's leader: the first unclaimed row claims the unclaimed that match it, and so on."""
    keys = signer.record.keys(rows)
    postings = sort_pairs(keys.ravel(), np.arange(keys.size))
    members, is_first = postings[:, 1] // keys.shape[1], firsts(postings[:, 0])
    stops = np.append(is_first.nonzero()[0][1:], keys.size)[is_first.cumsum() - 1]
    # For each row and table, where the later members of its bucket start, and how many they are.
    starts: Ints = np.empty(keys.size, np.int64)
    starts[postings[:, 1]] = np.arange(keys.size) + 1
    sizes = (stops[starts - 1] - starts).reshape(keys.shape)
    starts = starts.reshape(keys.shape)

    leaders, unclaimed = np.arange(len(rows)), np.ones(len(rows), bool)
    for row in sizes.any(axis=1).nonzero()[0].tolist():
        if unclaimed[row]:
            later = members[spans(starts[row], sizes[row])]
            later = distinct(later[unclaimed[later]])
            claimed = later[signer.score(rows, np.full(len(later), row), rows, later) >= threshold]
            leaders[claimed], unclaimed[claimed] = row, False
    return leaders
