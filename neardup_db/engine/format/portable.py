"""Signed documents as plain values, for keeping them outside an index."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch, intern_label
from neardup_db.engine.format.tables import ADDED, BATCH, ID_SIZE, SEEN
from neardup_db.errors import InputError
from neardup_db.results import Document
from neardup_db.signing import Signature, Signer


class Portable(NamedTuple):
    """All that an index keeps of a document. Times are microseconds, and `meta` is msgpack."""

    id: str
    id_is_int: bool
    signature: bytes
    meta: bytes | None
    batch: str | None
    added: int
    seen: int
    source: str | None
    row: int | None


def to_portable(signer: Signer, batch: Batch) -> list[Portable]:
    label = {key: codec.decode_label(name) for key, name in batch.labels.items()}.get
    metas, cells = codec.split(batch.documents)[1], batch.documents.cells[:, ADDED : ID_SIZE + 1]
    return [
        Portable(
            codec.decode_label(batch.ids[at]),
            id_size % 2 == 1,
            signer.signature(batch.signatures, at).to_bytes(),
            metas[at] or None,
            label(batch_key),
            added,
            seen,
            label(source_key),
            row - 1 if row else None,
        )
        for at, (added, seen, batch_key, source_key, row, id_size) in enumerate(cells.tolist())
    ]


def from_portable(signer: Signer, rows: Sequence[Sequence[Any]]) -> Batch:
    """The inverse of `to_portable`. An `InputError` has the `position` of the row at fault."""
    documents: list[Document] = []
    for id, is_int, signature, meta, _, _, _, source, row in rows:
        try:
            id, meta = int(id) if is_int else id, codec.decode_meta(meta)
            documents.append(Document(id, Signature.from_bytes(signature), meta, None, source, row))
        except (ValueError, TypeError, OverflowError) as cause:
            error = cause if isinstance(cause, InputError) else InputError(f"damaged ({cause!r})")
            error.position = len(documents)
            raise error from None
    batch = Batch.sign(signer, documents, workers=1)
    labels, added, seen = list(zip(*rows, strict=True))[4:7]
    keys = {label: intern_label(label, batch.labels) for label in set(labels) - {None}}
    cells = batch.documents.cells
    cells[:, BATCH] = [keys.get(label, 0) for label in labels]
    cells[:, ADDED], cells[:, SEEN] = added, seen
    return batch
