"""The postings that documents and their numbered signatures call for."""

import numpy as np

from neardup_db.arrays import Ints, sort_pairs
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.keys import (
    CONTENTS,
    LARGEST_COUNT,
    MEGASHINGLES,
    WIDE_SPACE,
    content_keys,
    copy_keys,
    family_keys,
    id_keys,
    megashingle_keys,
    sample_hashes,
    sample_keys,
    signature_numbers,
)
from neardup_db.engine.format.tables import NUMBER, ORIGINAL, SHARES
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.record import TABLE_SPACE
from neardup_db.store.rows import Rows

# This many keys are sorted within the processor's cache.
_KEYS_AT_ONCE = 1 << 15


def postings(
    signer: Signer, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> tuple[Ints, Ints]:
    """Their keys and their numbers, in no order."""
    keys, targets = _other_postings(signer, documents, id_keys, numbers, signatures)
    return (
        np.concatenate((keys, megashingle_keys(signer, signatures).ravel())),
        np.concatenate((targets, numbers.repeat(signer.record.tables))),
    )


def sorted_postings(
    signer: Signer, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> Ints:
    """The same as sorted pairs, for ascending `numbers`."""
    alone = len(id_keys) == len(numbers) == 1 and numbers.item() == documents.cells.item(0, NUMBER)
    if alone and signatures.samples is None:
        # One document's keys are in order as they are.
        pairs: Ints = np.empty((2 + signer.record.tables, 2), np.int64)
        digest, keys = (
            signer.record.digest_of_one(signatures),
            signer.record.keys_of_one(signatures, MEGASHINGLES),
        )
        pairs[0, 0], pairs[1, 0] = id_keys.item(), CONTENTS | digest & (WIDE_SPACE - 1)
        pairs[2:, 0], pairs[:, 1] = keys, numbers
        return pairs

    others = sort_pairs(*_other_postings(signer, documents, id_keys, numbers, signatures))
    start, count = others[:, 0].searchsorted(MEGASHINGLES), signer.record.tables * len(numbers)
    pairs = np.empty((len(others) + count, 2), np.int64)
    pairs[:start], pairs[start + count :] = others[:start], others[start:]
    if count:
        by_table = pairs[start : start + count].reshape(signer.record.tables, -1, 2)
        _sort_megashingles(signer, signatures, numbers, by_table)
    return pairs


def alias_postings(aliases: Rows) -> Ints:
    """Those of some aliases, as sorted pairs."""
    keys = id_keys(codec.split(aliases)[0]), family_keys(aliases.cells[:, ORIGINAL])
    return sort_pairs(np.concatenate(keys), np.concatenate((aliases.keys, aliases.keys)))


def _sort_megashingles(signer: Signer, signatures: Signatures, numbers: Ints, out: Ints) -> None:
    step, places = -(-_KEYS_AT_ONCE // len(numbers)), np.arange(len(numbers), dtype=np.uint64)
    hashes = signer.record.hashes_by_table(signatures)
    spaces = MEGASHINGLES + signer.record.first_keys[:, None]
    for first in range(0, len(out), step):
        tables = slice(first, first + step)
        packed = np.left_shift(hashes[tables], 32, dtype=np.uint64, order="C")
        packed |= places
        packed.sort()
        np.add((packed >> 32).view(np.int64), spaces[tables], out=out[tables, :, 0])
        packed &= TABLE_SPACE - 1
        out[tables, :, 1] = numbers.take(packed.view(np.int64), mode="wrap")


def _other_postings(
    signer: Signer, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
) -> tuple[Ints, Ints]:
    keys, targets = [id_keys, content_keys(signer, signatures)], [documents.keys, numbers]
    if len(copies := documents.cells[:, SHARES].nonzero()[0]):
        keys.append(copy_keys(signature_numbers(documents)[copies]))
        targets.append(documents.keys[copies])
    if signatures.samples is not None:
        counts = signatures.samples.lengths // 8
        suffixes = np.minimum(counts, LARGEST_COUNT).repeat(counts)
        keys.append(sample_keys(sample_hashes(signatures.samples)) | suffixes)
        targets.append(numbers.repeat(counts))
    return np.concatenate(keys), np.concatenate(targets)
