"""LMDB's lock file: the table of readers, and the locks or their names.

Where the locks are POSIX semaphores, as on macOS, a killed writer leaves its own taken. Elsewhere
they are robust mutexes, and LMDB itself does what `Semaphore.recover` does.
"""

import mmap
import os
import re
from contextlib import suppress
from pathlib import Path

from neardup_db import system

# The start of the lock file: the readers' semaphore, the commit that is shown, the writers' one.
_HEADER = re.compile(rb".{8}/MDBr.{51}(/MDBw[^\0]+)", re.DOTALL)
_HEADER_SIZE = 128
_SHOWN_COMMIT = slice(40, 48)


def prepare(path: Path, readers: int) -> bool:
    """Whether this process may write the file. If so, it exists afterwards."""
    may_lock = os.access(path if path.exists() else path.parent, os.W_OK)
    if may_lock and not path.exists():
        _reserve(path, readers)
    return may_lock


def _reserve(path: Path, readers: int) -> None:
    """Create a file of real zeros, unless another process gets there first.

    LMDB maps this file sparse, and would die of SIGBUS on a full disk.
    """
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_bytes(bytes(_HEADER_SIZE + 64 * (readers + 1)))
        # Where there are no hard links, LMDB makes the file itself.
        with suppress(OSError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def names_semaphores(lock_file: Path) -> bool:
    """Reading the file drops this process's locks on it, so its environment must close next."""
    with lock_file.open("rb") as file:
        return bool(_HEADER.match(file.read(_HEADER_SIZE)))


class Semaphore:
    """The writers' semaphore. This must be made before LMDB opens the file, and last as long."""

    def __init__(self, lock_file: Path) -> None:
        with lock_file.open("r+b") as file:
            self._header = mmap.mmap(file.fileno(), _HEADER_SIZE)

    def recover(self, last_commit: int) -> None:
        """Free it. The caller holds the index's write lock, so whoever took it is dead."""

        def show_last_commit() -> None:
            # The writer may have died between its commit and the news of it.
            memoryview(self._header)[_SHOWN_COMMIT].cast("Q")[0] = last_commit

        if names := _HEADER.match(self._header[:]):
            system.reset_semaphore(names[1], show_last_commit)
