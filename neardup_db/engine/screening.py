"""Check-and-add: a batch gets the verdicts that its rows would get one at a time."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from neardup_db.engine import documents as codec
from neardup_db.engine.arrays import distinct, repeated, sort_pairs
from neardup_db.engine.batch import Batch
from neardup_db.engine.keys import Scheme
from neardup_db.engine.search import search, search_one
from neardup_db.engine.tables import ID_SIZE, LENGTH, SEEN
from neardup_db.engine.writer import Writer
from neardup_db.results import Match, Verdict
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows

NEW, UPDATED = Verdict("new"), Verdict("updated")
UNCHANGED, EMPTY = Verdict("unchanged"), Verdict("empty")


def screen_one(writer: Writer, batch: Batch, threshold: float) -> Verdict:
    scheme, seen = writer.scheme, batch.documents.cells[:, SEEN]
    places, old = writer.documents_named(batch.ids, batch.id_keys)
    filled = scheme.has_features(batch.signatures)[0]
    if len(places):
        before = scheme.digests(writer.signatures_of(old, whole=False))
        if filled and before[0] == scheme.digests(batch.signatures)[0]:
            _renew(writer, old, batch.documents)
            return UNCHANGED
        writer.retire(old.keys)
    if not filled:
        return EMPTY
    hits = search_one(writer, batch.signatures, threshold, 1)
    if len(hits.rows):
        writer.touch(hits.numbers, seen)
        return Verdict("duplicate", hits.matches()[0])
    writer.append(batch, share=False)
    return UPDATED if len(places) else NEW


def screen(writer: Writer, batch: Batch, threshold: float) -> list[Verdict]:
    """Add the rows that resemble no stored document and no earlier row that was added."""
    verdicts: list[Verdict] = []
    start = 0
    # A row whose id is taken can retire a document, which changes what later rows match.
    for row in [*_rows_with_taken_ids(writer, batch), len(batch)]:
        if row > start:
            whole = row - start == len(batch)
            part = batch if whole else batch.take(np.arange(start, row))
            verdicts += screen_unused_ids(writer, part, threshold)
        if row < len(batch):
            verdicts.append(screen_one(writer, batch.take(np.array([row])), threshold))
        start = row + 1
    return verdicts


class Best(NamedTuple):
    """A row's best match: a stored document's number, or if `match` is None, an earlier row."""

    score: float
    place: int
    match: Match | None


def screen_unused_ids(writer: Writer, batch: Batch, threshold: float) -> list[Verdict]:
    """`screen`, for rows whose ids differ from each other and from all stored ones."""
    filled = writer.scheme.has_features(batch.signatures)
    best: dict[int, Best] = {}
    for hits in search(writer, batch.signatures, threshold, 1):
        found = zip(hits.queries.tolist(), hits.numbers.tolist(), hits.matches(), strict=True)
        best.update((row, Best(match.similarity, number, match)) for row, number, match in found)
    match_within(writer.scheme, batch.signatures, threshold, best)

    verdicts = [NEW if has_features else EMPTY for has_features in filled.tolist()]
    if best:
        ids, metas = codec.decode(batch.documents)
        for row, (score, place, match) in best.items():
            match = match or Match(ids[place], score, codec.decode_meta(metas[place]))
            verdicts[row] = Verdict("duplicate", match)
        rows = np.array(list(best))
        places = np.array([each.place for each in best.values()])
        stored = np.array([each.match is not None for each in best.values()])
        seen = batch.documents.cells[:, SEEN]
        writer.touch(places[stored], seen[rows[stored]])
        np.maximum.at(seen, places[~stored], seen[rows[~stored]])
        filled[rows] = False
    writer.append(batch.where(filled), share=False)
    return verdicts


def match_within(
    scheme: Scheme, signatures: Signatures, threshold: float, best: dict[int, Best]
) -> None:
    """Put into `best` each row's match among the earlier rows that have none, if it is better."""
    rows = scheme.has_features(signatures).nonzero()[0]
    keys = scheme.megashingles(signatures)[rows]
    postings = sort_pairs(keys.ravel(), rows.repeat(scheme.tables))
    shared = postings.compress(repeated(postings[:, 0]), axis=0)
    shared = sort_pairs(shared[:, 1], shared[:, 0])
    involved = distinct(shared[:, 0])
    stops = shared[:, 0].searchsorted(involved, "right").tolist()
    shared_keys = shared[:, 1].tolist()
    # Only survivors are compared against, so a flood of copies costs one comparison each.
    survivors: dict[int, list[int]] = defaultdict(list)
    for row, start, stop in zip(involved.tolist(), [0, *stops], stops, strict=False):
        buckets = [survivors[key] for key in shared_keys[start:stop]]
        if candidates := set().union(*buckets):
            earlier = np.array(sorted(candidates))
            scores = scheme.signer.score(
                signatures, np.full(len(earlier), row), signatures, earlier
            )
            top = scores.argmax()
            score = float(scores[top])
            if score >= threshold and (row not in best or score > best[row].score):
                best[row] = Best(score, int(earlier[top]), None)
        if row not in best:
            for bucket in buckets:
                bucket.append(row)


def _rows_with_taken_ids(writer: Writer, batch: Batch) -> list[int]:
    rows = set(writer.documents_named(batch.ids, batch.id_keys)[0].tolist())
    if len(distinct(batch.id_keys)) < len(batch):
        first: dict[bytes, int] = {}
        rows.update(row for row, id in enumerate(batch.ids) if first.setdefault(id, row) != row)
    return sorted(rows)


def _renew(writer: Writer, old: Rows, new: Rows) -> None:
    """An unchanged document is seen again. It keeps its batch, and its meta unless given one."""
    (id,), (meta,) = codec.split(new)
    if meta:
        old = Rows(old.cells, np.frombuffer(id + meta, np.uint8))
        old.cells[:, ID_SIZE : LENGTH + 1] = new.cells[:, ID_SIZE : LENGTH + 1]
    old.cells[:, SEEN] = np.maximum(old.cells[:, SEEN], new.cells[:, SEEN])
    writer.update(old)
