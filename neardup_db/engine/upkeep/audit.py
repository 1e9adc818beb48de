"""The audit, a read-only search for damage: in every page, and then between the tables."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from neardup_db.arrays import Ints
from neardup_db.engine.format import alias_rows, liveness, tables
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import CONTENTS, id_keys, signature_numbers
from neardup_db.engine.format.manifest import Run
from neardup_db.engine.format.postings import alias_postings, postings
from neardup_db.engine.format.tables import (
    ALIASES,
    DOCUMENTS,
    FEATURES,
    LIVE,
    ORIGINAL,
    SAMPLES,
    SIGNATURES,
)
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.snapshot import NO_DOCUMENTS, Snapshot
from neardup_db.errors import CorruptionError
from neardup_db.results import Progress
from neardup_db.scopes import Closing
from neardup_db.signing import Signatures
from neardup_db.store import faults
from neardup_db.store.environment import DATA_FILE
from neardup_db.store.recovery.audit import audit_pages
from neardup_db.store.recovery.pages import PageError, PageFile
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.scratch import scratch

OnProblem = Callable[[str], None]

# What is known of each number. The first two are in the order of the liveness bits,
# in which an alias counts as a document.
_HAS_DOCUMENT, _HAS_SIGNATURE, _IS_ALIAS = 1, 2, 4
_FIXED_TABLES = {each.number for each in vars(tables).values() if isinstance(each, RowTable)} - {
    tables.POSTINGS.number
}
_BYTES_PER_SLICE = 1 << 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def audit(path: Path, report: OnProblem, progress: Progress) -> int:
    """Report what is wrong with the last commit, and give its number of documents."""
    documents = 0
    try:
        with faults.explained(path), Closing(Database, path, {}, readonly=True) as database:
            while True:
                with database.snapshot() as snapshot:
                    documents = snapshot.manifest.documents
                    if _audit_snapshot(snapshot, report, progress):
                        break
    except CorruptionError as error:
        report(faults.what_is_damaged(error))
    except PageError as error:
        report(str(error))
    return documents


def _audit_snapshot(snapshot: Snapshot, report: OnProblem, progress: Progress) -> bool:
    """False if writers moved on before the snapshot's meta page could be read."""
    commit = snapshot.manifest.commits + 1
    try:
        file = PageFile(snapshot.transaction.environment.folder / DATA_FILE)
    except FileNotFoundError:
        return False
    with file:
        raw = file.raw_metas()[commit % 2]
        meta = file.meta(commit % 2, raw)
        if meta.commit > commit or raw != file.raw_metas()[commit % 2]:
            return False
        found = audit_pages(file, meta, report, lambda done: progress(0.3 * done))
    if found is not None:
        for table in sorted(found - _FIXED_TABLES - set(snapshot.manifest.tables)):
            report(f"table {table} belongs to no run")
        _TableAudit(snapshot, report).run(lambda done: progress(0.3 + 0.7 * done))
    return True


class _TableAudit:
    """One pass over the tables. Postings are compared as sums of hashes, which need no order."""

    def __init__(self, snapshot: Snapshot, report: OnProblem) -> None:
        self.snapshot, self.report = snapshot, report
        self.transaction, self.manifest = snapshot.transaction, snapshot.manifest
        # Place 0 stands for all the numbers below the oldest row's.
        self.base = min(snapshot.oldest_number(), self.manifest.next_number) - 1
        span = self.manifest.next_number - self.base
        self.flags = scratch(span, np.uint8, self.transaction.environment.index)
        self.imbalance = 0
        self.flushed_rows = 0

    def run(self, progress: Progress) -> None:
        for done in self._signatures():
            progress(0.4 * done)
        for done in self._documents():
            progress(0.4 + 0.1 * done)
        self._aliases()
        total, read = self.manifest.postings, 0
        for run in self.manifest.runs:
            for table, size in ((run.table, run.postings), *run.inputs):
                for count in self._postings(run, table, size):
                    read += count
                    progress(0.5 + 0.5 * read / max(read, total))
        if self.imbalance % (1 << 64):
            self.report("the inverted tables do not match the stored documents and signatures")
        self._liveness()

    def _signatures(self) -> Iterator[float]:
        signer, count = self.snapshot.signer, 0
        size = _BYTES_PER_SLICE // (16 if signer.settings.containment else 1)
        for rows in self._numbered(SIGNATURES, "signatures", size):
            if (rows.cells[:, 1] != signer.record.size).any():
                raise self.transaction.damage("a signature has the wrong size")
            self.flags[rows.keys - self.base] |= _HAS_SIGNATURE
            count += len(rows)
            if len(numbers := rows.keys[rows.keys < self.manifest.flushed]):
                signatures = Signatures(rows.matrix(signer.record.size)[: len(numbers)])
                if signer.settings.containment:
                    signatures = self.snapshot.signatures(numbers, samples=True)[1]
                self.imbalance += _sum_of_hashes(
                    *postings(signer, NO_DOCUMENTS, numbers[:0], numbers, signatures)
                )
            yield (int(rows.keys[-1]) - self.base) / len(self.flags)
        for table, name in ((FEATURES, "feature hashes"), (SAMPLES, "sampled shingles")):
            found = strays = 0
            for rows in self._numbered(table, name):
                found, strays = found + len(rows), strays + self._unsigned(rows.keys)
            if strays or found != count * (table in tables.signature_tables(signer.settings)):
                self.report(f"the stored {name} do not match the signatures")

    def _documents(self) -> Iterator[float]:
        count, signer = 0, self.snapshot.signer
        none = Signatures(np.empty((0, signer.record.size), np.uint8))
        for rows in self._numbered(DOCUMENTS, "documents"):
            self.flags[rows.keys - self.base] |= _HAS_DOCUMENT
            count += len(rows)
            if missing := self._unsigned(signature_numbers(rows)):
                self.report(f"{missing:,} documents have no signature")
            self._labels(rows)
            old = rows.where(rows.keys < self.manifest.flushed)
            self.imbalance += _sum_of_hashes(
                *postings(signer, old, id_keys(codec.split(old)[0]), old.keys[:0], none)
            )
            yield count / max(count, self.manifest.documents)
        if count != self.manifest.documents:
            self.report(f"the manifest counts {self.manifest.documents:,} documents, not {count:,}")

    def _aliases(self) -> None:
        count = 0
        for rows in self._numbered(ALIASES, "aliases"):
            count += len(rows)
            if self.flags[rows.keys - self.base].any():
                self.report("an alias has the number of a document")
            self.flags[rows.keys - self.base] |= _HAS_DOCUMENT | _IS_ALIAS
            originals, ages = rows.cells[:, ORIGINAL], alias_rows.ages(rows)
            if ((originals < 0) | (originals >= rows.keys) | (ages < 0) | (ages > rows.keys)).any():
                self.report("an alias has an impossible original or age")
            elif (self.flags.take(originals - self.base, mode="clip") & _IS_ALIAS).any():
                self.report("the original of an alias is an alias")
            names = codec.split(rows)[0]
            holders = self.snapshot.documents_named(names)[0], self.snapshot.aliases_named(names)[0]
            if len(holders[0]) or len(holders[1]) > len(rows):
                self.report("an alias has the id of a document, or of another alias")
            self._labels(rows)
            pairs = alias_postings(rows.where(rows.keys < self.manifest.flushed))
            self.imbalance += _sum_of_hashes(pairs[:, 0].copy(), pairs[:, 1].copy())
        if count != (counted := self.manifest.aliases or 0):
            self.report(f"the manifest counts {counted:,} aliases, not {count:,}")
        if self.manifest.format > self.snapshot.cache.format:
            self.report("its CURRENT file names a format that has no aliases")

    def _labels(self, rows: Rows) -> None:
        for key, label in self.snapshot.labels_of(rows).items():
            if codec.label_key(label) != key:
                self.report("a label is stored under the wrong key")

    def _postings(self, run: Run, table: int, size: int) -> Iterator[int]:
        count, last = 0, [-1, -1]
        for rows in self.transaction.scan(tables.postings_table(table), size=_BYTES_PER_SLICE):
            keys, numbers = rows.keys.copy(), rows.cells[:, 1].copy()
            backwards = (keys[1:] == keys[:-1]) & (numbers[1:] < numbers[:-1])
            if rows.cells[0].tolist() < last or backwards.any() or (keys[1:] < keys[:-1]).any():
                raise self.transaction.damage(f"the postings of table {table} are out of order")
            if numbers.min() < run.start or numbers.max() >= min(run.stop, self.manifest.flushed):
                raise self.transaction.damage(f"table {table} has a posting from outside its run")
            count, last = count + len(rows), rows.cells[-1].tolist()
            flags = self.flags.take(numbers - self.base, mode="clip")
            cut = keys.searchsorted(CONTENTS)
            flags[:cut] &= _HAS_DOCUMENT
            flags[cut:] &= _HAS_SIGNATURE
            # A posting whose row is gone is stale, and waits for a merge to drop it.
            if not flags.all():
                keys, numbers = keys[flags > 0], numbers[flags > 0]
            self.imbalance -= _sum_of_hashes(keys, numbers)
            yield len(rows)
        if count != size:
            self.report(f"the manifest counts {size:,} postings in table {table}, not {count:,}")

    def _liveness(self) -> None:
        marked = 0
        for pages in self.transaction.scan(LIVE, size=_BYTES_PER_SLICE // 8):
            bits = liveness.bits_in(pages)
            flags = self.flags.take(bits // 2 - self.base, mode="clip")
            if (
                bits.max(initial=-1) // 2 >= self.manifest.flushed
                or not (flags >> bits % 2 & 1).all()
            ):
                self.report("a row that does not exist is marked as live")
                return
            marked += len(bits)
        if marked != self.flushed_rows:
            self.report("a row that exists is not marked as live")

    def _numbered(self, table: RowTable, name: str, size: int = _BYTES_PER_SLICE) -> Iterator[Rows]:
        last = self.base
        for rows in self.transaction.scan(table, size=size):
            in_order = (np.diff(rows.keys, prepend=last) > 0).all()
            last = int(rows.keys[-1])
            if not in_order or last >= self.manifest.next_number:
                raise self.transaction.damage(f"the {name} are out of order, or out of range")
            if table in (DOCUMENTS, SIGNATURES, ALIASES):
                self.flushed_rows += int(np.count_nonzero(rows.keys < self.manifest.flushed))
            yield rows

    def _unsigned(self, numbers: Ints) -> int:
        flags = self.flags.take(numbers - self.base, mode="clip")
        return len(numbers) - int(np.count_nonzero(flags & _HAS_SIGNATURE))


def _sum_of_hashes(keys: Ints, numbers: Ints) -> int:
    mixed = keys.view(np.uint64) * _MIXER
    mixed ^= mixed >> np.uint64(29)
    mixed += numbers.view(np.uint64)
    mixed *= _MIXER
    mixed ^= mixed >> np.uint64(32)
    mixed *= mixed | np.uint64(1)
    return int(mixed.sum())
