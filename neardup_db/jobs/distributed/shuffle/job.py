"""From source files to all similar pairs, with no index and no machine that holds everything."""

import json
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations, count, repeat
from pathlib import Path
from typing import Any, BinaryIO

from neardup_db.errors import SettingsError
from neardup_db.extras import require
from neardup_db.jobs.distributed.cluster import Cluster, connect
from neardup_db.jobs.distributed.reading import PART_BYTES, shares_of
from neardup_db.jobs.distributed.shuffle import stages
from neardup_db.jobs.distributed.shuffle.exchange import (
    Folder,
    Partition,
    Spill,
    flatten,
    storage_errors,
)
from neardup_db.jobs.distributed.shuffle.pairing import RUNNING, PairsFile
from neardup_db.jobs.distributed.shuffle.stages import Job, Output
from neardup_db.jobs.distributed.shuffle.tables import arrow
from neardup_db.jobs.intake import Intake, Tally
from neardup_db.layout import whole_number
from neardup_db.settings import Settings
from neardup_db.sources import Notice, ReadOptions, Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.notices import refuse_all_skipped
from neardup_db.sources.rejects import refuse_overwrite

OnProgress = Callable[[str, int, int], object]
Arguments = tuple[Any, ...]

PARTITION_BYTES = 64 << 20
_LARGEST_SHARE = 1 << 30


@dataclass(frozen=True, slots=True)
class ShuffleSummary:
    """The counts of a shuffle. `documents` are the `rows` without replaced and empty ones.

    `shuffled_bytes` and `cpu_seconds` give, for each stage, what its tasks wrote and spent.
    `notices` name each skipped file with its reason, and hold any warnings.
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
    notices: tuple[Notice, ...] = ()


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
    pairs that an index finds only by a chance collision. `on_progress` is given a stage, how many
    bytes it has read, and their total.
    """
    resolved = Settings.create(**settings)
    limit = whole_number("partition_bytes", partition_bytes, 1 << 12, 1 << 32)
    arrow()
    with storage_errors(), ExitStack() as stack:
        target = _folder(out)
        if target.files.exists(target.path) and target.files.ls(target.path, detail=False):
            raise SettingsError(f"{out} is not empty. Give a new folder for the pairs.")
        options = (options or ReadOptions()).for_unit(resolved.unit)
        found = find_sources(sources, options, exclude=[] if rejects is None else [rejects])
        intake = Intake(options, rejects is not None, None, 1, min(limit, PART_BYTES))
        # With a name of its own, no straggler of an earlier job can write into this one.
        name = f"_work-{uuid.uuid4().hex}"
        pending, scratch = target / name, (target if work is None else _folder(work)) / name
        job = Job(resolved.to_dict(), wide_keys, intake, scratch, pending, limit)
        job.signer()
        cluster = stack.enter_context(connect(scheduler))
        for folder in (pending, scratch):
            stack.callback(folder.make().remove)
        pending.files.pipe_file(pending.file(RUNNING), b"")
        for name in stages.FOLDERS:
            (scratch / name).make()
        run = _Run(cluster, job, on_progress or (lambda stage, done, total: None))
        if rejects is None:
            run.sign(found, None)
        else:
            refuse_overwrite([Path(rejects)], found)
            with Path(rejects).open("wb") as file:
                run.sign(found, file)
        run.pair(collapse_copies)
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
    """A shuffle under way: it starts each stage's tasks, and keeps their outputs."""

    def __init__(self, cluster: Cluster, job: Job, on_progress: OnProgress) -> None:
        self._cluster, self._job, self._on_progress = cluster, job, on_progress
        #: What the last stage wrote, which the next one reads.
        self._spills: list[Spill] = []
        self._pairs: list[PairsFile] = []
        self._tally, self._documents = Tally(), 0
        self._written: defaultdict[str, list[int]] = defaultdict(list)
        self._seconds: dict[str, float] = {}

    def sign(self, sources: list[Source], rejects: BinaryIO | None) -> None:
        total = sum(source.size or 0 for source in sources)
        shares = shares_of(sources, min(_LARGEST_SHARE, total // (4 * self._cluster.threads()) + 1))
        for output in self._stage(stages.sign, enumerate(shares), total):
            if rejects is not None:
                rejects.writelines(map(self._job.work.files.cat_file, output.rejects))
        refuse_all_skipped(sources, self._tally.notices)

    def pair(self, collapse: bool) -> None:
        def chunks(partitions: Iterator[Partition]) -> Iterator[Arguments]:
            return (chunk for partition in partitions for chunk in partition.each_chunk())

        def couples(partitions: Iterator[Partition]) -> Iterator[Arguments]:
            for partition in partitions:
                yield from ((chunk, None) for chunk in partition.chunks)
                yield from combinations(partition.chunks, 2)

        self._reduce("ids", stages.settle, lambda each: zip(count(), each, repeat(collapse)))
        if collapse:
            self._reduce("contents", stages.collapse, enumerate)
        self._reduce("keys", stages.sift, chunks)
        self._reduce("requests", stages.fetch, chunks)
        self._reduce("buckets", stages.score, couples)

    def publish(self, target: Folder) -> ShuffleSummary:
        names = [f"pairs-{number:06}.jsonl" for number in range(max(1, len(self._pairs)))]
        if not self._pairs:
            target.files.pipe_file(target.file(names[0]), b"")
        moves = zip((each.path for each in self._pairs), map(target.file, names), strict=False)
        self._cluster.run(partial(stages.run_task, stages.publish, self._job), moves)
        # This fails if the workers wrote to a folder of their own with the same name.
        target.files.invalidate_cache()
        target.files.info(target.file(names[0]))
        return ShuffleSummary(
            pairs=sum(each.pairs for each in self._pairs),
            files=names,
            documents=self._documents,
            shuffled_bytes={stage: sum(sizes) for stage, sizes in self._written.items()},
            cpu_seconds=self._seconds,
            **vars(self._tally),
        )

    def _reduce(
        self,
        name: str,
        task: Callable[..., Output],
        divide: Callable[[Iterator[Partition]], Iterable[Arguments]],
    ) -> None:
        """Run `task` on the partitions of the exchange `name`, and then remove its files."""
        exchange, spills = self._job.exchange(name), self._spills
        partitions = exchange.partitions(self._cluster, spills, self._written[task.__name__])
        self._stage(task, divide(partitions), sum(spill.size for spill in spills))
        exchange.folder.remove()

    def _stage(
        self, task: Callable[..., Output], inputs: Iterable[Arguments], total: int
    ) -> list[Output]:
        stage, done = task.__name__, 0

        def advance(output: Output) -> None:
            nonlocal done
            done = min(total, done + output.input_bytes)
            self._on_progress(stage, done, total)

        outputs = self._cluster.run(partial(stages.run_task, task, self._job), inputs, advance)
        self._spills = flatten(output.spills for output in outputs)
        self._seconds[stage] = sum(output.cpu_seconds for output in outputs)
        for output in outputs:
            self._written[stage] += (output.shelved_bytes, *(each.size for each in output.spills))
            self._pairs += output.pairs
            self._tally += output.tally
            self._documents += output.documents
        return outputs
