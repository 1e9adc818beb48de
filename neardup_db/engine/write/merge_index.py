"""Adding one index's documents to another, from their signatures alone."""

from typing import Literal

import numpy as np

from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import SEEN
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import ingest
from neardup_db.errors import NearDupError, SettingsError, UsageError
from neardup_db.results import AddResult, Progress

Preference = Literal["newer", "ours", "theirs"]


def absorb(
    target: Database, source: Database, prefer: Preference, progress: Progress | None
) -> AddResult:
    target.require_writable()
    if prefer not in ("newer", "ours", "theirs"):
        raise SettingsError(f"prefer must be 'newer', 'ours' or 'theirs', not {prefer!r}.")
    if source.folder.path == target.folder.path:
        raise UsageError(f"{target.folder.path} cannot be merged into itself.")
    ours, theirs = target.signer.settings.to_dict(), source.signer.settings.to_dict()
    for name in sorted(ours.keys() - {"preset"}):
        if ours[name] != theirs[name]:
            raise SettingsError(
                f"Indexes with different settings cannot be merged: {target.folder.path} has "
                f"{name}={ours[name]!r}, and {source.folder.path} has {theirs[name]!r}."
            )

    total, done = AddResult(), 0

    def store(writer: Writer) -> AddResult:
        writer.in_bulk = done + len(batch) < snapshot.manifest.documents
        wanted = without_losers(writer, batch, prefer)
        return ingest.store(writer, wanted) + AddResult(skipped=len(batch) - len(wanted))

    try:
        with source.snapshot() as snapshot:
            for batch in snapshot.batches():
                total += target.write(store)
                done += len(batch)
                if progress is not None:
                    progress(done / snapshot.manifest.documents)
    except NearDupError as error:
        error.committed = done
        raise
    return total


def without_losers(writer: Writer, batch: Batch, prefer: Preference) -> Batch:
    if prefer == "theirs":
        return batch
    places, stored = writer.documents_named(batch.ids, batch.id_keys)
    if prefer == "newer":
        places = places[batch.documents.cells[places, SEEN] <= stored.cells[:, SEEN]]
    wanted = np.ones(len(batch), bool)
    wanted[places] = False
    return batch.where(wanted)
