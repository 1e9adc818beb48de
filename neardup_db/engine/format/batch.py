"""Signed documents on their way into an index."""

from __future__ import annotations

import numbers
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import add, itemgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Mask, Ragged
from neardup_db.columns import Columns
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import id_keys
from neardup_db.engine.format.tables import (
    ADDED,
    BATCH,
    DOCUMENTS,
    ID_SIZE,
    LENGTH,
    ROW,
    SEEN,
    SOURCE,
)
from neardup_db.errors import InputError
from neardup_db.results import Document, Id
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Rows


@dataclass(slots=True)
class Batch:
    """Signed documents in columns: row i of each of the first four fields is one document."""

    documents: Rows
    signatures: Signatures
    ids: list[bytes]
    id_keys: Ints
    # The batch and source labels that the rows refer to, by key.
    labels: dict[int, bytes]

    @classmethod
    def sign(
        cls,
        signer: Signer,
        items: Sequence[Document | tuple[Any, Any]] | Columns,
        label: str | None = None,
        workers: int | None = None,
        prepare: Callable[[Any], Any] = lambda contents: contents,
    ) -> Batch:
        """`prepare` is given all the contents first. An item's `InputError` has its `position`."""
        if isinstance(items, Columns):
            return cls.of(items, signer.sign(prepare(items.contents), workers), label)
        labels: dict[int, bytes] = {}
        now, batch = time.time_ns() // 1000, 0 if label is None else intern_label(label, labels)
        plain = _encode_plain(items, now, batch) if len(items) > 1 else None
        cells, ids, contents, payload = plain or _encode(items, now, batch, labels)
        rows = Rows(cells, np.frombuffer(b"".join(payload), np.uint8))
        return cls(rows, signer.sign(prepare(contents), workers), ids, id_keys(ids), labels)

    @classmethod
    def of(cls, columns: Columns, signatures: Signatures, label: str | None = None) -> Batch:
        """Columns whose contents are signed already."""
        labels: dict[int, bytes] = {}
        ids, are_integers = _encode_ids(columns.ids)
        payload = Ragged.of(ids)
        id_sizes = 2 * payload.lengths + are_integers
        if columns.metas is not None:
            payload = Ragged.of(list(map(add, ids, _each(codec.encode_meta, columns.metas))))
        cells = np.zeros((len(ids), DOCUMENTS.width), np.int64)
        cells[:, ADDED : SEEN + 1] = time.time_ns() // 1000
        for column, name in ((BATCH, label), (SOURCE, columns.source)):
            cells[:, column] = 0 if name is None else intern_label(name, labels)
        cells[:, ROW] = 0 if columns.rows is None else columns.rows + 1
        cells[:, ID_SIZE], cells[:, LENGTH] = id_sizes, payload.lengths
        return cls(Rows(cells, payload.data), signatures, ids, id_keys(ids), labels)

    @classmethod
    def concatenate(cls, parts: Sequence[Batch]) -> Batch:
        if len(parts) == 1:
            return parts[0]
        return cls(
            Rows.concatenate([part.documents for part in parts]),
            Signatures.concatenate([part.signatures for part in parts]),
            list(chain.from_iterable(part.ids for part in parts)),
            np.concatenate([part.id_keys for part in parts]),
            {key: label for part in parts for key, label in part.labels.items()},
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Batch:
        ids = [self.ids[row] for row in rows.tolist()]
        documents, signatures = self.documents.take(rows), self.signatures.take(rows)
        return Batch(documents, signatures, ids, self.id_keys[rows], self.labels)

    @property
    def integer_ids(self) -> Mask:
        return (self.documents.cells[:, ID_SIZE] & 1).astype(bool)

    def given_ids(self) -> list[Id]:
        """The ids as they were given: strings or integers."""
        return codec.decode(self.documents)[0]

    def with_ids(self, ids: Sequence[Id]) -> Batch:
        names, cells = list(map(codec.encode_id, ids)), self.documents.cells.copy()
        payload = Ragged.of(list(map(add, names, codec.split(self.documents)[1])))
        cells[:, ID_SIZE], cells[:, LENGTH] = list(map(_id_size, ids, names)), payload.lengths
        return Batch(Rows(cells, payload.data), self.signatures, names, id_keys(names), self.labels)

    @property
    def nbytes(self) -> int:
        payloads = (self.signatures.features, self.signatures.samples, self.documents.payload)
        fixed = self.signatures.records.nbytes + self.documents.cells.nbytes
        return fixed + sum(payload.data.nbytes for payload in payloads if payload is not None)

    def where(self, mask: Mask) -> Batch:
        return self if mask.all() else self.take(mask.nonzero()[0])


def batch_of_parts(
    cells: Ints,
    payload: NDArray[np.uint8],
    signatures: Signatures,
    ids: list[bytes],
    labels: dict[int, bytes],
) -> Batch:
    """The batch that had these arrays, which a job has kept in a file."""
    return Batch(Rows(cells, payload), signatures, ids, id_keys(ids), labels)


_Encoded = tuple[Ints, list[bytes], list[Any], list[bytes]]


def _encode_plain(items: Sequence[Any], now: int, batch: int) -> _Encoded | None:
    """The common case, pairs with ordinary string ids, with no Python step per item."""
    if set(map(type, items)) != {tuple} or set(map(len, items)) != {2}:
        return None
    try:
        ids = list(map(str.encode, map(itemgetter(0), items)))
    except (TypeError, UnicodeError):
        return None
    sizes = np.fromiter(map(len, ids), np.int64, len(ids))
    if sizes.max() > codec.MAX_ID_BYTES:
        return None
    cells = np.zeros((len(items), DOCUMENTS.width), np.int64)
    cells[:, ADDED : SEEN + 1], cells[:, BATCH] = now, batch
    cells[:, ID_SIZE], cells[:, LENGTH] = 2 * sizes, sizes
    return cells, ids, list(map(itemgetter(1), items)), ids


def _encode(items: Sequence[Any], now: int, batch: int, labels: dict[int, bytes]) -> _Encoded:
    ids: list[bytes] = []
    columns: list[int] = []
    contents, payload = [], []
    source, source_key = None, 0
    try:
        for item in items:
            if isinstance(item, Document):
                id, content, meta = item.id, item.content, codec.encode_meta(item.meta)
                seen = now if item.seen is None else codec.encode_time(item.seen)
                if item.source != source:
                    source = item.source
                    source_key = 0 if source is None else intern_label(source, labels)
                columns += (0, 0, now, seen, batch, source_key, _encode_row(item.row))
            elif isinstance(item, tuple | list) and len(item) == 2:
                (id, content), meta = item, b""
                columns += (0, 0, now, now, batch, 0, 0)
            else:
                raise InputError(
                    f"A document is an (id, content) pair or a Document, not {type(item).__name__}."
                )
            name = codec.encode_id(id)
            columns += (_id_size(id, name), len(name) + len(meta))
            ids.append(name)
            contents.append(content)
            payload.append(name + meta)
    except InputError as error:
        error.position = len(ids)
        raise
    return np.array(columns, np.int64).reshape(-1, DOCUMENTS.width), ids, contents, payload


def _encode_ids(ids: Ragged | NDArray[Any] | Sequence[Id]) -> tuple[list[bytes], Mask | bool]:
    """A column of ids as bytes, and whether they are integers."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu":
        return list(map(b"%d".__mod__, ids.tolist())), True
    if isinstance(ids, Ragged) and ids.lengths.max(initial=0) <= codec.MAX_ID_BYTES:
        return ids.tolist(), False
    given = list(map(codec.decode_label, ids.tolist())) if isinstance(ids, Ragged) else ids
    with suppress(TypeError, UnicodeError):
        names = list(map(str.encode, cast(Sequence[str], given)))
        if max(map(len, names), default=0) <= codec.MAX_ID_BYTES:
            return names, False
    return _each(codec.encode_id, given), np.array([not isinstance(id, str) for id in given], bool)


def _each(encode: Callable[[Any], bytes], values: Iterable[Any]) -> list[bytes]:
    encoded: list[bytes] = []
    try:
        encoded.extend(map(encode, values))
    except InputError as error:
        error.position = len(encoded)
        raise
    return encoded


def _id_size(id: Id, name: bytes) -> int:
    return 2 * len(name) + (not isinstance(id, str))


def _encode_row(row: int | None) -> int:
    if row is None:
        return 0
    if (type(row) is not int and not isinstance(row, numbers.Integral)) or not 0 <= row < 1 << 62:
        raise InputError(f"A row number must be a non-negative integer, not {row!r}.")
    return int(row) + 1


def intern_label(label: str, labels: dict[int, bytes]) -> int:
    encoded = codec.encode_label(label)
    key = codec.label_key(encoded)
    labels[key] = encoded
    return key
