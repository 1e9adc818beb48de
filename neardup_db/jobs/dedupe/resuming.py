"""The work folder of a run, and whether the journal in it still holds."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path, PurePosixPath

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from neardup_db import system
from neardup_db.bulk import Bulk
from neardup_db.jobs.dedupe.journal import Journal, Reason
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.unfinished import Unfinished
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.keeping import Keep
from neardup_db.sources import ReadOptions

_WORK_FOLDER = ".neardup-db-unfinished"
# Raise it when the journal's contents change, so that a run starts over.
_JOURNAL_VERSION = 4
_FIRST_OPTIONS = 7
# Files whose rows the first release numbered as we do.
_NUMBERED_ALIKE = {".jsonl", ".ndjson", ".csv", ".parquet", ".txt", ".md", ".html"}


@contextmanager
def work_folder(targets: Targets, dry_run: bool) -> Iterator[tuple[Path, Journal]]:
    """Removed at the end, unless the run stops with work that is worth resuming."""
    out, lasts = targets.out, True
    if out and out.local:
        work = out.local / _WORK_FOLDER
    elif out and targets.index and not dry_run:
        name = xxh3_64_hexdigest(ascii(str(out.resolved())).encode())
        work = targets.index.with_name(f"{_WORK_FOLDER}-{name}")
    else:
        work, lasts = Path(tempfile.mkdtemp(prefix="neardup-db-")), False
    system.make_folders(work.parent)
    work.mkdir(exist_ok=True)
    with closing(Journal(work)) as journal:
        try:
            yield work, journal
        except BaseException:
            if not lasts or journal.progress.batches <= 1:
                shutil.rmtree(work, ignore_errors=True)
            raise
    # A worker that was given a task twice may still have a draft here.
    shutil.rmtree(work, ignore_errors=True)


def digest(*values: object) -> str:
    return xxh3_128_hexdigest(ascii(values).encode())


def described(options: ReadOptions) -> str:
    """The text that the first release made of its options, with any later ones that are set."""
    shown = (
        f"{each.name}={getattr(options, each.name)!a}"
        for at, each in enumerate(fields(options))
        if at < _FIRST_OPTIONS or getattr(options, each.name) != each.default
    )
    return f"ReadOptions({', '.join(shown)})"


def run_keys(index: Bulk, entries: list[Entry], intake: Intake, rules: Rules) -> list[str]:
    """Hashes of all that the verdicts depend on: ours, and any that the first release had."""
    options, settings = described(intake.options), index.signer.settings
    files = [(e.input.source.path, e.dump.origin, e.input.content, e.name) for e in entries]
    ours = digest(_JOURNAL_VERSION, index.identity, settings, options, rules, intake.label, files)
    suffixes = (PurePosixPath(entry.name).suffixes for entry in entries)
    if rules != Rules(Keep()) or any(map(_NUMBERED_ALIKE.isdisjoint, suffixes)):
        return [ours]
    text = f"(1, {index.identity!a}, {options}, 'first', {intake.label!a})" + "".join(
        ascii((e.input.source.path, e.input.origin, e.input.stamp, e.name)) for e in entries
    )
    return [ours, xxh3_128_hexdigest(text.encode())]


def can_resume(
    journal: Journal, keys: list[str], index: Bulk, runs: Unfinished, out: str, has_rejects: bool
) -> bool:
    """Whether the run is the same, and the index still has all that the journal relies on."""
    progress = journal.progress
    if progress.key not in keys or (journal.count(Reason.REJECTED) and not has_rejects):
        return False
    if (commits := runs.commits(progress.token)) is None:
        # The first release had a note for each folder.
        token, commits = index.note(f"dedupe run {out}") or (None, 0)
        commits = commits if token == progress.token else 0
    intact = commits >= progress.commits and index.deleted() == progress.retired
    return not progress.commits or intact
