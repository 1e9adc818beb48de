"""Own copies: the stored documents that are the rows of a run, as an earlier run stored them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask, distinct_with_places
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import BATCH, DOCUMENTS, ROW, SOURCE
from neardup_db.engine.lsm.snapshot import Snapshot
from neardup_db.engine.query.many import similar_signatures
from neardup_db.results import Id
from neardup_db.store.rows import Rows

_ALIAS = re.compile(r"(.*)#reused-([is])[0-9a-f]{14}", re.DOTALL)


class Original(NamedTuple):
    """The oldest stored document that a row matches. Batch and source are label keys."""

    number: int
    stored_id: Id
    similarity: float
    batch: int
    source: int

    @property
    def id(self) -> Id:
        """The id that it has in its file."""
        return _given_id(self.stored_id)


@dataclass
class OwnCopies:
    """What tells a row's own copy from an original. Sources are named by their place in a run."""

    #: For each source, the keys of the batch labels that it was run under before.
    earlier_labels: list[set[int]]
    #: Ties the documents in a range of numbers to rows of this run, unless they already are.
    claim: Callable[[int, int], bool]
    #: Ranges of numbers, as sorted starts and stops by turns, of documents that no output has.
    void: Ints = field(default_factory=lambda: NONE)

    def counts(self, numbers: Ints) -> Mask:
        """Which of these stored documents a row may be dropped for."""
        return outside(self.void, numbers)

    def own_copies(
        self, batch: Batch, sources: Ints, has_id: Ints, matches: dict[int, Original]
    ) -> set[int]:
        """The rows whose match is the row itself, as an earlier run over its file stored it."""
        own = set()
        documents = batch.documents.take(np.fromiter(matches, np.int64))
        labels, ids = documents.cells[:, BATCH : SOURCE + 1].tolist(), codec.decode(documents)[0]
        for (row, match), (batch_key, source_key), id in zip(
            matches.items(), labels, ids, strict=True
        ):
            if (
                match.source == source_key
                # A made id changes when a line above it is removed.
                and (str(match.id) == str(id) or (not has_id[row] and match.similarity == 1))
                and (match.batch == batch_key or match.batch in self.earlier_labels[sources[row]])
                and self.claim(match.number, match.number + 1)
            ):
                own.add(row)
        return own


def are_copies(rows: Rows, has_id: Ints, identical: Rows) -> Mask:
    """Whether each row is the very one that the identical stored document beside it came from."""
    # A made id changes when its file is moved.
    same: Mask = rows.cells[:, ROW] == identical.cells[:, ROW]
    ids, stored_ids = codec.decode(rows)[0], codec.decode(identical)[0]
    for at in has_id.nonzero()[0].tolist():
        same[at] = str(_given_id(stored_ids[at])) == str(ids[at])
    same &= rows.cells[:, SOURCE] == identical.cells[:, SOURCE]
    return same


def alias(id: Id, digest: int) -> str:
    return f"{id}#reused-{'s' if isinstance(id, str) else 'i'}{digest % (1 << 56):014x}"


def resembled(snapshot: Snapshot, batch: Batch, has_id: Ints) -> Iterator[tuple[Rows, Mask]]:
    """The documents that rows match, each with whether it is that row: its features and its id.

    Only those with a signature of their own are found, as all are that `dedupe` stores.
    """
    record, threshold = snapshot.signer.record, snapshot.signer.settings.threshold
    ids, digests = batch.given_ids(), record.digests(batch.signatures)
    for rows, numbers, _ in similar_signatures(snapshot, batch.signatures, threshold):
        found, documents = snapshot.transaction.find(DOCUMENTS, numbers)
        rows = rows[found]
        wanted, places = distinct_with_places(documents.keys)
        is_own = record.digests(snapshot.signatures(wanted)[1])[places] == digests[rows]
        stored_ids = codec.decode(documents)[0]
        for at in (is_own & (has_id[rows] != 0)).nonzero()[0].tolist():
            is_own[at] = str(_given_id(stored_ids[at])) == str(ids[rows[at]])
        yield documents, is_own


def outside(ranges: Ints, numbers: Ints) -> Mask:
    """Which numbers are in none of the ranges, which are sorted starts and stops by turns."""
    return np.asarray(ranges.searchsorted(numbers, "right") % 2 == 0)


def _given_id(stored: Id) -> Id:
    alias = _ALIAS.fullmatch(stored) if isinstance(stored, str) and "#" in stored else None
    if alias is None:
        return stored
    return int(alias[1]) if alias[2] == "i" else alias[1]


def key_of(label: str | None) -> int:
    return 0 if label is None else codec.label_key(codec.encode_label(label))
