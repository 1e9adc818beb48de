"""Signed documents: `Signature` for one, in users' hands, and `Signatures` for a batch."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from neardup_db.arrays import Ragged
from neardup_db.errors import InputError

_MAGIC = b"NDS1"
# The magic, the settings' fingerprint, and the lengths of the record, features and samples.
_HEADER = struct.Struct("<4sQIQQ")
_CHECKSUM_BYTES = 8


@dataclass(frozen=True, slots=True, repr=False)
class Signature:
    """All that an index needs of a document. It is accepted wherever the document is.

    Only an index with the same settings, threshold aside, takes it. The fields are opaque.
    """

    fingerprint: int
    record: bytes
    features: bytes = b""
    samples: bytes = b""

    def to_bytes(self) -> bytes:
        """A checksummed form that every later version reads."""
        parts = self.record, self.features, self.samples
        body = b"".join((_HEADER.pack(_MAGIC, self.fingerprint, *map(len, parts)), *parts))
        return body + xxhash.xxh3_64_digest(body)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Signature:
        """The inverse of `to_bytes`. Anything else raises InputError."""
        if not isinstance(data, bytes | bytearray | memoryview):
            raise InputError(f"A signature is read from bytes, not {type(data).__name__}")
        data = bytes(data)
        if not data.startswith(_MAGIC):
            raise InputError("These bytes are not a signature that this version can read")
        body, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        if len(body) < _HEADER.size or xxhash.xxh3_64_digest(body) != checksum:
            raise InputError("The signature is damaged or cut short: its checksum fails")
        _, fingerprint, record, features, samples = _HEADER.unpack_from(body)
        rest = body[_HEADER.size :]
        if record + features + samples != len(rest):
            raise InputError("The signature is damaged: its lengths do not add up")
        return cls(
            fingerprint, rest[:record], rest[record : record + features], rest[record + features :]
        )

    def __bytes__(self) -> bytes:
        return self.to_bytes()

    def __repr__(self) -> str:
        return f"<Signature {self.record[:8].hex()}>"


@dataclass(slots=True)
class Signatures:
    """One row for each document. A part is None if the settings or the caller need none."""

    records: NDArray[np.uint8]
    features: Ragged | None = None
    samples: Ragged | None = None

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: NDArray[np.integer[Any]]) -> Signatures:
        return Signatures(
            self.records.take(rows, axis=0),
            None if self.features is None else self.features.take(rows),
            None if self.samples is None else self.samples.take(rows),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Signatures]) -> Signatures:
        return cls(
            np.concatenate([part.records for part in parts]),
            _concatenate([part.features for part in parts]),
            _concatenate([part.samples for part in parts]),
        )


def _concatenate(parts: list[Ragged | None]) -> Ragged | None:
    present = [part for part in parts if part is not None]
    return Ragged.concatenate(present) if len(present) == len(parts) else None
