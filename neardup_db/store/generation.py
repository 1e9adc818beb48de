"""A handle's hold on one generation, which knows when the folder has moved on from it."""

import mmap
import os
from io import FileIO
from pathlib import Path

from neardup_db.store import faults
from neardup_db.store.environment import DATA_FILE, Environment
from neardup_db.system import identity_of, sync_path


class Generation:
    """The generation that the pointer named when it was read."""

    def __init__(self, folder: Path, pointer: FileIO, read: os.stat_result) -> None:
        self._folder, self._pointer, self._data = folder, pointer.name, str(folder / DATA_FILE)
        # A copy over the pointer keeps its inode, and changes its time.
        self._version = read.st_ino, read.st_mtime_ns
        self._synced = False
        # While the pointer is mapped its inode is not reused, so `is_current` cannot be fooled.
        self._pin = mmap.mmap(pointer.fileno(), 0, access=mmap.ACCESS_READ)
        self.environment = Environment.share(folder, user=self)

    def is_current(self, *, to_write: bool = False) -> bool:
        """A writer also makes sure that the data file itself has not been replaced."""
        environment = self.environment
        try:
            pointer = os.stat(self._pointer)  # noqa: PTH116
            if (pointer.st_ino, pointer.st_mtime_ns) != self._version or environment.inherited:
                return False
            if to_write and identity_of(self._data) != environment.identity:
                return False
        except OSError:
            return False
        # The folder may have been opened under another name, and moved back.
        environment.folder = self._folder
        return True

    def sync_pointer(self) -> None:
        """Before the first write: whoever switched to this generation may have died too soon."""
        if not self._synced:
            index = self._folder.parent
            with faults.explained(index):
                sync_path(index)
            self._synced = True
