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
    ALIASES,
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
    live = manifest.documents + (manifest.aliases or 0) + 1
    return int(1.05 * in_use * live / (live + stale))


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
        writer.manifest.aliases = source.manifest.aliases
        for notes in source.transaction.scan(NOTES):
            writer.transaction.append(NOTES, notes)


def _start_change_log(writer: Writer) -> None:
    writer.stop_change_log()
    writer.manifest.logs_changes = True


def copy_rows(source: Snapshot, draft: Draft, progress: Progress) -> None:
    """Write the source's documents and aliases, the signatures in use, and one run for them."""
    start, stop = source.oldest_number(), source.manifest.next_number
    counts = {ALIASES: source.manifest.aliases or 0, DOCUMENTS: source.manifest.documents}
    for named, expected in counts.items():
        copied = 0
        for rows in source.transaction.scan(named, size=_BYTES_PER_STEP // 4):
            copied += len(rows)
            bits = [liveness.document_bits(rows.keys)]
            if named is DOCUMENTS:
                bits.append(liveness.signature_bits(signature_numbers(rows)))
            with draft.writing() as writer:
                writer.transaction.append(named, rows)
                writer.store_labels(source.labels_of(rows))
                liveness.mark(writer.transaction, np.concatenate(bits), alive=True)
            if named is DOCUMENTS:
                progress(0.1 * (int(rows.keys[-1]) - start) / (stop - start))
        _require_all(source, copied, expected)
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
        manifest.documents, manifest.aliases = source.manifest.documents, source.manifest.aliases
        writer.restart_tail(stop)
        if written:
            manifest.set_runs((Run(table.number, start, stop, written, sum(counts.values())),))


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
            for table in (DOCUMENTS, ALIASES):
                _, copied = writer.transaction.find(table, numbers)
                remaining, now = source.transaction.find(table, copied.keys)
                if table is DOCUMENTS:
                    now.cells[:, SHARES] = copied.cells[remaining, SHARES]
                writer.store_labels(source.labels_of(now))
                writer.update(now, table)
                writer.delete(np.delete(copied.keys, remaining), table)
    start = reached.next_number
    for batch in source.batches(start):
        stop = int(batch.documents.keys[-1]) + 1
        aliases, start = source.transaction.read(ALIASES, start, stop), stop
        changes += len(batch) + len(aliases)
        with draft.writing() as writer:
            writer.store_labels(source.labels_of(aliases))
            writer.append(batch, numbered=True, aliases=aliases)
    for aliases in source.transaction.scan(ALIASES, start):
        changes += len(aliases)
        with draft.writing() as writer:
            writer.store_labels(source.labels_of(aliases))
            writer.append_numbered_aliases(aliases)
    return changes
