"""Kills writers at random, and after each kill holds the index to a log of acknowledged writes.

python -m tools.stress.kills --kills 2000
"""

import mmap
import os
import random
import signal
import struct
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import click

from neardup_db import Index
from neardup_db.engine.lsm.database import Database
from neardup_db.engine.lsm.writer import Writer
from neardup_db.engine.upkeep import compaction
from neardup_db.store.folder import Folder
from neardup_db.store.locks import Hold
from neardup_db.store.transaction import Transaction
from tools.stress import workload

# A kill counts under the first of these that its victim was inside.
_PHASES = {
    "waiting for a lock": (Hold, "begin"),
    "creation": (Folder, "create"),
    "switch of generations": (Folder, "switch_to"),
    "flush": (Writer, "_flush"),
    "merge": (Database, "pay_for_merges"),
    "compaction": (compaction, "compact"),
    "commit": (Transaction, "commit"),
}
_ACKNOWLEDGED = struct.Struct("q")
_ROUNDS_PER_INDEX = 9


class Worker:
    """A writer of its own ids. Its log is shared memory: the count of calls that returned."""

    def __init__(self, path: Path, owner: str) -> None:
        self.path, self.owner = path, owner
        self.state: workload.State = {}
        self.pid = self.seed = 0

    def start(self, seed: int) -> None:
        self.seed, self.log = seed, mmap.mmap(-1, _ACKNOWLEDGED.size + len(_PHASES))
        self.pid = workload.fork(self._work)

    def kill(self) -> str:
        pid, self.pid = self.pid, 0
        os.kill(pid, signal.SIGKILL)
        if (status := workload.wait(pid)) != -signal.SIGKILL:
            raise AssertionError(f"A worker ended by itself, with status {status}.")
        inside = zip(_PHASES, self.log[_ACKNOWLEDGED.size :], strict=True)
        return next((phase for phase, depth in inside if depth), "elsewhere")

    @property
    def acknowledged(self) -> int:
        return int(_ACKNOWLEDGED.unpack_from(self.log)[0])

    def check_calls(self, index: Index) -> int:
        planned = workload.operations(self.owner, self.seed)
        *returned, unfinished = islice(planned, self.acknowledged + 1)
        for operation in returned:
            self.state = operation.outcomes(self.state)[-1]
        found = workload.stored(index, self.owner, [self.state])
        if found not in unfinished.outcomes(self.state):
            wrong = sorted(found.items() ^ self.state.items())
            raise AssertionError(f"Killed in {unfinished}, the index differs in {wrong}.")
        self.state = found
        return len(returned)

    def _work(self) -> None:
        for place, (holder, name) in enumerate(_PHASES.values(), _ACKNOWLEDGED.size):
            setattr(holder, name, self._watched(getattr(holder, name), place))
        parent, index = os.getppid(), Index(self.path, timeout=60)
        for done, operation in enumerate(workload.operations(self.owner, self.seed), 1):
            operation.perform(index)
            memoryview(self.log)[: _ACKNOWLEDGED.size].cast("q")[0] = done
            index.query(workload.text(done % 5))
            if os.getppid() != parent:
                return

    def _watched(self, function: Callable[..., Any], place: int) -> Callable[..., Any]:
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.log[place] += 1
            try:
                return function(*args, **kwargs)
            finally:
                self.log[place] -= 1

        return watched


def run(kills: int, seed: int, processes: int = 3, folder: Path | None = None) -> Counter[str]:
    chance, totals = random.Random(seed), Counter[str]()
    with workload.small_parts():
        while totals["kills"] < kills:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                workers = [Worker(Path(scratch, "index"), f"{at}-") for at in range(processes)]
                try:
                    _kill_during_creation(workers[0], chance, totals)
                    _kill_under_load(workers, chance, totals)
                finally:
                    for worker in workers:
                        if worker.pid:
                            worker.kill()
    return totals


def _kill_during_creation(worker: Worker, chance: random.Random, totals: Counter[str]) -> None:
    worker.start(chance.getrandbits(60))
    workload.wait_until(worker.path.exists)
    time.sleep(chance.uniform(0, 0.006))
    _kill_and_check([worker], totals)


def _kill_under_load(workers: list[Worker], chance: random.Random, totals: Counter[str]) -> None:
    for _ in range(_ROUNDS_PER_INDEX):
        for worker in workers:
            if not worker.pid:
                worker.start(chance.getrandbits(60))
        # On a busy machine most kills would otherwise come before the first write.
        workload.wait_until(lambda: all(worker.acknowledged for worker in workers))
        time.sleep(chance.uniform(0, 0.03))
        # A victim that is only waiting for its turn would show little.
        busy = [worker for worker in workers if not worker.log[_ACKNOWLEDGED.size]]
        victims = workers if chance.random() < 0.15 else [chance.choice(busy or workers)]
        _kill_and_check(victims, totals)
    _kill_and_check([worker for worker in workers if worker.pid], totals)
    workload.require_tidy(workers[0].path)


def _kill_and_check(victims: list[Worker], totals: Counter[str]) -> None:
    totals.update(f"killed: {victim.kill()}" for victim in victims)
    totals["kills"] += len(victims)
    for victim in victims:
        with Index(victim.path, timeout=60) as index:
            totals["acknowledged calls"] += victim.check_calls(index)
    if victims:
        workload.require_sound(victims[0].path)


@click.command(help=__doc__)
@click.option("--kills", default=2000, help="Stop after at least this many.")
@click.option("--seed", default=0)
@click.option("--processes", default=3)
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(kills: int, seed: int, processes: int, folder: Path | None) -> None:
    for name, number in sorted(run(kills, seed, processes, folder).items()):
        print(f"{number:8,} {name}")


if __name__ == "__main__":
    main()
