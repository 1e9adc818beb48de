"""Receipts: the answers to recent writes, by which a request that comes twice is done once.

They are committed with the writes, in a ring of the index's notes, so they outlive the server and
are shared by all servers of that index.
"""

import zlib
from collections import OrderedDict
from typing import NamedTuple

import msgpack

from neardup_db.bulk import Bulk

RING = 1024
_MOST_REMEMBERED, _MOST_BYTES = 200_000, 128 << 20
_MOST_NOTE_BYTES = 1 << 20


class Receipt(NamedTuple):
    """The hash of a request, and its answer. That is None if it was too large to store."""

    digest: bytes
    answer: bytes | None


class Receipts:
    """Those that are known, by their keys. One thread uses this."""

    def __init__(self, index: Bulk) -> None:
        self._index, self._next, self._bytes = index, 0, 0
        self._known: OrderedDict[str, Receipt] = OrderedDict()
        self._read_ring()

    def get(self, key: str) -> Receipt | None:
        return self._known.get(key)

    def catch_up(self) -> None:
        """Take in what other servers have stored. The write lock must be held."""
        while (note := self._note(self._next)) and note[0] >= self._next:
            if note[0] == self._next:
                self._absorb(*note)
            else:
                self._read_ring()

    def store(self, receipts: dict[str, Receipt]) -> None:
        """Add one note to the open transaction. `remember` follows its commit."""
        packed = _packed(receipts)
        if len(packed) > _MOST_NOTE_BYTES:
            share = _MOST_NOTE_BYTES // len(receipts)
            large = [key for key, each in receipts.items() if len(each.answer or b"") > share]
            packed = _packed(receipts | {key: Receipt(receipts[key].digest, None) for key in large})
        self._index.edit_note(_name(self._next), lambda old: [self._next, packed])

    def remember(self, receipts: dict[str, Receipt]) -> None:
        self._next += 1
        self._known.update(receipts)
        self._bytes += sum(len(each.answer or b"") for each in receipts.values())
        while len(self._known) > _MOST_REMEMBERED or (self._bytes > _MOST_BYTES and self._known):
            self._bytes -= len(self._known.popitem(last=False)[1].answer or b"")

    def _read_ring(self) -> None:
        for number, packed in sorted(filter(None, map(self._note, range(RING)))):
            if number >= self._next:
                self._absorb(number, packed)

    def _note(self, number: int) -> tuple[int, bytes] | None:
        note = self._index.note(_name(number))
        return (note[0], note[1]) if note else None

    def _absorb(self, number: int, packed: bytes) -> None:
        self._next = number
        stored = msgpack.unpackb(zlib.decompress(packed))
        self.remember({key: Receipt(*each) for key, each in stored.items()})


def _name(number: int) -> str:
    return f"serve receipts {number % RING}"


def _packed(receipts: dict[str, Receipt]) -> bytes:
    return zlib.compress(msgpack.packb(receipts), 1)
