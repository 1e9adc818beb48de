"""The one way in which jobs reach below `Index`: signed batches, verdicts and notes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, Ragged, distinct
from neardup_db.engine.format.alias_rows import Families
from neardup_db.engine.format.batch import Batch, batch_of_parts
from neardup_db.engine.format.portable import (
    Portable,
    PortableAlias,
    aliases_from_portable,
    aliases_to_portable,
    from_portable,
    to_portable,
)
from neardup_db.engine.format.row_codec import (
    decode_label,
    decode_meta,
    decode_time,
    encode_id,
    encode_label,
    encode_meta,
    encode_time,
)
from neardup_db.engine.format.tables import BATCH, DOCUMENTS, NOTES, NUMBER, SOURCE
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.many import search_lists
from neardup_db.engine.query.rescoring import Fetch, Rescorer
from neardup_db.engine.query.survey import Survey, survey_pairs
from neardup_db.engine.write import pipeline
from neardup_db.engine.write.ingest import Preference, store_stream
from neardup_db.engine.write.merge_index import merge_batches
from neardup_db.engine.write.verdicts.confirmed import confirmed_originals
from neardup_db.engine.write.verdicts.crowds import Guard
from neardup_db.engine.write.verdicts.informed import InformedJudge, Told, state_of
from neardup_db.engine.write.verdicts.length import too_short
from neardup_db.engine.write.verdicts.many import Judge, Outcome
from neardup_db.engine.write.verdicts.own_copies import Original, key_of, outside, resembled
from neardup_db.index import Index
from neardup_db.results import AddResult, Match, Progress
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows

__all__ = [
    "Batch",
    "Bulk",
    "Families",
    "Fetch",
    "Guard",
    "InformedJudge",
    "Judge",
    "Original",
    "Outcome",
    "Portable",
    "PortableAlias",
    "Preference",
    "Rescorer",
    "Survey",
    "Told",
    "aliases_from_portable",
    "aliases_to_portable",
    "batch_of_parts",
    "confirmed_originals",
    "decode_label",
    "decode_meta",
    "decode_time",
    "encode_id",
    "encode_label",
    "encode_meta",
    "encode_time",
    "from_portable",
    "key_of",
    "pipeline",
    "to_portable",
    "too_short",
]  # fmt: skip

_DELETIONS_PER_COMMIT = 1 << 16


class Bulk:
    """An open index as a job sees it. A note is a small value that is committed with documents."""

    def __init__(self, index: Index) -> None:
        self._database = database = index._database
        self.signer = database.read(lambda snapshot: snapshot.signer)
        self.identity = database.identity
        self.require_writable = database.require_writable
        self.in_transaction = database.open_writer is not None

    def store(self, batches: Iterable[tuple[Batch, bool]]) -> AddResult:
        """Add batches, each given with whether more follow, as `Index.add_many` would."""
        return store_stream(self._database, batches)

    def merge(
        self,
        batches: Iterable[Batch],
        rows: int,
        prefer: Preference,
        progress: Progress | None,
        families: Iterable[Families] | None = None,
    ) -> AddResult:
        """Add batches with so many `rows` in all, as `Index.merge` would."""
        return merge_batches(self._database, batches, rows, prefer, progress, families)

    def judge(
        self,
        judge: Judge,
        rows: tuple[Batch, Ints, Ints],
        past: "Bulk | None",
        note: tuple[str, Callable[[Any, int, int], Any]] | None,
        more_follows: bool,
    ) -> tuple[Outcome, int]:
        """Add the rows that match nothing here or in `past`, and change a note, in one commit.

        The note's function is given its value and the range of the new numbers. Void documents
        that a row matches are deleted first, and counted in the result.
        """

        def work(writer: Writer) -> tuple[Outcome, int]:
            writer.in_bulk, start, void = more_follows, writer.manifest.next_number, NONE
            if past is self and len(judge.void):
                void = _resembled(writer, rows[0], rows[2])[0]
                writer.delete(void := distinct(void[~judge.counts(void)]))
            if past is None or past is self:
                outcome = judge.judge(*rows, writer, writer if past else None)
            else:
                outcome = past._database.read(lambda stored: judge.judge(*rows, writer, stored))
            if note is not None:
                name, change = note
                writer.set_note(name, change(writer.note(name), start, writer.manifest.next_number))
            return outcome, len(void)

        return self._database.write(work)

    def resembled(self, batch: Batch, has_id: Ints) -> tuple[Ints, Mask]:
        """The numbers of the documents that rows match, and whether each is that very row."""
        return self._database.read(lambda snapshot: _resembled(snapshot, batch, has_id))

    def labels_of_own(self, batch: Batch, has_id: Ints) -> list[tuple[str | None, str | None]]:
        """The distinct source and batch labels of the documents that are these very rows."""

        def find(snapshot: Snapshot) -> list[tuple[str | None, str | None]]:
            numbers, is_own = _resembled(snapshot, batch, has_id)
            own = snapshot.transaction.find(DOCUMENTS, numbers[is_own])[1]
            names = {key: decode_label(label) for key, label in snapshot.labels_of(own).items()}
            keys = dict.fromkeys(map(tuple, own.cells[:, [SOURCE, BATCH]].tolist()))
            return [(names.get(source), names.get(label)) for source, label in keys]

        return self._database.read(find)

    def numbers_of(self, wanted: list[tuple[str, list[str | None], int]], void: Ints) -> list[Ints]:
        """The documents of each source label, batch labels and least number, but the `void`."""
        keys = np.array([key_of(source) for source, _, _ in wanted])

        def scan(snapshot: Snapshot) -> Ints:
            parts = [np.empty((0, 3), np.int64)]
            for rows in snapshot.scan_documents(min(start for _, _, start in wanted)):
                ours = np.isin(rows.cells[:, SOURCE], keys) & outside(void, rows.keys)
                parts.append(rows.cells[ours][:, [SOURCE, BATCH, NUMBER]])
            return np.concatenate(parts)

        found, numbers = self._database.read(scan), []
        found = found[found[:, 0].argsort(kind="stable")]
        bounds = zip(*found[:, 0].searchsorted([keys, keys + 1]), strict=True)
        for (_, labels, start), (first, stop) in zip(wanted, bounds, strict=True):
            _, batches, own = found[first:stop].T
            numbers.append(own[np.isin(batches, list(map(key_of, labels))) & (own >= start)])
        return numbers

    def delete(self, numbers: Ints) -> None:
        """Delete those of the documents with these sorted, distinct numbers that are stored."""

        def work(writer: Writer) -> None:
            writer.delete(writer.transaction.find(DOCUMENTS, part)[1].keys)

        for start in range(0, len(numbers), _DELETIONS_PER_COMMIT):
            part = numbers[start : start + _DELETIONS_PER_COMMIT]
            self._database.write(work)

    def delete_ranges(self, ranges: Ints) -> None:
        for start, stop in ranges.reshape(-1, 2).tolist():
            for first in range(start, stop, _DELETIONS_PER_COMMIT):
                self.delete(np.arange(first, min(first + _DELETIONS_PER_COMMIT, stop)))

    def state(self) -> list[int]:
        """What an `InformedJudge` expects of the index as it is now."""
        return self._database.read(state_of)

    def next_number(self) -> int:
        return self._database.read(lambda snapshot: snapshot.manifest.next_number)

    def touch(self, sightings: Sequence[tuple[str, float]]) -> None:
        """Move last-seen times forward. Each is an id, which may be unknown, and its time."""
        latest = dict(sorted(sightings, key=lambda each: each[1]))
        ids, times = list(map(encode_id, latest)), np.array(list(map(encode_time, latest.values())))

        def work(writer: Writer) -> None:
            places, stored = writer.documents_named(ids)
            writer.touch(stored.keys, times[places])

        if ids:
            self._database.write(work)

    def dump_families(self) -> Iterator[tuple[Families, int, int]]:
        """All documents as of now, oldest first. Each batch has the totals of them and aliases."""
        with self._database.snapshot() as snapshot:
            totals = snapshot.manifest.documents, snapshot.manifest.aliases or 0
            yield from ((snapshot.families(batch), *totals) for batch in snapshot.batches())

    def search(self, queries: Signatures, threshold: float) -> list[list[Match]]:
        """The matches of each signed query, as `Index.query_many` would give them."""
        return self._database.read(lambda seen: search_lists(seen, queries, threshold, None))

    def survey(self, threshold: float, examples: int, progress: Progress) -> Survey:
        return self._database.read(lambda seen: survey_pairs(seen, threshold, examples, progress))

    def deleted(self) -> int:
        """How many documents were ever deleted or replaced."""

        def count(snapshot: Snapshot) -> int:
            manifest = snapshot.manifest
            return manifest.next_number - manifest.documents - (manifest.aliases or 0)

        return self._database.read(count)

    def note(self, name: str) -> Any:
        return self._database.read(lambda snapshot: snapshot.note(name))

    def notes(self, prefix: str) -> list[Any]:
        """The values of the notes whose names start so, in no order."""

        def scan(snapshot: Snapshot) -> list[Any]:
            parts = (rows.payload for rows in snapshot.transaction.scan(NOTES))
            stored = (decode_meta(each) for part in parts for each in part.tolist())
            return [value for name, value in stored if name.startswith(prefix)]

        return self._database.read(scan)

    def edit_note(self, name: str, change: Callable[[Any], Any]) -> None:
        self._database.write(lambda writer: writer.set_note(name, change(writer.note(name))))

    def set_notes(self, notes: Iterable[tuple[str, Any]]) -> None:
        """Store many notes at once: one by one, each would rewrite a block."""
        encoded = {key_of(name): encode_meta([name, value]) for name, value in notes}
        keys = sorted(encoded)
        rows = Rows.of_payload(np.array(keys), Ragged.of([encoded[key] for key in keys]))

        def work(writer: Writer) -> None:
            writer.changed = True
            writer.transaction.replace(NOTES, rows)

        self._database.write(work)


def _resembled(snapshot: Snapshot, batch: Batch, has_id: Ints) -> tuple[Ints, Mask]:
    found = [(rows.keys.copy(), is_own) for rows, is_own in resembled(snapshot, batch, has_id)]
    numbers, is_own = map(np.concatenate, zip((NONE, np.empty(0, bool)), *found, strict=True))
    return numbers, is_own
