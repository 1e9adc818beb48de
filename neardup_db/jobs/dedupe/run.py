"""One run of dedupe, from recognised inputs to written outputs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from neardup_db.arrays import NONE
from neardup_db.bulk import Bulk, InformedJudge, key_of
from neardup_db.jobs.dedupe.guard import refuse_loss
from neardup_db.jobs.dedupe.hands import Hands, Request
from neardup_db.jobs.dedupe.history import History
from neardup_db.jobs.dedupe.journal import Checkpoint, Journal, Reason
from neardup_db.jobs.dedupe.judging import Judging
from neardup_db.jobs.dedupe.outputs import publish_lines
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.recognition import Entry, Recognition
from neardup_db.jobs.dedupe.resuming import can_resume, described, digest, run_keys
from neardup_db.jobs.dedupe.revision import Revision
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.dedupe.unfinished import Unfinished, forget
from neardup_db.jobs.dedupe.writing import Writing
from neardup_db.jobs.intake import Intake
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
    hands: Hands
    work: Path
    journal: Journal
    on_progress: OnProgress
    notices: list[Notice] = field(default_factory=list)

    @property
    def history(self) -> History:
        return self.recognition.history

    def finish(self) -> DedupeSummary:
        journal, targets, is_real = self.journal, self.targets, self.target is self.stored
        settings, hands = self.target.signer.settings, self.hands
        reading = described(replace(self.intake.options, rank_field=None))
        self._reading = digest(reading, settings.html_rules)
        judging = self._prepare()
        resumed = journal.progress.kept + journal.count(Reason.DROPPED)
        judging.run()
        sources = [entry.input.source for entry in self.entries]
        refuse_all_skipped(sources, journal.notices())
        verdicts = [journal.digest(at) for at in range(len(self.entries))]
        self._guard(verdicts)
        if is_real:
            self._remember(verdicts)
        written = Writing(
            journal, self.entries, self.intake.options, self.work, hands, self.on_progress
        )
        outputs = written.run(targets.out) if targets.out else []
        for file, reason in ((targets.dropped, Reason.DROPPED), (targets.rejects, Reason.REJECTED)):
            if file:
                publish_lines(file, journal.lines(reason))
        if is_real:
            forget(self.target, [journal.progress.token])
        notices = [*journal.notices(), *self.notices, *self._stored_by_add()]
        advice = [
            *self.rules.doubts(sources, journal.progress.kinds),
            *hands.sample.advice(settings),
        ]
        return DedupeSummary.of(journal, resumed, outputs, notices, advice)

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
            if target is stored:
                target.delete_ranges(runs.ranges(runs.ours))
                forget(target, runs.ours)
            state = stored.state() if stored else [0, 0]
            # Only this process can tell a row's earlier self, or a document that does not count.
            is_plain = not any(entry.is_known for entry in self.entries) and not (
                len(runs.ranges(runs.abandoned)) or (target is not stored and len(void))
            )
            expected = state if is_plain and self.hands.can_judge else None
            journal.start_over(
                Checkpoint(annotates=self.rules.annotate, began_with=state, expected=expected)
            )
        progress = journal.progress
        progress.key = keys[0]
        for entry in self.entries:
            # A resumed run has stored some of its rows already.
            entry.dump.start = min(entry.dump.start, progress.began_with[0])
        judge = InformedJudge(
            [set(map(key_of, entry.dump.labels)) for entry in self.entries],
            journal.claim,
            threshold=self.rules.threshold,
            starts=[max(entry.dump.start, progress.reached) for entry in self.entries],
        )
        if target is stored:
            judge.void = runs.ranges(set(runs.abandoned) - {progress.token})
        else:
            judge.void = np.sort(np.concatenate((void, stale, stale + 1)))
        request = Request(
            sources=[entry.input.source for entry in self.entries],
            origins=[entry.dump.origin for entry in self.entries],
            intake=intake,
            signer=target.signer,
            rules=self.rules,
            stored=stored,
            progress=progress,
            on_progress=self.on_progress,
        )
        names = [entry.name for entry in self.entries]
        return Judging(target, request, journal, judge, names, self.hands, runs)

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

    def _stored_by_add(self) -> Iterator[Notice]:
        """`add` labels documents with a file's path as it was given, and dedupe with its origin."""
        message = (
            "its rows were dropped for the copies that `add` stored in this index; to remove "
            "the duplicates among them, dedupe it with a new index"
        )
        for holder, at in self.journal.reliances():
            source, origin = self.entries[at].input.source, self.entries[at].dump.origin
            if source.label != origin and holder == key_of(source.label):
                yield Notice(source.label, message)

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
