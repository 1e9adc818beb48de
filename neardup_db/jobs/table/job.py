"""The `dedupe_table` call: it signs a table's rows, has them judged, and makes the table again."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints
from neardup_db.bulk import Bulk, encode_label
from neardup_db.errors import InputError, SettingsError
from neardup_db.index import Index
from neardup_db.jobs.advice import SAMPLE_SIZE, advise
from neardup_db.jobs.keeping import Keep
from neardup_db.jobs.opening import open_for_run
from neardup_db.jobs.table import columns
from neardup_db.jobs.table.contents import Contents
from neardup_db.jobs.table.exact import judge_exactly
from neardup_db.jobs.table.frames import Frame, frame_of
from neardup_db.jobs.table.indexed import judge_against
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.sources import annotations
from neardup_db.sources.finding import PathLike

_FEWEST_ROWS = 5


def dedupe_table(
    data: Any,
    text: str | Sequence[str] = "text",
    id: str | None = None,
    *,
    index: Index | PathLike | None = None,
    keep: str = "first",
    annotate: bool = False,
    batch: str | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    **settings: Any,
) -> Any:
    """A table without its near-duplicate rows, of the same type and in the same order.

    `data` is a pandas or Polars frame, an Arrow table or batch, or a Hugging Face Dataset. Any
    other Arrow stream gives an Arrow table. `text` names a column or a path into one, or several.
    `keep` is "first", "longest", "max:FIELD" or "min:FIELD". With `annotate`, every row stays, and
    gets `duplicate_of`, `similarity` and `cluster_size`. Rows are named by the column `id`, or
    else by their numbers, from 0.

    With no `index`, nothing is written, and a row goes only if its exact similarity to a kept row
    reaches the threshold. With one, which is open or a path, rows are judged as `dedupe` judges
    them, and the survivors are stored under the label `batch`. The same call gives the same rows
    again. Settings that would suit the rows better are given as warnings.
    """
    rule = Keep.parse(keep)
    paths = list(map(str, text if isinstance(text, list | tuple) else [text]))
    if index is None and batch is not None:
        raise SettingsError("batch labels the rows that an index stores, so it needs an index.")
    if batch is not None:
        encode_label(batch)
    if arrow.is_instance(data, "datasets", "DatasetDict"):
        if index is not None:
            raise InputError(
                "With an index, the rows of one split would be dropped for those of another. "
                "If that is what you want, pass the splits one by one."
            )
        options = {"keep": keep, "annotate": annotate, "workers": workers, **settings}
        return type(data)({name: dedupe_table(data[name], text, id, **options) for name in data})

    with ExitStack() as stack:
        opened, threshold = None, None
        if index is not None:
            opened, threshold = open_for_run(index, settings, timeout, stack)
        chosen = opened.settings if opened is not None else Settings.create(**settings)
        if index is None:
            chosen = replace(chosen, exact=False, containment=False)
        frame, signer = frame_of(data), Signer(chosen)
        replaced = _earlier_annotations(frame) if annotate else []
        contents = Contents(frame, paths, chosen.unit)
        ids = None if id is None else columns.ids(frame, str(id), annotate or index is not None)
        order, doubts = columns.order(frame, rule, contents, chosen)
        signatures = contents.sign_all(signer, workers)
        if index is None:
            verdicts = judge_exactly(signer, signatures, order, contents, workers)
        else:
            # Only now, so that a mistake leaves no empty index.
            if opened is None:
                assert not isinstance(index, Index)
                opened = stack.enter_context(Index(index, timeout=timeout, **settings))
            names = None if ids is None else columns.storable(ids)
            verdicts = judge_against(Bulk(opened), signatures, order, names, batch, threshold)

    for message in *doubts, *verdicts.warnings, *_advice(signer, signatures, contents):
        warnings.warn(message, stacklevel=2)
    if not annotate:
        return frame.with_rows(verdicts.kept)
    ids = arrow.pyarrow().array(np.arange(len(frame))) if ids is None else ids
    return frame.with_columns(verdicts.annotations(ids), replaced)


def _earlier_annotations(frame: Frame) -> list[str]:
    """The columns that an earlier call added, which are made anew. Others must not be lost."""
    found = [name for name in annotations.COLUMNS if name in frame.names]
    if 0 < len(found) < len(annotations.COLUMNS):
        raise InputError(f"annotate adds the column {found[0]!r}, which the table has. Rename it.")
    return found


def _advice(signer: Signer, signatures: Signatures, contents: Contents) -> list[str]:
    count, record = len(signatures), signer.record
    filled: Ints = (record.has_features(signatures) | record.all_ignored(signatures)).nonzero()[0]
    sample = contents.texts(filled[:: max(1, -(-len(filled) // SAMPLE_SIZE))])
    found = advise(sample, signer.settings, flags=False)
    if count >= _FEWEST_ROWS and 2 * len(filled) < count:
        found.append(f"{count - len(filled):,} of {count:,} rows are empty. Check the text column.")
    return found
