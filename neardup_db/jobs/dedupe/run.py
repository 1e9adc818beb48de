"""One run of dedupe, from recognised inputs to written outputs."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from neardup_db.arrays import NONE
from neardup_db.bulk import Bulk, Judge, key_of
from neardup_db.jobs.advice import Sample
from neardup_db.jobs.dedupe.guard import refuse_loss
from neardup_db.jobs.dedupe.history import History
from neardup_db.jobs.dedupe.journal import Checkpoint, Journal, Reason
from neardup_db.jobs.dedupe.judging import Judging
from neardup_db.jobs.dedupe.outputs import publish_lines
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.recognition import Entry, Recognition
from neardup_db.jobs.dedupe.resuming import can_resume, described, digest, run_keys
from neardup_db.jobs.dedupe.revision import Revision
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.splits import split_warning
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.dedupe.unfinished import Unfinished, forget
from neardup_db.jobs.dedupe.writing import Writing
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.keeping import Kind
from neardup_db.results import OnProgress
from neardup_db.sources import Notice
from neardup_db.sources.notices import refuse_all_skipped

_MOST_DEPENDENTS = 1000


@dataclass
class Run:
    """A run, in its steps.

    1. Documents that no output will have are deleted, or in a dry run passed over.
    2. Every row is judged, and the survivors are stored as those of an unfinished run.
    3. The run stops if an existing output would lose rows.
    4. The index notes the sources, the outputs are written, and the run is marked as finished.
    """

    #: Where survivors go. In a dry run it is a scratch index, and `stored` is only read.
    target: Bulk
    stored: Bulk | None
    targets: Targets
    recognition: Recognition
    entries: list[Entry]
    intake: Intake
    rules: Rules
    work: Path
    journal: Journal
    on_progress: OnProgress
    notices: list[Notice] = field(default_factory=list)

    @property
    def history(self) -> History:
        return self.recognition.history

    def finish(self) -> DedupeSummary:
        journal, targets, is_real = self.journal, self.targets, self.target is self.stored
        settings, sample = self.target.signer.settings, Sample()
        reading = described(replace(self.intake.options, rank_field=None))
        self._reading = digest(reading, settings.html_rules)
        judging = self._prepare()
        resumed = journal.progress.kept + journal.count(Reason.DROPPED)
        judging.run(sample)
        refuse_all_skipped([entry.input.source for entry in self.entries], journal.notices())
        verdicts = [journal.digest(at) for at in range(len(self.entries))]
        self._guard(verdicts)
        if is_real:
            self._remember(verdicts)
        written = Writing(journal, self.entries, self.intake.options, self.work, self.on_progress)
        outputs = written.run(targets.out) if targets.out else []
        for file, reason in ((targets.dropped, Reason.DROPPED), (targets.rejects, Reason.REJECTED)):
            if file:
                publish_lines(file, journal.lines(reason))
        if is_real:
            forget(self.target, [journal.progress.token])
        notices = [*journal.notices(), *self.notices, *written.notices]
        advice = [*filter(None, self._doubts()), *sample.advice(settings)]
        return DedupeSummary.of(journal, resumed, outputs, notices, advice)

    def _doubts(self) -> list[str | None]:
        keep, progress = self.rules.keep, self.journal.progress
        return [
            split_warning([entry.input.source for entry in self.entries]),
            keep.doubt(list(map(Kind, progress.kinds))) if keep.field else None,
        ]

    def _prepare(self) -> Judging:
        journal, target, stored, intake = self.journal, self.target, self.stored, self.intake
        out = self.targets.out and self.targets.out.resolved()
        runs = Unfinished(stored, self.history.places(out.where) if out else [], self.work)
        void, stale = runs.ranges(runs.ours + runs.abandoned), NONE
        if stored:
            revision = Revision(stored, self.history, intake, self._reading, void, self.on_progress)
            revision.run(self.entries)
            stale, self.notices = revision.stale, revision.notices
        if target is stored:
            target.delete(stale)
        keys = run_keys(target, self.entries, intake, self.rules)
        if not can_resume(journal, keys, target, runs, str(out), intake.lenient):
            start = stored.next_number() if stored else 0
            journal.start_over(Checkpoint(annotates=self.rules.annotate, start=start))
            if target is stored:
                target.delete_ranges(runs.ranges(runs.ours))
                forget(target, runs.ours)
        journal.progress.key = keys[0]
        labels = [entry.dump.labels for entry in self.entries]
        for entry in self.entries:
            # A resumed run has stored some of its rows already.
            entry.dump.start = min(entry.dump.start, journal.progress.start)
        judge = Judge(
            [set(map(key_of, each)) for each in labels],
            journal.claim,
            threshold=self.rules.threshold,
            starts=[max(entry.dump.start, journal.progress.reached) for entry in self.entries],
        )
        if target is stored:
            judge.void = runs.ranges(set(runs.abandoned) - {journal.progress.token})
        else:
            judge.void = np.sort(np.concatenate((void, stale, stale + 1)))
        return Judging(
            target=target,
            stored=stored,
            journal=journal,
            judge=judge,
            entries=self.entries,
            intake=intake,
            runs=runs,
            keep=self.rules.keep,
            on_progress=self.on_progress,
        )

    def _guard(self, verdicts: list[str]) -> None:
        out = self.targets.out and self.targets.out.resolved()
        for at, entry in enumerate(self.entries):
            dump, now = entry.dump, (entry.input.content, self._reading, verdicts[at])
            if (dump.content, dump.reading, dump.verdicts) != now or not entry.wrote_output(dump):
                refuse_loss(entry, at, self.journal, self.intake.options)
            if out and set(entry.output_places).isdisjoint(dump.output):
                earlier = next(self.history.files_at(dump.output), None)
                if str(earlier).startswith(f"{out}/") and dump.content == entry.input.content:
                    message = f"it was written before as {earlier}, which has the same rows"
                    self.notices.append(Notice(entry.input.source.label, message))

    def _remember(self, verdicts: list[str]) -> None:
        history, label = self.history, self.intake.label
        for at, (entry, decided) in enumerate(zip(self.entries, verdicts, strict=True)):
            dump = self.recognition.updated(entry)
            dump.reading, dump.verdicts = self._reading, decided
            dump.dropped_for = self.journal.dropped_for(at)
            dump.labels = list(dict.fromkeys([*dump.labels, label]))
            if dump != entry.dump:
                history.remember(dump, entry.input.stamp)
                history.save(only_if_many=True)
        relying: dict[int, dict[str, str]] = defaultdict(dict)
        for holder, at in self.journal.reliances():
            entry = self.entries[at]
            if holder != key_of(entry.dump.origin):
                relying[holder][entry.dump.origin] = entry.input.source.label
        for holder, sources in relying.items():
            known = dict(history.get("relied on", str(holder)) or []) | sources
            history.put("relied on", str(holder), list(known.items())[:_MOST_DEPENDENTS])
        history.save()
