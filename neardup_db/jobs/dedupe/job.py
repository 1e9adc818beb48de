"""The `dedupe` call: it opens the index, plans the outputs, and resumes or starts the run."""

from __future__ import annotations

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import xxhash

from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.write.verdicts.many import Screen
from neardup_db.errors import (
    DiskFullError,
    IndexNotFoundError,
    NearDupError,
    SettingsError,
    StorageError,
    UsageError,
)
from neardup_db.index import Index
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import Journal, Reason
from neardup_db.jobs.dedupe.judging import Judging, OnProgress, retired_count
from neardup_db.jobs.dedupe.outputs import publish_lines
from neardup_db.jobs.dedupe.planning import Plan, Targets
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.dedupe.writing import Writing
from neardup_db.layout import whole_number
from neardup_db.settings import Settings
from neardup_db.sources import Reader, ReadOptions, content_for
from neardup_db.sources.finding import PathLike

_WORK_FOLDER = ".neardup-db-unfinished"
# Raise it when the journal's contents change, so that no run resumes from an older one.
_JOURNAL_VERSION = 1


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
        codec.encode_label(batch)
    report = on_progress or (lambda stage, done, total: None)
    index_path = index._database.folder.path if isinstance(index, Index) else Path(index)
    targets = Targets.of(index_path, out, dropped, rejects)
    with _explained(targets.out), ExitStack() as stack:
        found, passed_over = targets.find(sources)
        stored = _existing(index, settings, dry_run, timeout, stack)
        chosen = stored.signer.settings if stored else Settings.create(**settings)
        options = options or ReadOptions()
        if options.content == "text":
            options = replace(options, content=content_for(chosen.unit))
        work, journal = stack.enter_context(_work_folder(targets.out))
        inputs = [Input.of(each, options, work / f"pipe-{at}") for at, each in enumerate(found)]
        plan = Plan.make(inputs, passed_over, targets, stored)
        if dry_run:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="neardup-db-")))
            target = stack.enter_context(closing(Database(scratch / "index", asdict(chosen))))
        elif stored:
            target = stored
        else:
            # A mistake that the first row shows leaves no empty index behind.
            on_reject = None if rejects is None else lambda reject: None
            next(iter(Reader([inputs[0].source], options, on_reject=on_reject)), None)
            target = stored = stack.enter_context(
                closing(Database(index_path, settings, timeout=timeout))
            )
        if not dry_run:
            plan.record(target, batch)

        key = xxhash.xxh3_128(
            ascii((_JOURNAL_VERSION, target.identity, options, keep, batch)).encode()
        )
        for each, name in zip(inputs, plan.names, strict=True):
            key.update(ascii((each.source.path, each.origin, each.stamp, name)).encode())
        note = f"dedupe run {targets.out and targets.out.resolve()}"
        if not _can_resume(journal, key.hexdigest(), target, note, rejects is not None):
            journal.start_over(key.hexdigest())
        resumed = journal.progress.kept + journal.count(Reason.DROPPED)

        Judging(
            target=target,
            stored=stored,
            journal=journal,
            screen=Screen(batch, plan.earlier_labels, journal.claim),
            inputs=inputs,
            names=plan.names,
            options=options,
            note=note,
            longest=keep == "longest",
            has_rejects=rejects is not None,
            workers=workers,
            on_progress=report,
        ).run()
        written = []
        if targets.out:
            written = Writing(journal, inputs, options, work, report).run(targets.out, plan.names)
        for path, reason in ((targets.dropped, Reason.DROPPED), (targets.rejects, Reason.REJECTED)):
            if path:
                publish_lines(path, journal.lines(reason))
        return _summary(journal, resumed, written)


def _existing(
    index: Index | PathLike,
    settings: dict[str, Any],
    dry_run: bool,
    timeout: float | None,
    stack: ExitStack,
) -> Database | None:
    if not isinstance(index, Index):
        try:
            index = Index(index, readonly=dry_run, create=False, timeout=timeout, **settings)
        except IndexNotFoundError:
            return None
        stack.enter_context(index)
    database = index._database
    database.signer.settings.require(**settings)
    if database.open_writer is not None:
        raise UsageError("dedupe commits as it goes, so it cannot run inside a transaction.")
    if not dry_run:
        database.require_writable()
    return database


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


def _can_resume(journal: Journal, key: str, index: Database, note: str, has_rejects: bool) -> bool:
    """Whether the run is the same, and the index still has all that the journal relies on."""
    progress = journal.progress
    if progress.key != key or (journal.count(Reason.REJECTED) and not has_rejects):
        return False
    with index.snapshot() as snapshot:
        token, commits = snapshot.note(note) or (None, 0)
        intact = token == progress.token and commits >= progress.commits
        return not progress.commits or (intact and retired_count(snapshot) == progress.retired)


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


@contextmanager
def _explained(out: Path | None) -> Iterator[None]:
    try:
        yield
    except (NearDupError, BrokenPipeError):
        raise
    except OSError as error:
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
        where = error.filename2 or error.filename or out or tempfile.gettempdir()
        raise kind(f"Cannot write {os.fsdecode(where)}: {error.strerror or error}.") from error
    except sqlite3.DatabaseError as error:
        kind = DiskFullError if error.sqlite_errorcode == sqlite3.SQLITE_FULL else StorageError
        where = out / _WORK_FOLDER if out else tempfile.gettempdir()
        raise kind(f"Cannot use the journal in {where}: {error}.") from error
