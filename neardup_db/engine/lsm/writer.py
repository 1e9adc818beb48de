"""A write transaction: appending, updating and deleting documents."""

from typing import Any

import numpy as np

from neardup_db.arrays import NO_PAIRS, Ints, Ragged, distinct, firsts, side_by_side
from neardup_db.engine.format import alias_rows, liveness
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.keys import CONTENTS, COPIES, MEGASHINGLES, content_keys
from neardup_db.engine.format.manifest import MANIFEST_RECORD, SETTINGS_NOTE, Run
from neardup_db.engine.format.postings import alias_postings, sorted_postings
from neardup_db.engine.format.tables import (
    ALIASES,
    BATCH,
    CHANGE_LOG,
    DOCUMENTS,
    FEATURES,
    LABELS,
    MOVED,
    NOTES,
    NUMBER,
    SAMPLES,
    SEEN,
    SHARES,
    SIGNATURES,
    SOURCE,
    postings_table,
    signature_tables,
)
from neardup_db.engine.lsm import merge_policy, tail
from neardup_db.engine.lsm.snapshot import NO_DOCUMENTS, Cache, Snapshot
from neardup_db.errors import InputError
from neardup_db.settings import CONFIGURABLE, Settings
from neardup_db.signing import Signer
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.transaction import Transaction


class Writer(Snapshot):
    """A snapshot that makes changes and sees them. Nothing is shared or durable before `commit`."""

    def __init__(self, signer: Signer, transaction: Transaction, cache: Cache) -> None:
        super().__init__(signer, transaction, cache)
        self._tail = self._load_tail()
        self.manifest = self.manifest.copy()
        # This is one of many batches, so merges should wait for runs to gather.
        self.in_bulk = False
        self.changed = False
        self._logged: list[Ints] = []

    def commit(self) -> None:
        if not self.changed:
            return
        manifest = self.manifest
        manifest.commits += 1
        if self._logged:
            numbers = distinct(np.concatenate(self._logged))
            commits = np.full(len(numbers), manifest.commits)
            self.transaction.append(CHANGE_LOG, Rows(side_by_side(commits, numbers)))
        manifest.credit = merge_policy.credit_after_commit(manifest)
        record = manifest.encode()
        self.transaction.set_record(MANIFEST_RECORD, record)
        self.transaction.commit()
        self.cache.commit, self.cache.tail = (record, manifest, self.signer), self._tail

    def append(
        self,
        batch: Batch,
        *,
        numbered: bool = False,
        share: bool = True,
        aliases: Rows = NO_DOCUMENTS,
    ) -> None:
        """Store documents whose ids are not in use and whose signatures are not empty.

        `numbered` keeps the numbers in the rows, and those of any `aliases` that lie among them.
        Without `share`, no stored signature is sought.
        """
        if not len(batch):
            self.append_numbered_aliases(aliases)
            return
        manifest, transaction = self.manifest, self.transaction
        self.changed = True
        documents = Rows(batch.documents.cells.copy(), batch.documents.data)
        if not numbered:
            start = manifest.next_number
            documents.cells[:, NUMBER] = np.arange(start, start + len(batch))
        numbers, signatures = documents.keys, batch.signatures
        documents.cells[:, SHARES] = numbers - self._homes(batch, numbers) if share else 0
        if share and documents.cells[:, SHARES].any():
            originals = (documents.cells[:, SHARES] == 0).nonzero()[0]
            numbers, signatures = numbers[originals], signatures.take(originals)

        postings = sorted_postings(self.signer, documents, batch.id_keys, numbers, signatures)
        self._take_in(postings, documents.cells.item(-1, NUMBER) + 1, aliases)
        self.store_labels(batch.labels)
        transaction.append(DOCUMENTS, documents)
        transaction.append(SIGNATURES, Rows.of_matrix(numbers, signatures.records))
        if signatures.features is not None:
            transaction.append(FEATURES, Rows.of_payload(numbers, signatures.features))
        if signatures.samples is not None:
            transaction.append(SAMPLES, Rows.of_payload(numbers, signatures.samples))
        manifest.documents += len(batch)

    def append_aliases(
        self, aliases: Rows, labels: dict[int, bytes], *, keep_ages: bool = False
    ) -> None:
        """Store aliases whose ids are not in use, and those of `labels` that they have."""
        cells, numbers = aliases.cells.copy(), self.manifest.next_number + np.arange(len(aliases))
        cells[:, MOVED] = numbers - alias_rows.ages(aliases) if keep_ages else 0
        cells[:, NUMBER] = numbers
        if labels:
            used = distinct(cells[:, BATCH : SOURCE + 1].ravel()).tolist()
            self.store_labels({key: labels[key] for key in used if key})
        self.append_numbered_aliases(Rows(cells, aliases.data))

    def append_numbered_aliases(self, aliases: Rows) -> None:
        if len(aliases):
            self.changed = True
            self._take_in(NO_PAIRS, 0, aliases)

    def update(self, rows: Rows, table: RowTable = DOCUMENTS) -> None:
        """Rewrite stored documents or aliases, given by number. What leads to them must stay."""
        if len(rows):
            self._log_change(rows.keys)
            self.transaction.replace(table, rows)

    def touch(self, numbers: Ints, times: Ints) -> None:
        """Move the last-seen times of stored documents forward."""

        def change(rows: Rows) -> Rows:
            if len(numbers) == 1:
                cell = rows.keys.searchsorted(numbers).item(), SEEN
                rows.cells[cell] = max(rows.cells.item(cell), times.item())
            else:
                np.maximum.at(rows.cells[:, SEEN], rows.keys.searchsorted(numbers), times)
            return rows

        if len(numbers):
            self._log_change(numbers)
            self.transaction.edit(
                DOCUMENTS, numbers if len(numbers) == 1 else distinct(numbers), change
            )

    def delete(self, numbers: Ints, table: RowTable = DOCUMENTS) -> None:
        """Delete stored documents or aliases, by sorted, distinct numbers. No run is touched."""
        if not len(numbers):
            return
        manifest = self.manifest
        self._log_change(numbers)
        self.transaction.remove(table, numbers)
        if table is DOCUMENTS:
            manifest.documents -= len(numbers)
        else:
            manifest.aliases = (manifest.aliases or 0) - len(numbers)
        if len(in_runs := numbers[numbers < manifest.flushed]):
            liveness.mark(self.transaction, liveness.document_bits(in_runs), alive=False)
            counts = np.diff(in_runs.searchsorted([run.stop for run in manifest.runs]), prepend=0)
            runs = zip(manifest.runs, counts.tolist(), strict=True)
            manifest.set_runs(tuple(run._replace(stale=run.stale + count) for run, count in runs))
            each = manifest.postings // max(1, sum(run.documents for run in manifest.runs))
            manifest.credit += merge_policy.CREDIT_PER_POSTING * each * len(in_runs)
            merge_policy.start_purges(manifest)

    def store_labels(self, labels: dict[int, bytes]) -> None:
        if not labels:
            return
        _, stored = self.transaction.find(LABELS, np.array(sorted(labels)))
        known = dict(zip(stored.keys.tolist(), stored.payload.tolist(), strict=True))
        for key, label in known.items():
            if label != labels[key]:
                raise InputError(f"The labels {label!r} and {labels[key]!r} have the same hash.")
        if new := sorted(labels.keys() - known.keys()):
            self.changed = True
            payload = Ragged.of([labels[key] for key in new])
            self.transaction.replace(LABELS, Rows.of_payload(np.array(new), payload))

    def set_note(self, name: str, value: Any) -> None:
        """Keep a small value for a job, in step with the documents. None removes it."""
        self.changed = True
        keys = np.array([codec.label_key(codec.encode_label(name))])
        if value is None:
            self.transaction.remove(NOTES, keys)
        else:
            payload = Ragged.of([codec.encode_meta([name, value])])
            self.transaction.replace(NOTES, Rows.of_payload(keys, payload))

    def configure(self, settings: Settings) -> None:
        """Take on these settings, which sign as ours do."""
        if settings != self.signer.settings:
            self.set_note(SETTINGS_NOTE, {name: getattr(settings, name) for name in CONFIGURABLE})
            self.signer = Signer(settings)

    def skip_to(self, number: int) -> None:
        """Never hand out a number below this one."""
        self.changed = True
        self.manifest.next_number = max(self.manifest.next_number, number)

    def restart_tail(self, number: int) -> None:
        """Record that the postings of all documents before this number are in runs."""
        self.skip_to(number)
        self.manifest.flushed = number
        self._tail = tail.Tail.empty(number, self.manifest.commits + 1)

    def stop_change_log(self) -> None:
        self.changed, self.manifest.logs_changes = True, False
        self.transaction.drop_through(CHANGE_LOG)

    def _log_change(self, numbers: Ints) -> None:
        self.changed = True
        if self.manifest.logs_changes:
            self._logged.append(numbers)

    def _homes(self, batch: Batch, numbers: Ints) -> Ints:
        """The number under which each signature is stored already, or will be."""
        digests = self.signer.record.digests(batch.signatures)
        homes = numbers.copy()
        if len(batch) > 1 and len(distinct(digests)) < len(batch):
            order = digests.argsort()
            starts = firsts(digests[order])
            oldest = np.minimum.reduceat(numbers[order], starts.nonzero()[0])
            homes[order] = oldest[starts.cumsum() - 1]
        places, postings = self.lookup(content_keys(self.signer, batch.signatures))
        if len(places):
            order = postings[:, 1].argsort()
            found, stored = self.signatures(postings[order, 1])
            hits = order[found]
            hits = hits[self.signer.record.digests(stored) == digests[places[hits]]]
            homes[places[hits]] = postings[hits, 1]
        return homes

    def _take_in(self, postings: Ints, stop: int, aliases: Rows) -> None:
        """Take the postings of rows that follow, numbered below `stop`, and store these aliases."""
        manifest = self.manifest
        if len(aliases):
            postings = tail.merge_pairs(postings, alias_postings(aliases))
            stop = max(stop, aliases.cells.item(-1, NUMBER) + 1)
        if self.tail.size + len(postings) <= tail.MAX_POSTINGS:
            self._tail = self.tail.extended(postings, stop, manifest.commits + 1)
        else:
            self._flush(postings, stop)
        if len(aliases):
            self.transaction.append(ALIASES, aliases)
            manifest.aliases = (manifest.aliases or 0) + len(aliases)
        manifest.next_number = stop
        manifest.credit += merge_policy.CREDIT_PER_POSTING * len(postings)

    def _flush(self, postings: Ints, stop: int) -> None:
        """Write the tail's postings and these, whose rows follow, as a new run."""
        manifest, transaction = self.manifest, self.transaction
        start = manifest.flushed
        if len(self.tail.postings):
            old = self.postings_from(start)
            postings, numbers = tail.merge_pairs(old, postings), distinct(old[:, 1])
            # Small commits left a small block each.
            for table in (DOCUMENTS, ALIASES, *signature_tables(self.signer.settings)):
                transaction.edit(table, numbers, lambda rows: rows)
        table_number = manifest.new_table()
        transaction.append(postings_table(table_number), Rows(postings))

        ids_end, *contents = postings[:, 0].searchsorted([COPIES, CONTENTS, MEGASHINGLES])
        documents = liveness.document_bits(postings[:ids_end, 1])
        signatures = liveness.signature_bits(postings[slice(*contents), 1])
        liveness.mark(transaction, np.concatenate((documents, signatures)), alive=True)
        orphans = np.count_nonzero(~np.isin(signatures - 1, documents))
        counted = len(documents) + int(orphans)
        run = Run(table_number, start, stop, len(postings), counted, stale=int(orphans))
        manifest.set_runs((*manifest.runs, run))
        self.restart_tail(stop)
        merge_policy.start_merge(manifest, patient=self.in_bulk)
        merge_policy.start_purges(manifest)
