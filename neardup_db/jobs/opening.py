"""What jobs that write to an index share: opening it, and naming the cause of a failed write."""

import errno
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from neardup_db import arguments
from neardup_db.errors import (
    DiskFullError,
    IndexNotFoundError,
    NearDupError,
    SettingsError,
    StorageError,
)
from neardup_db.index import Index
from neardup_db.settings import Settings
from neardup_db.sources.finding import PathLike


def open_existing(
    index: Index | PathLike,
    settings: dict[str, Any],
    timeout: float | None,
    stack: ExitStack,
    *,
    readonly: bool = False,
) -> Index | None:
    """The index, which must have these settings, or None if it is yet to be created."""
    if isinstance(index, Index):
        index.settings.require(**settings)
        return index
    try:
        opened = Index(index, readonly=readonly, create=False, timeout=timeout, **settings)
    except IndexNotFoundError:
        return None
    return stack.enter_context(opened)


def open_for_run(
    index: Index | PathLike,
    settings: dict[str, Any],
    timeout: float | None,
    stack: ExitStack,
    *,
    readonly: bool = False,
) -> tuple[Index | None, float | None]:
    """As `open_existing`, with the run's own threshold if it is stricter than the index's."""
    opened = open_existing(index, settings | {"threshold": None}, timeout, stack, readonly=readonly)
    return opened, None if opened is None else stricter_threshold(opened.settings, settings)


def stricter_threshold(index: Settings, given: dict[str, Any]) -> float | None:
    """The `given` threshold if it is above that of the index. One below it is refused."""
    if given.get("threshold") is None:
        return None
    asked, least = arguments.threshold(given["threshold"]), index.threshold
    if asked < least:
        raise SettingsError(
            f"The index has threshold={least}, not {asked}. A run may be stricter than "
            "its index, but not looser: leave threshold out, or change it with configure."
        )
    return asked if asked > least else None


@contextmanager
def explained(out: Path | None) -> Iterator[None]:
    """Turn the failures of a job's files, in the folder `out` or temporary, into our errors."""
    try:
        yield
    except (NearDupError, BrokenPipeError):
        raise
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
        where = error.filename2 or error.filename or out or tempfile.gettempdir()
        raise kind(f"Cannot write {os.fsdecode(where)}: {error.strerror or error}.") from error
    except sqlite3.DatabaseError as error:
        kind = DiskFullError if error.sqlite_errorcode == sqlite3.SQLITE_FULL else StorageError
        raise kind(f"Cannot use a work file in {out or tempfile.gettempdir()}: {error}.") from error
