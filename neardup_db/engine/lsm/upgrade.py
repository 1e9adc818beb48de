"""The move from format 1 to format 2, which may hold aliases. No row changes."""

from neardup_db.engine.format.manifest import FORMAT_WITH_ALIASES
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.lsm.writer import Writer
from neardup_db.errors import UsageError
from neardup_db.store.folder import Folder


def allow_aliases(database: Database) -> None:
    """Move to format 2, unless that is done.

    The pointer changes first. From then on a version that knows no aliases refuses the index, also
    through a handle that it has open, so it never meets one.
    """
    if database.read(_allows_aliases):
        return
    database.require_writable()
    if database.open_writer is not None:
        raise UsageError("An index cannot be given its first aliases inside a transaction.")
    folder, timeout = Folder(database.folder.path), database.timeout
    with folder.compact_lock.acquire(timeout), folder.write_lock.acquire(timeout):
        current = folder.current()
        if folder.format < FORMAT_WITH_ALIASES:
            folder.format = FORMAT_WITH_ALIASES
            folder.switch_to(current)
    database.write(_count_aliases)


def finish_upgrade(database: Database) -> None:
    """Make the move for an index that was just created with `aliases`, or was stopped halfway."""

    def needs_aliases(snapshot: Snapshot) -> bool:
        return snapshot.signer.settings.aliases or snapshot.manifest.aliases is not None

    if database.read(needs_aliases):
        allow_aliases(database)


def _allows_aliases(snapshot: Snapshot) -> bool:
    return min(snapshot.cache.format, snapshot.manifest.format) >= FORMAT_WITH_ALIASES


def _count_aliases(writer: Writer) -> None:
    writer.changed, writer.manifest.aliases = True, writer.manifest.aliases or 0
