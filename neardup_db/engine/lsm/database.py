"""The engine's handle on an open index."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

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
from neardup_db.scopes import Closing, Scope, scoped
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.store import faults
from neardup_db.store.environment import Environment
from neardup_db.store.folder import Folder, Generation, write_spare
from neardup_db.store.locks import Hold
from neardup_db.store.transaction import Transaction

MAX_TRANSACTION_BYTES = 512 << 20
_TRIES_TO_REVEAL = 20
_UNDONE = "A write in this transaction failed, so all of it is undone."

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(slots=True)
class _Write:
    """A write under way. It is over when its hold on the write lock is."""

    hold: Hold
    generation: Generation
    writer: Writer
    # The inner blocks and calls that began and did not end well. Any one undoes the whole.
    unfinished: int = 0
    # A call was stopped halfway, so the writer is not fit even to be read.
    torn: bool = False


class _ThreadState(threading.local):
    """The transaction that the user has open in this thread, or had last."""

    write: _Write | None = None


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
            settings = Settings.create(**given).to_header()
            header = msgpack.packb({"identity": os.urandom(8).hex(), **settings})
            # A folder starts with the oldest format, which serves all of today's settings.
            self.folder.create(lambda first: initialize(first, header), timeout)
        generation = self.folder.open_current()
        self._current: tuple[Generation, Cache] | None = generation, Cache(self.folder.format)
        self.header = _header_of(generation)
        stored = msgpack.unpackb(self.header)
        self.identity: str = stored["identity"]
        # These are the settings at creation. A snapshot's signer has the configured ones.
        self.signer = Signer(Settings.from_header(stored))
        if not readonly:
            self._reveal_last_commit(generation.environment)
        if given:
            self.read(lambda snapshot: snapshot.signer.settings).require(**given)
        if not readonly:
            self._remove_leftovers()

    def close(self) -> None:
        self._closed = True
        self._let_go()

    @property
    def open_writer(self) -> Writer | None:
        """The writer of this thread's `transaction`, if it is in one."""
        write = self._open_write()
        if write is not None and write.torn:
            raise UsageError(_UNDONE)
        return None if write is None else write.writer

    @scoped
    def snapshot(self) -> Iterator[Snapshot]:
        """The last commit, for a `with`."""
        generation, cache = self._follow()
        with Closing(Transaction, generation.environment) as transaction:
            yield Snapshot(self.signer, transaction, cache)

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        if self._thread.write is not None and (writer := self.open_writer) is not None:
            return work(writer)
        generation, cache = self._follow()
        # As safe as a scope, and cheaper.
        transaction = Transaction(generation.environment)
        try:
            result = work(Snapshot(self.signer, transaction, cache))
            transaction.close()
        except BaseException:
            transaction.close()
            raise
        return result

    def stream(self, work: Callable[[Snapshot], Iterator[Result]]) -> Iterator[Result]:
        """Lazy results from a snapshot that is taken now, and held until they end."""
        if (writer := self.open_writer) is not None:
            # The transaction may change or end before the results are read.
            return iter(list(work(writer)))

        def until_done() -> Generator[Any]:
            with self.snapshot() as snapshot:
                results = work(snapshot)
                yield None
                yield from results

        lazy = until_done()
        try:
            next(lazy)
        except BaseException:
            lazy.close()
            raise
        return lazy

    def write(self, work: Callable[[Writer], Result]) -> Result:
        """Do `work` in one durable transaction, or in the one that this thread has open."""
        if (write := self._open_write()) is not None:
            return _join(write, work)
        with self.lock() as hold:
            write = self._begin(hold)
            result = work(write.writer)
            self._commit(write)
        self._pay_for_merges(write.writer)
        return result

    def transaction(self) -> UserTransaction:
        return UserTransaction(self)

    def require_writable(self) -> None:
        if self._closed:
            raise UsageError(f"The index {self.folder.path} is closed.")
        if self.readonly:
            raise ReadOnlyError(f"The index {self.folder.path} was opened read-only.")

    def lock(self) -> Hold:
        self.require_writable()
        return self.folder.write_lock.acquire(self.timeout)

    def _open_write(self) -> _Write | None:
        if (write := self._thread.write) is not None and not write.hold.is_held:
            write = self._thread.write = None
        return write

    def _begin(self, hold: Hold) -> _Write:
        """Begin a write, which is undone with `hold` unless it is committed first."""
        generation, cache = self._follow(to_write=True)
        self.folder.write_lock.require_in_place()
        generation.sync_pointer()
        transaction = Transaction(generation.environment, write=True)
        hold.before_release = transaction.close
        writer = Writer(self.signer, transaction, cache)
        # A compaction that was killed has left its request for a change log behind.
        if writer.manifest.logs_changes and self.folder.compact_lock.is_free():
            writer.stop_change_log()
        return _Write(hold, generation, writer)

    def _commit(self, write: _Write) -> None:
        if not write.generation.is_current(to_write=True):
            raise faults.moved(self.folder.path)
        self.folder.write_lock.require_in_place()
        write.writer.commit()

    def _pay_for_merges(self, writer: Writer) -> None:
        """Merge for as long as there is credit, letting other writers in between the steps."""
        # The caller's write is durable. A merge that cannot go on now is taken up by a later one.
        while writer.changed and writer.manifest.credit >= merge_policy.SMALLEST_STEP:
            try:
                with self.lock() as hold:
                    write = self._begin(hold)
                    merging.advance(writer := write.writer)
                    self._commit(write)
            except (StorageError, LockTimeoutError, UsageError, IndexNotFoundError):
                return

    def _follow(self, *, to_write: bool = False) -> tuple[Generation, Cache]:
        current = self._current
        if current is None or not current[0].is_current(to_write=to_write) or self._closed:
            del current
            self._let_go()
            if self._closed:
                raise UsageError(f"The index {self.folder.path} is closed.")
            generation = self.folder.open_current()
            if _header_of(generation) != self.header:
                raise UsageError(f"Another index has replaced {self.folder.path}. Open it anew.")
            current = self._current = generation, Cache(self.folder.format)
        return current

    def _let_go(self) -> None:
        if (current := self._current) is not None:
            environment, self._current = current[0].environment, None
            del current
            environment.close_if_unused()

    def _reveal_last_commit(self, environment: Environment) -> None:
        """A writer killed just after its commit leaves that unseen until the next one begins."""
        for _ in range(_TRIES_TO_REVEAL):
            written = environment.last_commit()
            with Closing(Transaction, environment) as transaction:
                if transaction.base >= written:
                    return
            with (
                suppress(StorageError, LockTimeoutError, UsageError),
                self.folder.write_lock.acquire(0.005),
                Closing(Transaction, environment, write=True),
            ):
                pass

    def _remove_leftovers(self) -> None:
        with suppress(StorageError, LockTimeoutError, UsageError):
            if self.folder.leftovers():
                with self.folder.compact_lock.acquire(0):
                    self.folder.remove_leftovers()


class UserTransaction(Scope[None]):
    """The block of `Index.transaction`. One inside another is a part of the outer."""

    _hold: Hold | None = None
    _write: _Write | None = None

    def __init__(self, database: Database) -> None:
        self._database = database

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """As a decorator, it makes each call a transaction."""

        @wraps(function)
        def whole(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            with self._database.transaction():
                return function(*arguments, **options)

        return whole

    def begin(self) -> None:
        database = self._database
        if (outer := database._open_write()) is not None:
            outer.unfinished += 1
            self._write = outer
            return
        self._hold = hold = database.lock()
        hold.end_with(self.owner)
        self._write = database._thread.write = database._begin(hold.__enter__())

    def finish(self, error: BaseException | None) -> None:
        if error is not None or (write := self._write) is None:
            return
        if self._hold is None:
            write.unfinished -= 1
            return
        if write.unfinished:
            raise UsageError(_UNDONE)
        if not write.hold.is_held:
            raise UsageError("This transaction was begun before a fork.")
        self._database._commit(write)
        self.release()
        self._database._pay_for_merges(write.writer)

    def release(self) -> None:
        if self._hold is not None:
            self._hold.end()
            self._database._open_write()
        self._hold = self._write = None


def _join(write: _Write, work: Callable[[Writer], Result]) -> Result:
    """Do `work` as a part of the user's transaction."""
    if write.torn:
        raise UsageError(_UNDONE)
    write.unfinished += 1
    try:
        result = work(write.writer)
    except BaseException:
        write.torn = True
        raise
    if write.writer.transaction.bytes_written > MAX_TRANSACTION_BYTES:
        raise LimitError(f"A transaction may write at most {MAX_TRANSACTION_BYTES >> 20} MiB.")
    write.unfinished -= 1
    return result


def initialize(environment: Environment, header: bytes) -> None:
    write_spare(environment.folder, header)
    with Closing(Transaction, environment, write=True) as transaction:
        transaction.set_record(SETTINGS_RECORD, header)
        transaction.set_record(MANIFEST_RECORD, Manifest().encode())
        transaction.commit()


def _header_of(generation: Generation) -> bytes:
    with Closing(Transaction, generation.environment) as transaction:
        # Old pages have good checksums too, so only this shows a root that points at one.
        if Manifest.decode(transaction.record(MANIFEST_RECORD)).commits + 1 != transaction.base:
            raise transaction.damage("its manifest is not that of the last commit")
        return transaction.record(SETTINGS_RECORD)
