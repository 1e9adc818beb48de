"""The verdicts on a table against an index, which keeps the survivors for later calls."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128

from neardup_db import arrow
from neardup_db.arrays import Ints, distinct_with_places
from neardup_db.bulk import Batch, Bulk, Judge, Original, key_of
from neardup_db.columns import Columns
from neardup_db.errors import InputError
from neardup_db.jobs.dedupe.unfinished import Unfinished
from neardup_db.jobs.table.contents import at_row
from neardup_db.jobs.table.verdicts import KEPT, Verdicts
from neardup_db.signing import Signatures

_ROWS_PER_COMMIT = 32768
_FEWEST_ROWS = 5


@dataclass
class _Known:
    """What an index notes of a table that it has judged, or given. The names are stored."""

    #: The source label of its documents. Rows that have ids need none to be recognised.
    source: str | None
    #: The batch labels that it was run under.
    labels: list[str | None]
    #: The index's next number when it was first run.
    start: int


def judge_against(
    index: Bulk,
    signatures: Signatures,
    order: Ints,
    ids: Any,
    label: str | None,
    threshold: float | None,
) -> Verdicts:
    """Judge the rows in this order. `ids` is an Arrow array of strings or integers, or None.

    No row is a duplicate of its own stored copy. That is the document with its id and batch label,
    or any that came from this very table, which is known by a hash. So is the result, since a
    notebook may put it in the table's place.
    """
    has_id, count = ids is not None, len(order)
    ids = ids if has_id else arrow.pyarrow().array(np.arange(count))
    digests = index.signer.record.digests(signatures)
    name = _name(digests, ids if has_id else None)
    noted = index.note(name)
    known = _Known(**noted) if noted else _Known(None if has_id else name, [], index.next_number())
    known.labels = list(dict.fromkeys([*known.labels, label]))
    index.set_notes([(name, vars(known))])

    claims = _Claims(index.next_number())
    judge = Judge(
        [set(map(key_of, known.labels))], claims.claim, threshold=threshold, starts=[known.start]
    )
    # No row may be dropped for what a killed `dedupe` has stored, since no output has that.
    runs = Unfinished(index, [], Path())
    judge.void = runs.ranges(runs.abandoned)
    verdicts, numbers = Verdicts.all_kept(count), np.full(count, KEPT)
    earlier: dict[int, Original] = {}
    kept_before = reused = 0
    for start in range(0, count, _ROWS_PER_COMMIT):
        rows = order[start : start + _ROWS_PER_COMMIT]
        columns = Columns(arrow.ids_of(ids.take(rows)), (), known.source, rows)
        try:
            batch = Batch.of(columns, signatures.take(rows), label)
        except InputError as error:
            raise at_row(error, rows) from None
        judged = batch, np.zeros(len(rows), np.int64), np.full(len(rows), has_id)
        outcome, _ = index.judge(judge, judged, index, None, start + len(rows) < count)
        numbers[rows], originals = outcome.kept, outcome.dropped.values()
        dropped = rows[list(outcome.dropped)]
        verdicts.originals[dropped] = [each.number for each in originals]
        verdicts.scores[dropped] = [each.similarity for each in originals]
        earlier.update((each.number, each) for each in originals)
        kept_before, reused = kept_before + outcome.kept_before, reused + outcome.reused_ids

    _name_by_row(verdicts, numbers, earlier)
    kept = verdicts.kept
    result = _name(digests[kept], ids.take(kept) if has_id else None)
    if result != name and index.note(result) is None:
        index.set_notes([(result, vars(known))])
    verdicts.warnings = _warnings(verdicts, has_id, 0 if noted else kept_before, reused)
    return verdicts


class _Claims:
    """Which of the documents that were stored before a call have answered for one of its rows."""

    def __init__(self, count: int) -> None:
        self._claimed = np.zeros(count, bool)

    def claim(self, start: int, stop: int) -> bool:
        if start >= len(self._claimed) or self._claimed[start:stop].any():
            return False
        self._claimed[start:stop] = True
        return True


def _name(digests: Ints, ids: Any) -> str:
    """What a table is known by: the features of its rows and their ids, in order."""
    hashed = xxh3_128(digests.astype("<i8").tobytes())
    if ids is not None:
        texts = arrow.ragged(ids.cast(arrow.pyarrow().large_string()))
        hashed.update(texts.offsets.astype("<i8").tobytes() + texts.data.tobytes())
    return f"table:{hashed.hexdigest()}"


def _name_by_row(verdicts: Verdicts, numbers: Ints, found: dict[int, Original]) -> None:
    """Turn the originals from numbers in the index into rows, where the rows have `numbers`."""
    dropped = (verdicts.originals != KEPT).nonzero()[0]
    wanted, places = distinct_with_places(verdicts.originals[dropped])
    rows = np.full(len(wanted), KEPT)
    ours = np.isin(numbers, wanted).nonzero()[0]
    rows[wanted.searchsorted(numbers[ours])] = ours
    others = (rows == KEPT).nonzero()[0]
    rows[others] = len(numbers) + np.arange(len(others))
    verdicts.originals[dropped] = rows[places]
    verdicts.earlier = [found[number].id for number in wanted[others].tolist()]


def _warnings(verdicts: Verdicts, has_id: bool, kept_before: int, reused: int) -> list[str]:
    found, count = [], len(verdicts.originals)
    if (stored := int((verdicts.originals >= count).sum())) >= max(_FEWEST_ROWS, count / 2 + 1):
        hint = "" if has_id else " To have rows recognised when their table changes, give an id."
        found.append(f"{stored:,} of {count:,} rows match what the index held already.{hint}")
    if kept_before:
        found.append(
            f"{kept_before:,} rows are kept, since the index has them under their own ids. To drop "
            "what an earlier table had, give each table a new batch."
        )
    if reused and has_id:
        found.append(
            f"{reused:,} of the kept rows reuse the id of another text. The result has them "
            "unchanged, and the index has them as ID#reused-HASH."
        )
    return found
