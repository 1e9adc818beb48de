"""Locks between threads and processes, which the system frees when their holder dies."""

from __future__ import annotations

import os
import threading
import time
import weakref
from pathlib import Path

from neardup_db import system
from neardup_db.errors import LockTimeoutError, UsageError
from neardup_db.store import faults

_POLL = 0.001

Pair = tuple[int, int]

_locks: weakref.WeakSet[FileLock] = weakref.WeakSet()
# For each lock that is held in this process: the thread, and its descriptors.
_holders: dict[str, tuple[int, Pair]] = {}


class FileLock:
    """An exclusive lock on `NAME.lock`, entered through `NAME.queue`.

    A waiter holds the queue, so a busy writer cannot take the lock again ahead of it.
    """

    def __init__(self, index: Path, name: str) -> None:
        self._index = index
        self._queue, self._name = str(index / f"{name}.queue"), str(index / f"{name}.lock")
        # A lock tells descriptors apart, not threads: each contender borrows a pair.
        self._idle: list[Pair] = []
        self._descriptors: list[int] = []
        _locks.add(self)

    def acquire(self, timeout: float | None) -> Hold:
        """Wait for the lock. Use the result in a `with`."""
        thread = threading.get_ident()
        if (holder := _holders.get(self._name)) and holder[0] == thread:
            raise UsageError(
                f"This thread is already writing to {self._index}; waiting for it would never end."
            )
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            pair = self._idle.pop()
        except IndexError:
            with faults.explained(self._index):
                pair = self._open(self._queue), self._open(self._name)
        hold = Hold(self, pair)
        try:
            if not (_take(pair[0], deadline) and _take(pair[1], deadline)):
                raise LockTimeoutError(
                    f"Another writer held {self._index} for more than {timeout:g} seconds."
                )
            system.unlock(pair[0])
            _holders[self._name] = thread, pair
        except BaseException:
            system.unlock(pair[0])
            hold.release()
            raise
        return hold

    def try_acquire(self) -> Hold | None:
        try:
            return self.acquire(0)
        except (LockTimeoutError, UsageError):
            return None

    def close(self) -> None:
        """Close the descriptors that no thread is using."""
        while self._idle:
            for descriptor in self._idle.pop():
                self._descriptors.remove(descriptor)
                os.close(descriptor)

    def _open(self, path: str) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._descriptors.append(descriptor)
        return descriptor

    def _close_all(self) -> None:
        descriptors, self._descriptors, self._idle = self._descriptors, [], []
        for descriptor in descriptors:
            os.close(descriptor)

    __del__ = _close_all


class Hold:
    """One turn at a lock. If Ctrl-C cuts its release short, it ends when it is dropped."""

    _pair: Pair | None = None

    def __init__(self, lock: FileLock, pair: Pair) -> None:
        self._lock, self._descriptors, self._pair = lock, lock._descriptors, pair

    def __enter__(self) -> None:
        pass

    def release(self, *exception: object) -> None:
        if (pair := self._pair) is None:
            return
        lock = self._lock
        if (holder := _holders.get(lock._name)) and holder[1] is pair:
            del _holders[lock._name]
        # A fork closes the descriptors, and their numbers may now mean other files.
        if self._descriptors is lock._descriptors:
            system.unlock(pair[1])
            self._pair = None
            lock._idle.append(pair)

    __exit__ = __del__ = release


def _take(descriptor: int, deadline: float | None) -> bool:
    while not system.lock(descriptor, wait=deadline is None):
        if deadline is not None and time.monotonic() >= deadline:
            return False
        time.sleep(_POLL)
    return True


def _after_fork_in_child() -> None:
    # A child's copy of a descriptor would keep the lock held after its parent is killed.
    _holders.clear()
    for lock in _locks:
        lock._close_all()


system.on_fork(after_in_child=_after_fork_in_child)
