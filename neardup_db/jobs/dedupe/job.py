"""The `dedupe` call: it opens the index, plans the outputs, and resumes or starts the run."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from neardup_db.bulk import Bulk, encode_label
from neardup_db.errors import SettingsError, UsageError
from neardup_db.index import Index
from neardup_db.jobs.dedupe.hands import Hands
from neardup_db.jobs.dedupe.history import History
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.recognition import Recognition
from neardup_db.jobs.dedupe.resuming import work_folder
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.run import Run
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.keeping import Keep
from neardup_db.jobs.opening import explained, open_for_run
from neardup_db.layout import whole_number
from neardup_db.results import OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import Notice, ReadOptions, Source
from neardup_db.sources.finding import PathLike
from neardup_db.sources.model import FileEnd
from neardup_db.sources.notices import refuse_all_skipped


def dedupe(
    index: Index | PathLike,
    sources: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    dropped: PathLike | None = None,
    rejects: PathLike | None = None,
    keep: str = "first",
    annotate: bool = False,
    batch: str | None = None,
    dry_run: bool = False,
    scheduler: Any = None,
    work: PathLike | None = None,
    options: ReadOptions | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> DedupeSummary:
    """Write each source to the folder `out` without its near-duplicates, and store the survivors.

    A row is dropped if it matches one that was kept, in this run or an earlier one; the file
    `dropped` names that row. Bad rows go to the file `rejects`, or else raise InputError. The same
    call, repeated or after an interruption, gives the same files. `out`, `dropped` and `rejects`
    may be URLs. If an existing output would lose rows, SettingsError is raised, and no output
    is changed.

    Of similar rows, `keep` chooses the "first", the "longest", or the one with the "max:FIELD" or
    "min:FIELD". With `annotate`, duplicates stay in the outputs, and each row gets `duplicate_of`,
    `similarity` and `cluster_size`. A `threshold` may be stricter than an existing index's.
    With `scheduler`, a Dask address or Client, its workers do the job, to the same effect. They
    share files through the folder `work`, or else `out`.

    `index` is open, or a path that is opened or created with `settings` and `timeout`. A dry run
    neither changes nor creates it, and needs no `out`. `on_progress` is given a stage (such as
    "read" or "write"), how much of it is done, and its total.
    """
    survivor = Keep.parse(keep)
    if out is None and not dry_run:
        raise SettingsError("dedupe needs an output folder, unless it is a dry run.")
    if work is not None and scheduler is None:
        raise SettingsError("A work folder is only for a run with a scheduler.")
    if workers is not None:
        workers = whole_number("workers", workers, 1, 2**16)
    if batch is not None:
        encode_label(batch)
    report = on_progress or (lambda stage, done, total: None)
    index_path = index.path if isinstance(index, Index) else Path(index)
    targets = Targets.of(index_path, out, dropped, rejects)
    with explained(targets.out.local if targets.out else None), ExitStack() as stack:
        opened, threshold = open_for_run(index, settings, timeout, stack, readonly=dry_run)
        stored = None if opened is None else Bulk(opened)
        if stored and stored.in_transaction:
            raise UsageError("dedupe commits as it goes, so it cannot run inside a transaction.")
        if stored and not dry_run:
            stored.require_writable()
        chosen = stored.signer.settings if stored else Settings.create(**settings)
        options = (options or ReadOptions()).for_unit(chosen.unit)
        options = replace(options, rank_field=survivor.field)
        found, passed_over = targets.find(sources, options)
        intake = Intake(options, rejects is not None, batch, workers, lengths=keep == "longest")
        hands = Hands() if scheduler is None else _hands_of(scheduler, targets, work, stack)
        folder, journal = stack.enter_context(work_folder(targets, dry_run))
        inputs = hands.inputs(found, options, folder)
        rules = Rules(survivor, annotate, threshold)
        rules.check([each.source for each in inputs], options)
        history = History(stored, index_path.resolve())
        recognition = Recognition(history, targets.out, intake)
        entries = recognition.entries(inputs)
        targets.check(entries, passed_over, history)
        if dry_run:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="neardup-db-")))
            target = Bulk(stack.enter_context(Index(scratch / "index", **chosen.keywords())))
        elif stored:
            target = stored
        else:
            _require_readable([each.source for each in inputs], intake)
            created = stack.enter_context(Index(index_path, timeout=timeout, **settings))
            target = stored = history.index = Bulk(created)
        return Run(
            target,
            stored,
            targets,
            recognition,
            entries,
            intake,
            rules,
            hands,
            folder,
            journal,
            report,
        ).finish()


def _hands_of(scheduler: Any, targets: Targets, work: PathLike | None, stack: ExitStack) -> Hands:
    from neardup_db.jobs.distributed.cluster import connect
    from neardup_db.jobs.distributed.dedupe.hands import ClusterHands

    shared = None if work is None else Destination.of(work)
    return ClusterHands(stack.enter_context(connect(scheduler)), targets.out, shared)


def _require_readable(sources: list[Source], intake: Intake) -> None:
    """Read up to the first row, so that a mistake which shows there leaves no empty index."""
    notices: list[Notice] = []
    for item in intake.read(sources):
        if not isinstance(item, FileEnd) or item.damage:
            return
        notices += item.notices
    refuse_all_skipped(sources, notices)
