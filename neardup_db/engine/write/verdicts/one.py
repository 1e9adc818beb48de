"""The verdict on one document, which `add_if_new` gives."""

import numpy as np

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import ID_SIZE, LENGTH, SEEN
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.one import search_one
from neardup_db.engine.write.verdicts.crowds import Guard
from neardup_db.engine.write.verdicts.length import too_short
from neardup_db.engine.write.verdicts.near import Near
from neardup_db.results import Verdict
from neardup_db.signing import Signatures
from neardup_db.store.rows import Rows

NEW, UPDATED = Verdict("new"), Verdict("updated")
UNCHANGED, EMPTY, TOO_SHORT = Verdict("unchanged"), Verdict("empty"), Verdict("too_short")


def judge_one(writer: Writer, batch: Batch, threshold: float | None) -> Verdict:
    signer = writer.signer
    if too_short(signer, batch.signatures)[0]:
        return TOO_SHORT
    threshold = threshold or signer.settings.threshold
    places, old = writer.documents_named(batch.ids, batch.id_keys)
    filled = not signer.record.is_empty(batch.signatures)
    if len(places):
        before = signer.record.digests(writer.signatures_of(old, whole=False))
        if filled and before[0] == signer.record.digests(batch.signatures)[0]:
            _renew(writer, old, batch.documents)
            return UNCHANGED
        writer.delete(old.keys)
    if not filled:
        return EMPTY
    numbers, matches = search_one(writer, batch.signatures, threshold, 1)
    if matches and _stands_out(writer, batch.signatures, matches[0].similarity, threshold):
        writer.touch(np.array(numbers), batch.documents.cells[:, SEEN])
        return Verdict("duplicate", matches[0])
    writer.append(batch, share=False)
    return UPDATED if len(places) else NEW


def _stands_out(writer: Writer, row: Signatures, score: float, threshold: float) -> bool:
    guard = Guard(writer.signer, threshold)
    if score >= guard.ceiling:
        return True
    crowd = Near.find(writer, row, guard.floor).scores
    return score >= guard.bar(crowd, float(writer.signer.record.field(row, "size")[0]))


def _renew(writer: Writer, old: Rows, new: Rows) -> None:
    """An unchanged document is seen again. It keeps its batch, and its meta unless given one."""
    (id,), (meta,) = codec.split(new)
    if meta:
        old = Rows(old.cells, np.frombuffer(id + meta, np.uint8))
        old.cells[:, ID_SIZE : LENGTH + 1] = new.cells[:, ID_SIZE : LENGTH + 1]
    old.cells[:, SEEN] = np.maximum(old.cells[:, SEEN], new.cells[:, SEEN])
    writer.update(old)
