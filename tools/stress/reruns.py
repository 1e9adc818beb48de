"""Edit, move, copy, interrupt, undo and rerun `dedupe` at random, and check that no row is lost.

    python -m tools.stress.reruns [--seeds 200] [--steps 40]

After each run that ends, every text of its sources must be in an output, or match one that is, by
exact Jaccard. A run that is refused must change no output, and a repeated one must change nothing.
"""

import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal
from unittest.mock import patch

import click

from neardup_db import Index, SettingsError, dedupe
from neardup_db.engine.write import pipeline

_THRESHOLD = 0.8


class _Killed(BaseException):
    pass


@cache
def _shingles(text: str) -> frozenset[tuple[str, ...]]:
    words = text.split()
    return frozenset(tuple(words[at : at + 5]) for at in range(len(words) - 4))


def _matches(a: str, b: str) -> bool:
    ours, theirs = _shingles(a), _shingles(b)
    return len(ours & theirs) >= _THRESHOLD * len(ours | theirs) - 1e-9


def _texts(*paths: Path) -> list[str]:
    return [json.loads(line)["text"] for path in paths for line in path.read_text().splitlines()]


class Project:
    """A folder with an index, sources in `in`, and outputs, and what a user may do to it."""

    def __init__(self, top: Path, seed: int) -> None:
        self.top, self.root, self.chance = top, top / "project", random.Random(seed)
        self.report: Counter[str] = Counter()
        self.label: str | None = self.chance.choice([None, "first"])
        self.out = "out"
        self._pool: list[str] = []
        (self.root / "in").mkdir(parents=True)
        for _ in range(2):
            self.add_file()

    def step(self) -> None:
        changes: list[Callable[[], None]] = [
            self.edit,
            self.add_file,
            self.rename,
            self.copy,
            self.move,
            self.new_dump,
        ]
        changes += [self.undo, self.relabel, self.kill, self.run]
        self.chance.choices(changes, [6, 1, 1, 1, 2, 1, 1, 1, 3, 7])[0]()

    def add_file(self, path: Path | None = None) -> None:
        rows = [self._row(f"r{at}") for at in range(self.chance.randint(3, 9))]
        (path or self.root / f"in/{self._name()}.jsonl").write_text("".join(rows))

    def edit(self) -> None:
        path = self._source()
        lines = path.read_text().splitlines(keepends=True)
        at = self.chance.randrange(len(lines))
        row = json.loads(lines[at])
        longer = json.dumps(row | {"text": f"{row['text']} {self._words(3)}"}) + "\n"
        new = self._row(self._name())
        lines[at : at + 1] = self.chance.choice([[], [], [longer], [new, lines[at]], [new]])
        if self.chance.random() < 0.1:
            self.chance.shuffle(lines)
        path.write_text("".join(lines) or new)

    def rename(self) -> None:
        self._source().rename(self.root / f"in/{self._name()}.jsonl")

    def copy(self) -> None:
        shutil.copy(self._source(), self.root / f"in/{self._name()}.jsonl")

    def move(self) -> None:
        way = self.chance.choice([shutil.move, shutil.copytree])
        way(self.root, there := self.top / self._name())
        self.root = there

    def new_dump(self) -> None:
        self.add_file(self._source())
        self.relabel()
        self.out = self.chance.choice([self.out, f"out-{self._name()}"])

    def relabel(self) -> None:
        self.label = self._name()

    def undo(self) -> None:
        if self.label and (self.root / "index").exists():
            with Index(self.root / "index") as index:
                index.delete_batch(self.label)

    def kill(self) -> None:
        left = iter(range(self.chance.randrange(10)))

        def on_progress(stage: str, done: int, total: int | None) -> None:
            if next(left, None) is None:
                self.report["kills"] += 1
                raise _Killed

        with suppress(_Killed, SettingsError):
            dedupe(
                *self._arguments(self._some()),
                batch=self.label,
                exact=True,
                on_progress=on_progress,
            )

    def run(self) -> None:
        sources, before = self._some(), self._outputs()
        keep: Literal["first", "longest"] = "first" if self.chance.random() < 0.7 else "longest"
        try:
            dedupe(*self._arguments(sources), batch=self.label, keep=keep, exact=True)
        except SettingsError as refusal:
            if "would lose rows" not in str(refusal):
                raise
            self.report["refusals"] += 1
            self.report["faults: a refused run wrote"] += self._outputs() != before
            self.out = f"out-{self._name()}"
            return
        after = self._outputs()
        kept = _texts(*after)
        lost = [text for text in _texts(*sources) if not any(_matches(text, k) for k in kept)]
        self.report["runs"] += 1
        self.report["faults: rows lost"] += len(lost)
        dedupe(*self._arguments(sources), batch=self.label, keep=keep, exact=True)
        self.report["faults: a repeated run differed"] += self._outputs() != after

    def _arguments(self, sources: list[Path]) -> tuple[Path, list[Path], Path]:
        return self.root / "index", sources, self.root / self.out

    def _outputs(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.root.glob("out*/**/*.jsonl")}

    def _some(self) -> list[Path]:
        every = sorted(self.root.glob("in/*"))
        return every if self.chance.random() < 0.7 else [self._source()]

    def _source(self) -> Path:
        return self.chance.choice(sorted(self.root.glob("in/*")))

    def _row(self, id: str) -> str:
        """A new text, or a copy of an earlier one, which may have drifted."""
        text = self._words(40)
        if self._pool and self.chance.random() < 0.5:
            text = f"{self.chance.choice(self._pool)} {self._words(self.chance.choice([0, 2, 6]))}"
        self._pool.append(text.strip())
        named = {"id": id} if self.chance.random() < 0.5 else {}
        return json.dumps(named | {"text": text.strip()}) + "\n"

    def _words(self, count: int) -> str:
        return " ".join(self._name() for _ in range(count))

    def _name(self) -> str:
        return f"w{self.chance.randrange(10**8)}"


def play(folder: Path, seed: int, steps: int) -> Counter[str]:
    project = Project(folder, seed)
    with patch.object(pipeline, "MAX_ITEMS", 4):
        for _ in range(steps):
            project.step()
        project.run()
    return +project.report


@click.command(help=__doc__)
@click.option("--seeds", default=200, show_default=True)
@click.option("--steps", default=40, show_default=True)
def main(seeds: int, steps: int) -> None:
    total: Counter[str] = Counter()
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            total += (report := play(Path(folder), seed, steps))
        if any(name.startswith("faults") for name in report):
            click.echo(f"seed {seed}: {dict(report)}")
    for name, count in total.items():
        click.echo(f"{name}: {count}")
    sys.exit(any(name.startswith("faults") for name in total))


if __name__ == "__main__":
    main()
