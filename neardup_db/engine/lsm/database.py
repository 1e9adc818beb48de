"""The engine's handle on an open index."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgpack

from neardup_db.engine.format.manifest import MANIFEST_RECORD, SETTINGS_RECORD, Manifest
from neardup_db.engine.lsm import merge_policy, merging
from neardup_db.engine.lsm.group import Errand, do_in_turn
from neardup_db.engine.lsm.snapshot import Cache, Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.lsm.writes import ThreadState, UserTransaction, Write
from neardup_db.errors import (
    IndexNotFoundError,
    LockTimeoutError,
    NearDupError,
    ReadOnlyError,
    StorageError,
    UsageError,
)
from neardup_db.scopes import Closing, scoped
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.store.environment import Environment
from neardup_db.store.folder import Folder, write_spare
from neardup_db.store.generation import Generation
from neardup_db.store.locks import Hold
from neardup_db.store.transaction import Transaction

MAX_TRANSACTION_BYTES = 512 << 20
_TRIES_TO_REVEAL = 20

Result = TypeVar("Result")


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
        self.thread = ThreadState()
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
        self._address = str(self.folder.path), self.header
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
        self.folder.write_lock.close()
        self._let_go()

    @property
    def open_writer(self) -> Writer | None:
        """The writer of this thread's `transaction`, if it is in one."""
        write = self.thread.open_write()
        return None if write is None else write.whole_writer()

    @scoped
    def snapshot(self) -> Iterator[Snapshot]:
        """The last commit, for a `with`."""
        generation, cache = self._follow()
        with Closing(Transaction, generation.environment) as transaction:
            yield Snapshot(self.signer, transaction, cache)

    def read(self, work: Callable[[Snapshot], Result]) -> Result:
        if self.thread.write is not None and (writer := self.open_writer) is not None:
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

        def until_done() -> Generator[Any, None, None]:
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

    def write(self, work: Callable[[Writer], Result], *, shared: bool = False) -> Result:
        """Do `work` in one durable transaction, or in the one that this thread has open.

        If `shared`, the transaction may hold other threads' writes. Then `work` may run on another
        thread, and once more if that transaction is undone.
        """
        if (write := self.thread.open_write()) is not None:
            return write.join(work, MAX_TRANSACTION_BYTES)
        if shared:
            self._write_with_others(errand := Errand(work, self._address))
            if errand.receipt:
                result: Result = errand.result
                return result
        with self.lock() as hold:
            write = self.begin(hold)
            result = work(write.writer)
            write.commit()
        self.pay_for_merges(write.writer)
        return result

    def transaction(self) -> UserTransaction:
        return UserTransaction(self)

    def require_writable(self) -> None:
        if self._closed:
            raise UsageError(f"The index {self.folder.path} is closed.")
        if self.readonly:
            raise ReadOnlyError(f"The index {self.folder.path} was opened read-only.")

    def lock(self, errand: Errand | None = None) -> Hold:
        self.require_writable()
        return self.folder.write_lock.acquire(self.timeout, errand)

    def begin(self, hold: Hold) -> Write:
        """Begin to write, with the write lock held."""
        generation, cache = self._follow(to_write=True)
        self.folder.write_lock.require_in_place()
        generation.sync_pointer()
        hold.before_release = generation.environment.end_write
        writer = Writer(self.signer, Transaction(generation.environment, write=True), cache)
        # A compaction that was killed has left its request for a change log behind.
        if writer.manifest.logs_changes and self.folder.compact_lock.is_free():
            writer.stop_change_log()
        return Write(hold, generation, writer)

    def pay_for_merges(self, writer: Writer) -> None:
        """Merge for as long as there is credit, letting other writers in between the steps."""
        # The caller's write is durable. A merge that cannot go on now is taken up by a later one.
        while writer.changed and writer.manifest.credit >= merge_policy.SMALLEST_STEP:
            try:
                with self.lock() as hold:
                    write = self.begin(hold)
                    merging.advance(writer := write.writer)
                    write.commit()
            except (StorageError, LockTimeoutError, UsageError, IndexNotFoundError):
                return

    def _write_with_others(self, own: Errand) -> None:
        """If this returns with no receipt, the write was undone, perhaps by another's fault."""
        with self.lock(own) as hold:
            if not hold.is_held:
                return
            write = self.begin(hold)
            errands = [own, *hold.take_errands(own.goes_with)]
            receipt = write.writer.transaction.receipt
            try:
                results = do_in_turn(write.writer, [errand.work for errand in errands])
                for errand, result in zip(errands, results, strict=True):
                    errand.result, errand.receipt = result, receipt
                write.commit()
            except NearDupError:
                if receipt or len(errands) == 1:
                    raise
                return
            # Writes that change nothing need no commit.
            receipt.append(None)
        self.pay_for_merges(write.writer)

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
