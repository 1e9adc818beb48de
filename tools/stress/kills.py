"""Kills writers at random, and then holds the index to a log of acknowledged writes.

python -m tools.stress.kills --kills 10000
"""

import gc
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
_ROUNDS_PER_INDEX = 5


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
        outcomes = unfinished.outcomes(self.state)
        if (found := workload.stored(index, self.owner, outcomes[:1])) not in outcomes:
            wrong = sorted(found.items() ^ self.state.items())
            raise AssertionError(f"Killed in {unfinished}, the index differs in {wrong}.")
        self.state = found
        return len(returned)

    def _work(self) -> None:
        gc.disable()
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
                    for _ in range(_ROUNDS_PER_INDEX):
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
    totals.update(("kills", f"killed: {worker.kill()}"))
    _check([worker], totals)


def _kill_under_load(workers: list[Worker], chance: random.Random, totals: Counter[str]) -> None:
    """Start all, and kill one after another. The rest must go on in between."""
    alive = list(workers)
    for worker in alive:
        worker.start(chance.getrandbits(60))
    while alive:
        _wait_for_a_call(alive)
        time.sleep(chance.uniform(0, 0.008))
        # A victim that is only waiting for its turn would show little.
        busy = [worker for worker in alive if not worker.log[_ACKNOWLEDGED.size]]
        victim = chance.choice(busy if busy and chance.random() < 0.9 else alive)
        alive.remove(victim)
        totals.update(("kills", f"killed: {victim.kill()}"))
    _check(workers, totals)


def _wait_for_a_call(workers: list[Worker]) -> None:
    before = [worker.acknowledged for worker in workers]
    workload.wait_until(lambda: [worker.acknowledged for worker in workers] != before)


def _check(victims: list[Worker], totals: Counter[str]) -> None:
    with Index(victims[0].path, timeout=60) as index:
        totals["acknowledged calls"] += sum(victim.check_calls(index) for victim in victims)
        workload.require_sound(index.path)
    workload.require_tidy(index.path)


@click.command(help=__doc__)
@click.option("--kills", default=10_000, help="Stop after at least this many.")
@click.option("--seed", default=0)
@click.option("--processes", default=3)
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(kills: int, seed: int, processes: int, folder: Path | None) -> None:
    workload.report(run(kills, seed, processes, folder))


if __name__ == "__main__":
    main()
