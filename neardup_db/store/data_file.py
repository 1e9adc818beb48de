"""The data file of an open environment, read beside LMDB."""

import os
import sys
import weakref
from pathlib import Path

from neardup_db.store.codec.blocks_numpy import TreeShape
from neardup_db.store.recovery import accounts
from neardup_db.store.recovery.pages import META_SIZE, Meta, PageError, PageFile, require_all_pages


class DataFile(PageFile):
    """An open generation's data file, with what this process has learned of it.

    It closes with its last reference.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        # Whether its pages have been accounted for, as far as reading and writing call for.
        self._fit_to_read = self._fit_to_write = False
        #: As the last transaction found it.
        self.size = 0
        self._known: tuple[bytes, Meta, TreeShape] | None = None

    def require_whole(self) -> None:
        """The file never shrinks, and a read of the map past its end would kill the process."""
        if self.size > (size := os.lseek(self._descriptor, 0, os.SEEK_END)):
            raise PageError("the data file has been truncated")
        self.size = size

    def meta_page(self, commit: int, *, locked: bool) -> tuple[bytes, bool]:
        """A commit's meta page, and False if a later commit may have been writing over it."""
        raw = os.pread(self._descriptor, META_SIZE, commit % 2 * self.page_size)
        if locked or ((known := self._known) and known[0] == raw and known[1].commit == commit):
            return raw, True
        other = self.read((commit + 1) % 2 * self.page_size, META_SIZE)
        return raw, int.from_bytes(other[-8:], sys.byteorder) <= commit

    def commit_of(self, commit: int, raw: bytes) -> tuple[Meta, TreeShape]:
        """What that page says, and the main tree as far as the file has it."""
        if (known := self._known) and known[0] == raw and known[1].commit == commit:
            return known[1:]
        meta = self.meta(commit % 2, raw)
        if meta.commit != commit:
            raise PageError("a meta page has the wrong commit number")
        if meta.pages * self.page_size > self.size:
            self.require_whole()
        if meta.pages * self.page_size > self.size:
            require_all_pages(self, meta)
        if not self._fit_to_read:
            accounts.require_fit_to_read(self, meta)
            self._fit_to_read = True
        tree = meta.main.root, meta.main.depth, min(meta.pages, self.size // self.page_size)
        self._known = raw, meta, tree
        return meta, tree

    def require_fit_to_write(self, meta: Meta) -> None:
        if not self._fit_to_write:
            accounts.require_fit_to_write(self, meta)
            self._fit_to_write = True
