"""Locks between threads and processes, which the system frees when their holder dies.

The threads of a process wait in line, and only the first has files open. It locks `NAME.queue` and
then `NAME.lock`, so a busy writer cannot take the lock again ahead of a waiting process. While it
waits it keeps touching the queue, and a queue that nobody touches is passed by: its holder has
been stopped.

A waiting thread may leave an errand. If a thread ahead takes that along, it needs no turn itself.
"""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from neardup_db import system
from neardup_db.errors import LockTimeoutError, UsageError
from neardup_db.scopes import Scope
from neardup_db.store import faults
from neardup_db.store.flocks import Flocks

# All in seconds.
_LONG_WAIT = 2.0
_BETWEEN_REPORTS = 60.0
_SHORTEST_POLL, _LONGEST_POLL = 0.0001, 0.002
_BETWEEN_TOUCHES, _UNTOUCHED = 0.01, 0.1

_ACTIVITIES = {"write": "writing to", "compact": "compacting or repairing"}


class _Line(list["Hold"]):
    """The threads that want a lock, in the order of their coming. The first has its turn."""

    def __init__(self) -> None:
        #: At least those in the line, so that a newcomer need not search it for itself.
        self.threads: set[int] = set()


# By the folder's identity and the lock's name, so that all handles on one folder share a line.
_lines: weakref.WeakValueDictionary[object, _Line] = weakref.WeakValueDictionary()


class FileLock:
    """An exclusive lock on a folder. Its files may be replaced, so each use looks at the path.

    The one lock of a process that last served an errand keeps its files open for the next.
    """

    _keeper: ClassVar[Callable[[], FileLock | None]] = staticmethod(lambda: None)

    def __init__(self, index: Path, name: str) -> None:
        self.index, self.name = index, name
        self.queue, self.path = str(index / f"{name}.queue"), str(index / f"{name}.lock")
        self._line: tuple[object, _Line] = None, _Line()
        self._next_report = 0.0
        self._kept: list[Flocks] = []
        self._may_keep = True
        # The identity of the file that each thread has locked.
        self.locked: dict[int, tuple[int, int]] = {}

    def acquire(self, timeout: float | None, errand: object = None) -> Hold:
        """For a `with`, which waits for the lock, or until another thread has had the errand."""
        return Hold(self, timeout, errand)

    def is_free(self) -> bool:
        try:
            with self.acquire(0):
                return True
        except (LockTimeoutError, UsageError):
            return False

    def is_in_place(self) -> bool:
        """False if this thread holds a lock that no longer guards what is at the folder's path."""
        locked = self.locked.get(threading.get_ident())
        return locked is None or self.is_at_path(locked)

    def is_at_path(self, identity: tuple[int, int]) -> bool:
        try:
            return identity == system.identity_of(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def require_in_place(self) -> None:
        if not self.is_in_place():
            raise faults.moved(self.index)

    def close(self) -> None:
        """Keep no file open from now on, but for a hold."""
        self._may_keep = False
        self._kept.clear()

    def keep(self, flocks: Flocks) -> None:
        if (keeper := FileLock._keeper()) is not self:
            if keeper is not None:
                keeper._kept.clear()
            FileLock._keeper = weakref.ref(self)
        self._kept[:] = [flocks]
        if not self._may_keep:
            self._kept.clear()

    def drop_kept(self) -> None:
        self._kept.clear()

    def take_kept(self) -> Flocks | None:
        try:
            flocks = self._kept.pop()
        except IndexError:
            return None
        return flocks if flocks.are_open else None

    def likely_line(self) -> _Line:
        """`line`, with no look at the folder unless the last one may be held up for long."""
        key, line = self._line
        for first in line[:1]:
            if first.errand is None:
                return self.line()
        return self.line() if key is None else line

    def line(self) -> _Line:
        key, cached = (system.identity_of(self.index), self.name), self._line
        if cached[0] != key:
            cached = self._line = key, _lines.setdefault(key, _Line())
        return cached[1]

    def report_wait(self, whom: str) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _BETWEEN_REPORTS
            import logging

            logging.getLogger("neardup_db").warning(
                "Waiting for another %s that is %s %s.", whom, _ACTIVITIES[self.name], self.index
            )


class Hold(Scope["Hold"]):
    """One thread's turn at a lock."""

    # Ends what must not outlast the lock. It may be called again.
    before_release: Callable[[], object] | None = None
    _line: _Line | None = None
    _flocks: Flocks | None = None
    _may_have_queue = _is_in_place = False

    def __init__(self, lock: FileLock, timeout: float | None, errand: Any = None) -> None:
        self.lock, self._timeout, self._thread = lock, timeout, threading.get_ident()
        self.errand = errand
        # Who does the errand: a hold ahead, or None for this thread. The first to set it has it.
        self._claim: dict[str, Hold | None] = {}
        # Released by the thread ahead, as it leaves.
        self._call = threading.Lock()
        self._call.acquire()

    @property
    def is_held(self) -> bool:
        if self.owner is None:
            # One interrupt stopped the release, and another its repetition.
            self.end()
        return self._flocks is not None

    def take_errands(self, accepts: Callable[[Any], bool]) -> list[Any]:
        """Those of the threads right behind, which wait until this one has left the line."""
        errands = []
        for other in (self._line or ())[1:]:
            if other.errand is None or not accepts(other.errand):
                break
            if other._claim.setdefault("by", self) is self:
                errands.append(other.errand)
        return errands

    def begin(self) -> Hold:
        lock = self.lock
        deadline = time.monotonic() + (math.inf if self._timeout is None else self._timeout)
        try:
            while True:
                self._wait_for_threads(deadline)
                if self._withdraw_errand() is not None:
                    return self
                if self._wait_for_processes(deadline):
                    return self
                self.release()
        except (FileNotFoundError, NotADirectoryError):
            raise faults.gone(lock.index) from None
        except OSError:
            with faults.explained(lock.index):
                raise

    def release(self) -> None:
        if self.before_release is not None:
            self.before_release()
            self.before_release = None
        if (flocks := self._flocks) is not None:
            self.lock.locked.pop(self._thread, None)
            # Closing is not enough while a child that is being started has a copy.
            if self._may_have_queue:
                system.unlock(flocks.queue)
            system.unlock(flocks.lock)
            self._flocks = None
            if self._is_in_place and self.errand is not None:
                self.lock.keep(flocks)
            else:
                flocks.close()
        if (line := self._line) is not None:
            carrier = self._withdraw_errand()
            if self in line:
                line.remove(self)
                line.threads.discard(self._thread)
            for first in line[:1]:
                first._wake()
            # After an interrupt, the errand must be done or undone before its caller goes on.
            while carrier is not None and carrier in line and carrier.owner is not None:
                time.sleep(_SHORTEST_POLL)
            self._line = None

    def _withdraw_errand(self) -> Hold | None:
        """Let nobody take it from now on. Gives the hold that already has."""
        return self._claim.setdefault("by", None)

    def _wake(self) -> None:
        with suppress(RuntimeError):
            self._call.release()

    def _wait_for_threads(self, deadline: float) -> None:
        line = self.lock.line() if self.errand is None else self.lock.likely_line()
        for other in line[:] if self._thread in line.threads else ():
            if other._thread == self._thread:
                if other.owner is not None:
                    raise UsageError(
                        f"This thread is already writing to {self.lock.index}; "
                        "waiting for it would never end."
                    )
                other.end()
        self._line = line
        line.threads.add(self._thread)
        line.append(self)
        while (first := line[0]) is not self:
            if (patience := min(deadline - time.monotonic(), _LONG_WAIT)) <= 0:
                if self._withdraw_errand() is None:
                    raise self._timed_out()
                patience = _LONG_WAIT
            called = self._call.acquire(timeout=patience)
            # If the first is waiting too, it says for what.
            is_working = first._thread in first.lock.locked
            if not called and patience == _LONG_WAIT and line[0] is first and is_working:
                self.lock.report_wait("thread")

    def _wait_for_processes(self, deadline: float) -> bool:
        """False if the line or the files turn out not to be those of what is at the path now."""
        lock, start, touched = self.lock, time.monotonic(), -math.inf
        if self.errand is None or (flocks := lock.take_kept()) is None:
            lock.drop_kept()
            if self.errand is not None and lock.line() is not self._line:
                return False
            flocks = Flocks(lock.queue, lock.path)
        self._flocks, self._may_have_queue, is_next = flocks, True, False
        while True:
            is_next = is_next or system.lock(flocks.queue, wait=False)
            may_try = is_next or abs(time.time() - os.fstat(flocks.queue).st_mtime) > _UNTOUCHED
            if may_try and system.lock(flocks.lock, wait=False):
                break
            if not lock.is_at_path(flocks.identity):
                return False
            left, now = self._time_left(deadline), time.monotonic()
            if is_next and now - touched > _BETWEEN_TOUCHES:
                os.utime(flocks.queue)
                touched = now
            if now - start > _LONG_WAIT:
                lock.report_wait("process")
            time.sleep(min(max((now - start) / 8, _SHORTEST_POLL), _LONGEST_POLL, left))
        system.unlock(flocks.queue)
        self._may_have_queue, lock.locked[self._thread] = False, flocks.identity
        self._is_in_place = lock.is_at_path(flocks.identity)
        return self._is_in_place

    def _time_left(self, deadline: float) -> float:
        if (left := deadline - time.monotonic()) <= 0:
            raise self._timed_out()
        return left

    def _timed_out(self) -> LockTimeoutError:
        return LockTimeoutError(
            f"Another writer held {self.lock.index} for more than {self._timeout:g} seconds."
        )

    def disown(self) -> None:
        """In a forked child, which has closed its copies of the files."""
        self.lock.locked.clear()
        self._flocks = self._line = None


def _after_fork_in_child() -> None:
    for line in _lines.values():
        while line:
            line.pop().disown()


system.on_fork(after_in_child=_after_fork_in_child)
