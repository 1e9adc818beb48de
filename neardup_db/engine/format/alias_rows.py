"""The rows of aliases, which have a document's shape and no metadata."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neardup_db.arrays import Ints, Ragged, offsets_of, spans
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import DIGEST, ID_SIZE, LENGTH, MOVED, ORIGINAL
from neardup_db.results import Id
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Rows

DIGEST_SPACE = 1 << 56


class Families(NamedTuple):
    """Documents with their aliases, for another index. An alias's original is a place in them."""

    originals: Batch
    aliases: Rows
    labels: dict[int, bytes]


def digests(signer: Signer, signatures: Signatures) -> Ints:
    """All that an alias keeps of its content."""
    return signer.record.digests(signatures) & (DIGEST_SPACE - 1)


def ages(aliases: Rows) -> Ints:
    """The numbers that they got when they were turned away."""
    return aliases.keys - aliases.cells[:, MOVED]


def of_documents(documents: Rows, originals: Ints, digests: Ints) -> Rows:
    assert documents.data is not None
    cells, data = documents.cells.copy(), documents.data
    sizes = cells[:, ID_SIZE] >> 1
    if sizes.sum() < len(data):
        data = data[spans(offsets_of(cells[:, LENGTH])[:-1], sizes)]
    cells[:, ORIGINAL], cells[:, DIGEST], cells[:, LENGTH] = originals, digests, sizes
    return Rows(cells, data)


def with_ids(aliases: Rows, ids: Sequence[Id]) -> Rows:
    names, cells = Ragged.of(list(map(codec.encode_id, ids))), aliases.cells.copy()
    is_integer = np.array([not isinstance(id, str) for id in ids], bool)
    cells[:, ID_SIZE], cells[:, LENGTH] = 2 * names.lengths + is_integer, names.lengths
    return Rows(cells, names.data)
