"""The postings that documents and their numbered signatures call for."""

import numpy as np

from neardup_db.engine.arrays import sort_pairs
from neardup_db.engine.format.keys import (
    LARGEST_COUNT,
    MEGASHINGLES,
    SPACE,
    Scheme,
    content_key,
    copy_keys,
    sample_hashes,
    sample_keys,
    signature_numbers,
)
from neardup_db.engine.format.tables import NUMBER, SHARES
from neardup_db.signing import Signatures
from neardup_db.store.rows import Ints, Rows

# This many keys are sorted within the processor's cache.
_KEYS_AT_ONCE = 1 << 15


def postings(
    scheme: Scheme, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> tuple[Ints, Ints]:
    """Their keys and their numbers, in no order."""
    keys, targets = _other_postings(scheme, documents, id_keys, numbers, signatures)
    return (
        np.concatenate((keys, scheme.megashingles(signatures).ravel())),
        np.concatenate((targets, numbers.repeat(scheme.tables))),
    )


def sorted_postings(
    scheme: Scheme, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> Ints:
    """The same as sorted pairs, for ascending `numbers`."""
    alone = len(id_keys) == len(numbers) == 1 and numbers.item() == documents.cells.item(0, NUMBER)
    if alone and signatures.samples is None:
        # One document's keys are in order as they are.
        pairs: Ints = np.empty((2 + scheme.tables, 2), np.int64)
        pairs[0, 0], pairs[1, 0] = id_keys.item(), content_key(signatures)
        pairs[2:, 0], pairs[:, 1] = scheme.megashingles_of_one(signatures), numbers
        return pairs

    others = sort_pairs(*_other_postings(scheme, documents, id_keys, numbers, signatures))
    start, count = others[:, 0].searchsorted(MEGASHINGLES), scheme.tables * len(numbers)
    pairs = np.empty((len(others) + count, 2), np.int64)
    pairs[:start], pairs[start + count :] = others[:start], others[start:]
    if count:
        by_table = pairs[start : start + count].reshape(scheme.tables, -1, 2)
        _sort_megashingles(scheme, signatures, numbers, by_table)
    return pairs


def _sort_megashingles(scheme: Scheme, signatures: Signatures, numbers: Ints, out: Ints) -> None:
    step, places = -(-_KEYS_AT_ONCE // len(numbers)), np.arange(len(numbers), dtype=np.uint64)
    hashes, spaces = scheme.hashes_by_table(signatures), scheme.spaces[:, None]
    for first in range(0, len(out), step):
        tables = slice(first, first + step)
        packed = np.left_shift(hashes[tables], 32, dtype=np.uint64, order="C")
        packed |= places
        packed.sort()
        np.add((packed >> 32).view(np.int64), spaces[tables], out=out[tables, :, 0])
        packed &= SPACE - 1
        out[tables, :, 1] = numbers.take(packed.view(np.int64), mode="wrap")


def _other_postings(
    scheme: Scheme, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> tuple[Ints, Ints]:
    keys, targets = [id_keys, scheme.content_keys(signatures)], [documents.keys, numbers]
    if len(copies := documents.cells[:, SHARES].nonzero()[0]):
        keys.append(copy_keys(signature_numbers(documents)[copies]))
        targets.append(documents.keys[copies])
    if signatures.samples is not None:
        counts = signatures.samples.lengths // 8
        suffixes = np.minimum(counts, LARGEST_COUNT).repeat(counts)
        keys.append(sample_keys(sample_hashes(signatures.samples)) | suffixes)
        targets.append(numbers.repeat(counts))
    return np.concatenate(keys), np.concatenate(targets)
