"""The verdicts on a run of rows, which are the same however often and in whatever batches it comes.

A row is compared with its oldest match, which no later addition can change. A row that was kept
had no match, so on a rerun its oldest match is its own stored copy, and it is kept again. Each
stored copy answers for one row of a run. Nothing is ever deleted or replaced.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from neardup_db.arrays import Ints, distinct, firsts
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import BATCH, SEEN, SOURCE
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.many import similar_signatures
from neardup_db.engine.write.verdicts.own_copies import Original, OwnCopies, alias
from neardup_db.engine.write.verdicts.within import match_within
from neardup_db.results import Id


@dataclass
class Outcome:
    """What became of a batch. `dropped` gives the original of each dropped row, by its place."""

    dropped: dict[int, Original] = field(default_factory=dict)
    empty: int = 0
    reused_ids: int = 0
    kept_before: int = 0


class Judge(OwnCopies):
    """What gives the verdicts of one run of `dedupe`. Sources are named by their place in it."""

    def judge(
        self, batch: Batch, sources: Ints, has_id: Ints, writer: Writer, stored: Snapshot | None
    ) -> Outcome:
        """Add the survivors to `writer`. Earlier runs are in `stored`: `writer`, unless dry."""
        signer, seen = writer.signer, batch.documents.cells[:, SEEN]
        rows = signer.record.has_features(batch.signatures).nonzero()[0]
        outcome = Outcome(empty=len(batch) - len(rows))
        matches = _originals(stored, batch, rows) if stored else {}
        own = self.own_copies(batch, sources, has_id, matches)
        outcome.kept_before = len(own)
        outcome.reused_ids = sum(matches[row].id != matches[row].stored_id for row in own)

        start, waiting = writer.manifest.next_number, _without(rows, matches)
        step, asked = len(waiting), stored is writer
        while len(waiting):
            rows, waiting = waiting[:step], waiting[step:]
            if not asked:
                found = _originals(writer, batch, rows)
                rows, matches = _without(rows, found), matches | found
            # Many rows that share keys are taken a few at a time, and the rest asked for again.
            done, copies = match_within(signer, batch.signatures.take(rows))
            step, asked = 2 * (step if done == len(rows) else done), False
            waiting = np.concatenate((rows[done:], waiting))
            new = _without(np.arange(done), copies)
            first = writer.manifest.next_number
            ids = self._add(batch.take(rows[new]), writer, stored, outcome)
            order = dict(zip(new.tolist(), range(len(new)), strict=True))
            for at, (earlier, similarity) in copies.items():
                place = order[earlier]
                matches[int(rows[at])] = Original(first + place, ids[place], similarity, 0, 0)

        if stored is writer:
            self.claim(start, writer.manifest.next_number)
            numbers = np.array([match.number for match in matches.values()], np.int64)
            writer.touch(numbers, seen[np.fromiter(matches, np.int64)])
        outcome.dropped = {row: match for row, match in matches.items() if row not in own}
        return outcome

    def _add(
        self, new: Batch, writer: Writer, stored: Snapshot | None, outcome: Outcome
    ) -> list[Id]:
        """Store these rows, and give the ids that they got: another, where theirs was taken."""
        if not (ids := new.given_ids()):
            return []
        first: dict[bytes, int] = {}
        taken = {at for at, id in enumerate(new.ids) if first.setdefault(id, at) != at}
        for snapshot in {writer, stored or writer}:
            taken.update(snapshot.documents_named(new.ids, new.id_keys)[0].tolist())
        if taken:
            digests = writer.signer.record.digests(new.signatures).tolist()
            ids = [alias(id, digests[at]) if at in taken else id for at, id in enumerate(ids)]
            new = new.with_ids(ids)
        # The labels of files whose rows were all dropped need no room.
        used = distinct(new.documents.cells[:, BATCH : SOURCE + 1].ravel()).tolist()
        new.labels = {key: new.labels[key] for key in used if key}
        writer.append(new, share=False)
        outcome.reused_ids += len(taken)
        return ids


def _without(rows: Ints, unwanted: Collection[int]) -> Ints:
    return rows[~np.isin(rows, np.fromiter(unwanted, np.int64, len(unwanted)))]


def _originals(snapshot: Snapshot, batch: Batch, rows: Ints) -> dict[int, Original]:
    """The oldest match of each of these rows that has one, in the order of the rows."""
    found: dict[int, Original] = {}
    if not len(rows):
        return found
    queries, threshold = batch.signatures.take(rows), snapshot.signer.settings.threshold
    for asked, numbers, scores in similar_signatures(snapshot, queries, threshold):
        signatures = distinct(numbers)
        owners, documents = snapshot.holders(signatures, 1)
        oldest = firsts(owners).nonzero()[0]
        holder = np.full(len(signatures), -1)
        holder[owners[oldest]] = oldest
        holder = holder[signatures.searchsorted(numbers)]
        hits = (holder >= 0).nonzero()[0]
        hits = hits[np.lexsort((documents.keys[holder[hits]], asked[hits]))]
        hits = hits[firsts(asked[hits])]
        documents = documents.take(holder[hits])
        columns = documents.cells[:, BATCH : SOURCE + 1].T.tolist()
        ids = codec.decode(documents)[0]
        originals = map(Original, documents.keys.tolist(), ids, scores[hits].tolist(), *columns)
        found.update(zip(rows[asked[hits]].tolist(), originals, strict=True))
    return found
