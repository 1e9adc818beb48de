"""The course of a shuffle through its stages. A finished one is recorded, and not run again."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from neardup_db.errors import CorruptionError, InputError
from neardup_db.jobs.distributed.cluster import Cluster, MissingFileError, storage_errors
from neardup_db.jobs.distributed.shuffle.exchange import (
    Blocks,
    Exchange,
    Partition,
    Spill,
    flatten,
    load,
)
from neardup_db.jobs.distributed.shuffle.folders import Folder, damaged
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.pairing import RUNNING
from neardup_db.jobs.distributed.shuffle.tables import Frame, arrow
from neardup_db.jobs.intake import Intake, Tally
from neardup_db.results import OnProgress
from neardup_db.settings import Settings
from neardup_db.sources import Notice

Arguments = tuple[Any, ...]
Divide = Callable[[Iterator[Partition]], Iterable[Arguments]]

PARTITION_BYTES = 64 << 20
WORK_PREFIX = "_work-"
# Raise it when the work files change, so that a job starts over.
_VERSION = 1
_BEGUN = "begun"
_LARGEST_SHARE = 1 << 30
_SMALLEST_SHARE = 1 << 14


@dataclass(slots=True)
class Output:
    """What a task did."""

    spills: list[Spill] = field(default_factory=list)
    #: Those for a stage after the next.
    later: list[Spill] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    #: Plain values, which its stage names.
    facts: dict[str, Any] = field(default_factory=dict)
    input_bytes: int = 0
    shelved_bytes: int = 0
    cpu_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Job:
    """What every task needs to know."""

    settings: dict[str, Any]
    wide: bool
    intake: Intake
    work: Folder
    #: A work folder among the outputs, from which they can be moved into place.
    pending: Folder
    limit: int

    def signer(self) -> KeySigner:
        # from_dict refuses settings that this worker's version would sign in another way.
        return KeySigner(Settings.from_dict(self.settings), self.wide)

    def exchange(self, name: str) -> Exchange:
        return Exchange(self.work / name, self.limit)

    def load(self, chunk: list[Blocks]) -> Frame:
        return load(self.work.files, chunk)

    def load_file(self, path: str) -> Frame:
        if not (size := self.work.files.size(path)):
            raise damaged(path)
        return self.load([Blocks(path, 0, size)])


def run_task(task: Callable[..., Output], job: Job, arguments: Arguments) -> Output:
    started = time.thread_time()
    with storage_errors():
        # Other workers have written files since this one listed a folder.
        job.work.files.invalidate_cache()
        output = task(job, *arguments)
    # Arrow would keep its freed memory, and numpy would take the next stage's on top of that.
    arrow().default_memory_pool().release_unused()
    output.cpu_seconds = time.thread_time() - started
    return output


def work_name(out: str, *inputs: object) -> str:
    """The name of the work folders of a job into `out`, whose results these `inputs` decide."""
    hashes = (xxh3_64_hexdigest(ascii(each).encode()) for each in (out, (_VERSION, inputs)))
    return WORK_PREFIX + "-".join(hashes)


def remove_work(name: str, parents: Iterable[Folder], *, spare: bool = False) -> None:
    """Remove the work folders of jobs with this one's output, and unless `spare` its own too."""
    for parent in parents:
        for other in parent.names():
            if other.startswith(name.rpartition("-")[0]) and not (spare and other == name):
                (parent / other).remove(first=_BEGUN)


@contextmanager
def course_of(cluster: Cluster, job: Job, on_progress: OnProgress) -> Iterator["Course"]:
    """The work folders go at the end, or if the job stops in a way that resuming cannot mend."""
    name, parents = job.work.name, (job.work.parent, job.pending.parent)
    resumes = all(folder.has(_BEGUN) for folder in (job.work, job.pending))
    remove_work(name, parents, spare=resumes)
    if not resumes:
        # Tasks are cut by this number, so that any straggler writes what its successor does.
        for folder in (job.pending, job.work):
            folder.make().put_value(_BEGUN, cluster.threads())
    job.pending.put(RUNNING, b"")
    try:
        yield Course(cluster, job, job.work.value(_BEGUN), on_progress)
    except (InputError, CorruptionError, MissingFileError, FileNotFoundError):
        remove_work(name, parents)
        raise
    except BaseException:
        job.pending.discard(RUNNING)
        raise
    remove_work(name, parents)


class Course:
    """A shuffle under way: it starts each stage's tasks, unless their outputs are on record."""

    def __init__(self, cluster: Cluster, job: Job, width: int, on_progress: OnProgress) -> None:
        self.cluster, self.job, self._width, self.on_progress = cluster, job, width, on_progress
        #: For each kind of task, the bytes that they wrote and the time that they spent.
        self.written: dict[str, int] = defaultdict(int)
        self.seconds: dict[str, float] = defaultdict(float)
        #: The tasks whose stages were on record.
        self.resumed: set[str] = set()

    def share_bytes(self, total: int) -> int:
        return min(_LARGEST_SHARE, max(_SMALLEST_SHARE, total // (4 * self._width) + 1))

    def stage(
        self,
        task: Callable[..., Output],
        inputs: Callable[[], Iterable[Arguments]],
        total: int,
        makes: Sequence[str] = (),
        turn: str = "",
    ) -> list[Output]:
        """The outputs of tasks that read `total` bytes, and write into the folders `makes`.

        `turn` tells apart the stages of a task that has several.
        """
        name, done, work = task.__name__, 0, self.job.work

        def advance(output: Output) -> None:
            nonlocal done
            done = min(total, done + output.input_bytes)
            self.on_progress(name, done, total)

        if work.has(record := f"{name}{turn}.done"):
            outputs = list(map(_output_of, work.value(record)))
            self.resumed.add(name)
        else:
            for folder in makes:
                (work / folder).make()
            outputs = self.cluster.run(partial(run_task, task, self.job), inputs(), advance)
            work.put_value(record, list(map(_plain, outputs)))
        for each in outputs:
            spilled = sum(spill.size for spill in (*each.spills, *each.later))
            self.written[name] += each.shelved_bytes + spilled
            self.seconds[name] += each.cpu_seconds
        return outputs

    def reduce(
        self,
        exchange: str,
        before: Iterable[Output],
        task: Callable[..., Output],
        divide: Divide,
        makes: Sequence[str] = (),
        *,
        spread: bool = True,
    ) -> list[Output]:
        """Run `task` on the partitions of what was spilled `before`, and then remove those files.

        Unless it is `spread` over the workers, all that fits in one partition is one.
        """
        files, spills = self.job.exchange(exchange), flatten(each.spills for each in before)
        again: list[int] = []
        ways = 2 * self._width if spread else 1
        partitions = files.partitions(self.cluster, spills, again, ways)
        total = sum(spill.size for spill in spills)
        outputs = self.stage(task, lambda: divide(partitions), total, makes, f"-{exchange}")
        self.written[task.__name__] += sum(again)
        files.folder.remove()
        return outputs


def chunks(partitions: Iterator[Partition]) -> Iterator[Arguments]:
    return (chunk for partition in partitions for chunk in partition.each_chunk())


def _plain(output: Output) -> list[Any]:
    def plain(spills: list[Spill]) -> list[Any]:
        return [(s.path, s.offsets.tobytes(), s.lows.tobytes(), s.highs.tobytes()) for s in spills]

    rest = output.input_bytes, output.shelved_bytes, output.cpu_seconds
    return [plain(output.spills), plain(output.later), astuple(output.tally), output.facts, *rest]


def _output_of(plain: list[Any]) -> Output:
    def spills(listed: list[Any]) -> list[Spill]:
        return [
            Spill(path, np.frombuffer(offsets, np.int64), *(np.frombuffer(k, "u8") for k in keys))
            for path, offsets, *keys in listed
        ]

    *counts, notices = plain[2]
    tally = replace(Tally(*counts), notices=tuple(Notice(*each) for each in notices))
    return Output(spills(plain[0]), spills(plain[1]), tally, *plain[3:])
