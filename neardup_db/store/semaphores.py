"""LMDB's write lock where it is a POSIX semaphore, as on macOS, which a killed writer leaves taken.

Elsewhere it is a robust mutex, and LMDB itself does what `Semaphore.recover` does.
"""

import mmap
import re
from pathlib import Path

from neardup_db import system

# The start of the lock file: the readers' semaphore, the commit that is shown, the writers' one.
_HEADER = re.compile(rb".{8}/MDBr.{51}(/MDBw[^\0]+)", re.DOTALL)
_HEADER_SIZE = 128
_SHOWN_COMMIT = slice(40, 48)


def are_named_in(lock_file: Path) -> bool:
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
