"""Signed documents and their aliases as plain values, for keeping them outside an index."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.alias_rows import DIGEST_SPACE, Families, with_ids
from neardup_db.engine.format.batch import Batch, intern_label
from neardup_db.engine.format.tables import (
    ADDED,
    ALIASES,
    BATCH,
    DIGEST,
    ID_SIZE,
    ORIGINAL,
    SEEN,
    SOURCE,
)
from neardup_db.errors import InputError
from neardup_db.results import Document
from neardup_db.signing import Signature, Signer
from neardup_db.store.rows import Rows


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


class PortableAlias(NamedTuple):
    """All that an index keeps of an alias, but its original."""

    id: str
    id_is_int: bool
    digest: int
    batch: str | None
    seen: int
    source: str | None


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


def aliases_to_portable(families: Families) -> tuple[list[int], list[PortableAlias]]:
    """The aliases, and where those of each original start and at last end."""
    _, aliases, labels = families
    label = {key: codec.decode_label(name) for key, name in labels.items()}.get
    bounds = aliases.cells[:, ORIGINAL].searchsorted(np.arange(len(families.originals) + 1))
    columns = aliases.cells[:, [ID_SIZE, DIGEST, BATCH, SEEN, SOURCE]].tolist()
    named = zip(map(codec.decode_label, codec.split(aliases)[0]), columns, strict=True)
    return bounds.tolist(), [
        PortableAlias(id, id_size % 2 == 1, digest, label(batch), seen, label(source))
        for id, (id_size, digest, batch, seen, source) in named
    ]


def aliases_from_portable(
    originals: Batch, counts: Sequence[int], rows: Sequence[Sequence[Any]]
) -> Families:
    """The inverse of `aliases_to_portable`, given how many aliases each original has."""
    ids, are_integers, digests, batches, seen, sources = zip(*rows, strict=True)
    labels: dict[int, bytes] = {}
    keys = {label: intern_label(label, labels) for label in {*batches, *sources} - {None}}
    cells = np.zeros((len(rows), ALIASES.width), np.int64)
    cells[:, ORIGINAL] = np.arange(len(originals)).repeat(counts)
    cells[:, DIGEST], cells[:, SEEN] = np.array(digests) % DIGEST_SPACE, seen
    cells[:, BATCH] = [keys.get(label, 0) for label in batches]
    cells[:, SOURCE] = [keys.get(label, 0) for label in sources]
    given = [int(id) if is_int else id for id, is_int in zip(ids, are_integers, strict=True)]
    return Families(originals, with_ids(Rows(cells), given), labels)
