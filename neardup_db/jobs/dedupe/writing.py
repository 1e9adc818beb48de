"""The second half of a run: each source is written again, as the journal says."""

import filecmp
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from neardup_db import system
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import REST, Journal
from neardup_db.results import OnProgress
from neardup_db.sources import ReadOptions, write_source

_SECONDS_BETWEEN_COMMITS = 1.0


class _Kept:
    """A test of whether rows are kept, for rising numbers, made from those that are left out."""

    def __init__(self, left_out: Iterator[int]) -> None:
        self._left_out = left_out
        self._next = 0

    def __call__(self, number: int) -> bool:
        while self._next < number:
            self._next = next(self._left_out, REST)
        return self._next != number


@dataclass
class Writing:
    """What writes the outputs of a run, and notes in the journal how far it is."""

    journal: Journal
    inputs: list[Input]
    options: ReadOptions
    work: Path
    on_progress: OnProgress

    def run(self, out: Path, names: list[str]) -> list[Path]:
        progress = self.journal.progress
        self._done, self._total = 0, sum(each.source.size or 0 for each in self.inputs)
        written, committed = [], time.monotonic()
        for at, name in enumerate(names):
            path = out / name
            if (at < progress.written and path.exists()) or self._write(at, path):
                written.append(path)
            self._done += self.inputs[at].source.size or 0
            self.on_progress("write", self._done, self._total)
            if at >= progress.written and time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
                self._sync(written[-(at + 1 - progress.written) :], out)
                progress.written, committed = at + 1, time.monotonic()
                self.journal.commit()
        self._sync(written, out)
        return written

    def _write(self, at: int, path: Path) -> bool:
        each = self.inputs[at]

        def reach(position: int) -> None:
            self.on_progress("write", self._done + position, self._total)

        keep, damaged = _Kept(self.journal.rows_left_out(at)), self.journal.is_damaged(at)
        with system.atomic_write(whole := self.work / "whole", sync_parent=False) as file:
            left = write_source(each.source, self.options, keep, file, damaged=damaged, reach=reach)
            each.require_unchanged()
        if left:
            path.parent.mkdir(parents=True, exist_ok=True)
            whole.replace(path)
            return True
        # A file that an earlier run kept, and this one drops, must not stay in the output.
        original = Path(each.source.path)
        if path.is_file() and original.is_file() and filecmp.cmp(path, original, shallow=False):
            path.unlink()
        return False

    @staticmethod
    def _sync(paths: list[Path], out: Path) -> None:
        folders = {path.parent for path in paths}
        above = {parent for folder in folders for parent in folder.parents if out in parent.parents}
        for folder in {out, *folders, *above}:
            system.sync_folder(folder)
