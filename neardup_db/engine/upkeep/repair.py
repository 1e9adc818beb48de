"""Repair: a new generation from the documents that can still be read. The caller holds both locks.

The damaged file is read without LMDB, and is kept whenever anything in it could not be saved.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from shutil import copyfileobj
from typing import IO

import msgpack
import numpy as np

from neardup_db.arrays import Ints, distinct, firsts
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.keys import id_keys, signature_numbers
from neardup_db.engine.format.manifest import MANIFEST_RECORD, SETTINGS_RECORD, Manifest
from neardup_db.engine.format.tables import (
    ALIASES,
    BATCH,
    DOCUMENTS,
    FEATURES,
    LABELS,
    NOTES,
    SAMPLES,
    SEEN,
    SIGNATURES,
    SOURCE,
    signature_tables,
)
from neardup_db.engine.lsm import merging
from neardup_db.engine.upkeep.compaction import Draft, new_generation
from neardup_db.errors import CorruptionError
from neardup_db.results import Progress
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.store.environment import DATA_FILE
from neardup_db.store.folder import Folder, read_spare
from neardup_db.store.recovery.pages import PageFile
from neardup_db.store.recovery.remains import Remains
from neardup_db.store.rows import Rows, RowTable
from neardup_db.system import atomic_write

LOST_IDS = "lost-ids.jsonl"

_TABLES = {
    each.number for each in (DOCUMENTS, SIGNATURES, FEATURES, SAMPLES, LABELS, NOTES, ALIASES)
}
_IDS_SHOWN = 10


def restore_pointer(folder: Folder) -> list[str] | None:
    """Mend a CURRENT file that names no data, and say what was passed over. None if it is sound."""
    with suppress(CorruptionError):
        if (folder.current() / DATA_FILE).is_file():
            return None
    if not (generations := folder.generations()):
        raise _hopeless(folder, "its data file is gone")
    # An unfinished compaction has handed out no more numbers than the generation it copies.
    manifests = {generation: _manifest_of(generation) for generation in generations}
    chosen = max(generations, key=lambda generation: manifests[generation].next_number)
    folder.format = max(folder.format, manifests[chosen].format)
    lost = [
        f"CURRENT was lost, so {chosen.name} was taken to be the latest. "
        f"The data of {other.name} is kept in {folder.set_aside(other)}."
        for other in generations
        if other != chosen
    ]
    folder.switch_to(chosen)
    return lost


def rebuild(folder: Folder, progress: Progress) -> list[str]:
    """Replace the current generation, and say what could not be saved."""
    damaged = folder.current()
    with PageFile(damaged / DATA_FILE) as file, tempfile.TemporaryFile(dir=folder.path) as ids:
        remains = Remains(file, _TABLES)
        if not remains.found_anything:
            raise _hopeless(folder, "nothing in its data file can be read")
        header = read_spare(damaged) or min(remains.records[SETTINGS_RECORD], default=None)
        if header is None:
            raise _hopeless(folder, "no copy of its settings can be read")
        signer = Signer(Settings.from_header(msgpack.unpackb(header)))
        with new_generation(folder, signer, header, len(file) * file.page_size) as draft:
            if lost := _Repair(remains, draft, ids).run(progress):
                kept = folder.set_aside(damaged)
                lost.append(f"The damaged file is kept in {kept}, until you delete it.")
                if ids.tell():
                    ids.seek(0)
                    with atomic_write(kept / LOST_IDS) as listing:
                        copyfileobj(ids, listing)
            with draft.writing() as writer:
                folder.format = max(folder.format, writer.manifest.format)
            folder.switch_to(draft.environment.folder)
    return lost


class _Repair:
    """The copying of a damaged file's remains into a draft, with a count of what is lost."""

    def __init__(self, remains: Remains, draft: Draft, lost_ids: IO[bytes]) -> None:
        self.remains, self.draft, self.lost_ids = remains, draft, lost_ids
        self.tables = signature_tables(draft.signer.settings)
        self.manifest = _newest_manifest(remains)
        self.count_is_known = remains.is_latest and self.manifest.commits + 1 == remains.commit
        self.saved = self.saved_aliases = self.unsigned = self.unlabelled = self.doubtful = 0
        self.examples: list[str] = []

    def run(self, progress: Progress) -> list[str]:
        step = 1 << 15 if self.tables == [SIGNATURES] else 512
        highest = max(
            self._ranges(table).max(initial=-1) for table in (DOCUMENTS, SIGNATURES, ALIASES)
        )
        stop = max(self.manifest.next_number, int(highest) + 1)
        for numbers in self._windows(step):
            documents, doubtful = self._current(DOCUMENTS, numbers)
            batch, aliases = self._batch(documents), self._current(ALIASES, numbers)[0]
            if len(batch) or len(aliases):
                self._store(batch, aliases)
                self.doubtful += int(np.count_nonzero(np.isin(batch.documents.keys, doubtful)))
            progress(min(1.0, int(numbers[-1]) / stop))
        with self.draft.writing() as writer:
            writer.skip_to(stop)
            self.saved, self.saved_aliases = writer.manifest.documents, writer.manifest.aliases or 0
            if self.manifest.aliases is not None or writer.signer.settings.aliases:
                writer.manifest.aliases = self.saved_aliases
            # A stale note would have a job pass over rows, so only current ones are kept.
            notes = self.remains.sure.read(NOTES, distinct(self.remains.sure.ranges(NOTES)[:, 0]))
            writer.transaction.append(NOTES, _one_for_each_key(notes))
        self._merge(to_the_end=True)
        return list(self._losses())

    def _losses(self) -> Iterator[str]:
        if self.unsigned:
            yield (
                f"{self.unsigned:,} documents lost their signatures, and must be added again: "
                f"{', '.join(self.examples)}{' and more' if self.unsigned > _IDS_SHOWN else ''}. "
                f"{LOST_IDS}, beside the damaged file, has every id."
            )
        missing = self.manifest.documents - self.saved - self.unsigned
        if self.count_is_known and missing > 0:
            yield f"{missing:,} documents are lost, and their ids with them."
        elif self.count_is_known and missing < 0:
            yield f"{-missing:,} deleted documents have come back."
        elif not self.remains.is_latest:
            yield "The last commit cannot be identified, so its changes may be lost."
        elif not self.count_is_known and self.remains.may_have_lost(DOCUMENTS):
            yield (
                "The count of documents is lost, so some may be missing. "
                f"An earlier commit had {self.manifest.documents:,}."
            )
        if (
            self.count_is_known
            and (missing := (self.manifest.aliases or 0) - self.saved_aliases) > 0
        ):
            yield f"{missing:,} aliases are lost."
        elif self.manifest.aliases and self.remains.may_have_lost(ALIASES):
            yield "Some aliases may be lost, or out of date."
        if self.doubtful:
            yield (
                f"{self.doubtful:,} documents come from pages that may be out of date: "
                "some may have been deleted or changed since."
            )
        if self.unlabelled:
            yield f"{self.unlabelled:,} documents lost their batch or source label."
        if self.remains.may_have_lost(NOTES):
            yield (
                "The saved progress of dedupe runs, and settings changed by configure, "
                "may be lost: compare them with stats."
            )

    def _ranges(self, table: RowTable) -> Ints:
        return np.concatenate([blocks.ranges(table) for blocks in self.remains.both])

    def _windows(self, step: int) -> Iterator[Ints]:
        """Stretches of numbers that together cover every block of documents and aliases."""
        start = 0
        for first, last in sorted(
            [*self._ranges(DOCUMENTS).tolist(), *self._ranges(ALIASES).tolist()]
        ):
            while (start := max(start, first)) <= last:
                yield np.arange(start, start + step)
                start += step

    def _current(self, table: RowTable, numbers: Ints) -> tuple[Rows, Ints]:
        """The documents or aliases with these numbers, and which of them may be out of date."""
        rows, doubtful = self.remains.sure.read(table, numbers), numbers[:0]
        if len(older := self.remains.doubtful.read(table, numbers)):
            # A number that a current block spans, and lacks, has been deleted.
            ranges = np.sort(self.remains.sure.ranges(table), axis=0)
            begun = ranges[:, 0].searchsorted(older.keys, "right")
            older = older.where(begun == ranges[:, 1].searchsorted(older.keys))
            if self.remains.may_have_lost(table):
                rows, doubtful = Rows.concatenate([rows, older]), older.keys
        rows = rows.where((rows.keys >= numbers[0]) & (rows.keys <= numbers[-1]))
        latest_first = (-rows.cells[:, SEEN]).argsort(kind="stable")
        return _one_for_each_key(rows.take(latest_first)), doubtful

    def _rows(self, table: RowTable, keys: Ints) -> Rows:
        """Rows that never change once written, so that an old page is as good as a current one."""
        return _one_for_each_key(Rows.concatenate([b.read(table, keys) for b in self.remains.both]))

    def _batch(self, documents: Rows) -> Batch:
        homes = signature_numbers(documents)
        parts = {table: self._rows(table, distinct(homes)) for table in self.tables}
        whole = np.all([np.isin(homes, rows.keys) for rows in parts.values()], axis=0)
        for id in codec.decode(documents.where(~whole))[0]:
            self.unsigned += 1
            self.lost_ids.write(json.dumps(id).encode() + b"\n")
            if self.unsigned <= _IDS_SHOWN:
                self.examples.append(repr(id)[:200])
        documents, homes = documents.where(whole), homes[whole]
        parts = {table: rows.take(rows.keys.searchsorted(homes)) for table, rows in parts.items()}
        signatures = Signatures(
            parts[SIGNATURES].matrix(self.draft.signer.record.size),
            parts[FEATURES].payload if FEATURES in parts else None,
            parts[SAMPLES].payload if SAMPLES in parts else None,
        )
        ids = codec.split(documents)[0]
        return Batch(documents, signatures, ids, id_keys(ids), self._labels(documents))

    def _labels(self, documents: Rows) -> dict[int, bytes]:
        keys = documents.cells[:, BATCH : SOURCE + 1]
        wanted = distinct(keys.ravel())
        labels = self._rows(LABELS, wanted)
        labels = labels.where(np.isin(labels.keys, wanted))
        gone = (keys != 0) & ~np.isin(keys, labels.keys)
        self.unlabelled += int(np.count_nonzero(gone.any(axis=1)))
        keys[gone] = 0
        return dict(zip(labels.keys.tolist(), labels.payload.tolist(), strict=True))

    def _store(self, batch: Batch, aliases: Rows) -> None:
        # Old pages can hold an earlier use of an id. The later number wins, but a document always.
        batch = batch.take(_last_uses(batch.ids))
        aliases = aliases.take(_last_uses(codec.split(aliases)[0]))
        with self.draft.writing() as writer:
            writer.in_bulk = True
            writer.delete(writer.documents_named(batch.ids, batch.id_keys)[1].keys)
            names = codec.split(aliases)[0]
            writer.delete(distinct(writer.aliases_named([*batch.ids, *names])[1].keys), ALIASES)
            writer.store_labels(self._labels(aliases))
            writer.append(batch, numbered=True, aliases=aliases)
            writer.delete(np.sort(aliases.keys[writer.documents_named(names)[0]]), ALIASES)
        self._merge(to_the_end=False)

    def _merge(self, *, to_the_end: bool) -> None:
        merging_on = True
        while merging_on:
            with self.draft.writing() as writer:
                merging.advance(writer)
                merging_on = any(run.inputs for run in writer.manifest.runs)
                merging_on &= to_the_end or writer.manifest.credit > 0


def _last_uses(ids: list[bytes]) -> Ints:
    return np.array(sorted({id: at for at, id in enumerate(ids)}.values()), np.int64)


def _one_for_each_key(rows: Rows) -> Rows:
    """Sorted by key, and of several with one key, the first."""
    order = rows.keys.argsort(kind="stable")
    return rows.take(order[firsts(rows.keys[order])])


def _newest_manifest(remains: Remains) -> Manifest:
    versions = [Manifest.decode(record) for record in remains.records[MANIFEST_RECORD]]
    if remains.is_latest and remains.commit is not None:
        # A killed writer can leave the pages of a commit that never happened.
        versions = [manifest for manifest in versions if manifest.commits < remains.commit]
    return max(versions, key=lambda manifest: manifest.commits, default=Manifest())


def _manifest_of(generation: Path) -> Manifest:
    with PageFile(generation / DATA_FILE) as file:
        return _newest_manifest(Remains(file, set()))


def _hopeless(folder: Folder, reason: str) -> CorruptionError:
    return CorruptionError(
        f"The index {folder.path} cannot be repaired, since {reason}. Restore a backup."
    )
