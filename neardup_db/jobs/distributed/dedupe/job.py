"""From source files to the same files without duplicates, on a cluster and with no index."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from neardup_db.errors import SettingsError
from neardup_db.jobs.dedupe.inputs import Input
from neardup_db.jobs.dedupe.journal import Reason
from neardup_db.jobs.dedupe.outputs import choose_names, publish_lines
from neardup_db.jobs.dedupe.planning import Targets
from neardup_db.jobs.dedupe.rewriting import sync_outputs
from neardup_db.jobs.dedupe.rules import Rules
from neardup_db.jobs.dedupe.summary import DedupeSummary
from neardup_db.jobs.destinations import Destination
from neardup_db.jobs.distributed.cluster import connect, storage_errors
from neardup_db.jobs.distributed.dedupe import writing
from neardup_db.jobs.distributed.dedupe.against import Against
from neardup_db.jobs.distributed.dedupe.deciding import Decided, decide
from neardup_db.jobs.distributed.dedupe.shelves import DedupeJob, aside_at
from neardup_db.jobs.distributed.reading import (
    PART_BYTES,
    first_rows,
    for_workers,
    groups_of,
    inputs_on,
)
from neardup_db.jobs.distributed.shuffle.course import (
    PARTITION_BYTES,
    Arguments,
    Course,
    course_of,
    work_name,
)
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.tables import arrow
from neardup_db.jobs.distributed.writing import absolute
from neardup_db.jobs.intake import Intake
from neardup_db.jobs.keeping import Keep
from neardup_db.layout import whole_number
from neardup_db.results import OnProgress
from neardup_db.sources import ReadOptions, Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.notices import refuse_all_skipped


def shuffle_dedupe(
    sources: PathLike | Iterable[PathLike],
    out: PathLike,
    scheduler: Any,
    *,
    against: PathLike | Iterable[PathLike] = (),
    signatures: PathLike | None = None,
    dropped: PathLike | None = None,
    rejects: PathLike | None = None,
    keep: str = "first",
    annotate: bool = False,
    batch: str | None = None,
    work: PathLike | None = None,
    options: ReadOptions | None = None,
    wide_keys: bool = False,
    partition_bytes: int = PARTITION_BYTES,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> DedupeSummary:
    """Write each source to the folder `out` as `dedupe` would, on a Dask cluster and with no index.

    `against` names files of signatures, oldest first, that stand for the index and give its
    settings: those of `export_signatures`, or those that an earlier job saved of its survivors in
    the folder `signatures`, under the label `batch`. Any path may be a URL, and all but `dropped`
    and `rejects` must be reachable by every worker. No existing output is replaced.

    The same call resumes after the last stage that was finished. The other arguments are those of
    `dedupe` and of `shuffle_pairs`.
    """
    survivor = Keep.parse(keep)
    limit = whole_number("partition_bytes", partition_bytes, 1 << 12, 1 << 32)
    targets = Targets.of(None, out, dropped, rejects)
    assert targets.out is not None
    saved = None if signatures is None else absolute(Destination.of(signatures))
    if saved and saved.resolved() == targets.out.resolved():
        raise SettingsError("The signatures need a folder of their own.")
    ours = [Destination.of(each) for each in (signatures, work) if each is not None]
    patterns = [against] if isinstance(against, str | os.PathLike) else list(against)
    arrow()
    with storage_errors(), ExitStack() as stack:
        earlier = _outside(find_sources(patterns), ours) if patterns else []
        cluster = stack.enter_context(connect(scheduler))
        past = Against.of(cluster, list(map(for_workers, earlier)), settings, wide_keys)
        options = (options or ReadOptions()).for_unit(past.settings.unit)
        options = replace(options, rank_field=survivor.field)
        found = _outside(targets.find(sources, options)[0], ours)
        inputs = inputs_on(cluster, found, hashed=False)
        names = choose_names(inputs, [each.origin for each in inputs], lambda name: (None, False))
        found = [each.source for each in inputs]
        targets.check_outputs(names, [*found, *earlier])
        rules = Rules(survivor, annotate, past.threshold)
        rules.check(found, options)
        intake = Intake(
            options, rejects is not None, batch, 1, min(limit, PART_BYTES), keep == "longest"
        )
        same_files = work_name(str(targets.out.resolved()), [each.origin for each in inputs])
        given = inputs, past, rules, intake, wide_keys, limit, saved
        name = work_name(str(targets.out.resolved()), *given)
        folders = Folder.of(out if work is None else work) / name, Folder.of(out) / name
        job = DedupeJob(
            past.settings.to_dict(), wide_keys, intake, *folders, limit, rules, bool(saved)
        )
        job.signer()
        prefix = f"signatures-{same_files[-8:]}-"
        if saved:
            _refuse_others(saved, prefix)
        report = on_progress or (lambda stage, done, total: None)
        course = stack.enter_context(course_of(cluster, job, report))
        decided = decide(course, found, None, past.past)
        refuse_all_skipped(found, decided.tally.notices)
        ending = _Ending(course, job, decided, inputs, names)
        written = ending.write(targets.out)
        ending.publish(targets)
        if saved:
            ending.save(saved, prefix)
        advice = first_rows(intake, job.narrow_signer(), found).advice(past.settings)
        return ending.summary(targets.out, written, [*rules.doubts(found, decided.kinds), *advice])


@dataclass(frozen=True)
class _Ending:
    """The stages after the verdicts. Signatures come last, so that only written rows have them."""

    course: Course
    job: DedupeJob
    decided: Decided
    inputs: list[Input]
    names: list[str]

    def write(self, out: Destination) -> list[bool]:
        """For each source, whether a file is left of it."""
        decided, sources = self.decided, [each.source for each in self.inputs]
        total = sum(source.size or 0 for source in sources)

        def groups() -> Iterator[writing.Outputs]:
            for group in groups_of(sources, self.course.share_bytes(total)):
                low = bisect_left(decided.shelves, group.start, key=lambda shelf: shelf.end.source)
                high = bisect_right(decided.shelves, group[-1], key=lambda shelf: shelf.first)
                shelves, own = decided.shelves[low:high], slice(group.start, group.stop)
                judged = decided.judged.intersection(shelf.number for shelf in shelves)
                yield writing.Outputs(
                    group.start,
                    self.inputs[own],
                    self.names[own],
                    absolute(out),
                    shelves,
                    judged,
                    not decided.text_ids,
                )

        def tasks() -> Iterable[Arguments]:
            # A revisit of a record that an earlier file lost goes too, so those files are in order.
            return [([*groups()],)] if decided.has_revisits else (([each],) for each in groups())

        outputs = self.course.stage(writing.write, tasks, total)
        are_left = [is_left for each in outputs for is_left in each.facts["left"]]
        sync_outputs([(out / name).where for name in compress(self.names, are_left)], out)
        return are_left

    def publish(self, targets: Targets) -> None:
        shelves, job = self.decided.shelves, self.job
        if targets.dropped:
            judged = [shelf for shelf in shelves if shelf.number in self.decided.judged]
            tasks = ((each, self.names[each.first : each.end.source + 1]) for each in judged)
            self.course.stage(writing.list_dropped, lambda: tasks, len(judged), ["dropped"])
            folder = job.work / "dropped"
            publish_lines(targets.dropped, (folder.value(str(each.number)) for each in judged))
        if targets.rejects:
            aside = (
                row for each in shelves if each.has_aside for row in aside_at(job, each.number)
            )
            publish_lines(targets.rejects, (row[3] for row in aside if row[2] == Reason.REJECTED))

    def save(self, saved: Destination, prefix: str) -> None:
        shelves, folder = self.decided.shelves, Folder.of(str(saved)).make()
        names = [f"{prefix}{at:08}.parquet" for at in range(len(shelves))]
        tasks = (
            (shelf.number, shelf.number in self.decided.judged, saved / name)
            for shelf, name in zip(shelves, names, strict=True)
        )
        self.course.stage(writing.save, lambda: tasks, len(shelves))
        # An earlier run of this job may have cut them otherwise, or left drafts.
        for name in set(folder.names()).difference(names):
            if name.startswith(prefix) or _is_draft(name):
                folder.discard(name)

    def summary(self, out: Destination, are_left: list[bool], advice: list[str]) -> DedupeSummary:
        decided, tally = self.decided, self.decided.tally
        outputs: list[Path | str] = [(out / name).where for name in compress(self.names, are_left)]
        return DedupeSummary(
            kept=tally.rows - decided.dropped,
            dropped=decided.dropped,
            rejected=tally.rejected,
            empty=decided.empty,
            reused_ids=0,
            kept_before=0,
            resumed=tally.rows if "sign" in self.course.resumed else 0,
            skipped_files=tally.skipped_files,
            skipped_records=tally.skipped_records,
            outputs=tuple(outputs),
            too_short=decided.too_short,
            crowded=decided.crowded,
            notices=tuple(dict.fromkeys(tally.notices)),
            advice=tuple(advice),
        )


def _outside(sources: list[Source], folders: list[Destination]) -> list[Source]:
    """Without what was found in these folders, which the job itself writes to."""
    tops = tuple(f"{each.resolved()}/" for each in folders)

    def is_ours(source: Source) -> bool:
        is_written = bool(tops) and not source.path.startswith(("http://", "https://"))
        return is_written and str(Destination.of(source.path).resolved()).startswith(tops)

    rest = [source for source in sources if not is_ours(source)]
    if sources and not rest:
        raise SettingsError(f"{sources[0].label} is in a folder that this job writes to.")
    return rest


def _refuse_others(saved: Destination, prefix: str) -> None:
    names = Folder.of(str(saved)).names()
    if not all(name.startswith(prefix) or _is_draft(name) for name in names):
        raise SettingsError(f"{saved} is not empty. Give a new folder for the signatures.")


def _is_draft(name: str) -> bool:
    return name.startswith(".") and name.endswith(".partial")
