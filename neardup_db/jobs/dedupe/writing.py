"""The second half of a run: each source is written again, as the journal says."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from neardup_db import system
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import Journal
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.destinations import Destination
from neardup_db.results import OnProgress
from neardup_db.sources import Notice, ReadOptions, write_source

_SECONDS_BETWEEN_COMMITS = 1.0


@dataclass
class Writing:
    """What writes the outputs of a run, and notes in the journal how far it is."""

    journal: Journal
    entries: list[Entry]
    options: ReadOptions
    work: Path
    on_progress: OnProgress
    notices: list[Notice] = field(default_factory=list)

    def run(self, out: Destination) -> list[Path | str]:
        progress = self.journal.progress
        self._done, self._total = 0, sum(each.input.source.size or 0 for each in self.entries)
        self._dropped_records: set[bytes] = set()
        written, committed = [], time.monotonic()
        for at, entry in enumerate(self.entries):
            file, source = out / entry.name, entry.input.source
            # A WARC file is written again, since later ones must know which records it lost.
            is_done = at < progress.written and ".warc" not in entry.name and file.exists()
            if is_done or self._write(at, file):
                written.append(file.where)
                if entry.input.name != source.name:
                    form = PurePosixPath(entry.input.name).suffix
                    self.notices.append(Notice(source.label, f"written in another form, as {form}"))
            self._done += source.size or 0
            self.on_progress("write", self._done, self._total)
            if at >= progress.written and time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
                sync_outputs(written[-(at + 1 - progress.written) :], out)
                progress.written, committed = at + 1, time.monotonic()
                self.journal.commit()
        sync_outputs(written, out)
        return written

    def _write(self, at: int, output: Destination) -> bool:
        each = self.entries[at].input

        def reach(position: int) -> None:
            self.on_progress("write", self._done + position, self._total)

        return write_output(
            each,
            self.options,
            self.journal.keeps(at),
            output,
            self.work,
            damaged=self.journal.is_damaged(at),
            reach=reach,
            annotations=self.journal.annotations(at) if self.journal.progress.annotates else None,
            dropped_records=self._dropped_records,
        )


def write_output(
    each: Input,
    options: ReadOptions,
    keep: Callable[[int], bool],
    output: Destination,
    work: Path,
    **how: Any,
) -> bool:
    """Finish an output in the local folder `work`, and put it in place. See `write_source`."""
    with system.atomic_write(whole := work / "whole", sync_parent=False) as file:
        left = write_source(each.source, options, keep, file, **how)
        each.require_unchanged()
    if left:
        output.take(whole)
    # A plain copy of a file that is now left out must not stay in the output.
    elif output.is_file() and Input.hash_of(output.as_source()) == each.content:
        output.remove()
    return left


def sync_outputs(written: list[Path | str], out: Destination) -> None:
    if top := out.local:
        folders = {Path(path).parent for path in written}
        above = {parent for folder in folders for parent in folder.parents if top in parent.parents}
        for folder in {top, *folders, *above}:
            system.sync_folder(folder)
