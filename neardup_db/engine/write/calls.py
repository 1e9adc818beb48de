"""The small writes of the public calls, made ready for a commit that they may share."""

from array import array
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

from neardup_db.arrays import distinct
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.keys import CONTENTS, WIDE_SPACE
from neardup_db.engine.format.tables import ALIASES, DOCUMENTS
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.group import Joinable
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.write import ingest, inputs, pipeline
from neardup_db.engine.write.verdicts.in_turn import judge
from neardup_db.engine.write.verdicts.length import is_one_ordinary_row, too_short
from neardup_db.errors import NearDupError
from neardup_db.results import Document, Id, Verdict
from neardup_db.scopes import Closing
from neardup_db.signing.html import Html


class Adding(Joinable[bool]):
    """The adding of some documents. A result says whether one is stored."""

    kind = "add"

    def __init__(self, batch: Batch) -> None:
        self.batch, self.rows = batch, len(batch)

    @classmethod
    def together(cls, writer: Writer, works: Sequence[Self]) -> list[bool]:
        batch = Batch.concatenate([work.batch for work in works])
        if is_one_ordinary_row(writer.signer, batch.signatures) and _is_unknown(writer, batch):
            writer.append(batch, share=False)
            return [True]
        result = ingest.store(writer, batch)
        if result.added + result.replaced == len(batch):
            return [True] * len(batch)
        filled = writer.signer.record.has_features(batch.signatures)
        stored: list[bool] = (filled & ~too_short(writer.signer, batch.signatures)).tolist()
        return stored


def _is_unknown(writer: Writer, row: Batch) -> bool:
    """Whether neither its id nor its content is stored, so that it replaces and shares nothing."""
    content = CONTENTS | writer.signer.record.digest_of_one(row.signatures) % WIDE_SPACE
    keys = array("q", (row.id_keys.item(), content))
    return not writer.postings_under(keys)


class Judging(Joinable[Verdict]):
    """The verdicts on some documents, each in its own scope."""

    def __init__(self, batch: Batch, threshold: float | None, wheres: list[Where | None]) -> None:
        self.batch, self.threshold, self.wheres = batch, threshold, wheres
        self.kind, self.rows = ("judge", threshold), len(batch)

    @classmethod
    def together(cls, writer: Writer, works: Sequence[Self]) -> list[Verdict]:
        batch = Batch.concatenate([work.batch for work in works])
        wheres = [where for work in works for where in work.wheres]
        return judge(writer, batch, works[0].threshold, wheres)


class Deleting(Joinable[bool]):
    """The deleting of some ids. A result says whether one was there."""

    kind = "delete"

    def __init__(self, ids: Sequence[Id]) -> None:
        self.names, self.rows = list(map(codec.encode_id, ids)), len(ids)

    @classmethod
    def together(cls, writer: Writer, works: Sequence[Self]) -> list[bool]:
        names = [name for work in works for name in work.names]
        present: dict[bytes, bool] = {}
        for table, find in ((DOCUMENTS, writer.documents_named), (ALIASES, writer.aliases_named)):
            places, rows = find(names)
            present |= {names[place]: True for place in places.tolist()}
            writer.delete(distinct(rows.keys), table)
        return [present.pop(name, False) for name in names]


def sign(database: Database, documents: Sequence[Document], label: str | None) -> Batch:
    """Sign a few documents on this thread, with no lock held."""
    signer = database.signer
    for document in documents:
        # Of the settings that can change, only the rules for HTML bear on a signature.
        if isinstance(document.content, Html):
            signer = database.read(lambda snapshot: snapshot.signer)
            break
    return Batch.sign(signer, documents, label, None if len(documents) == 1 else 1)


def add_one(database: Database, document: Document, label: str | None) -> bool:
    return database.write(Adding(sign(database, [document], label)), shared=True)[0]


def delete_one(database: Database, id: Id) -> bool:
    return database.write(Deleting([id]), shared=True)[0]


def judge_one(
    database: Database,
    document: Document,
    label: str | None,
    threshold: float | None,
    where: Where | None,
) -> Verdict:
    work = Judging(sign(database, [document], label), threshold, [where])
    return database.write(work, shared=True)[0]


def judge_stream(
    database: Database,
    documents: Iterable[Any],
    label: str | None,
    threshold: float | None,
    where: Where | None,
    workers: int | None,
) -> list[Verdict]:
    """Judge and commit a stream a piece at a time. An error has the verdicts that came before."""
    database.require_writable()
    signer = database.read(lambda snapshot: snapshot.signer)
    verdicts: list[Verdict] = []

    def is_empty() -> bool:
        return not database.read(lambda snapshot: snapshot.manifest.documents)

    def one_of_many(work: Judging, writer: Writer) -> list[Verdict]:
        writer.in_bulk = True
        return work(writer)

    try:
        with Closing(
            inputs.signed_documents, documents, signer, label, workers, is_empty
        ) as signed:
            for batch, more_follows in signed:
                work = Judging(batch, threshold, [where] * len(batch))
                if more_follows or verdicts:
                    verdicts += database.write(partial(one_of_many, work))
                else:
                    verdicts += database.write(work, shared=True)
    except Exception as error:
        pipeline.note_committed(error, len(verdicts))
        if isinstance(error, NearDupError):
            error.verdicts = verdicts
        raise
    return verdicts
