"""The keys of postings. Each kind has a key space of its own, in the bits above the 32nd."""

import struct
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from neardup_db.engine.arrays import sort_pairs
from neardup_db.engine.tables import SHARES
from neardup_db.ragged import Ragged
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Ints, Rows

SPACE = 1 << 32
# These two lead to documents: by the hash of an id, and from a signature to its later copies.
IDS, COPIES = 0, SPACE
# All the others lead to signatures.
CONTENTS, MEGASHINGLES, SAMPLED = 2 * SPACE, 3 * SPACE, 1 << 46
# A sampled shingle's key ends in its document's sample count, up to this.
LARGEST_COUNT = 63

Numbers = TypeVar("Numbers", int, Ints)

_KEY_SHIFT = np.array(32, np.uint64)


class Scheme:
    """An index's settings, with how they turn documents into signatures and those into keys."""

    def __init__(self, settings: Settings) -> None:
        layout = settings.layout
        self.settings = settings
        self.signer = Signer(settings)
        self.record_size = self.signer.record.itemsize
        self.tables = layout.keys
        fields = self.signer.record.fields
        assert fields is not None
        self._size_bytes = slice(fields["size"][1], fields["supershingles"][1])
        self._supershingle_bytes = slice(fields["supershingles"][1], fields["sketch"][1])
        self._supershingle = fields["supershingles"][0].base
        self._members = np.array(layout.combinations)
        self._spaces = (MEGASHINGLES + SPACE * np.arange(layout.keys)).astype(np.uint64)
        self._multipliers = np.array(_multipliers(layout.agree), np.uint64)
        self._reversed_members = self._members[:, ::-1].ravel()
        self._read_supershingles = struct.Struct(
            f"<{self._supershingle_bytes.start}x"
            f"{layout.supershingles * layout.groups}{self._supershingle.char}"
        ).unpack_from
        self._pairs = [
            (MEGASHINGLES + SPACE * table, *members)
            for table, members in enumerate(layout.combinations)
            if len(members) == 2
        ]

    def field(self, signatures: Signatures, name: str) -> NDArray[Any]:
        return signatures.records.view(self.signer.record)[name][:, 0]

    def digests(self, signatures: Signatures) -> Ints:
        return self.field(signatures, "digest").view("<i8").astype(np.int64)

    def has_features(self, signatures: Signatures) -> NDArray[np.bool_]:
        return self.field(signatures, "size").astype(bool)

    def is_empty(self, signature: Signatures) -> bool:
        """`has_features` for a single one, at less cost."""
        return not any(signature.records.tobytes()[self._size_bytes])

    def megashingles(self, signatures: Signatures) -> Ints:
        """A row of keys for each signature, one key per table."""
        supershingles = signatures.records[:, self._supershingle_bytes].view(self._supershingle)
        keys: NDArray[np.uint64]
        if self._members.shape[1] <= 2:
            # One or two supershingles fill a key as they are; more are hashed into it.
            side_by_side = supershingles.take(self._reversed_members, axis=1)
            keys = side_by_side.view("<u4").astype(np.uint64)
        else:
            keys = supershingles.take(self._members, axis=1) @ self._multipliers >> _KEY_SHIFT
        keys += self._spaces
        return keys.view(np.int64)

    def megashingles_of_one(self, signature: Signatures) -> list[int]:
        if not self._pairs:
            return list(self.megashingles(signature).tolist()[0])
        # For the default layouts, plain Python is several times faster than numpy's overhead.
        values = self._read_supershingles(signature.records.tobytes())
        return [space | values[high] << 16 | values[low] for space, high, low in self._pairs]

    def content_keys(self, signatures: Signatures) -> Ints:
        low_halves = signatures.records[:, :4].view("<u4")[:, 0].astype(np.int64)
        low_halves |= CONTENTS
        return low_halves

    def postings(
        self, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
    ) -> tuple[Ints, Ints]:
        """The keys and numbers that lead to these documents and these numbered signatures."""
        keys = [id_keys, self.content_keys(signatures), self.megashingles(signatures).ravel()]
        targets = [documents.keys, numbers, numbers.repeat(self.tables)]
        if len(copies := documents.cells[:, SHARES].nonzero()[0]):
            keys.append(copy_keys(signature_numbers(documents)[copies]))
            targets.append(documents.keys[copies])
        if signatures.samples is not None:
            counts = signatures.samples.lengths // 8
            suffixes = np.minimum(counts, LARGEST_COUNT).repeat(counts)
            keys.append(sample_keys(sample_hashes(signatures.samples)) | suffixes)
            targets.append(numbers.repeat(counts))
        return np.concatenate(keys), np.concatenate(targets)

    def sorted_postings(
        self, documents: Rows, id_keys: Ints, numbers: Ints, signatures: Signatures
    ) -> Ints:
        alone = len(id_keys) == len(numbers) == 1 and numbers.item() == documents.cells.item(0)
        if not alone or signatures.samples is not None:
            return sort_pairs(*self.postings(documents, id_keys, numbers, signatures))
        # One document's keys are in order as they are.
        content = CONTENTS | int.from_bytes(signatures.records.tobytes()[:4], "little")
        cells = [numbers.item()] * (2 * (2 + self.tables))
        cells[::2] = id_keys.item(), content, *self.megashingles_of_one(signatures)
        return np.array(cells, np.int64).reshape(-1, 2)


def id_keys(ids: Sequence[bytes]) -> Ints:
    if len(ids) == 1:
        return np.array([id_key(ids[0])])
    hashes = np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids))
    return (hashes >> 32).view(np.int64)


def id_key(id: bytes) -> int:
    return xxh3_64_intdigest(id) >> 32


def copy_keys(signatures: Numbers) -> Numbers:
    return COPIES | signatures & (SPACE - 1)


def sample_hashes(samples: Ragged) -> NDArray[np.uint64]:
    return samples.data.view("<u8").astype(np.uint64)


def sample_keys(hashes: NDArray[np.uint64]) -> Ints:
    return SAMPLED | (hashes >> 24 << 6).view(np.int64)


def signature_numbers(documents: Rows) -> Ints:
    return documents.keys - documents.cells[:, SHARES]


def _multipliers(agree: int) -> list[int]:
    return [xxh3_64_intdigest(b"%d" % place) | 1 for place in range(agree)]
