"""The engine's handle on an open index."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgpack

from neardup_db.engine.format.manifest import MANIFEST_RECORD, SETTINGS_RECORD, Manifest
from neardup_db.engine.lsm import merge_policy, merging
from neardup_db.engine.lsm.snapshot import Cache, Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.errors import (
    IndexNotFoundError,
    LimitError,
    LockTimeoutError,
    ReadOnlyError,
    StorageError,
    UsageError,
)
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.store.environment import Environment
from neardup_db.store.folder import Folder, Generation, write_spare
from neardup_db.store.locks import Hold
from neardup_db.store.transaction import Transaction

MAX_TRANSACTION_BYTES = 512 << 20
_TRIES_TO_REVEAL = 20

Result = TypeVar("Result")


class _ThreadState(threading.local):
    """The transaction that the user has open in this thread."""

    writer: Writer | None = None
    failed = False


class Database:
    """An open index, which hands out snapshots and writers on whichever generation is current."""

    def __init__(
        self,
        path: Path,
        given: dict[str, Any],
        *,
        readonly: bool = False,
        create: bool = True,
        timeout: float | None = None,
    ) -> None:
        self.folder = Folder(path.resolve())
        self.readonly, self.timeout = readonly, timeout
        self._thread = _ThreadState()
        self._closed = False
        if not self.folder.has_index():
            if readonly or not create:
                raise IndexNotFoundError(f"There is no index at {path}.")
            settings = Settings.create(**given).to_dict()
            header = msgpack.packb({"identity": os.urandom(8).hex(), "settings": settings})
            # A folder starts with the oldest format, which serves all of today's settings.
            self.folder.create(lambda first: initialize(first, header), timeout)
        generation = self.folder.open_current()
        self._current: tuple[Generation, Cache] | None = generation, Cache(self.folder.format)
        self.header = _header_of(generation)
        stored = msgpack.unpackb(self.header)
        self.identity: str = stored["identity"]
        self.signer = Signer(Settings.from_dict(stored["settings"]))
        self.signer.settings.require(**given)
        if not readonly:
            self._reveal_last_commit(generation.environment)
            self._remove_leftovers()

    def close(self) -> None:
        self._closed, self._current = True, None
        self.folder.close()

    @property
    def open_writer(self) -> Writer | None:
        """The writer of this thread's `transaction`, if it is in one."""
        writer = self._thread.writer
        return None if writer is None or writer.transaction.environment.inherited else writer

    def snapshot(self) -> Snapshot:
        """The last commit. Close it, with `with`."""
        generation, cache = self._follow()
        return Snapshot(self.signer, Transaction(generation.environment), cache)

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        if (writer := self.open_writer) is not None:
            return work(writer)
        with self.snapshot() as snapshot:
            return work(snapshot)

    def stream(self, work: Callable[[Snapshot], Iterator[Result]]) -> Iterator[Result]:
        """Lazy results from a snapshot that is taken now, and held until they end."""
        if (writer := self.open_writer) is not None:
            # The transaction may change or end before the results are read.
            return iter(list(work(writer)))
        snapshot = self.snapshot()
        results = work(snapshot)

        def until_done() -> Iterator[Result]:
            with snapshot:
                yield from results

        return until_done()

    def write(self, work: Callable[[Writer], Result]) -> Result:
        """Do `work` in one durable transaction, or in the one that this thread has open."""
        if self.open_writer is not None:
            with self.transaction() as writer:
                result = work(writer)
                if writer.transaction.bytes_written > MAX_TRANSACTION_BYTES:
                    raise LimitError(
                        f"A transaction may write at most {MAX_TRANSACTION_BYTES >> 20} MiB."
                    )
                return result
        with self.lock(), self.writer() as writer:
            result = work(writer)
            writer.commit()
        self._pay_for_merges(writer)
        return result

    @contextmanager
    def transaction(self) -> Iterator[Writer]:
        thread = self._thread
        if (writer := self.open_writer) is not None:
            try:
                yield writer
            except BaseException:
                thread.failed = True
                raise
            return
        try:
            with self.lock(), self.writer() as writer:
                thread.writer, thread.failed = writer, False
                yield writer
                if thread.failed:
                    raise UsageError("A write in this transaction failed, so all of it is undone.")
                writer.commit()
        finally:
            thread.writer = None
        self._pay_for_merges(writer)

    def require_writable(self) -> None:
        if self._closed:
            raise UsageError(f"The index {self.folder.path} is closed.")
        if self.readonly:
            raise ReadOnlyError(f"The index {self.folder.path} was opened read-only.")

    def lock(self) -> Hold:
        self.require_writable()
        return self.folder.write_lock.acquire(self.timeout)

    def writer(self) -> Writer:
        """Begin to write. The caller holds the write lock, and commits."""
        generation, cache = self._follow()
        generation.sync_pointer()
        transaction = Transaction(generation.environment, write=True)
        try:
            writer = Writer(self.signer, transaction, cache)
            # A compaction that was killed has left its request for a change log behind.
            if writer.manifest.logs_changes and (hold := self.folder.compact_lock.try_acquire()):
                hold.release()
                writer.stop_change_log()
        except BaseException:
            transaction.close()
            raise
        return writer

    def _pay_for_merges(self, writer: Writer) -> None:
        """Merge for as long as there is credit, letting other writers in between the steps."""
        # The caller's write is durable. A merge that cannot go on now is taken up by a later one.
        while writer.changed and writer.manifest.credit >= merge_policy.SMALLEST_STEP:
            try:
                with self.lock(), self.writer() as writer:
                    merging.advance(writer)
                    writer.commit()
            except (StorageError, LockTimeoutError):
                return

    def _follow(self) -> tuple[Generation, Cache]:
        current = self._current
        if current is None or not current[0].is_current():
            if self._closed:
                raise UsageError(f"The index {self.folder.path} is closed.")
            generation = self.folder.open_current()
            if _header_of(generation) != self.header:
                raise UsageError(f"Another index has replaced {self.folder.path}. Open it anew.")
            current = self._current = generation, Cache(self.folder.format)
        return current

    def _reveal_last_commit(self, environment: Environment) -> None:
        """A writer killed just after its commit leaves that unseen until the next one begins."""
        for _ in range(_TRIES_TO_REVEAL):
            written = environment.last_commit()
            with closing(Transaction(environment)) as transaction:
                if transaction.base >= written:
                    return
            with (
                suppress(StorageError, LockTimeoutError, UsageError),
                self.folder.write_lock.acquire(0.005),
            ):
                Transaction(environment, write=True).close()

    def _remove_leftovers(self) -> None:
        with suppress(StorageError):
            if self.folder.leftovers() and (hold := self.folder.compact_lock.try_acquire()):
                with hold:
                    self.folder.remove_leftovers()


def initialize(environment: Environment, header: bytes) -> None:
    write_spare(environment.folder, header)
    with closing(Transaction(environment, write=True)) as transaction:
        transaction.set_record(SETTINGS_RECORD, header)
        transaction.set_record(MANIFEST_RECORD, Manifest().encode())
        transaction.commit()


def _header_of(generation: Generation) -> bytes:
    with closing(Transaction(generation.environment)) as transaction:
        # Old pages have good checksums too, so only this shows a root that points at one.
        if Manifest.decode(transaction.record(MANIFEST_RECORD)).commits + 1 != transaction.base:
            raise transaction.damage("its manifest is not that of the last commit")
        return transaction.record(SETTINGS_RECORD)
