"""The one way in which jobs reach below `Index`: signed batches, verdicts and notes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.portable import Portable, from_portable, to_portable
from neardup_db.engine.format.row_codec import decode_label, encode_id, encode_label, encode_time
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.survey import Survey, survey_pairs
from neardup_db.engine.write import pipeline
from neardup_db.engine.write.ingest import Preference, store_stream
from neardup_db.engine.write.merge_index import merge_batches
from neardup_db.engine.write.verdicts.many import Judge, Outcome
from neardup_db.engine.write.verdicts.own_copies import Original
from neardup_db.index import Index
from neardup_db.results import AddResult, Progress

__all__ = [
    "Batch", "Bulk", "Judge", "Original", "Portable", "Preference", "Survey", "decode_label",
    "encode_id", "encode_label", "from_portable", "pipeline", "to_portable",
]  # fmt: skip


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
        self, batches: Iterable[Batch], rows: int, prefer: Preference, progress: Progress | None
    ) -> AddResult:
        """Add batches with so many `rows` in all, as `Index.merge` would."""
        return merge_batches(self._database, batches, rows, prefer, progress)

    def judge(
        self,
        judge: Judge,
        rows: tuple[Batch, Ints, Ints],
        past: "Bulk | None",
        note: tuple[str, Any],
        more_follows: bool,
    ) -> Outcome:
        """Add the rows that match nothing here or in `past`, and a note, in one commit."""

        def work(writer: Writer) -> Outcome:
            writer.in_bulk = more_follows
            writer.set_note(*note)
            if past is None or past is self:
                return judge.judge(*rows, writer, writer if past else None)
            return past._database.read(lambda stored: judge.judge(*rows, writer, stored))

        return self._database.write(work)

    def touch(self, sightings: Sequence[tuple[str, float]]) -> None:
        """Move last-seen times forward. Each is an id, which may be unknown, and its time."""
        latest = dict(sorted(sightings, key=lambda each: each[1]))
        ids, times = list(map(encode_id, latest)), np.array(list(map(encode_time, latest.values())))

        def work(writer: Writer) -> None:
            places, stored = writer.documents_named(ids)
            writer.touch(stored.keys, times[places])

        if ids:
            self._database.write(work)

    def dump(self) -> Iterator[tuple[Batch, int]]:
        """All documents as of now, oldest first. Each batch comes with how many there are."""
        with self._database.snapshot() as snapshot:
            yield from ((batch, snapshot.manifest.documents) for batch in snapshot.batches())

    def survey(self, threshold: float, examples: int, progress: Progress) -> Survey:
        return self._database.read(lambda seen: survey_pairs(seen, threshold, examples, progress))

    def deleted(self) -> int:
        """How many documents were ever deleted or replaced."""

        def count(snapshot: Snapshot) -> int:
            return snapshot.manifest.next_number - snapshot.manifest.documents

        return self._database.read(count)

    def note(self, name: str) -> Any:
        return self._database.read(lambda snapshot: snapshot.note(name))

    def set_notes(self, notes: Iterable[tuple[str, Any]]) -> None:
        def work(writer: Writer) -> None:
            for name, value in notes:
                writer.set_note(name, value)

        self._database.write(work)
