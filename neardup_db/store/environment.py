"""The open LMDB files: each is opened once in a process, whatever handles and threads use it."""

from __future__ import annotations

import mmap
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import lmdb

from neardup_db import system
from neardup_db.errors import NearDupError, ReadOnlyError, StorageError
from neardup_db.store import faults
from neardup_db.store.codec.blocks import map_file
from neardup_db.store.recovery import pages

DATA_FILE = "data.mdb"
MAX_READERS = 1022

_LOCK_FILE = "lock.mdb"
_HEADROOM = 1 << 38
_LEAST_HEADROOM = 1 << 20
_SMALLEST_FILE = 3 * 4096
_PATIENCE = 2.0

# Reentrant, since the garbage collector can end a transaction while this is held.
_guard = threading.RLock()
_changed = threading.Condition(_guard)
_shared: dict[tuple[int, int], Environment] = {}


class Environment:
    """One generation's open LMDB file. It closes with the last of its users and transactions."""

    def __init__(self, folder: Path, *, create: bool) -> None:
        self.folder, self.index = folder, folder.parent
        self.inherited = False
        self._users = 1
        self._transactions = 0
        self._wants_reopen = False
        self._draining = False
        self._next_reader_check = 0.0
        self._headroom = _HEADROOM
        self._raw: Any = None
        self.mapped: object = None
        self._open(create=create)
        self._identity = _identity(folder)

    @classmethod
    def share(cls, folder: Path, *, create: bool = False) -> Environment:
        with _guard, faults.explained(folder.parent):
            if not create and not (folder / DATA_FILE).is_file():
                raise faults.damage(folder.parent, f"{folder.name}/{DATA_FILE} is missing")
            environment = None if create else _shared.get(_identity(folder))
            if environment is None:
                environment = cls(folder, create=create)
                _shared[environment._identity] = environment
            else:
                environment._users += 1
            return environment

    def release(self) -> None:
        with _guard:
            self._users -= 1
            self._close_if_unused()

    def begin(self, write: bool) -> Any:
        """Start one of LMDB's transactions, which must be given to `end`."""
        deadline = None
        while True:
            self._admit(write)
            try:
                if write and (now := time.monotonic()) > self._next_reader_check:
                    # A killed reader would keep every later version of every page alive.
                    self._raw.reader_check()
                    self._next_reader_check = now + 0.2
                return self._raw.begin(write=write, buffers=True)
            except BaseException as error:
                self._leave()
                if not isinstance(error, lmdb.Error):
                    raise
                deadline = deadline or time.monotonic() + _PATIENCE
                if time.monotonic() > deadline or not self._recover(error):
                    raise self.explain(error) from error

    def end(self, raw: Any) -> None:
        if not self.inherited:
            # Writers cannot see a reader without a lock, and reuse its pages two commits on.
            overtaken = self._unseen and self.last_commit() - raw.id() >= 2
            raw.abort()
            self._leave()
            if overtaken:
                raise StorageError(
                    f"{self.index} was written to during a read. To read beside a writer, "
                    f"a process needs permission to write {self.folder.name}/{_LOCK_FILE}."
                )

    def last_commit(self) -> int:
        """The number of the newest commit in the file, which readers may not see yet."""
        return int(self._raw.info()["last_txnid"])

    def cover_free_pages(self) -> None:
        """LMDB never writes pages freed in their own transaction; a short file looks truncated."""
        path = self.folder / DATA_FILE
        with suppress(OSError):
            if path.stat().st_size < (used := self.used_bytes()):
                os.truncate(path, used)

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

    def _admit(self, write: bool) -> None:
        with _guard:
            if self._draining:
                _changed.wait_for(lambda: not self._draining, _PATIENCE)
            if self._raw is None or self._wants_reopen or (write and self._is_cramped()):
                self._reopen()
            if write and self._readonly:
                raise ReadOnlyError(f"The files of {self.index} are read-only.")
            self._transactions += 1

    def _leave(self) -> None:
        with _guard:
            self._transactions -= 1
            if self._draining:
                _changed.notify_all()
            self._close_if_unused()

    def _is_cramped(self) -> bool:
        return self._readonly or self._map_size - self.used_bytes() < self._headroom // 2

    def _recover(self, error: Exception) -> bool:
        if isinstance(error, lmdb.ReadersFullError):
            time.sleep(0 if self._raw.reader_check() else 0.005)
            return True
        # Another process outgrew our map, or a failed write left LMDB refusing all work.
        self._wants_reopen = isinstance(error, lmdb.MapResizedError | lmdb.PanicError)
        return self._wants_reopen

    def _reopen(self) -> None:
        """Map the file afresh, if the transactions of this process end soon."""
        self._draining = True
        try:
            patience = _PATIENCE if self._wants_reopen else 0.02
            if _changed.wait_for(lambda: not self._transactions, patience):
                if self._raw is not None:
                    self._raw.close()
                self._raw, self.mapped, self._wants_reopen = None, None, False
                with faults.explained(self.index):
                    self._open(create=False)
        finally:
            self._draining = False
            _changed.notify_all()

    def _open(self, *, create: bool) -> None:
        data, lock = self.folder / DATA_FILE, self.folder / _LOCK_FILE
        size = 0 if create else data.stat().st_size
        if size < _SMALLEST_FILE and not create:
            raise faults.damage(self.index, f"{DATA_FILE} is truncated")
        if not create and (fault := pages.fault_at_open(data)):
            raise faults.damage(self.index, f"in {DATA_FILE}, {fault}")
        may_lock = os.access(lock if lock.exists() else self.folder, os.W_OK)
        self._unseen = not may_lock
        self._readonly = not create and not (may_lock and os.access(data, os.W_OK))
        if may_lock and not lock.exists():
            # LMDB maps this file sparse, and would die of SIGBUS on a full disk.
            _reserve(lock, 192 + 64 * MAX_READERS)
        # Map this much more than the file, leaving twice that for the rest of the program.
        headroom = _HEADROOM
        while headroom > _LEAST_HEADROOM and not system.has_address_space(size + 3 * headroom):
            headroom //= 2
        self._headroom = headroom
        self._map_size = (size + self._headroom) // mmap.PAGESIZE * mmap.PAGESIZE
        self._raw = lmdb.open(
            str(self.folder),
            map_size=self._map_size,
            readonly=self._readonly,
            lock=may_lock,
            create=False,
            mode=0o666,
            max_readers=MAX_READERS,
            # A spare keeps its reader slot, which a forked child would free under the parent.
            max_spare_txns=0,
            lib_version=0,
        )
        self._page_size = int(self._raw.stat()["psize"])
        # Where addresses are short, the program needs them more than searches do.
        if self._headroom == _HEADROOM:
            # Reading ahead warms a cold file many times faster, but thrashes if it cannot stay.
            readahead = size < system.memory_size()
            with data.open("rb", buffering=0) as file:
                self.mapped = map_file(file.fileno(), self._map_size, self._page_size, readahead)

    def _close_if_unused(self) -> None:
        if not (self._users or self._transactions or self.inherited):
            _shared.pop(self._identity, None)
            raw, self._raw, self.mapped = self._raw, None, None
            if raw is not None:
                raw.close()

    def _disown(self) -> None:
        """Leave the parent's file alone, in a forked child."""
        self.inherited, self.mapped = True, None
        if self._raw is None:
            return
        if not self._transactions:
            self._raw.close()
            return
        # Closing would end the parent's transactions through the shared lock file. So it stays
        # open for good, and py-lmdb's refusal of a second open is made to ignore the parent's.
        import ctypes

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._raw))
        _allow_second_open(self.folder)


def _identity(folder: Path) -> tuple[int, int]:
    status = (folder / DATA_FILE).stat()
    return status.st_dev, status.st_ino


def _reserve(path: Path, size: int) -> None:
    """Create a file of real zeros, unless another process gets there first."""
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_bytes(bytes(size))
        # Where there are no hard links, LMDB makes the file itself.
        with suppress(OSError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _allow_second_open(folder: Path) -> None:
    registry: Any = sys.modules["lmdb._envid"]
    keys_of, pid = registry.env_keys, os.getpid()
    inherited = keys_of(folder, True)
    registry.env_keys = lambda *place: tuple(
        (pid, key) if key in inherited else key for key in keys_of(*place)
    )


def _after_fork_in_child() -> None:
    global _guard, _changed
    _guard = threading.RLock()
    _changed = threading.Condition(_guard)
    for environment in _shared.values():
        environment._disown()
    _shared.clear()


system.on_fork(
    before=lambda: _guard.acquire(),
    after_in_parent=lambda: _guard.release(),
    after_in_child=_after_fork_in_child,
)
