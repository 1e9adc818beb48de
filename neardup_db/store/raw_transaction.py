"""One LMDB transaction as checksummed values under keys, in a file that may be damaged."""

from collections.abc import Iterable
from operator import call
from typing import Any

import lmdb
from xxhash import xxh3_64_digest as checksum

from neardup_db.errors import CorruptionError, NearDupError, UsageError
from neardup_db.store import faults
from neardup_db.store.codec.blocks import find_record
from neardup_db.store.environment import Environment
from neardup_db.store.guard import TO_FIND, Guard, GuardedCursor
from neardup_db.store.rows import RECORD_PREFIX

# The codec and the guard report damage as a ValueError.
FAULTS = (lmdb.Error, OSError, ValueError)


class RawTransaction:
    """What a `Transaction` does with LMDB. No page reaches LMDB before a `Guard` has vetted it."""

    _raw: Any = None
    _guarded: GuardedCursor | None = None

    def __init__(self, environment: Environment, *, write: bool = False) -> None:
        self.environment, self._file = environment, environment.file
        self.bytes_written = 0
        #: Empty until the commit is durable, and no longer, wherever an interrupt comes.
        self.receipt: list[None] = []
        self._freed_pages = self._changed = False
        try:
            self._file.require_whole()
            meta_page = self._begin(write)
            self._meta, self._tree = self._file.commit_of(self.base, meta_page)
        except BaseException as error:
            self.close()
            if isinstance(error, FAULTS) and not isinstance(error, NearDupError):
                raise self._explain(error) from error
            raise
        # Dropped at the first change, which the file does not show until the commit.
        self._mapped = environment.mapped

    def commit(self) -> None:
        try:
            # No Python code runs between the commit and its receipt, and so no signal handler.
            self.receipt.extend(map(call, [self._live().commit]))
            if self._freed_pages:
                self.environment.cover_free_pages()
        except (lmdb.Error, OSError) as error:
            raise self.environment.explain(error) from error
        finally:
            self.close()

    def close(self) -> None:
        """If an interrupt stops this, it can be called again."""
        self._guarded = self._mapped = None
        if self._raw is not None:
            self.environment.end(self._raw)
            self._raw = None

    def record(self, name: bytes) -> bytes:
        raw, key = self._live(), RECORD_PREFIX + name
        try:
            if (value := find_record(self._mapped, self._tree, key)) is None:
                self._cursor().guard.vet(key, TO_FIND)
                value = bytes(raw.get(key, b""))
        except FAULTS as error:
            raise self._explain(error) from error
        if checksum(value[8:]) != value[:8]:
            raise self.damage(f"the {name.decode()} record is missing or fails its checksum")
        return value[8:]

    def set_record(self, name: bytes, body: bytes) -> None:
        self._put([(RECORD_PREFIX + name, body)])

    def bytes_in_use(self) -> int:
        """The part of the file that the commit which this began from takes."""
        tree = self._meta.main
        pages = 2 + tree.branches + tree.leaves + tree.overflows
        return min(pages, self._tree[2]) * self._file.page_size

    def damage(self, what: str) -> CorruptionError:
        return faults.damage(self.environment.index, what)

    def _begin(self, write: bool) -> bytes:
        """Give the meta page of the commit that this begins from."""
        unsure: dict[int, bytes] = {}
        while True:
            self._raw = self.environment.begin(write)
            # LMDB's number for the commit that this began from.
            self.base: int = self._raw.id() - write
            # If no later commit can be seen even now, none had begun to write over that page.
            if self.base in unsure:
                return unsure[self.base]
            unsure[self.base], is_sure = self._file.meta_page(self.base, locked=write)
            if is_sure:
                return unsure[self.base]
            self.close()

    def _live(self) -> Any:
        if self._raw is None or self.environment.inherited:
            raise UsageError("This snapshot has ended, or was begun before a fork.")
        return self._raw

    def _cursor(self) -> GuardedCursor:
        if self._guarded is None:
            guard = Guard(self._file, self._meta, self._tree, self.environment.mapped)
            self._guarded = GuardedCursor(self._raw.cursor(), guard)
        return self._guarded

    def _cursor_to_change(self) -> GuardedCursor:
        if not self._changed:
            self._file.require_fit_to_write(self._meta)
            self._mapped, self._changed = None, True
        return self._guarded or self._cursor()

    def _explain(self, error: Exception) -> NearDupError:
        is_damage = isinstance(error, ValueError)
        return self.damage(str(error)) if is_damage else self.environment.explain(error)

    def _put(self, items: list[tuple[bytes, bytes]]) -> None:
        put = self._live().put
        try:
            self.bytes_written += self._cursor_to_change().guard.before_put(items)
            for key, body in items:
                put(key, checksum(body) + body)
        except FAULTS as error:
            raise self._explain(error) from error

    def _delete(self, keys: Iterable[bytes]) -> None:
        delete, self._freed_pages = self._live().delete, True
        try:
            before_delete = self._cursor_to_change().guard.before_delete
            for key in keys:
                before_delete(key)
                if not delete(key):
                    raise ValueError("a block cannot be found under its key")
        except FAULTS as error:
            raise self._explain(error) from error
