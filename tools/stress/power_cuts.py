"""Records the writes and syncs of a mixed workload, and opens what a power cut could leave of them.

    python -m tools.stress.power_cuts --states 5000

Each state must have every call that had returned, and all or a stated part of the one under way.
It must pass `check`, and take a write. An unfinished `dedupe` or repair must run again to the same
end. The recording needs strace.
"""

import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path

import click
from xxhash import xxh3_64_intdigest

from tools.stress import disk, workload
from tools.stress.disk import Cut, Disk, Tree
from tools.stress.power_workload import Step, audits_in_process

_PROJECT = Path(__file__).resolve().parents[2]
# The share of unsynced changes that last, and whether writes are torn.
_CUTS = ((0.5, False), (0.5, True), (0.85, False), (0.95, True), (0.2, False), (1.0, False))


class Recording:
    """One run of the workload in `folder`, from which states are made in the same place."""

    def __init__(self, folder: Path, calls: int, seed: int) -> None:
        self.root, self._log, self._seed = folder / "disk", folder / "log", seed
        self.root.mkdir(parents=True)
        module = [sys.executable, "-m", "tools.stress.power_workload"]
        disk.record([*module, str(self.root), str(calls), str(seed)], self._log, _PROJECT)
        self.steps = [Step(*step) for step in json.loads((folder / "steps.json").read_text())]
        self._require_complete()

    def states(self, cuts: int, without: str | None = None) -> Iterator[tuple[Step, bool, Tree]]:
        """Distinct states, each with the last call that had begun, and whether it had returned.

        At each moment, one cut loses all that is unsynced, and `cuts` others keep a part.
        """
        model, chance = Disk(self.root, without), random.Random(self._seed)
        steps, step, seen = iter(self.steps), None, set[object]()
        for mark in model.replay(self._log):
            if mark == "begin":
                step, seen = next(steps), set()
            elif step is not None:
                for share, tears in ((0.0, False), *chance.sample(_CUTS, cuts)):
                    tree = model.top.after(Cut(chance, share, tears))
                    tree = {name: tree[name] for name in tree if name.startswith(step.folders)}
                    key = (
                        mark,
                        *((name, data and xxh3_64_intdigest(data)) for name, data in tree.items()),
                    )
                    if key not in seen:
                        seen.add(key)
                        yield step, mark == "end", tree
                step = None if mark == "end" else step

    def verdicts(self, states: Iterable[tuple[Step, bool, Tree]]) -> Iterator[str]:
        """For each state, what to count it under."""
        with workload.small_parts(), audits_in_process():
            for step, finished, tree in states:
                shutil.rmtree(self.root)
                self.root.mkdir()
                for name, content in tree.items():
                    path = self.root / name
                    path.mkdir() if content is None else path.write_bytes(content)
                try:
                    step.verify(self.root, finished=finished)
                except Exception as error:
                    yield workload.fault(f"{'finished ' * finished}{step.kind}", error)
                else:
                    yield f"states of {step.kind}"

    def _require_complete(self) -> None:
        """With nothing lost, the model must have just what the real folder has."""
        model = Disk(self.root)
        for _ in model.replay(self._log):
            pass
        tree = model.top.after(Cut(random.Random(), 1))
        real = {str(path.relative_to(self.root)): path for path in self.root.rglob("*")}
        assert tree.keys() == real.keys(), f"The log misses names: {tree.keys() ^ real.keys()}"
        for name, path in real.items():
            # LMDB writes its lock file through a map, and starts it afresh at the first open.
            if path.is_file() and path.name != "lock.mdb":
                assert tree[name] == path.read_bytes(), f"The log misses a write to {name}."


def run(states: int, seed: int, folder: Path | None, without: str | None = None) -> Counter[str]:
    totals = Counter[str]()
    for round in count(seed):
        if totals.total() >= states:
            break
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            recording = Recording(Path(scratch).resolve(), 40, round)
            found = recording.verdicts(recording.states(3, without))
            totals.update(islice(found, states - totals.total()))
    return totals


@click.command(help=__doc__)
@click.option("--states", default=5000)
@click.option("--seed", default=0)
@click.option("--folder", type=Path, help="Where to put the indexes. A tmpfs is fastest.")
@click.option("--without", metavar="REGEX", help="Take out the syncs of these paths: it must fail.")
def main(states: int, seed: int, folder: Path | None, without: str | None) -> None:
    workload.report(run(states, seed, folder, without))


if __name__ == "__main__":
    main()
