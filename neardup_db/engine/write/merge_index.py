"""Adding the documents and aliases of another index, or of its export, with no texts."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.alias_rows import Families
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import ALIASES, ORIGINAL, SEEN
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.upgrade import allow_aliases
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write.aliases import are_stored, compare_versions
from neardup_db.engine.write.ingest import Preference, store_stream
from neardup_db.engine.write.pipeline import note_committed
from neardup_db.errors import SettingsError, UsageError
from neardup_db.results import AddResult, Progress
from neardup_db.settings import shown

_ALIASES_PER_COMMIT = 1 << 17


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
        families = map(snapshot.families, snapshot.batches()) if snapshot.manifest.aliases else None
        return merge_batches(target, batches, rows, prefer, progress, families)


def merge_batches(
    target: Database,
    batches: Iterable[Batch],
    rows: int,
    prefer: Preference,
    progress: Progress | None,
    families: Iterable[Families] | None = None,
) -> AddResult:
    """Commit batches that have so many `rows` in all, and then any aliases that they have."""

    def counted() -> Iterator[tuple[Batch, bool]]:
        left = rows
        for batch in batches:
            left -= len(batch)
            yield batch, left > 0

    if families is not None:
        allow_aliases(target)
    result = store_stream(
        target, counted(), prefer, progress and (lambda done: progress(done / rows))
    )
    try:
        for originals, aliases, labels in families or ():
            for start in range(0, len(aliases), _ALIASES_PER_COMMIT):
                part = aliases.take(
                    np.arange(start, min(start + _ALIASES_PER_COMMIT, len(aliases)))
                )
                target.write(
                    partial(_adopt, families=Families(originals, part, labels), prefer=prefer)
                )
    except Exception as error:
        note_committed(error, rows)
        raise
    return result


def _adopt(writer: Writer, families: Families, prefer: Preference) -> None:
    """Store aliases under the documents that have their originals' ids, and resemble them.

    An id that is a document here stays one. Between two aliases, `prefer` decides.
    """
    writer.in_bulk = True
    wanted, places = np.unique(families.aliases.cells[:, ORIGINAL], return_inverse=True)
    originals, numbers = families.originals.take(wanted), np.full(len(wanted), -1)
    at, stored = writer.documents_named(originals.ids, originals.id_keys)
    scores = compare_versions(writer, stored, originals.signatures.take(at))
    numbers[at] = np.where(scores >= writer.signer.settings.threshold, stored.keys, -1)

    names = codec.split(families.aliases)[0]
    last_uses = np.array(sorted({name: row for row, name in enumerate(names)}.values()))
    last_uses = last_uses[numbers[places[last_uses]] >= 0]
    theirs, names = families.aliases.take(last_uses), [names[row] for row in last_uses.tolist()]
    theirs.cells[:, ORIGINAL] = numbers[places[last_uses]]
    is_new = np.ones(len(theirs), bool)
    is_new[writer.documents_named(names)[0]] = False

    at, ours = writer.aliases_named(names)
    agree = ours.cells[:, ORIGINAL] == theirs.cells[at, ORIGINAL]
    is_newer = theirs.cells[at, SEEN] > ours.cells[:, SEEN]
    wins = is_newer if prefer == "newer" else np.full(len(at), prefer == "theirs")
    is_new[at] = ~agree & (wins | ~are_stored(writer, ours.cells[:, ORIGINAL]))
    ours.cells[:, SEEN] = theirs.cells[at, SEEN]
    writer.update(ours.where(agree & is_newer), ALIASES)
    writer.delete(ours.keys[is_new[at]], ALIASES)
    writer.append_aliases(theirs.where(is_new), families.labels)
