"""Reading back what is stored: documents, ids, batches and totals."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from neardup_db.arrays import firsts
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.tables import ADDED, BATCH, ROW
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.results import Id, Stats, StoredDocument
from neardup_db.signing import kernel_name
from neardup_db.store.rows import Rows


def describe(snapshot: Snapshot, documents: Rows) -> Iterator[StoredDocument]:
    signatures = snapshot.signatures_of(documents)
    labels = {key: codec.decode_label(name) for key, name in snapshot.labels_of(documents).items()}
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
        )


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
    )
