"""From source files to all similar pairs, with no index and no machine that holds everything."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, astuple, dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from neardup_db.errors import SettingsError
from neardup_db.extras import require
from neardup_db.jobs.distributed import stages
from neardup_db.jobs.distributed.cluster import Cluster, connect
from neardup_db.jobs.distributed.exchange import Folder, Partition, Spill, flatten, storage_errors
from neardup_db.jobs.distributed.pairing import PairsFile
from neardup_db.jobs.distributed.reading import PART_BYTES, Reading, Tally, options_for, shares_of
from neardup_db.jobs.distributed.stages import Job, Report
from neardup_db.jobs.distributed.tables import arrow
from neardup_db.layout import whole_number
from neardup_db.settings import Settings
from neardup_db.sources import ReadOptions, Source, find_sources, total_size
from neardup_db.sources.rejects import refuse_overwrite

PathLike = str | os.PathLike[str]
OnProgress = Callable[[str, int, int | None], object]

PARTITION_BYTES = 64 << 20
_LARGEST_SHARE = 1 << 30


@dataclass(frozen=True, slots=True)
class ShuffleSummary:
    """`documents` are left of the `rows` once replaced and empty ones are gone.

    `shuffled_bytes` and `cpu_seconds` give, for each stage, what its tasks wrote and spent.
    """

    pairs: int
    files: list[str]
    documents: int
    rows: int
    rejected: int
    skipped_files: int
    skipped_records: int
    shuffled_bytes: dict[str, int]
    cpu_seconds: dict[str, float]


def shuffle_pairs(
    sources: PathLike | Iterable[PathLike],
    out: PathLike,
    scheduler: Any,
    *,
    work: PathLike | None = None,
    rejects: PathLike | None = None,
    options: ReadOptions | None = None,
    collapse_copies: bool = False,
    wide_keys: bool = False,
    partition_bytes: int = PARTITION_BYTES,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> ShuffleSummary:
    """Write the pairs that an index of `sources` with these `settings` would give, as JSON Lines.

    `scheduler` is a Dask address or Client. Every worker must reach `out`, a new or empty folder,
    and `work`, which holds the shuffle's files meanwhile and is inside `out` by default.
    Bad rows go to the local file `rejects`, or else raise InputError.

    With `collapse_copies`, a document that repeats an older one is paired with the oldest such
    and with nothing else. `wide_keys` saves traffic among billions of documents, and loses the
    pairs that an index finds only by a chance collision. `on_progress` is given a stage, how much
    of it is done, and its total if known.
    """
    resolved = Settings.create(**settings)
    limit = whole_number("partition_bytes", partition_bytes, 1 << 12, 1 << 32)
    arrow()
    with storage_errors(), ExitStack() as stack:
        target = _folder(out)
        if target.files.exists(target.path) and target.files.ls(target.path, detail=False):
            raise SettingsError(f"{out} is not empty. Give a new folder for the pairs.")
        found = find_sources(sources, exclude=[] if rejects is None else [rejects])
        reading = Reading(
            options_for(options, resolved.unit), rejects is not None, None, min(limit, PART_BYTES)
        )
        pending = target / "_work"
        scratch = pending if work is None else _folder(work) / f"shuffle-{uuid.uuid4().hex}"
        job = Job(resolved.to_dict(), wide_keys, reading, scratch, pending, limit)
        job.scheme()
        cluster = stack.enter_context(connect(scheduler))
        run = _Run(cluster, job, on_progress or (lambda stage, done, total: None))
        for folder in (pending, scratch):
            stack.callback(folder.make().remove)
        spills = run.sign(found, rejects)
        run.pair(run.shelve(spills, collapse_copies))
        summary = run.publish(target)
        manifest = asdict(summary) | {"settings": resolved.to_dict()}
        target.files.pipe_file(target.file("_SUCCESS"), json.dumps(manifest).encode() + b"\n")
        return summary


def _folder(path: PathLike) -> Folder:
    if not (name := os.fspath(path)):
        raise SettingsError("The name of a folder is empty.")
    fsspec = require("fsspec", "dask", "A shuffle")
    try:
        files, inner = fsspec.url_to_fs(name)
    except (ImportError, ValueError) as error:
        raise SettingsError(f"Cannot use {name}: {error}") from error
    return Folder(files, inner.rstrip("/"))


class _Run:
    """Starts each stage's tasks, and keeps their reports."""

    def __init__(self, cluster: Cluster, job: Job, on_progress: OnProgress) -> None:
        self._cluster, self._job, self._on_progress = cluster, job, on_progress
        self._pairs: list[PairsFile] = []
        self._tally, self._documents = Tally(), 0
        self._written: dict[str, list[int]] = {}
        self._seconds: dict[str, float] = {}

    def sign(self, sources: list[Source], rejects: PathLike | None) -> list[Spill]:
        total = total_size(sources)
        size = min(_LARGEST_SHARE, (total or 0) // (4 * self._cluster.threads()) + 1)
        shares = shares_of(sources, size)
        if rejects is None:
            return self._stage(stages.sign, enumerate(shares), "ids", total=total)[0]
        refuse_overwrite([Path(rejects)], sources)
        with Path(rejects).open("wb") as file:
            outputs = "ids", "rejects"
            spills, paths = self._stage(stages.sign, enumerate(shares), *outputs, total=total)
            file.writelines(map(self._job.work.files.cat_file, paths))
        return spills

    def shelve(self, spills: list[Spill], collapse: bool) -> list[Spill]:
        inputs = self._partitions("ids", spills, stages.settle)
        outputs = ("contents",) if collapse else ("keys", "shelves")
        spills, _ = self._stage(stages.settle, ((*each, collapse) for each in inputs), *outputs)
        self._discard("ids")
        if collapse:
            inputs = self._partitions("contents", spills, stages.collapse_copies)
            spills, _ = self._stage(stages.collapse_copies, inputs, "keys", "shelves")
            self._discard("contents")
        return spills

    def pair(self, spills: list[Spill]) -> None:
        steps = (("keys", stages.sift, "requests"), ("requests", stages.fetch, "buckets"))
        for name, task, output in steps:
            partitions = self._partitions(name, spills, task)
            chunks = (chunk for _, each in partitions for chunk in each.each_chunk())
            spills, _ = self._stage(task, chunks, output)
            self._discard(name)
        self._discard("shelves")

        def blocks() -> Iterator[tuple[Any, ...]]:
            for _, partition in self._partitions("buckets", spills, stages.score):
                yield from ((chunk, None) for chunk in partition.chunks)
                yield from combinations(partition.chunks, 2)

        self._stage(stages.score, blocks())

    def publish(self, target: Folder) -> ShuffleSummary:
        names = [f"pairs-{number:06}.jsonl" for number in range(max(1, len(self._pairs)))]
        summary = ShuffleSummary(
            sum(each.pairs for each in self._pairs),
            names,
            self._documents,
            *astuple(self._tally),
            {stage: sum(sizes) for stage, sizes in self._written.items()},
            dict(self._seconds),
        )
        if not self._pairs:
            target.files.pipe_file(target.file(names[0]), b"")
        moves = zip((each.path for each in self._pairs), map(target.file, names), strict=False)
        self._stage(stages.publish, moves)
        return summary

    def _partitions(
        self, name: str, spills: list[Spill], reader: Callable[..., Report]
    ) -> Iterator[tuple[int, Partition]]:
        written = self._written.setdefault(reader.__name__, [])
        return enumerate(self._job.exchange(name).partitions(self._cluster, spills, written))

    def _stage(
        self,
        task: Callable[..., Report],
        inputs: Iterable[tuple[Any, ...]],
        *outputs: str,
        total: int | None = None,
    ) -> tuple[list[Spill], list[str]]:
        """Run `task` on each input. Gives the spills and the files of rejects, in input order."""
        stage, done = task.__name__, 0

        def count(report: Report) -> None:
            nonlocal done
            done += 1 if total is None else report.input_bytes
            self._on_progress(stage, done, total)

        for name in outputs:
            (self._job.work / name).make()
        reports = self._cluster.run(partial(stages.run_task, task, self._job), inputs, count)
        spills = flatten(report.spills for report in reports)
        sizes = [spill.size for spill in spills] + [report.shelved_bytes for report in reports]
        self._written.setdefault(stage, []).extend(sizes)
        self._seconds[stage] = sum(report.cpu_seconds for report in reports)
        for report in reports:
            self._pairs += report.pairs
            self._tally += report.tally
            self._documents += report.documents
        return spills, [path for report in reports for path in report.rejects]

    def _discard(self, name: str) -> None:
        (self._job.work / name).remove()
