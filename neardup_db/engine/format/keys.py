"""The keys of postings. Each kind has a key space of its own."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Ints, Ragged
from neardup_db.engine.format.tables import SHARES
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Rows

# Every add looks up an id and a content, and a chance hit costs a read from anywhere in the file.
WIDE_SPACE = 1 << 40
# These two lead to documents: by the hash of an id, and from a signature to its later copies.
IDS, COPIES = 0, WIDE_SPACE
# An id may also lead to an alias. The upper half of COPIES leads from a document to its aliases.
FAMILIES = COPIES + WIDE_SPACE // 2
# All the others lead to signatures.
CONTENTS, MEGASHINGLES, SAMPLED = 2 * WIDE_SPACE, 3 * WIDE_SPACE, 1 << 46
# A sampled shingle's key ends in its document's sample count, up to this.
LARGEST_COUNT = 63

Numbers = TypeVar("Numbers", int, Ints)


def megashingle_keys(signer: Signer, signatures: Signatures) -> Ints:
    """A row of keys for each signature, one key per table."""
    keys = signer.record.keys(signatures)
    keys += MEGASHINGLES
    return keys


def content_keys(signer: Signer, signatures: Signatures) -> Ints:
    return CONTENTS | signer.record.digests(signatures) & (WIDE_SPACE - 1)


def id_keys(ids: Sequence[bytes]) -> Ints:
    if len(ids) == 1:
        return np.array([xxh3_64_intdigest(ids[0]) >> 24])
    hashes = np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids))
    return (hashes >> 24).view(np.int64)


def copy_keys(signatures: Numbers) -> Numbers:
    return COPIES | signatures & (WIDE_SPACE - 1)


def family_keys(originals: Ints) -> Ints:
    return FAMILIES | originals & (WIDE_SPACE // 2 - 1)


def sample_hashes(samples: Ragged) -> NDArray[np.uint64]:
    return samples.data.view("<u8").astype(np.uint64)


def sample_keys(hashes: NDArray[np.uint64]) -> Ints:
    return SAMPLED | (hashes >> 24 << 6).view(np.int64)


def signature_numbers(documents: Rows) -> Ints:
    return documents.keys - documents.cells[:, SHARES]
