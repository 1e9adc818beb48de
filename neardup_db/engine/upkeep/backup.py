"""Backups: a compacted copy of one snapshot, as an index of its own."""

import os
from contextlib import suppress
from pathlib import Path

from neardup_db.engine.lsm.database import Database
from neardup_db.engine.upkeep import compaction
from neardup_db.errors import LockTimeoutError, UsageError
from neardup_db.index_folder import POINTER
from neardup_db.results import Progress
from neardup_db.store import faults
from neardup_db.store.environment import Environment
from neardup_db.store.folder import Folder
from neardup_db.system import make_folders, remove_tree, sync_folder


def backup(database: Database, path: Path, progress: Progress | None) -> None:
    """The copy is built beside `path`, and renamed to it once it is whole and synced."""
    target = path.resolve()

    def fill(environment: Environment) -> None:
        draft = compaction.Draft(database.signer, database.header, environment, format)
        compaction.copy_rows(snapshot, draft, progress or (lambda done: None))
        compaction.copy_counters_and_notes(snapshot, draft)

    with database.snapshot() as snapshot, faults.explained(target):
        if target.is_relative_to(database.folder.path):
            raise UsageError(f"A backup cannot go inside the index itself: {path}.")
        _require_vacant(target)
        format = max(snapshot.cache.format, snapshot.manifest.format)
        partial = Folder(target.with_name(f".{target.name}.partial"), format)
        make_folders(partial.path)
        is_ours = False
        try:
            with partial.compact_lock.acquire(0):
                is_ours = True
                try:
                    _remove_killed_attempt(partial)
                    partial.require_space(compaction.compacted_size(snapshot), "hold the backup")
                    partial.create(fill, None)
                    _require_vacant(target)
                    partial.path.rename(target)
                    sync_folder(target.parent)
                except BaseException:
                    with suppress(OSError):
                        remove_tree(partial.path)
                    raise
        except (LockTimeoutError, UsageError):
            if is_ours:
                raise
            raise UsageError(f"Another backup to {path} is under way.") from None


def _require_vacant(target: Path) -> None:
    if os.path.lexists(target) and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} already exists, and a backup never overwrites anything.")


def _remove_killed_attempt(partial: Folder) -> None:
    for generation in partial.path.glob("generation-*"):
        remove_tree(generation)
    (partial.path / POINTER).unlink(missing_ok=True)
