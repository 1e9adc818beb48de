"""The `dedupe` call: it opens the index, plans the outputs, and resumes or starts the run."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import xxhash

from neardup_db.bulk import Bulk, Judge, encode_label
from neardup_db.errors import SettingsError, UsageError
from neardup_db.index import Index
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import Journal, Reason
from neardup_db.jobs.dedupe.judging import Judging
from neardup_db.jobs.dedupe.outputs import publish_lines
from neardup_db.jobs.dedupe.planning import Outputs, Targets
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.dedupe.writing import Writing
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.opening import explained, open_existing
from neardup_db.layout import whole_number
from neardup_db.results import OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import ReadOptions
from neardup_db.sources.finding import PathLike

_WORK_FOLDER = ".neardup-db-unfinished"
# For each `keep`. Raise it when the journal's contents change, so that a run starts over.
_JOURNAL_VERSIONS = {"first": 1, "longest": 2}


def dedupe(
    index: Index | PathLike,
    sources: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    dropped: PathLike | None = None,
    rejects: PathLike | None = None,
    keep: Literal["first", "longest"] = "first",
    batch: str | None = None,
    dry_run: bool = False,
    options: ReadOptions | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> DedupeSummary:
    """Write each source to the folder `out` without its near-duplicates, and store the survivors.

    A row is dropped if it matches one that was kept, in this run or an earlier one; the file
    `dropped` names that row. Bad rows go to the file `rejects`, or else raise InputError. The same
    call, repeated or after an interruption, gives the same files.

    `index` is open, or a path that is opened or created with `settings` and `timeout`. A dry run
    neither changes nor creates it, and needs no `out`. `on_progress` is given a stage ("read",
    "screen" or "write"), how much of it is done, and its total.
    """
    if keep not in ("first", "longest"):
        raise SettingsError(f"keep must be 'first' or 'longest', not {keep!r}.")
    if out is None and not dry_run:
        raise SettingsError("dedupe needs an output folder, unless it is a dry run.")
    if workers is not None:
        workers = whole_number("workers", workers, 1, 2**16)
    if batch is not None:
        encode_label(batch)
    report = on_progress or (lambda stage, done, total: None)
    index_path = index.path if isinstance(index, Index) else Path(index)
    targets = Targets.of(index_path, out, dropped, rejects)
    with explained(targets.out), ExitStack() as stack:
        found, passed_over = targets.find(sources)
        opened = open_existing(index, settings, timeout, stack, readonly=dry_run)
        stored = None if opened is None else Bulk(opened)
        if stored and stored.in_transaction:
            raise UsageError("dedupe commits as it goes, so it cannot run inside a transaction.")
        if stored and not dry_run:
            stored.require_writable()
        chosen = stored.signer.settings if stored else Settings.create(**settings)
        options = (options or ReadOptions()).for_unit(chosen.unit)
        intake = Intake(options, rejects is not None, batch, workers)
        work, journal = stack.enter_context(_work_folder(targets.out))
        inputs = [Input.of(each, options, work / f"pipe-{at}") for at, each in enumerate(found)]
        outputs = Outputs.make(inputs, passed_over, targets, stored)
        if dry_run:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="neardup-db-")))
            target = Bulk(stack.enter_context(Index(scratch / "index", **chosen.keywords())))
        elif stored:
            target = stored
        else:
            # A mistake that the first row shows leaves no empty index behind.
            next(intake.read([inputs[0].source]), None)
            created = stack.enter_context(Index(index_path, timeout=timeout, **settings))
            target = stored = Bulk(created)
        if not dry_run:
            outputs.record(target, batch)

        key = xxhash.xxh3_128(
            ascii((_JOURNAL_VERSIONS[keep], target.identity, options, keep, batch)).encode()
        )
        for each, name in zip(inputs, outputs.names, strict=True):
            key.update(ascii((each.source.path, each.origin, each.stamp, name)).encode())
        note = f"dedupe run {targets.out and targets.out.resolve()}"
        if not _can_resume(journal, key.hexdigest(), target, note, rejects is not None):
            journal.start_over(key.hexdigest())
        resumed = journal.progress.kept + journal.count(Reason.DROPPED)

        Judging(
            target=target,
            stored=stored,
            journal=journal,
            judge=Judge(batch, outputs.earlier_labels, journal.claim),
            inputs=inputs,
            names=outputs.names,
            intake=intake,
            note=note,
            longest=keep == "longest",
            on_progress=report,
        ).run()
        written = []
        if targets.out:
            written = Writing(journal, inputs, options, work, report).run(
                targets.out, outputs.names
            )
        for path, reason in ((targets.dropped, Reason.DROPPED), (targets.rejects, Reason.REJECTED)):
            if path:
                publish_lines(path, journal.lines(reason))
        return _summary(journal, resumed, written)


@contextmanager
def _work_folder(out: Path | None) -> Iterator[tuple[Path, Journal]]:
    """Removed at the end, unless the run stops with work that is worth resuming."""
    work = out / _WORK_FOLDER if out else Path(tempfile.mkdtemp(prefix="neardup-db-"))
    work.mkdir(parents=True, exist_ok=True)
    with closing(Journal(work)) as journal:
        try:
            yield work, journal
        except BaseException:
            if not out or journal.progress.batches <= 1:
                shutil.rmtree(work, ignore_errors=True)
            raise
    shutil.rmtree(work)


def _can_resume(journal: Journal, key: str, index: Bulk, note: str, has_rejects: bool) -> bool:
    """Whether the run is the same, and the index still has all that the journal relies on."""
    progress = journal.progress
    if progress.key != key or (journal.count(Reason.REJECTED) and not has_rejects):
        return False
    token, commits = index.note(note) or (None, 0)
    intact = token == progress.token and commits >= progress.commits
    return not progress.commits or (intact and index.deleted() == progress.retired)


def _summary(journal: Journal, resumed: int, written: list[Path]) -> DedupeSummary:
    progress = journal.progress
    return DedupeSummary(
        kept=progress.kept,
        dropped=journal.count(Reason.DROPPED),
        rejected=journal.count(Reason.REJECTED),
        empty=progress.empty,
        reused_ids=progress.reused_ids,
        kept_before=progress.kept_before,
        resumed=resumed,
        skipped_files=journal.count(Reason.BINARY),
        skipped_records=journal.skipped_records(),
        outputs=tuple(written),
    )
