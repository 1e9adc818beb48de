"""The verdicts of `add_if_new`, on one document or on many, each as the ones before it left things.

All look-ups are made first, for all rows at once. The rule then runs row by row against a draft,
with no further reading as a rule, and the draft is written at once.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.where import Where
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.query.scoring import Packed, columns, score_candidates
from neardup_db.engine.write.verdicts.crowds import Guard
from neardup_db.engine.write.verdicts.draft import Draft, Version
from neardup_db.engine.write.verdicts.length import is_one_ordinary_row, too_short
from neardup_db.engine.write.verdicts.neighbors import Neighbors
from neardup_db.results import Verdict

NEW, UNCHANGED = Verdict("new"), Verdict("unchanged")
EMPTY, TOO_SHORT = Verdict("empty"), Verdict("too_short")

_ROWS_PER_STEP = 4096

_guard_of = lru_cache(16)(Guard)


def judge(
    writer: Writer, batch: Batch, threshold: float | None, wheres: Sequence[Where | None]
) -> list[Verdict]:
    """Judge and store the rows of a batch. Each has its own scope in `wheres`."""
    guard = _guard_of(writer.signer, threshold or writer.signer.settings.threshold)
    if is_one_ordinary_row(writer.signer, batch.signatures) and not writer.postings_under(
        batch.id_keys
    ):
        # A lone, unknown id is the usual case. With no match, the rule has nothing to weigh.
        hits = score_candidates(writer, batch.signatures, guard.floor)
        if not hits or columns(hits)[1].max() < guard.threshold:
            writer.append(batch, share=False)
            return [NEW]
        return _Turns(writer, batch, guard, wheres, hits).take()
    verdicts: list[Verdict] = []
    count, total = _ROWS_PER_STEP, len(wheres)
    while (start := len(verdicts)) < total:
        stop = min(start + count, total)
        rows = batch if stop - start == total else batch.take(np.arange(start, stop))
        verdicts += _Turns(writer, rows, guard, wheres[start:stop]).take()
        count = min(2 * (len(verdicts) - start), _ROWS_PER_STEP)
    return verdicts


class _Turns:
    """Some rows, with all that is needed to judge the first of them, and as a rule the rest."""

    def __init__(
        self,
        writer: Writer,
        batch: Batch,
        guard: Guard,
        wheres: Sequence[Where | None],
        hits: Packed | None = None,
    ) -> None:
        """`hits` are the scores of a lone row, if they are known."""
        self._ids, self._guard, self._wheres = batch.ids, guard, wheres
        signer, self._short, self._filled = writer.signer, [False], [True]
        if not is_one_ordinary_row(signer, batch.signatures):
            self._short = too_short(signer, batch.signatures).tolist()
            self._filled = signer.record.has_features(batch.signatures).tolist()
        self._draft = Draft(writer, batch, scoped=any(wheres))
        asked = self._rows_to_compare()
        self._neighbors = Neighbors(self._draft, guard, asked, hits)
        # Rows are compared only with those that are likely to be stored, or copies would cost n².
        self._hopeful = set(asked)
        if len(asked) > 1:
            self._hopeful = set(filter(self._is_hopeful, asked))
            self._neighbors.compare_rows(self._hopeful)

    def take(self) -> list[Verdict]:
        """Judge as many of the first rows as can be, at least one, and write the outcome."""
        draft, verdicts, met = self._draft, [], set()
        for row, id in enumerate(self._ids[: self._neighbors.stop]):
            if draft.keeps_aliases:
                # Aliases are settled at the end, for distinct ids and originals that still stand.
                if id in met or self._deletes_an_original(row):
                    break
                met.add(id)
            verdicts.append(self._verdict(row))
            if row not in self._hopeful and row in draft.stored:
                break
        draft.apply(row for row, verdict in enumerate(verdicts) if verdict is not TOO_SHORT)
        return verdicts

    def _verdict(self, row: int) -> Verdict:
        """The rule."""
        if self._short[row]:
            return TOO_SHORT
        draft = self._draft
        if (old := draft.named.get(self._ids[row])) is not None:
            if self._is_unchanged(row, old):
                draft.renew(old, row)
                return UNCHANGED
            draft.delete(old, row)
        if not self._filled[row]:
            return EMPTY
        similarity = None if old is None else draft.similarity(row, old)
        if similarity is not None and similarity >= self._guard.threshold:
            draft.successors.add(row)
        original, score = self._neighbors.best(row, self._wheres[row])
        if original is not None and (score >= self._guard.ceiling or score >= self._bar(row)):
            draft.turn_away(row, original)
            return Verdict("duplicate", original.match(score))
        draft.store(row)
        return NEW if old is None else Verdict("updated", similarity=similarity)

    def _bar(self, row: int) -> float:
        sizes = self._draft.writer.signer.record.field(self._draft.signatures, "size")
        return self._guard.bar(self._neighbors.crowd(row, self._wheres[row]), float(sizes[row]))

    def _is_unchanged(self, row: int, old: Version) -> bool:
        return self._filled[row] and self._draft.digests[old.place] == self._draft.digests[row]

    def _deletes_an_original(self, row: int) -> bool:
        old = self._draft.named.get(self._ids[row])
        return old is not None and old.was_matched and not self._is_unchanged(row, old)

    def _rows_to_compare(self) -> list[int]:
        """All but those that are too short, empty, or sure to be unchanged."""
        digests, rows = self._draft.digests, []
        current = {id: digests[version.place] for id, version in self._draft.named.items()}
        for row, id in enumerate(self._ids):
            if not self._short[row] and not (self._filled[row] and current.get(id) == digests[row]):
                current.pop(id, None)
                if self._filled[row]:
                    rows.append(row)
        return rows

    def _is_hopeful(self, row: int) -> bool:
        own = self._draft.named.get(self._ids[row])
        original, score = self._neighbors.best(row, self._wheres[row], but=own)
        return original is None or score < self._guard.ceiling
