"""From source files to all similar pairs, with no index and no machine that holds everything."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations, count, repeat
from pathlib import Path
from typing import Any

from neardup_db.errors import SettingsError
from neardup_db.jobs.distributed.cluster import connect, storage_errors
from neardup_db.jobs.distributed.reading import PART_BYTES, inputs_on, shares_of
from neardup_db.jobs.distributed.shuffle import stages
from neardup_db.jobs.distributed.shuffle.course import (
    PARTITION_BYTES,
    WORK_PREFIX,
    Arguments,
    Course,
    Job,
    Output,
    chunks,
    course_of,
    run_task,
    work_name,
)
from neardup_db.jobs.distributed.shuffle.exchange import Partition
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.pairing import PairsFile
from neardup_db.jobs.distributed.shuffle.tables import arrow
from neardup_db.jobs.intake import Intake, Tally
from neardup_db.layout import whole_number
from neardup_db.results import OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import Notice, ReadOptions, Source, find_sources
from neardup_db.sources.finding import PathLike
from neardup_db.sources.notices import refuse_all_skipped
from neardup_db.sources.rejects import refuse_overwrite

_PAIRS = re.compile(r"pairs-[0-9]{6,}\.jsonl")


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
    bytes it has read, and their total. The same call resumes after the last finished stage.
    """
    resolved = Settings.create(**settings)
    limit = whole_number("partition_bytes", partition_bytes, 1 << 12, 1 << 32)
    arrow()
    with storage_errors(), ExitStack() as stack:
        target = Folder.of(out)
        _refuse_filled(target, out)
        options = (options or ReadOptions()).for_unit(resolved.unit)
        local = [path for path in (rejects, out, work) if path and "://" not in os.fspath(path)]
        found = find_sources(sources, options, exclude=local)
        if rejects is not None:
            refuse_overwrite([Path(rejects)], found)
        KeySigner(resolved, wide_keys)
        cluster = stack.enter_context(connect(scheduler))
        intake = Intake(options, rejects is not None, None, 1, min(limit, PART_BYTES))
        inputs = inputs_on(cluster, found, hashed=False)
        name = work_name(target.path, inputs, resolved, intake, collapse_copies, wide_keys, limit)
        scratch = (target if work is None else Folder.of(work)) / name
        job = Job(resolved.to_dict(), wide_keys, intake, scratch, target / name, limit)
        course = stack.enter_context(course_of(cluster, job, on_progress or (lambda *_: None)))
        signed = _sign(course, found, rejects)
        summary = _publish(course, target, signed, _pair(course, signed, collapse_copies))
        manifest = asdict(summary) | {"settings": resolved.to_dict()}
        target.put("_SUCCESS", json.dumps(manifest).encode() + b"\n")
        return summary


def _refuse_filled(target: Folder, out: PathLike) -> None:
    """Only what an unfinished job has left may be there."""
    names = target.names()
    others = [name for name in names if not name.startswith(WORK_PREFIX)]
    if others and not (len(others) < len(names) and all(map(_PAIRS.fullmatch, others))):
        raise SettingsError(f"{out} is not empty. Give a new folder for the pairs.")


def _sign(course: Course, sources: list[Source], rejects: PathLike | None) -> list[Output]:
    total, job = sum(source.size or 0 for source in sources), course.job

    def shares() -> Iterable[Arguments]:
        size = course.share_bytes(total)
        return enumerate(shares_of(course.cluster, sources, job.intake.options, size))

    with nullcontext() if rejects is None else Path(rejects).open("wb") as file:
        signed = stages.before_damage(course.stage(stages.sign, shares, total, ["ids", "rejects"]))
        if file is not None:
            paths = (path for output in signed for path in output.facts["rejects"])
            file.writelines(map(job.work.files.cat_file, paths))
    refuse_all_skipped(sources, [notice for each in signed for notice in each.tally.notices])
    return signed


def _pair(course: Course, signed: list[Output], collapse: bool) -> list[Output]:
    """The outputs that count documents, or have pairs."""

    def numbered(partitions: Iterator[Partition]) -> Iterable[Arguments]:
        return zip(count(), partitions, repeat(collapse))

    def fetches(partitions: Iterator[Partition]) -> Iterable[Arguments]:
        return ((chunk, "buckets") for chunk, _ in chunks(partitions))

    def couples(partitions: Iterator[Partition]) -> Iterator[Arguments]:
        for partition in partitions:
            yield from ((chunk, None) for chunk in partition.chunks)
            yield from combinations(partition.chunks, 2)

    settled = course.reduce("ids", signed, stages.settle, numbered, ["contents", "shelves", "keys"])
    collapsed = course.reduce("contents", settled, stages.collapse, enumerate) if collapse else []
    sifted = course.reduce(
        "keys", collapsed if collapse else settled, stages.sift, chunks, ["requests"]
    )
    fetched = course.reduce("requests", sifted, stages.fetch, fetches, ["buckets"])
    return [*settled, *collapsed, *course.reduce("buckets", fetched, stages.score, couples)]


def _publish(
    course: Course, target: Folder, signed: list[Output], paired: list[Output]
) -> ShuffleSummary:
    files = [PairsFile(*file) for each in paired for file in each.facts.get("pairs", ())]
    names = [f"pairs-{number:06}.jsonl" for number in range(max(1, len(files)))]
    if not files:
        target.put(names[0], b"")
    # An attempt with other settings may have been stopped while it moved its pairs into place.
    for stale in set(filter(_PAIRS.fullmatch, target.names())).difference(names):
        target.discard(stale)
    moves = zip((each.path for each in files), map(target.file, names), strict=False)
    course.cluster.run(partial(run_task, stages.publish, course.job), moves)
    # This fails if the workers wrote to a folder of their own with the same name.
    target.files.invalidate_cache()
    target.files.info(target.file(names[0]))
    return ShuffleSummary(
        pairs=sum(each.pairs for each in files),
        files=names,
        documents=sum(each.facts.get("documents", 0) for each in paired),
        shuffled_bytes=dict(course.written),
        cpu_seconds=dict(course.seconds),
        **vars(sum((each.tally for each in signed), Tally())),
    )
