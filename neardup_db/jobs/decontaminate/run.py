"""One run of decontaminate, from named inputs to written outputs."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from neardup_db.jobs.decontaminate.hits import Matcher
from neardup_db.jobs.decontaminate.judging import Counts, Verdicts, judge_source
from neardup_db.jobs.decontaminate.summary import DecontaminationSummary
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.outputs import publish_lines
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.rewriting import sync_outputs, write_output
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.intake import Intake
from neardup_db.results import OnProgress
from neardup_db.sources import Notice
from neardup_db.sources.notices import refuse_all_skipped


@dataclass(frozen=True)
class Run:
    """A run. Every source is judged before any is written, so a bad row changes no output."""

    matcher: Matcher
    reading: Intake
    targets: Targets
    inputs: list[Input]
    #: That of each input's output.
    names: list[str]
    work: Path
    on_progress: OnProgress

    def finish(self, notices: list[Notice]) -> DecontaminationSummary:
        targets = self.targets
        with ExitStack() as stack:
            dropped, rejects = (
                stack.enter_context((self.work / name).open("w+b")) if report else None
                for report, name in ((targets.dropped, "dropped"), (targets.rejects, "rejects"))
            )
            verdicts, counts, of_sources = [], Counts(), list[Notice]()
            for judged, own in self.judged(dropped, rejects):
                verdicts.append(judged)
                of_sources += own.read.notices
                counts.add(replace(own, read=replace(own.read, notices=())))
            refuse_all_skipped([each.source for each in self.inputs], of_sources)
            outputs = self._write(targets.out, verdicts, counts) if targets.out else []
            for report, lines in ((targets.dropped, dropped), (targets.rejects, rejects)):
                if report and lines:
                    lines.seek(0)
                    publish_lines(report, lines)
        findings = self.matcher.findings(counts.hits, counts.read.rows)
        notices = [*findings.notices, *notices, *of_sources]
        return DecontaminationSummary(
            kept=counts.read.rows - counts.dropped,
            dropped=counts.dropped,
            rejected=counts.read.rejected,
            empty=counts.hits.empty,
            crowded=counts.hits.crowded,
            references=tuple(findings.references),
            outputs=tuple(outputs),
            skipped_files=sum(notice.skipped for notice in notices),
            skipped_records=counts.read.skipped_records,
            notices=tuple(notices),
            advice=tuple(findings.warnings),
        )

    def judged(
        self, dropped: BinaryIO | None, rejects: BinaryIO | None
    ) -> Iterator[tuple[Verdicts, Counts]]:
        """Those of each source in turn, whose lines go to the two files."""
        for each, name, reach in self._in_turn("read"):
            yield judge_source(
                self.matcher, self.reading, each.source, name, dropped, rejects, reach
            )

    def written(self, out: Destination, verdicts: list[Verdicts], counts: Counts) -> Iterator[bool]:
        """For each source in turn, whether a file is left of it."""
        options, lost_records = self.reading.options, set[bytes]()
        for (each, name, reach), judged in zip(self._in_turn("write"), verdicts, strict=True):
            how = {"damaged": judged.damaged, "reach": reach, "dropped_records": lost_records}
            yield write_output(each, options, judged.keep(), out / name, self.work, **how)

    def _write(
        self, out: Destination, verdicts: list[Verdicts], counts: Counts
    ) -> list[Path | str]:
        written = zip(self.names, self.written(out, verdicts, counts), strict=True)
        outputs = [(out / name).where for name, is_left in written if is_left]
        sync_outputs(outputs, out)
        return outputs

    def _in_turn(self, stage: str) -> Iterator[tuple[Input, str, Callable[[int], object]]]:
        """Each input, its output's name, and a function to tell how far into it the stage is."""
        done, total = 0, sum(each.source.size or 0 for each in self.inputs)

        def reach(position: int) -> None:
            self.on_progress(stage, done + position, total)

        for each, name in zip(self.inputs, self.names, strict=True):
            yield each, name, reach
            done += each.source.size or 0
            reach(0)
