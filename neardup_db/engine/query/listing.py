"""Reading back what is stored: documents, aliases, ids, batches and totals."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from neardup_db.arrays import Ints, Mask, distinct, firsts
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.tables import (
    ADDED,
    ALIASES,
    BATCH,
    DOCUMENTS,
    ORIGINAL,
    ROW,
    SEEN,
    SOURCE,
)
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.results import Alias, Id, Stats, StoredDocument
from neardup_db.signing import kernel_name
from neardup_db.store.rows import Rows

Selection = Callable[[Rows], Mask]

# A few hundred documents, whose signatures may be large.
_BYTES_PER_SLICE = 1 << 14


def selection(
    label: bytes | None = None, before: int | None = None, where: Where | None = None
) -> Selection:
    """What picks the rows with this batch label, last seen before then, and in scope."""
    key = None if label is None else codec.label_key(label)

    def pick(rows: Rows) -> Mask:
        picked = np.ones(len(rows), bool) if where is None else where.mask(rows)
        if key is not None:
            picked &= rows.cells[:, BATCH] == key
        if before is not None:
            picked &= rows.cells[:, SEEN] < before
        return picked

    return pick


def documents(snapshot: Snapshot, pick: Selection) -> Iterator[StoredDocument]:
    for rows in snapshot.scan_documents(size=_BYTES_PER_SLICE):
        yield from describe(snapshot, rows.where(pick(rows)))


def describe(snapshot: Snapshot, documents: Rows) -> Iterator[StoredDocument]:
    signatures = snapshot.signatures_of(documents)
    labels = _labels_of(snapshot, documents)
    counts = np.bincount(snapshot.aliases_of(documents.keys)[0], minlength=len(documents)).tolist()
    columns = documents.cells[:, ADDED : ROW + 1].tolist()
    for at, (id, meta) in enumerate(zip(*codec.decode(documents), strict=True)):
        added, seen, batch, source, row = columns[at]
        yield StoredDocument(
            id,
            snapshot.signer.signature(signatures, at),
            codec.decode_meta(meta),
            labels.get(batch),
            codec.decode_time(added),
            codec.decode_time(seen),
            labels.get(source),
            row - 1 if row else None,
            counts[at],
        )


def aliases(snapshot: Snapshot, pick: Selection) -> Iterator[Alias]:
    for rows in snapshot.transaction.scan(ALIASES, size=_BYTES_PER_SLICE):
        rows = rows.where(pick(rows))
        labels, originals = _labels_of(snapshot, rows), _ids_at(snapshot, rows.cells[:, ORIGINAL])
        columns = rows.cells[:, [BATCH, SEEN, SOURCE]].tolist()
        for id, original, (batch, seen, source) in zip(
            codec.decode(rows)[0], originals, columns, strict=True
        ):
            yield Alias(
                id, original, labels.get(batch), codec.decode_time(seen), labels.get(source)
            )


def canonical(snapshot: Snapshot, id: bytes) -> Id | None:
    if len(document := snapshot.documents_named([id])[1]):
        return codec.decode(document)[0][0]
    return next(iter(_ids_at(snapshot, snapshot.aliases_named([id])[1].cells[:, ORIGINAL])), None)


def aliases_of(snapshot: Snapshot, id: bytes) -> list[Id]:
    return codec.decode(snapshot.aliases_of(snapshot.documents_named([id])[1].keys)[1])[0]


def _ids_at(snapshot: Snapshot, numbers: Ints) -> list[Id | None]:
    """The id of the document with each number, or None if it is gone."""
    _, found = snapshot.transaction.find(DOCUMENTS, distinct(numbers))
    named = dict(zip(found.keys.tolist(), codec.decode(found)[0], strict=True))
    return list(map(named.get, numbers.tolist()))


def _labels_of(snapshot: Snapshot, rows: Rows) -> dict[int, str]:
    return {key: codec.decode_label(name) for key, name in snapshot.labels_of(rows).items()}


def ids(snapshot: Snapshot) -> Iterator[Id]:
    for documents in snapshot.scan_documents():
        yield from codec.decode(documents)[0]


def batch_sizes(snapshot: Snapshot) -> dict[str, int]:
    sizes: Counter[int] = Counter()
    for documents in snapshot.scan_documents():
        keys = documents.cells[:, BATCH]
        starts = firsts(keys).nonzero()[0]
        counts = np.diff(starts, append=len(keys))
        for key, count in zip(keys[starts].tolist(), counts.tolist(), strict=True):
            sizes[key] += count
    del sizes[0]
    labels = snapshot.labels(np.array(list(sizes), np.int64))
    return {codec.decode_label(labels[key]): size for key, size in sizes.items()}


def stats(snapshot: Snapshot) -> Stats:
    environment = snapshot.transaction.environment
    return Stats(
        documents=snapshot.manifest.documents,
        bytes=environment.used_bytes(),
        free_bytes=environment.free_bytes(),
        runs=len(snapshot.manifest.tables),
        format=snapshot.cache.format,
        kernel=kernel_name(),
        settings=snapshot.signer.settings,
        aliases=snapshot.manifest.aliases or 0,
    )
