"""Adding the documents of another index, or of its export, from their signatures alone."""

from collections.abc import Iterable, Iterator

from neardup_db.engine.format.batch import Batch
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.write.ingest import Preference, store_stream
from neardup_db.errors import SettingsError, UsageError
from neardup_db.results import AddResult, Progress
from neardup_db.settings import shown


def merge_index(
    target: Database, source: Database, prefer: Preference, progress: Progress | None
) -> AddResult:
    target.require_writable()
    if source.folder.path == target.folder.path:
        raise UsageError(f"{target.folder.path} cannot be merged into itself.")
    ours, theirs = target.signer.settings, source.signer.settings
    if name := ours.difference(theirs):
        raise SettingsError(
            f"Indexes with different settings cannot be merged: {target.folder.path} has "
            f"{name}={shown(getattr(ours, name))}, and {source.folder.path} has "
            f"{shown(getattr(theirs, name))}."
        )
    with source.snapshot() as snapshot:
        batches, rows = snapshot.batches(), snapshot.manifest.documents
        return merge_batches(target, batches, rows, prefer, progress)


def merge_batches(
    target: Database,
    batches: Iterable[Batch],
    rows: int,
    prefer: Preference,
    progress: Progress | None,
) -> AddResult:
    """Commit batches that have so many `rows` in all."""

    def counted() -> Iterator[tuple[Batch, bool]]:
        left = rows
        for batch in batches:
            left -= len(batch)
            yield batch, left > 0

    return store_stream(
        target, counted(), prefer, progress and (lambda done: progress(done / rows))
    )
