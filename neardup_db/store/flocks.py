"""The two files by which processes take turns at a lock."""

import weakref
from io import FileIO

from neardup_db import system


class _File(FileIO):
    # Closing it by dropping it is intended, so that gives no warning.
    __del__ = FileIO.close


class Flocks:
    """A lock's queue and its own file, open. They close with the last reference."""

    def __init__(self, queue: str, path: str) -> None:
        self._files: list[_File] = []
        _open.add(weakref.ref(self, _open.discard))
        self._files += map(_File, (queue, path), "aa")
        self.queue, self.lock = map(_File.fileno, self._files)
        self.identity = system.identity_of(self.lock)

    @property
    def are_open(self) -> bool:
        return not self._files[0].closed

    def close(self) -> None:
        for file in self._files:
            file.close()


# Unlike a WeakSet, this runs no Python code as a member goes, where an interrupt would be lost.
_open: set[weakref.ref[Flocks]] = set()


def _after_fork_in_child() -> None:
    """A child's copies would share the parent's locks, and keep them if that is killed."""
    for reference in _open.copy():
        if (flocks := reference()) is not None:
            flocks.close()


system.on_fork(after_in_child=_after_fork_in_child)
