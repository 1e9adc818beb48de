"""Sources that changed since they were run: which of their documents are no longer rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from neardup_db.arrays import NONE, Ints
from neardup_db.bulk import Bulk, key_of
from neardup_db.jobs.dedupe.guard import refusal
from neardup_db.jobs.dedupe.history import Dump, History
from neardup_db.jobs.dedupe.recognition import Entry
from neardup_db.jobs.intake import HAS_ID, Intake
from neardup_db.results import OnProgress
from neardup_db.sources import Notice

_GONE, _RESEMBLED, _PRESENT = range(3)
_NAMES_SHOWN = 5


@dataclass
class Revision:
    """What compares changed sources with their documents. It changes nothing in the index.

    The `stale` documents must go before any row is judged, since no output will have them.
    """

    index: Bulk
    history: History
    intake: Intake
    reading: str
    #: Ranges of the documents of unfinished runs, which are dealt with elsewhere.
    void: Ints
    on_progress: OnProgress
    stale: Ints = field(default_factory=lambda: NONE)
    notices: list[Notice] = field(default_factory=list)

    def run(self, entries: list[Entry]) -> None:
        self._origins = {entry.dump.origin for entry in entries}
        changed = [
            entry
            for entry in entries
            if entry.is_known
            and (entry.dump.content, entry.dump.reading) != (entry.input.content, self.reading)
        ]
        replacing = [
            (entry, entry.predecessor)
            for entry in entries
            if entry.predecessor and entry.wrote_output(entry.predecessor)
        ]
        dumps = [entry.dump for entry in changed] + [dump for _, dump in replacing]
        if not dumps:
            return
        held = self.index.numbers_of([(d.origin, d.labels, d.start) for d in dumps], self.void)
        for (entry, dump), numbers in zip(replacing, held[len(changed) :], strict=True):
            if len(numbers):
                raise _new_dump_refusal(entry, dump)
        stale = [NONE]
        for done, (entry, numbers) in enumerate(zip(changed, held, strict=False)):
            self.on_progress("revise", done, len(changed))
            stale.append(self._stale(entry, numbers))
        self.stale = np.unique(np.concatenate(stale))

    def _stale(self, entry: Entry, numbers: Ints) -> Ints:
        dump, source = entry.dump, entry.input.source
        states, replaces = self._states(entry, numbers), entry.wrote_output(entry.dump)
        stale: Ints = numbers[states != _PRESENT]
        gone = int((states == _GONE).sum())
        same_bytes, label = dump.content == entry.input.content, self.intake.label
        if not same_bytes and label is not None and label not in dump.labels:
            # The first release noted no content, so only its rows tell whether it is a new dump.
            if not len(stale):
                return NONE
            if replaces:
                raise _new_dump_refusal(entry, dump)
            entry.dump = Dump(dump.origin, [label], self.index.next_number())
            return NONE
        is_another = not same_bytes and 2 * gone > len(numbers)
        lacks = f"{gone:,} of the {len(numbers):,} rows that it kept are not in {source.label} now"
        if replaces and (is_another or (entry.is_guessed and gone)):
            raise refusal(entry, lacks, "If this is a new dump, give it a new --batch and --out.")
        if is_another and any(self.history.files_at(dump.output)):
            dump.start = self.index.next_number()
            return NONE
        if not len(stale):
            return NONE
        relying = self.history.get("relied on", str(key_of(dump.origin))) or []
        names = [name for origin, name in relying if origin not in self._origins]
        others = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if names[_NAMES_SHOWN:] else "")
        if others and gone and replaces:
            cause = f"{lacks}, and rows of {others} may have been dropped for them"
            raise refusal(entry, cause, "Name those sources in this run too.")
        if others:
            message = f"it changed, and rows of {others} were dropped for its rows; run those again"
            self.notices.append(Notice(source.label, message))
        if gone:
            message = "rows that it had kept are gone from it, and so from the index. A new dump"
            self.notices.append(Notice(source.label, f"{message} needs a new --batch"))
        return stale

    def _states(self, entry: Entry, numbers: Ints) -> Ints:
        """For each of a dump's documents, whether its file still has it, or a row like it."""
        states = np.full(len(numbers), _GONE)
        sources, intake = [entry.input.source], replace(self.intake, label=None)
        items = intake.read(sources, blocks=True) if len(numbers) else ()
        for part, _ in intake.sign(self.index.signer, sources, items):
            found, is_own = self.index.resembled(part.batch, part.rows[:, HAS_ID])
            places = numbers.searchsorted(found).clip(max=len(numbers) - 1)
            ours = numbers[places] == found
            np.maximum.at(states, places[ours], np.where(is_own[ours], _PRESENT, _RESEMBLED))
        return states


def _new_dump_refusal(entry: Entry, earlier: Dump) -> Exception:
    label = earlier.labels[0]
    batch = "no --batch" if label is None else f"--batch {label}"
    cause = f"{entry.input.source.label} has changed and has a new --batch, so it is a new dump"
    return refusal(entry, cause, f"If it is the earlier file mended, run it with {batch}.")
