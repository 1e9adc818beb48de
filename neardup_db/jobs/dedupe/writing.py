"""The second half of a run: each source is written again, as the journal says."""

import time
from dataclasses import dataclass
from pathlib import Path

from neardup_db.jobs.dedupe.hands import Hands
from neardup_db.jobs.dedupe.journal import Journal
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.dedupe.rewriting import Rewrite, sync_outputs
from neardup_db.jobs.destinations import Destination
from neardup_db.results import OnProgress
from neardup_db.sources import ReadOptions

_SECONDS_BETWEEN_COMMITS = 1.0


@dataclass
class Writing:
    """What writes the outputs of a run, and notes in the journal how far it is."""

    journal: Journal
    entries: list[Entry]
    options: ReadOptions
    work: Path
    hands: Hands
    on_progress: OnProgress

    def run(self, out: Destination) -> list[Path | str]:
        progress, done = self.journal.progress, 0
        total = sum(each.input.source.size or 0 for each in self.entries)
        # A WARC file is written again, since later ones must know which records it lost.
        are_done = [
            at < progress.written and ".warc" not in entry.name and (out / entry.name).exists()
            for at, entry in enumerate(self.entries)
        ]
        are_left = self.hands.write(
            (self._rewrite(at, out) for at, is_done in enumerate(are_done) if not is_done),
            self.work,
            lambda position: self.on_progress("write", done + position, total),
            progress.has_revisits,
        )
        written, committed = [], time.monotonic()
        for at, entry in enumerate(self.entries):
            if are_done[at] or next(are_left):
                written.append((out / entry.name).where)
            done += entry.input.source.size or 0
            self.on_progress("write", done, total)
            if at >= progress.written and time.monotonic() - committed > _SECONDS_BETWEEN_COMMITS:
                sync_outputs(written[-(at + 1 - progress.written) :], out)
                progress.written, committed = at + 1, time.monotonic()
                self.journal.commit()
        sync_outputs(written, out)
        return written

    def _rewrite(self, at: int, out: Destination) -> Rewrite:
        journal, entry = self.journal, self.entries[at]
        return Rewrite(
            entry.input,
            self.options,
            out / entry.name,
            journal.rows_left_out(at),
            journal.is_damaged(at),
            journal.marks(at) if journal.progress.annotates else None,
            integer_ids=not journal.progress.text_ids,
        )
