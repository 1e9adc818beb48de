"""The index as one transaction sees it: look-ups of postings, documents and signatures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import NONE, Ints, Ragged, distinct, ranks, sort_pairs
from neardup_db.engine.format import alias_rows
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.keys import copy_keys, family_keys, id_keys, signature_numbers
from neardup_db.engine.format.manifest import MANIFEST_RECORD, SETTINGS_NOTE, Manifest
from neardup_db.engine.format.postings import alias_postings, sorted_postings
from neardup_db.engine.format.tables import (
    ALIASES,
    BATCH,
    DOCUMENTS,
    FEATURES,
    LABELS,
    NOTES,
    ORIGINAL,
    POSTINGS,
    SAMPLES,
    SIGNATURES,
    SOURCE,
)
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.tail import Tail, merge_pairs
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.store.codec.blocks import distinct_numbers, find_pairs
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.transaction import ALL, Keys, Transaction

# From this many keys on, sorting them saves more reads than it costs.
_WORTH_SORTING = 256
_BYTES_PER_SLICE = 1 << 17


@dataclass
class Cache:
    """What the snapshots of one generation share. Each field is replaced whole."""

    format: int
    # The manifest's record, decoded, and the signer with the settings of that commit.
    commit: tuple[bytes, Manifest, Signer] | None = None
    tail: Tail | None = None
    # The liveness bitmap of the merge into the run with this table.
    live: tuple[int, NDArray[np.uint8]] | None = None


class Snapshot:
    """A view of the index at one commit, which looks up postings, signatures and documents.

    A posting can be stale, or there by a collision, so callers confirm it against its row.
    It is given the signer of the index's creation. Its own has the settings as configured since.
    """

    def __init__(self, signer: Signer, transaction: Transaction, cache: Cache) -> None:
        self.transaction, self.cache = transaction, cache
        record, cached = transaction.record(MANIFEST_RECORD), cache.commit
        if cached is None or cached[0] != record:
            if configured := self.note(SETTINGS_NOTE):
                settings = Settings.from_dict(signer.settings.to_dict() | configured)
                known = cached[2] if cached else signer
                signer = known if known.settings == settings else Signer(settings)
            cached = cache.commit = record, Manifest.decode(record), signer
        _, self.manifest, self.signer = cached
        self._tail: Tail | None = None

    @property
    def tail(self) -> Tail:
        if self._tail is None:
            self._tail = self._load_tail()
        return self._tail

    def lookup(
        self,
        lows: Ints,
        highs: Ints | None = None,
        each: int = ALL,
        total: int = ALL,
        *,
        in_order: bool = False,
    ) -> tuple[Ints, Ints]:
        """The postings under these keys or ranges, and for each, its key's place.

        Each run gives a key's first `each`. A result of `total` postings or more may be partial.
        """
        order = None
        if len(lows) >= _WORTH_SORTING and not in_order:
            order = sort_pairs(lows, np.arange(len(lows)))[:, 1]
            lows, highs = lows[order], None if highs is None else highs[order]
        highs = lows if highs is None else highs
        places, rows = self.transaction.find_ranges(
            POSTINGS, self.manifest.tables, lows, highs, each, total
        )
        postings = rows.cells
        if len(tail := self.tail.postings):
            needles, cells, _ = find_pairs(tail, lows.ravel(), highs.ravel(), each)
            places = np.concatenate((places, np.frombuffer(needles, np.int64)))
            postings = np.concatenate((postings, np.frombuffer(cells, np.int64).reshape(-1, 2)))
        return places if order is None else order[places], postings

    def numbers_under(self, keys: Keys, each: int = ALL) -> memoryview:
        """`lookup` for a few keys, where only the distinct numbers matter. They come in order."""
        return memoryview(distinct_numbers(self.postings_under(keys, each))).cast("q")

    def postings_under(self, keys: Keys, each: int = ALL) -> bytearray:
        """`lookup` for a few keys, as flat cells."""
        cells, _ = self.transaction.probe(POSTINGS, self.manifest.tables, keys, each)
        if len(tail := self.tail.covering(keys)):
            cells += find_pairs(tail, keys, keys, each)[1]
        return cells

    def signatures(
        self, numbers: Ints, *, features: bool = False, samples: bool = False
    ) -> tuple[Ints, Signatures]:
        """The places in `numbers` that have a signature, and those signatures."""
        places, rows = self.transaction.find(SIGNATURES, numbers)
        settings = self.signer.settings
        return places, Signatures(
            rows.matrix(self.signer.record.size),
            self._payload(FEATURES, rows.keys) if features and settings.exact else None,
            self._payload(SAMPLES, rows.keys) if samples and settings.containment else None,
        )

    def signatures_of(self, documents: Rows, *, whole: bool = True) -> Signatures:
        places, found = self.signatures(signature_numbers(documents), features=whole, samples=whole)
        if len(places) != len(documents):
            raise self.transaction.damage("a document's signature is missing")
        return found

    def documents_named(self, ids: Sequence[bytes], keys: Ints | None = None) -> tuple[Ints, Rows]:
        """The places in `ids` that name a stored document, and those documents, oldest first."""
        return self._named(DOCUMENTS, ids, keys)

    def aliases_named(self, ids: Sequence[bytes], keys: Ints | None = None) -> tuple[Ints, Rows]:
        """`documents_named` for aliases. No id names both a document and an alias."""
        return self._named(ALIASES, ids, keys) if self.manifest.aliases else (NONE, NO_DOCUMENTS)

    def aliases_of(self, originals: Ints) -> tuple[Ints, Rows]:
        """The aliases of these distinct numbers, by the number's place and then by age."""
        if not self.manifest.aliases:
            return NONE, NO_DOCUMENTS
        places, postings = self.lookup(family_keys(originals))
        numbered = sort_pairs(postings[:, 1], places)
        found, rows = self.transaction.find(ALIASES, numbered[:, 0])
        owners = numbered[found, 1]
        order = np.lexsort((alias_rows.ages(rows), owners))
        order = order[(rows.cells[:, ORIGINAL] == originals[owners])[order]]
        return owners[order], rows.take(order)

    def _named(self, table: RowTable, ids: Sequence[bytes], keys: Ints | None) -> tuple[Ints, Rows]:
        keys = id_keys(ids) if keys is None else keys
        if len(ids) == 1 and not self.numbers_under(keys):
            return NONE, NO_DOCUMENTS
        places, postings = self.lookup(keys)
        order = postings[:, 1].argsort()
        found, rows = self.transaction.find(table, postings[order, 1])
        places = places[order[found]]
        stored = zip(places.tolist(), codec.split(rows)[0], strict=True)
        same = np.array([ids[place] == id for place, id in stored], bool)
        return places[same], rows.where(same)

    def holders(
        self, signatures: Ints, limit: int | None = None, where: Where | None = None
    ) -> tuple[Ints, Rows]:
        """The documents with these distinct signatures, by signature's place and then by age.

        With a limit, each signature gives at least its oldest `limit` in scope, and not many more.
        """
        each = ALL if limit is None else min(limit + 4, ALL)
        while True:
            places, postings = self.lookup(copy_keys(signatures), each=each)
            if not len(places):
                return _in_scope(*self.transaction.find(DOCUMENTS, signatures), where)
            cut_short = np.bincount(places, minlength=len(signatures)) >= each
            pairs = sort_pairs(
                np.concatenate((np.arange(len(signatures)), places)),
                np.concatenate((signatures, postings[:, 1])),
            )
            if limit is not None:
                pairs = pairs[ranks(pairs[:, 0]) <= each]
            found, rows = self.transaction.find(DOCUMENTS, pairs[:, 1])
            owners = pairs[found, 0]
            theirs = signature_numbers(rows) == signatures[owners]
            owners, rows = _in_scope(owners[theirs], rows.where(theirs), where)
            counts = np.bincount(owners, minlength=len(signatures))
            if limit is None or not (cut_short & (counts < limit)).any():
                return owners, rows
            each *= 16

    def scan_documents(self, start: int = 0, size: int = _BYTES_PER_SLICE) -> Iterator[Rows]:
        count = 0
        for rows in self.transaction.scan(DOCUMENTS, start, size=size):
            count += len(rows)
            yield rows
        # A damaged page of LMDB's tree can hide whole blocks.
        if start == 0 and count != self.manifest.documents:
            raise self.transaction.damage("some documents cannot be reached")

    def oldest_number(self) -> int:
        """No row has a lower number than this, the oldest signature's or alias's."""
        oldest = (next(self.transaction.scan(each, size=1), None) for each in (SIGNATURES, ALIASES))
        return min(
            (int(rows.keys[0]) for rows in oldest if rows), default=self.manifest.next_number
        )

    def batches(self, start: int = 0) -> Iterator[Batch]:
        """The documents from number `start` on, whole, for another index or generation."""
        settings = self.signer.settings
        step = 512 if settings.exact or settings.containment else 32768
        for rows in self.scan_documents(start, 1 << 20):
            for first in range(0, len(rows), step):
                documents = rows.take(np.arange(first, min(first + step, len(rows))))
                ids = codec.split(documents)[0]
                signatures, labels = self.signatures_of(documents), self.labels_of(documents)
                yield Batch(documents, signatures, ids, id_keys(ids), labels)

    def families(self, batch: Batch) -> alias_rows.Families:
        """One of `batches` with its aliases."""
        owners, aliases = self.aliases_of(batch.documents.keys)
        aliases.cells[:, ORIGINAL] = owners
        return alias_rows.Families(batch, aliases, self.labels_of(aliases))

    def labels_of(self, documents: Rows) -> dict[int, bytes]:
        keys = distinct(documents.cells[:, BATCH : SOURCE + 1].ravel())
        return self.labels(keys[keys > 0])

    def labels(self, keys: Ints) -> dict[int, bytes]:
        return dict(zip(keys.tolist(), self._payload(LABELS, keys).tolist(), strict=True))

    def note(self, name: str) -> Any:
        """What a job last stored under this name, or None."""
        key = codec.label_key(codec.encode_label(name))
        _, rows = self.transaction.find(NOTES, np.array([key]))
        stored = codec.decode_meta(rows.payload.data.tobytes())
        return stored[1] if stored and stored[0] == name else None

    def postings_from(self, start: int) -> Ints:
        """The sorted postings that the stored rows from this number on call for."""
        documents = self.transaction.read(DOCUMENTS, start)
        numbers = self.transaction.read(SIGNATURES, start)
        samples = None
        if self.signer.settings.containment:
            samples = self._payload(SAMPLES, numbers.keys)
        signatures = Signatures(numbers.matrix(self.signer.record.size), None, samples)
        keys = id_keys(codec.split(documents)[0])
        postings = sorted_postings(self.signer, documents, keys, numbers.keys, signatures)
        if self.manifest.aliases and len(aliases := self.transaction.read(ALIASES, start)):
            return merge_pairs(postings, alias_postings(aliases))
        return postings

    def _payload(self, table: RowTable, keys: Ints) -> Ragged:
        places, rows = self.transaction.find(table, keys)
        if len(places) != len(keys):
            raise self.transaction.damage(f"a row of table {table.number} is missing")
        return rows.payload

    def _load_tail(self) -> Tail:
        manifest, tail = self.manifest, self.cache.tail
        # A tail from a later commit would lack the documents deleted since ours.
        ahead = tail is not None and tail.commit > manifest.commits
        if tail is None or ahead or tail.start != manifest.flushed:
            tail = Tail.empty(manifest.flushed, manifest.commits)
        if tail.stop < manifest.next_number:
            postings = self.postings_from(tail.stop)
            tail = tail.extended(postings, manifest.next_number, manifest.commits)
        if not ahead:
            self.cache.tail = tail
        return tail


def _in_scope(owners: Ints, documents: Rows, where: Where | None) -> tuple[Ints, Rows]:
    if where is None:
        return owners, documents
    wanted = where.mask(documents)
    return owners[wanted], documents.where(wanted)


NO_DOCUMENTS = Rows(np.empty((0, DOCUMENTS.width), np.int64), np.empty(0, np.uint8))
