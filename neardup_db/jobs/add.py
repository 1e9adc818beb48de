"""Adding the rows of files to an index, from this process or from a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from typing import Any

from neardup_db.bulk import Batch, Bulk, encode_label
from neardup_db.errors import NearDupError
from neardup_db.index import Index
from neardup_db.jobs.intake import Intake, Item, Part, Tally
from neardup_db.jobs.ledger import Ledger
from neardup_db.jobs.opening import explained, open_existing
from neardup_db.results import AddResult, OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import ReadOptions, Reject, RejectsFile, find_sources, total_size
from neardup_db.sources.finding import PathLike
from neardup_db.sources.model import FileEnd, Notice, Source
from neardup_db.sources.notices import refuse_all_skipped


@dataclass(frozen=True, slots=True)
class AddSummary:
    """What became of the `rows` that were read, and what was left out.

    `repeated_ids` rows had the id of an earlier row, and replaced it. `first_repeat` names one.
    `notices` name each skipped file with its reason, and hold any warnings.
    """

    result: AddResult
    rows: int
    rejected: int
    skipped_files: int
    skipped_records: int
    repeated_ids: int = 0
    first_repeat: str | None = None
    notices: tuple[Notice, ...] = ()


def add_files(
    index: Index | PathLike,
    sources: PathLike | Iterable[PathLike],
    scheduler: Any = None,
    *,
    batch: str | None = None,
    rejects: PathLike | None = None,
    options: ReadOptions | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> AddSummary:
    """Add the rows of files, folders, globs and URLs, in order.

    Bad rows go to the file `rejects`, or else raise InputError once all before them is committed.
    With `scheduler`, a Dask address or Client, its workers read and sign, to the same effect.

    `index` is open, or a path that is opened or created with `settings` and `timeout`.
    `on_progress` is given the stage "read", how many bytes of it are done, and their total.
    """
    if batch is not None:
        encode_label(batch)
    with explained(None), ExitStack() as stack:
        opened = open_existing(index, settings, timeout, stack)
        unit = (Settings.create(**settings) if opened is None else opened.settings).unit
        intake = Intake(
            (options or ReadOptions()).for_unit(unit), rejects is not None, batch, workers
        )
        found = find_sources(sources, intake.options, exclude=[] if rejects is None else [rejects])
        on_reject = None if rejects is None else stack.enter_context(RejectsFile(rejects, found))
        total = total_size(found)

        def advance(done: int) -> None:
            if on_progress is not None:
                on_progress("read", done, total)

        if scheduler is None:
            items = _once_readable(found, intake.read(found, on_progress=advance, blocks=True))
        else:
            from neardup_db.jobs.distributed.adding import signed_on
            from neardup_db.jobs.distributed.cluster import connect

            if opened is None and total is not None:
                _once_readable(found, intake.read(found))
            cluster = stack.enter_context(connect(scheduler))
        if opened is None:
            assert not isinstance(index, Index)
            opened = stack.enter_context(Index(index, timeout=timeout, **settings))
        bulk = Bulk(opened)
        if scheduler is None:
            parts = intake.sign(bulk.signer, found, items)
        else:
            parts = stack.enter_context(
                closing(signed_on(cluster, intake, opened.settings, found, advance))
            )
        summary = _store(bulk, parts, stack.enter_context(closing(Ledger(found))), on_reject)
        refuse_all_skipped(found, summary.notices)
        return summary


def add_on_dask(
    index: Index,
    sources: PathLike | Iterable[PathLike],
    scheduler: Any,
    *,
    batch: str | None = None,
    rejects: PathLike | None = None,
    options: ReadOptions | None = None,
) -> AddSummary:
    """`add_files` on the Dask workers of `scheduler`, which is an address or a Client."""
    address = "" if scheduler is None else scheduler
    return add_files(index, sources, address, batch=batch, rejects=rejects, options=options)


def _once_readable(sources: list[Source], items: Iterator[Item]) -> Iterator[Item]:
    """Read up to the first row now, so that a bad source leaves no empty index behind."""
    ends: list[FileEnd] = []
    for item in items:
        if not isinstance(item, FileEnd) or item.damage:
            return chain(ends, [item], items)
        ends.append(item)
    refuse_all_skipped(sources, [notice for end in ends for notice in end.notices])
    return iter(ends)


def _store(
    bulk: Bulk,
    parts: Iterable[tuple[Part, bool]],
    ledger: Ledger,
    on_reject: Callable[[Reject], object] | None,
) -> AddSummary:
    tally = Tally()

    def batches() -> Iterator[tuple[Batch, bool]]:
        nonlocal tally
        for part, more_follows in parts:
            tally += part.tally
            ledger.note(part)
            for reject in part.rejects:
                assert on_reject is not None
                on_reject(reject)
            yield part.batch, more_follows

    try:
        result = bulk.store(batches())
    except NearDupError as error:
        error.__notes__ = ["Nothing was added."]
        if done := error.committed:
            rows, last = f"{done:,} row{'s' * (done > 1)}", ledger.place("at", done)
            error.__notes__ = [f"Added {rows}, up to {last}, and none after that."]
        raise
    for sightings in ledger.revisits():
        bulk.touch(sightings)
    count, first = ledger.repeats() if result.replaced or result.empty else (0, None)
    return AddSummary(result, **vars(tally), repeated_ids=count, first_repeat=first)
