"""A draft: the documents as the rows of a batch leave them, before any of it is written."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from neardup_db.arrays import Ragged
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import BATCH, DOCUMENTS, ID_SIZE, LENGTH, NUMBER, SEEN, SOURCE
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import aliases
from neardup_db.results import Match
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows


@dataclass(slots=True, eq=False)
class Version:
    """A document that is stored, or that a row of the draft stores."""

    number: int
    id: bytes
    id_size: int
    meta: bytes
    #: Its signature's place in `Draft.signatures`, if a row has its id.
    place: int = -1
    deleted: bool = False
    was_matched: bool = False

    def match(self, similarity: float) -> Match:
        id, meta = codec.decode_one(self.id + self.meta, self.id_size)
        return Match(id, similarity, meta)


class Draft:
    """The changes that rows make, one after another. `apply` writes them all at once."""

    def __init__(self, writer: Writer, batch: Batch, *, scoped: bool) -> None:
        """If rows are `scoped`, one that is stored may be identical to a document out of scope."""
        self.writer, self.batch, self._scoped = writer, batch, scoped
        self.keeps_aliases = bool(writer.signer.settings.aliases or writer.manifest.aliases)
        self._rows = _unpacked(batch.documents)
        self._by_number: dict[int, Version] = {}
        #: The current version under each of the rows' ids that has one.
        self.named: dict[bytes, Version] = {}
        #: Those of the rows, and then those of the stored documents that have the rows' ids.
        self.signatures = batch.signatures
        #: The version that each stored row became.
        self.stored: dict[int, Version] = {}
        # By row, the number of the version that it deleted, renewed, or was turned away for.
        self._deleted: dict[int, int] = {}
        self._renewed: dict[int, int] = {}
        self._originals: dict[int, int] = {}
        #: The rows that resemble the version that they deleted.
        self.successors: set[int] = set()
        self._with_new_meta: dict[int, Version] = {}

        ids = batch.ids
        if len(ids) > 1 and len(unique := list(dict.fromkeys(ids))) < len(ids):
            old = writer.documents_named(unique)[1]
        else:
            old = writer.documents_named(ids, batch.id_keys)[1]
        if len(old):
            for place, version in enumerate(self.versions(old), len(batch)):
                version.place, self.named[version.id] = place, version
            self.signatures = Signatures.concatenate([batch.signatures, writer.signatures_of(old)])
        record = writer.signer.record
        self.digests: list[int] = (
            [record.digest_of_one(self.signatures)]
            if len(self.signatures) == 1
            else record.digests(self.signatures).tolist()
        )

    def versions(self, documents: Rows) -> list[Version]:
        """These stored documents, with what the draft has done to them."""
        return [self._by_number.setdefault(each.number, each) for each in _unpacked(documents)]

    def similarity(self, row: int, version: Version) -> float:
        rows, places = np.array([row]), np.array([version.place])
        return float(self.writer.signer.score(self.signatures, rows, self.signatures, places)[0])

    def store(self, row: int) -> None:
        version = self._rows[row]
        version.number, version.place = self.writer.manifest.next_number + len(self.stored), row
        self.named[version.id] = self.stored[row] = version

    def delete(self, version: Version, row: int) -> None:
        version.deleted = True
        del self.named[version.id]
        self._deleted[row] = version.number

    def renew(self, version: Version, row: int) -> None:
        """A document is seen again. It keeps its batch, and its meta unless the row has one."""
        self._renewed[row] = version.number
        given = self._rows[row]
        if given.meta and (given.meta, given.id_size) != (version.meta, version.id_size):
            version.meta, version.id_size = given.meta, given.id_size
            self._with_new_meta[version.number] = version

    def turn_away(self, row: int, original: Version) -> None:
        self._originals[row], original.was_matched = original.number, True

    def apply(self, judged: Iterable[int]) -> None:
        """A version that a later row deletes is written too, as it would have been in turn."""
        writer, batch = self.writer, self.batch
        if self.stored:
            writer.append(_rows_of(batch, list(self.stored)), share=self._scoped)
        if self._with_new_meta:
            self._rewrite([version for _, version in sorted(self._with_new_meta.items())])
        if seen := self._renewed if self.keeps_aliases else self._renewed | self._originals:
            writer.touch(np.array(list(seen.values())), batch.documents.cells[list(seen), SEEN])
        if self._deleted:
            writer.delete(np.array(sorted(self._deleted.values())))
        if self.keeps_aliases and (judged := list(judged)):
            originals = [self._originals.get(row, -1) for row in judged]
            former = [self._deleted[row] if row in self.successors else -1 for row in judged]
            rows = _rows_of(batch, judged)
            aliases.after_verdicts(writer, rows, np.array(originals), np.array(former))

    def _rewrite(self, versions: list[Version]) -> None:
        numbers = np.array([version.number for version in versions])
        cells = self.writer.transaction.find(DOCUMENTS, numbers)[1].cells
        payload = Ragged.of([version.id + version.meta for version in versions])
        cells[:, ID_SIZE] = [version.id_size for version in versions]
        cells[:, LENGTH] = payload.lengths
        self.writer.update(Rows(cells, payload.data))


def _unpacked(documents: Rows) -> list[Version]:
    assert documents.data is not None
    data, versions, end = documents.data.tobytes(), [], 0
    for row in documents.cells.tolist():
        start, id_size = end, row[ID_SIZE]
        middle, end = start + (id_size >> 1), start + row[LENGTH]
        versions.append(Version(row[NUMBER], data[start:middle], id_size, data[middle:end]))
    return versions


def _rows_of(batch: Batch, rows: list[int]) -> Batch:
    """These rows, with only the labels that they use."""
    if len(rows) == len(batch) == 1:
        return batch
    part = batch.take(np.array(rows))
    if part.labels:
        used = set(part.documents.cells[:, BATCH : SOURCE + 1].ravel().tolist())
        part.labels = {key: label for key, label in part.labels.items() if key in used}
    return part
