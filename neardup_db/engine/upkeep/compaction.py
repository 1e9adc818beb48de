"""Compaction: copy a snapshot into a new generation, catch up by the change log, and switch."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from neardup_db.arrays import Ints, distinct
from neardup_db.engine.format import liveness
from neardup_db.engine.format.keys import signature_numbers
from neardup_db.engine.format.manifest import Manifest, Run
from neardup_db.engine.format.tables import (
    CHANGE_LOG,
    DOCUMENTS,
    NOTES,
    SHARES,
    SIGNATURES,
    postings_table,
    signature_tables,
)
from neardup_db.engine.lsm.database import Database, initialize
from neardup_db.engine.lsm.scan import SLICE, all_postings
from neardup_db.engine.lsm.snapshot import Cache, Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.errors import NearDupError, UsageError
from neardup_db.results import Progress
from neardup_db.scopes import Closing, scoped
from neardup_db.signing import Signer
from neardup_db.store.environment import Environment
from neardup_db.store.folder import Folder
from neardup_db.store.rows import Rows
from neardup_db.store.transaction import Transaction

_BYTES_PER_STEP = 8 << 20
_SLICES_PER_STEP = 16
_SPARE_BYTES = 1 << 19
_SIGNATURE_BITS = 0b10101010
# Writers wait only for the changes that are left after these rounds of catching up.
_CATCH_UP_ROUNDS = 8
_FEW_CHANGES = 2000


class Draft:
    """A generation that is being written, and that nobody else can see yet."""

    def __init__(self, signer: Signer, header: bytes, environment: Environment, format: int):
        initialize(environment, header)
        self.signer, self.environment, self._cache = signer, environment, Cache(format)

    @scoped
    def writing(self) -> Iterator[Writer]:
        with Closing(Transaction, self.environment, write=True) as transaction:
            writer = Writer(self.signer, transaction, self._cache)
            writer.changed = True
            yield writer
            writer.commit()


@scoped
def new_generation(
    folder: Folder, signer: Signer, header: bytes, needed_bytes: int
) -> Iterator[Draft]:
    """An empty generation, removed again unless switched to. The caller holds `compact_lock`."""
    try:
        folder.remove_leftovers()
        folder.require_space(needed_bytes + _SPARE_BYTES, "write a new generation")
        environment = folder.start_generation()
        try:
            yield Draft(signer, header, environment, folder.format)
        finally:
            environment.release()
    finally:
        # If this fails, the next open tries again.
        with suppress(NearDupError):
            folder.remove_leftovers()


def compacted_size(snapshot: Snapshot) -> int:
    """A little more than a copy will take."""
    in_use, manifest = snapshot.transaction.bytes_in_use(), snapshot.manifest
    stale = sum(run.stale for run in manifest.runs)
    return int(1.05 * in_use * (manifest.documents + 1) / (manifest.documents + stale + 1))


def compact(database: Database, progress: Progress | None) -> None:
    database.require_writable()
    if database.open_writer is not None:
        raise UsageError("An index cannot be compacted inside a transaction.")
    folder = database.folder
    with (
        folder.compact_lock.acquire(database.timeout),
        new_generation(
            folder, database.signer, database.header, database.read(compacted_size)
        ) as draft,
    ):
        database.write(_start_change_log)
        with database.snapshot() as snapshot:
            copy_rows(snapshot, draft, progress or (lambda done: None))
            reached = snapshot.manifest
        for _ in range(_CATCH_UP_ROUNDS):
            with database.snapshot() as snapshot:
                changes, reached = _catch_up(snapshot, reached, draft), snapshot.manifest
            if changes < _FEW_CHANGES:
                break
        with database.lock():
            with database.snapshot() as snapshot:
                _catch_up(snapshot, reached, draft)
                copy_counters_and_notes(snapshot, draft)
            folder.switch_to(draft.environment.folder)
    # Following at once lets go of the old file.
    database.read(lambda snapshot: None)


def copy_counters_and_notes(source: Snapshot, draft: Draft) -> None:
    with draft.writing() as writer:
        writer.skip_to(source.manifest.next_number)
        for notes in source.transaction.scan(NOTES):
            writer.transaction.append(NOTES, notes)


def _start_change_log(writer: Writer) -> None:
    writer.stop_change_log()
    writer.manifest.logs_changes = True


def copy_rows(source: Snapshot, draft: Draft, progress: Progress) -> None:
    """Write the source's documents, the signatures that they have, and one run for them."""
    start, stop = source.oldest_number(), source.manifest.next_number
    documents = 0
    for rows in source.transaction.scan(DOCUMENTS, size=_BYTES_PER_STEP // 4):
        documents += len(rows)
        with draft.writing() as writer:
            writer.transaction.append(DOCUMENTS, rows)
            writer.store_labels(source.labels_of(rows))
            bits = (
                liveness.document_bits(rows.keys),
                liveness.signature_bits(signature_numbers(rows)),
            )
            liveness.mark(writer.transaction, np.concatenate(bits), alive=True)
        progress(0.1 * (int(rows.keys[-1]) - start) / (stop - start))
    _require_all(source, documents, source.manifest.documents)
    with draft.writing() as writer:
        bitmap = liveness.load(writer.transaction, start, stop)
        table = postings_table(writer.manifest.new_table())

    signatures = int(np.bitwise_count(bitmap & _SIGNATURE_BITS).sum())
    for kept in signature_tables(source.signer.settings):
        copied = 0
        for rows in source.transaction.scan(kept, size=_BYTES_PER_STEP):
            held = liveness.are_set(bitmap, start, liveness.signature_bits(rows.keys))
            copied += int(np.count_nonzero(held))
            with draft.writing() as writer:
                writer.transaction.append(kept, rows.where(held))
            if kept is SIGNATURES:
                progress(0.1 + 0.3 * (int(rows.keys[-1]) - start) / (stop - start))
        _require_all(source, copied, signatures)

    total = source.manifest.postings + len(source.tail.postings)
    read = written = 0
    slices = all_postings(source, SLICE)
    for first in slices:
        with draft.writing() as writer:
            for postings in chain([first], islice(slices, _SLICES_PER_STEP)):
                read += len(postings)
                postings = _live(postings, bitmap, start)
                written += len(postings)
                writer.transaction.append(table, Rows(postings))
        progress(0.4 + 0.6 * read / total)
    _require_all(source, read, total)

    with draft.writing() as writer:
        manifest = writer.manifest
        manifest.documents = source.manifest.documents
        writer.restart_tail(stop)
        if written:
            manifest.set_runs((Run(table.number, start, stop, written, manifest.documents),))


def _require_all(source: Snapshot, found: int, expected: int) -> None:
    # A damaged tree can hide rows from a scan, and the copy would make their loss final.
    if found != expected:
        raise source.transaction.damage(f"a table has {found:,} rows in place of {expected:,}")


def _live(postings: Ints, bitmap: liveness.Bitmap, start: int) -> Ints:
    if postings[:, 1].min() < start:
        postings = postings.compress(postings[:, 1] >= start, axis=0)
    alive = liveness.alive(bitmap, start, postings)
    return postings if alive.all() else postings.compress(alive, axis=0)


def _catch_up(source: Snapshot, reached: Manifest, draft: Draft) -> int:
    """Repeat in the draft what has happened to the source since `reached`, and count it."""
    changes = 0
    for entries in source.transaction.scan(CHANGE_LOG, reached.commits + 1, size=1 << 17):
        numbers = distinct(entries.cells[:, 1])
        changes += len(numbers)
        with draft.writing() as writer:
            _, copied = writer.transaction.find(DOCUMENTS, numbers)
            remaining, now = source.transaction.find(DOCUMENTS, copied.keys)
            now.cells[:, SHARES] = copied.cells[remaining, SHARES]
            writer.store_labels(source.labels_of(now))
            writer.update(now)
            writer.delete(np.delete(copied.keys, remaining))
    for batch in source.batches(reached.next_number):
        changes += len(batch)
        with draft.writing() as writer:
            writer.append(batch, numbered=True)
    return changes
