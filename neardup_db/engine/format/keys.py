"""The keys of postings. Each kind has a key space of its own."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Ragged
from neardup_db.engine.format.tables import SHARES
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.store.rows import Ints, Rows

# The keys of one table of megashingles.
SPACE = 1 << 32
# Every add looks up an id and a content, and a chance hit costs a read from anywhere in the file.
WIDE_SPACE = 1 << 40
# These two lead to documents: by the hash of an id, and from a signature to its later copies.
IDS, COPIES = 0, WIDE_SPACE
# All the others lead to signatures.
CONTENTS, MEGASHINGLES, SAMPLED = 2 * WIDE_SPACE, 3 * WIDE_SPACE, 1 << 46
# A sampled shingle's key ends in its document's sample count, up to this.
LARGEST_COUNT = 63

Numbers = TypeVar("Numbers", int, Ints)

_KEY = np.dtype("<i8")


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
        self.spaces = MEGASHINGLES + SPACE * np.arange(layout.keys)
        self._multipliers = np.array(_multipliers(layout.agree), np.uint64)
        self._space_bytes = self.spaces.astype(_KEY).tobytes()
        fills_a_key = layout.agree * layout.supershingle_bits == 32
        self._key_bytes = self._find_key_bytes() if fills_a_key else None

    def field(self, signatures: Signatures, name: str) -> NDArray[Any]:
        return signatures.records.view(self.signer.record)[name][:, 0]

    def digests(self, signatures: Signatures) -> Ints:
        return self.field(signatures, "digest").view("<i8").astype(np.int64)

    def has_features(self, signatures: Signatures) -> NDArray[np.bool_]:
        return self.field(signatures, "size").astype(bool)

    def is_empty(self, signature: Signatures) -> bool:
        """`has_features` for a single one, at less cost."""
        return not any(signature.records.tobytes()[self._size_bytes])

    def hashes_by_table(self, signatures: Signatures) -> NDArray[np.uint32]:
        """For each table, the megashingle of every signature."""
        supershingles = signatures.records[:, self._supershingle_bytes].view(self._supershingle)
        members = supershingles.T.astype(np.uint32, order="C")[self._members.T]
        # One or two supershingles fill a key as they are; more are hashed into it.
        if len(members) > 2:
            sums = (members * self._multipliers[:, None, None]).sum(axis=0)
            return np.asarray(sums >> 32, np.uint32)
        hashes: NDArray[np.uint32] = members[0]
        if len(members) == 2:
            hashes <<= 16
            hashes |= members[1]
        return hashes

    def megashingles(self, signatures: Signatures) -> Ints:
        """A row of keys for each signature, one key per table."""
        keys: Ints = np.add(self.hashes_by_table(signatures).T, self.spaces, order="C")
        return keys

    def megashingles_of_one(self, signature: Signatures) -> Ints:
        if self._key_bytes is None:
            return self.megashingles(signature).ravel()
        octets = np.frombuffer(signature.records.tobytes() + self._space_bytes, np.uint8)
        return octets.take(self._key_bytes).view(_KEY).astype(np.int64, copy=False)

    def content_keys(self, signatures: Signatures) -> Ints:
        return CONTENTS | self.digests(signatures) & (WIDE_SPACE - 1)

    def _find_key_bytes(self) -> Ints:
        """Where each byte of each key is, in a record that is followed by `_space_bytes`."""
        size = self._supershingle.itemsize
        starts = self._supershingle_bytes.start + size * self._members[:, ::-1, None]
        places = self.record_size + np.arange(8 * self.tables).reshape(-1, 8)
        places[:, :4] = (starts + np.arange(size)).reshape(-1, 4)
        return places.ravel()


def id_keys(ids: Sequence[bytes]) -> Ints:
    if len(ids) == 1:
        return np.array([xxh3_64_intdigest(ids[0]) >> 24])
    hashes = np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids))
    return (hashes >> 24).view(np.int64)


def content_key(signature: Signatures) -> int:
    """`Scheme.content_keys` for a single one, at less cost."""
    return CONTENTS | int.from_bytes(signature.records.tobytes()[:5], "little")


def copy_keys(signatures: Numbers) -> Numbers:
    return COPIES | signatures & (WIDE_SPACE - 1)


def sample_hashes(samples: Ragged) -> NDArray[np.uint64]:
    return samples.data.view("<u8").astype(np.uint64)


def sample_keys(hashes: NDArray[np.uint64]) -> Ints:
    return SAMPLED | (hashes >> 24 << 6).view(np.int64)


def signature_numbers(documents: Rows) -> Ints:
    return documents.keys - documents.cells[:, SHARES]


def _multipliers(agree: int) -> list[int]:
    return [xxh3_64_intdigest(b"%d" % place) | 1 for place in range(agree)]
