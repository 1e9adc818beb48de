"""The first half of a run: every row is read, signed and judged, and the journal says how."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import pipeline
from neardup_db.engine.write.verdicts.many import Entry, Original, Outcome, Screen
from neardup_db.errors import InputError, NearDupError
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import REST, Journal, Reason
from neardup_db.results import Document
from neardup_db.signing import Signature
from neardup_db.signing.html.rules1 import Html, extract
from neardup_db.sources import Reader, ReadOptions, Reject, Row
from neardup_db.sources.rejects import reject_line

OnProgress = Callable[[str, int, int | None], object]
_HELD_BYTES = 8 << 20


@dataclass
class _Signed:
    entries: list[Entry]
    lengths: list[int]
    batch: Batch
    rejects: list[Reject]
    last: Row


def retired_count(snapshot: Snapshot) -> int:
    return snapshot.manifest.next_number - snapshot.manifest.documents


@dataclass
class Judging:
    #: Where survivors go. In a dry run it is a scratch index, and `stored` is only read.
    target: Database
    stored: Database | None
    journal: Journal
    screen: Screen
    inputs: list[Input]
    names: list[str]
    options: ReadOptions
    #: The name of the note that ties the index to the journal.
    note: str
    longest: bool
    has_rejects: bool
    workers: int | None
    on_progress: OnProgress

    def run(self) -> None:
        self._places = {each.source.path: at for at, each in enumerate(self.inputs)}
        journal, settings = self.journal, self.target.signer.settings
        try:
            pipeline.run_pipeline(
                self._rows(), settings, self._sign, self._use, lambda row: row.content
            )
        except NearDupError as error:
            error.__notes__ = ["No output was written. Run dedupe again once this is put right."]
            raise
        journal.progress.source, journal.progress.row = len(self.inputs), 0
        journal.commit()
        done, total = journal.progress.kept + journal.count(Reason.DROPPED), journal.held()
        while held := journal.next_held(pipeline.MAX_ITEMS, _HELD_BYTES):
            unpacked = [self._unpack(*each) for each in held]
            entries = [entry for entry, _ in unpacked]
            documents = [entry.document(entry.id, signature) for entry, signature in unpacked]
            batch = Batch.sign(self.target.signer, documents, self.screen.label)
            done += len(held)
            self._judge(entries, batch, more_follows=done < total)
            journal.commit()
            self.on_progress("screen", done, total)

    def _rows(self) -> Iterator[Row]:
        first, after = self.journal.progress.source, self.journal.progress.row
        sizes = [each.source.size or 0 for each in self.inputs]
        done, total = sum(sizes[:first]), sum(sizes)

        def advance(size: int) -> None:
            nonlocal done
            done += size
            self.on_progress("read", done, total)

        for at, each in enumerate(self.inputs[first:], first):
            on_reject = self._set_aside if self.has_rejects else None
            reader = Reader((), self.options, on_reject=on_reject, on_progress=advance)
            yield from reader.rows_of(each.source, after if at == first else 0)
            if reader.skipped_files:
                self.journal.leave_out([(at, REST, Reason.BINARY, b"")])
            if reader.skipped_records:
                self.journal.skip_records(at, reader.skipped_records)

    def _set_aside(self, reject: Reject) -> None:
        place = self._places[reject.source.path], reject.number or REST
        self.journal.leave_out([(*place, Reason.REJECTED, reject_line(reject))])

    def _sign(self, rows: Sequence[Row]) -> _Signed:
        """Runs beside the main thread, so it leaves the journal alone."""
        rejects, sound = [], []
        try:
            signed = self._sign_all(rows)
        except InputError:
            for position, row in enumerate(rows):
                try:
                    self._sign_all([row])
                    sound.append(row)
                except InputError as fault:
                    rejects.append(Reject(row.source, row.number, row.line, fault))
                    if not self.has_rejects:
                        error = rejects[0].error()
                        error.position = position
                        raise error from None
            signed = self._sign_all(sound)
        # The texts are most of the memory, and the next batch is being read.
        for row in rows:
            row.content = None
        return _Signed(*signed, rejects, rows[-1])

    def _sign_all(self, rows: Sequence[Row]) -> tuple[list[Entry], list[int], Batch]:
        signer = self.target.signer
        entries, lengths, documents = [], [], []
        for row in rows:
            at, content = self._places[row.source.path], row.content
            if isinstance(content, Html):
                content = extract(content, signer.settings.html)
            origin = self.inputs[at].origin
            documents.append(Document(row.id, content, row.meta, row.seen, origin, row.number))
            entries.append(Entry(at, row.number, row.id, row.has_id, row.meta, row.seen, origin))
            lengths.append(len(content))
        return entries, lengths, Batch.sign(signer, documents, self.screen.label, self.workers)

    def _use(self, signed: _Signed, more_follows: bool) -> None:
        for reject in signed.rejects:
            self._set_aside(reject)
        if self.longest:
            self.journal.hold(self._pack(signed, at) for at in range(len(signed.entries)))
        elif signed.entries:
            self._judge(signed.entries, signed.batch, more_follows=more_follows)
        progress = self.journal.progress
        progress.batches += 1
        progress.source, progress.row = self._places[signed.last.source.path], signed.last.number
        self.journal.commit()

    def _judge(self, entries: list[Entry], batch: Batch, *, more_follows: bool) -> None:
        progress = self.journal.progress

        def work(writer: Writer) -> Outcome:
            writer.in_bulk = more_follows
            if not progress.commits:
                progress.retired = retired_count(writer)
            writer.set_note(self.note, [progress.token, progress.commits + 1])
            if self.stored is self.target:
                return self.screen.judge(entries, batch, writer, writer)
            if self.stored is None:
                return self.screen.judge(entries, batch, writer, None)
            return self.stored.read(lambda old: self.screen.judge(entries, batch, writer, old))

        outcome = self.target.write(work)
        progress.commits += 1
        progress.kept += len(entries) - len(outcome.dropped)
        progress.empty += outcome.empty
        progress.reused_ids += outcome.reused_ids
        progress.kept_before += outcome.kept_before
        self.journal.leave_out(
            (entry.source, entry.row, Reason.DROPPED, self._dropped_line(entry, original))
            for entry, original in ((entries[at], each) for at, each in outcome.dropped.items())
        )

    def _dropped_line(self, entry: Entry, original: Original) -> bytes:
        fields: dict[str, Any] = {
            "id": entry.id,
            "duplicate_of": original.id,
            "similarity": original.similarity,
            "source": self.names[entry.source],
            "row": entry.row,
        }
        if fields["duplicate_of"] != original.stored_id:
            fields["stored_as"] = original.stored_id
        return json.dumps(fields).encode() + b"\n"

    def _pack(self, signed: _Signed, at: int) -> tuple[int, int, int, bytes]:
        entry = signed.entries[at]
        signature = self.target.signer.signature(signed.batch.signatures, at)
        about = json.dumps([entry.id, entry.has_id, entry.seen]).encode()
        meta = codec.encode_meta(entry.meta)
        packed = b"%s\n%d\n%s%s" % (about, len(meta), meta, signature.to_bytes())
        return -signed.lengths[at], entry.source, entry.row, packed

    def _unpack(self, source: int, row: int, packed: bytes) -> tuple[Entry, Signature]:
        about, size, rest = packed.split(b"\n", 2)
        id, has_id, seen = json.loads(about)
        meta, signature = codec.decode_meta(rest[: int(size)]), rest[int(size) :]
        entry = Entry(source, row, id, has_id, meta, seen, self.inputs[source].origin)
        return entry, Signature.from_bytes(signature)
