"""Locks between threads and processes, which the system frees when their holder dies."""

from __future__ import annotations

import fcntl
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neardup_db.errors import LockTimeoutError, UsageError
from neardup_db.store import faults

_POLL = 0.001

_locks: weakref.WeakSet[FileLock] = weakref.WeakSet()
_holders: dict[Path, int] = {}


class FileLock:
    """An exclusive lock on `NAME.lock`, entered through `NAME.queue`.

    A waiter holds the queue, so a busy writer cannot take the lock again ahead of it.
    """

    def __init__(self, index: Path, name: str) -> None:
        self._index = index
        self._paths = (index / f"{name}.queue", index / f"{name}.lock")
        # flock tells descriptors apart, not threads: each contender borrows a pair.
        self._idle: list[tuple[int, int]] = []
        self._descriptors: list[int] = []
        self._held: tuple[int, int] | None = None
        _locks.add(self)

    def acquire(self, timeout: float | None) -> None:
        if _holders.get(self._paths[1]) == threading.get_ident():
            raise UsageError(
                f"This thread is already writing to {self._index}; waiting for it would never end."
            )
        deadline = None if timeout is None else time.monotonic() + timeout
        try:
            pair = self._idle.pop()
        except IndexError:
            with faults.explained(self._index):
                pair = self._open(self._paths[0]), self._open(self._paths[1])
        try:
            if not (_take(pair[0], deadline) and _take(pair[1], deadline)):
                raise LockTimeoutError(
                    f"Another writer held {self._index} for more than {timeout:g} seconds."
                )
            fcntl.flock(pair[0], fcntl.LOCK_UN)
            self._held = pair
            _holders[self._paths[1]] = threading.get_ident()
        except BaseException:
            fcntl.flock(pair[0], fcntl.LOCK_UN)
            fcntl.flock(pair[1], fcntl.LOCK_UN)
            self._idle.append(pair)
            raise

    def release(self) -> None:
        pair, self._held = self._held, None
        if pair is not None:
            del _holders[self._paths[1]]
            fcntl.flock(pair[1], fcntl.LOCK_UN)
            self._idle.append(pair)

    @contextmanager
    def held(self, timeout: float | None) -> Iterator[None]:
        self.acquire(timeout)
        try:
            yield
        finally:
            self.release()

    def try_acquire(self) -> bool:
        try:
            self.acquire(0)
        except (LockTimeoutError, UsageError):
            return False
        return True

    def close(self) -> None:
        """Close the descriptors that no thread is using."""
        while self._idle:
            for descriptor in self._idle.pop():
                self._descriptors.remove(descriptor)
                os.close(descriptor)

    def _open(self, path: Path) -> int:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._descriptors.append(descriptor)
        return descriptor

    def _close_all(self) -> None:
        if self._held is not None:
            _holders.pop(self._paths[1], None)
        self._idle, self._held = [], None
        while self._descriptors:
            os.close(self._descriptors.pop())

    __del__ = _close_all


def _take(descriptor: int, deadline: float | None) -> bool:
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if deadline is None else fcntl.LOCK_NB))
        except BlockingIOError:
            if deadline is not None and time.monotonic() >= deadline:
                return False
            time.sleep(_POLL)
        else:
            return True


def _after_fork_in_child() -> None:
    # A child's copy of a descriptor would keep the lock held after its parent is killed.
    _holders.clear()
    for lock in _locks:
        lock._close_all()


os.register_at_fork(after_in_child=_after_fork_in_child)
