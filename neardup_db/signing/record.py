"""The record: the part of a signature that has a fixed size, and the keys that find it."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Ints, Mask
from neardup_db.layout import Layout
from neardup_db.signing.kernel import ALL_IGNORED
from neardup_db.signing.signature import Signatures

#: How many keys one table of megashingles has. A key is its table times this, plus a hash.
TABLE_SPACE = 1 << 32

_EVERY_BYTE = bytes(range(256))


class Record:
    """The layout of a record, which reads the digest, the size and the keys out of signatures."""

    def __init__(self, dtype: np.dtype[np.void], layout: Layout) -> None:
        self.dtype, self.size, self.tables = dtype, dtype.itemsize, layout.keys
        self.first_keys = TABLE_SPACE * np.arange(layout.keys)
        fields = dtype.fields
        assert fields is not None
        self._size_bytes = slice(fields["size"][1], fields["supershingles"][1])
        self._supershingle_bytes = slice(fields["supershingles"][1], fields["sketch"][1])
        self._supershingle = fields["supershingles"][0].base
        self._members = np.array(layout.combinations)
        multipliers = [xxh3_64_intdigest(b"%d" % place) | 1 for place in range(layout.agree)]
        self._multipliers = np.array(multipliers, np.uint64)
        self._key_bytes: dict[int, bytes | None] = {}

    def field(self, signatures: Signatures, name: str) -> NDArray[Any]:
        return signatures.records.view(self.dtype)[name][:, 0]

    def digests(self, signatures: Signatures) -> Ints:
        return self.field(signatures, "digest").view("<i8").astype(np.int64)

    def has_features(self, signatures: Signatures) -> Mask:
        return self.field(signatures, "size").astype(bool)

    def all_ignored(self, signatures: Signatures) -> Mask:
        """Which documents had features, of which `ignore` left none."""
        marked: Mask = self.field(signatures, "digest") == ALL_IGNORED
        return marked & ~self.has_features(signatures)

    def hashes_by_table(self, signatures: Signatures) -> NDArray[np.uint32]:
        """For each table, the megashingle of every signature."""
        supershingles = signatures.records[:, self._supershingle_bytes].view(self._supershingle)
        # Copied first, so that the transposing passes over them alone, and not over whole records.
        members = supershingles.copy().T.astype(np.uint32, order="C")[self._members.T]
        # One or two supershingles fill a key as they are; more are hashed into it.
        if len(members) > 2:
            sums = (members * self._multipliers[:, None, None]).sum(axis=0)
            return np.asarray(sums >> 32, np.uint32)
        hashes: NDArray[np.uint32] = members[0]
        if len(members) == 2:
            hashes <<= 16
            hashes |= members[1]
        return hashes

    def keys(self, signatures: Signatures) -> Ints:
        """A row of keys for each signature, one key per table."""
        keys: Ints = np.add(self.hashes_by_table(signatures).T, self.first_keys, order="C")
        return keys

    # The same for a single signature, at less cost.

    def digest_of_one(self, signature: Signatures) -> int:
        return int.from_bytes(signature.records.tobytes()[:8], "little", signed=True)

    def is_empty(self, signature: Signatures) -> bool:
        return not any(signature.records.tobytes()[self._size_bytes])

    def keys_of_one(self, signature: Signatures, base: int = 0) -> Ints:
        """Each plus `base`, a multiple of `TABLE_SPACE`."""
        if base not in self._key_bytes:
            self._key_bytes[base] = self._find_key_bytes(base)
        if (places := self._key_bytes[base]) is None:
            return self.keys(signature).ravel() + base
        octets = signature.records.tobytes()[self._supershingle_bytes] + _EVERY_BYTE
        return np.frombuffer(places.translate(octets[:256]), np.int64)

    def _find_key_bytes(self, base: int) -> bytes | None:
        """Where each byte of each key is, among the supershingles and then `_EVERY_BYTE`.

        None unless supershingles fill a key as they are, and `translate` can reach every place.
        """
        size, span = self._supershingle.itemsize, self._supershingle_bytes
        if self._members.shape[1] * size != 4 or sys.byteorder != "little":
            return None
        places = (self.first_keys + base).view(np.uint8).astype(np.int64).reshape(-1, 8)
        places += span.stop - span.start
        places[:, :4] = (size * self._members[:, ::-1, None] + np.arange(size)).reshape(-1, 4)
        return places.astype(np.uint8).tobytes() if places.max() < 256 else None
