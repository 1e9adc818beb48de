"""The open LMDB files: each is opened once in a process, whatever handles and threads use it."""

from __future__ import annotations

import mmap
import os
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import lmdb

from neardup_db import system
from neardup_db.errors import NearDupError, ReadOnlyError, StorageError
from neardup_db.store import faults, lock_file, second_open
from neardup_db.store.codec.blocks import map_file
from neardup_db.store.data_file import DataFile
from neardup_db.store.recovery import pages

DATA_FILE = "data.mdb"
MAX_READERS = 1022

_LOCK_FILE = "lock.mdb"
# How much more than the file is mapped.
_HEADROOM = 1 << 38
# The whole address space would hold only a few hundred such maps.
_FEW_FILES, _HEADROOM_AMONG_MANY = 32, 1 << 31
_SMALLEST_FILE = 3 * 4096
_PATIENCE = 2.0

# Held while a file opens or closes, and over a fork.
_guard = threading.RLock()
_shared: weakref.WeakValueDictionary[tuple[int, int], Environment] = weakref.WeakValueDictionary()


class Environment:
    """One generation's open LMDB file. It closes with the last of its users and transactions.

    Those are known by weak references, not by counts, which an interrupt could leave wrong.
    """

    _uses_semaphores: bool | None = None

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.folder = folder
        self.inherited = False
        self._users: set[object] = set()
        # Whether each is still open. One that has ended keeps its reader slot until it is freed.
        self._transactions: dict[object, bool] = {}
        self._last_write: tuple[int, weakref.ref[Any]] | None = None
        self._admission = threading.RLock()
        self._wants_reopen = False
        self._next_reader_check = 0.0
        # First, so that it is freed first: that drops the process's locks on the lock file.
        self._semaphore: lock_file.Semaphore | None = None
        self._raw: Any = None
        self.mapped: object = None
        self.identity = (0, 0)
        self._open(create=create)

    @property
    def index(self) -> Path:
        return self.folder.parent

    @classmethod
    def share(cls, folder: Path, *, create: bool = False, user: object = None) -> Environment:
        """The file, open for as long as `user` lives, or without one, until `release`."""
        with _guard, faults.explained(folder.parent):
            if not create and not (folder / DATA_FILE).is_file():
                raise faults.damage(folder.parent, f"{folder.name}/{DATA_FILE} is missing")
            environment = None if create else _shared.get(system.identity_of(folder / DATA_FILE))
            if environment is None:
                environment = cls(folder, create=create)
            users, environment.folder = environment._users, folder
            if environment._raw is None:
                environment._open(create=False)
            users.add(None if user is None else weakref.ref(user, users.discard))
            return environment

    def release(self) -> None:
        self._users.discard(None)
        self.close_if_unused()

    def close_if_unused(self) -> None:
        """It would close when it is dropped, but a traceback can put that off."""
        with _guard:
            if not (self._users or self._is_busy() or self.inherited):
                self._close()
                vars(self).pop("file", None)
                if _shared.get(self.identity) is self:
                    del _shared[self.identity]

    def begin(self, write: bool) -> Any:
        """Start one of LMDB's transactions, which is to be given to `end`, or dropped."""
        deadline, raw, transactions, ticket = None, None, self._transactions, object()
        while True:
            try:
                with self._admission:
                    if self._raw is None or self._wants_reopen or (write and self._is_cramped()):
                        self._reopen()
                    transactions[ticket] = True
                if write:
                    self._prepare_to_write()
                raw = self._raw.begin(write=write, buffers=True)
                transactions[weakref.ref(raw, transactions.pop)] = True
                if write:
                    self._last_write = threading.get_ident(), weakref.ref(raw)
                del transactions[ticket]
                return raw
            except BaseException as error:
                raw = None
                transactions.pop(ticket, None)
                if not isinstance(error, lmdb.Error):
                    raise
                deadline = deadline or time.monotonic() + _PATIENCE
                if time.monotonic() > deadline or not self._recover(error):
                    raise self.explain(error) from error

    def end(self, raw: Any) -> None:
        """If an interrupt stops this, it can be called again."""
        if self.inherited or not self._transactions[key := weakref.ref(raw)]:
            return
        overtaken = False
        if self._unseen:
            # Writers cannot see a reader without a lock, and reuse its pages two commits on.
            with suppress(lmdb.Error):
                overtaken = self.last_commit() - raw.id() >= 2
        raw.abort()
        self._transactions[key] = False
        if not self._users:
            self.close_if_unused()
        if overtaken:
            raise StorageError(
                f"{self.index} was written to during a read. To read beside a writer, "
                f"a process needs permission to write {self.folder.name}/{_LOCK_FILE}."
            )

    def end_write(self) -> None:
        """End this thread's write transaction, if any, however far its making got."""
        last = self._last_write
        if last and last[0] == threading.get_ident() and (raw := last[1]()) is not None:
            self.end(raw)

    def last_commit(self) -> int:
        """The number of the newest commit in the file, which readers may not see yet."""
        return int(self._raw.info()["last_txnid"])

    def cover_free_pages(self) -> None:
        """LMDB never writes pages freed in their own transaction; a short file looks truncated."""
        if self.file.size >= (used := self.used_bytes()):
            return
        path = self.folder / DATA_FILE
        with suppress(OSError):
            if path.stat().st_size < used:
                with path.open("r+b") as file:
                    if system.identity_of(file.fileno()) == self.identity:
                        file.truncate(used)

    def used_bytes(self) -> int:
        return int(self._raw.info()["last_pgno"] + 1) * self._page_size

    def free_bytes(self) -> int:
        """The part of the file that holds no current data."""
        tree = self._raw.stat()
        in_use = 2 + tree["branch_pages"] + tree["leaf_pages"] + tree["overflow_pages"]
        return max(0, self.used_bytes() - int(in_use) * self._page_size)

    def explain(self, error: Exception) -> NearDupError:
        explained = faults.explain(error, self.index)
        if isinstance(explained, StorageError):
            pages.mark_failed_commit(self.folder / DATA_FILE)
        return explained

    def _prepare_to_write(self) -> None:
        if self._readonly:
            raise ReadOnlyError(f"The files of {self.index} are read-only.")
        if self._semaphore is not None:
            with faults.explained(self.index):
                self._semaphore.recover(self.last_commit())
        if (now := time.monotonic()) > self._next_reader_check:
            # A killed reader would keep every later version of every page alive.
            self._raw.reader_check()
            self._next_reader_check = now + 0.2

    def _is_busy(self) -> bool:
        return any(self._transactions.copy().values())

    def _is_cramped(self) -> bool:
        return self._readonly or self._map_size - self.file.size < self._headroom // 2

    def _recover(self, error: Exception) -> bool:
        if isinstance(error, lmdb.ReadersFullError):
            time.sleep(0 if self._raw.reader_check() else 0.005)
            return True
        # Another process outgrew our map, or a failed write left LMDB refusing all work.
        self._wants_reopen = isinstance(error, lmdb.MapResizedError | lmdb.PanicError)
        return self._wants_reopen

    def _reopen(self) -> None:
        """Map the file afresh, if the transactions of this process end soon."""
        deadline = time.monotonic() + (_PATIENCE if self._wants_reopen else 0.02)
        while self._is_busy():
            if time.monotonic() > deadline:
                return
            time.sleep(0.001)
        with _guard, faults.explained(self.index):
            self._close()
            self._wants_reopen = False
            self._open(create=False)

    def _open(self, *, create: bool) -> None:
        data, lock = self.folder / DATA_FILE, self.folder / _LOCK_FILE
        size, before = (0, None) if create else (data.stat().st_size, system.identity_of(data))
        if size < _SMALLEST_FILE and not create:
            raise faults.damage(self.index, f"{DATA_FILE} is truncated")
        if not create and (fault := pages.fault_at_open(data)):
            raise faults.damage(self.index, f"in {DATA_FILE}, {fault}")
        may_lock = lock_file.prepare(lock, MAX_READERS)
        self._unseen = not may_lock
        self._readonly = not create and not (may_lock and os.access(data, os.W_OK))
        wanted = _HEADROOM if len(_shared) < _FEW_FILES else _HEADROOM_AMONG_MANY
        self._headroom = headroom = system.room_to_map(size, wanted)
        self._map_size = (size + self._headroom) // mmap.PAGESIZE * mmap.PAGESIZE
        if may_lock and Environment._uses_semaphores is None:
            with self._open_lmdb():
                Environment._uses_semaphores = lock_file.names_semaphores(lock)
        raw = None
        try:
            raw = self._open_lmdb()
            self._page_size = int(raw.stat()["psize"])
            with data.open("rb", buffering=0) as file:
                identity = system.identity_of(file.fileno())
                if self.identity not in (identity, (0, 0)) or before not in (identity, None):
                    raise faults.moved(self.index)
                if not hasattr(self, "file"):
                    self.file = DataFile(data)
                # Where addresses are short, the program needs them more than searches do.
                if headroom == wanted:
                    # Reading ahead warms a cold file faster, but thrashes if it cannot stay.
                    ahead = size < system.memory_size()
                    self.mapped = map_file(file.fileno(), self._map_size, self._page_size, ahead)
            self._files = [identity, *([system.identity_of(lock)] if may_lock else [])]
            self.identity, _shared[identity] = identity, self
            self._raw = raw
        except BaseException:
            # The traceback would keep the file open, and so from being opened again.
            self._semaphore = self.mapped = raw = None
            raise

    def _open_lmdb(self) -> Any:
        deadline = time.monotonic() + _PATIENCE
        while True:
            if Environment._uses_semaphores and not self._unseen:
                self._semaphore = lock_file.Semaphore(self.folder / _LOCK_FILE)
            try:
                return lmdb.open(
                    str(self.folder),
                    map_size=self._map_size,
                    readonly=self._readonly,
                    lock=not self._unseen,
                    create=False,
                    mode=0o666,
                    max_readers=MAX_READERS,
                    # A spare keeps its reader slot, which a forked child would free.
                    max_spare_txns=0,
                    lib_version=0,
                )
            except lmdb.Error as error:
                # Another thread has dropped this file's last environment, which is still closing.
                if "already open" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.001)

    def _close(self) -> None:
        self.mapped = self._semaphore = None
        try:
            if self._raw is not None:
                self._raw.close()
        finally:
            self._raw = None

    def _disown(self) -> None:
        """Leave the parent's file alone, in a forked child."""
        self.inherited, self.mapped = True, None
        if self._transactions and self._raw is not None:
            # Closing would end the parent's transactions through the shared lock file.
            second_open.allow(self._files, keep=(self._raw, self._semaphore))
        else:
            self._close()


def _after_fork_in_child() -> None:
    global _guard
    _guard = threading.RLock()
    for environment in _shared.values():
        environment._disown()
    _shared.clear()


system.on_fork(
    before=lambda: _guard.acquire(),
    after_in_parent=lambda: _guard.release(),
    after_in_child=_after_fork_in_child,
)
