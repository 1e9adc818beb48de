"""Turns what the operating system and LMDB report into errors that name the cause."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import lmdb

from neardup_db import system
from neardup_db.errors import (
    CorruptionError,
    DiskFullError,
    IndexNotFoundError,
    NearDupError,
    ReadOnlyError,
    StorageError,
    UsageError,
)

_DAMAGE = (lmdb.CorruptedError, lmdb.InvalidError, lmdb.PageNotFoundError, lmdb.CursorFullError)
_DAMAGE_AT_OPEN = (lmdb.VersionMismatchError, lmdb.IncompatibleError)
_NO_ADDRESS_SPACE = (lmdb.MapFullError, lmdb.MapResizedError, lmdb.MemoryError)
_NEARLY_FULL = 1 << 20
_IS_DAMAGED = " is damaged: "
_ADVICE = ". Restore a backup, or run `neardup-db check --repair`."


def damage(index: Path, what: str) -> CorruptionError:
    return CorruptionError(f"The index {index}{_IS_DAMAGED}{what}{_ADVICE}")


def gone(index: Path) -> IndexNotFoundError:
    return IndexNotFoundError(f"There is no index at {index} any more: it was moved or deleted.")


def moved(index: Path) -> UsageError:
    return UsageError(f"{index} was moved, replaced or deleted during this write, which is undone.")


def what_is_damaged(error: CorruptionError) -> str:
    return str(error).rpartition(_IS_DAMAGED)[2].removesuffix(_ADVICE)


def explain(error: Exception, index: Path) -> NearDupError:
    text = str(error)

    def mentions(*codes: int) -> bool:
        return any(os.strerror(code) in text for code in codes)

    if isinstance(error, _DAMAGE + _DAMAGE_AT_OPEN):
        return damage(index, text)
    if isinstance(error, _NO_ADDRESS_SPACE):
        return StorageError(
            f"There is not enough address space or memory for {index} ({text}). "
            "Close open iterators and try again, or raise `ulimit -v`."
        )
    if isinstance(error, lmdb.LockError):
        return StorageError(
            f"Cannot lock {index} ({text}). Processes that share an index need "
            "a local file system and, in containers, one process id namespace."
        )
    if mentions(errno.EACCES, errno.EROFS, errno.EPERM):
        return ReadOnlyError(f"The index {index} is read-only or not permitted: {text}")
    if mentions(errno.EMFILE):
        return StorageError(
            f"Too many files are open to use {index}. Close some indexes, or raise `ulimit -n`."
        )
    at_limit, no_space = mentions(errno.EFBIG), mentions(errno.ENOSPC, errno.EDQUOT)
    # LMDB reports a short write, whatever stopped it, as an I/O error.
    if mentions(errno.EIO):
        with suppress(OSError):
            no_space |= system.free_space(index) < _NEARLY_FULL
            at_limit |= any(map(system.is_at_size_limit, index.glob("*/data.mdb")))
    if at_limit:
        return DiskFullError(f"The index {index} has reached the file size limit (`ulimit -f`).")
    if no_space:
        return DiskFullError(f"The disk of {index} is full ({text}). Free some space and retry.")
    return StorageError(f"Cannot read or write the index {index}: {text}")


@contextmanager
def explained(index: Path) -> Iterator[None]:
    try:
        yield
    except NearDupError:
        raise
    except (OSError, lmdb.Error) as error:
        # A signal handler's own TimeoutError, which is an OSError, is no fault of the system.
        if isinstance(error, TimeoutError) and error.errno is None:
            raise
        raise explain(error, index) from error
