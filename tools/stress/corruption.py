"""Damages an index at random, and tries every public call and verb on each damaged copy.

    python -m tools.stress.corruption --trials 2000

Each must give the answer that it gives on the sound index, or a CorruptionError. Then `check` must
report the damage, and a repair must say what it lost. A quarter of the damage is done under an open
handle. To try another version, run a copy of tools/ with that version's Python.
"""

import faulthandler
import gc
import json
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

from neardup_db import CorruptionError, Document, FormatError, Index, check
from tools.stress import uses, workload
from tools.stress.damages import Anatomy, Damage

SAME, REFUSED = "same answer", "refused"
REPAIRS = ("not reported", "repaired in full", "repaired, losses stated", "beyond repair")
_PATIENCE = 60
_WRITES_READ_BACK = 4
# A new interpreter for each check would cost more than all the rest.
_AUDIT = next(filter(vars(sys.modules[check.__module__]).get, ("audit_in_child", "examine")))


@contextmanager
def _constants(**values: int) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in values.items():
            for module in uses.modules_with(name):
                stack.enter_context(patch.object(module, name, value))
        yield


def build(path: Path, *, deep: bool) -> None:
    """An index with runs, a tail, copies, deletions, labels, aliases and many stale pages.

    A deep one has small blocks, for a third level of the tree, and a long list of free pages.
    """
    small = {"BLOCK_SIZE": 300} if deep else {}
    with _constants(MAX_POSTINGS=1000, **small), Index(path, **uses.SETTINGS) as index:
        for start in range(0, uses.DOCUMENTS, 40):
            numbers = range(start, start + 40)
            documents = (
                Document(n, uses.text(n), [n, "x" * 1300 * deep], 1e9 + n) for n in numbers
            )
            index.add_many(documents, str(start))
            index.delete_many(numbers[::9])
        if hasattr(index, "aliases"):
            index.configure(aliases=True)
            index.add_many_if_new(
                [Document(f"a mirror of the page {n}", uses.text(n), seen=2e9) for n in range(200)]
            )
        reader = iter(index)
        for number in range(1, 9):
            index.add(number, uses.text(number), "changed", batch="changed")
        for number in range(80 * deep):
            index.add(1, uses.text(1), number)
        list(reader)


class Specimen:
    """A sound index, and what each use gives on it. Uses run on a copy, in the current folder."""

    def __init__(self, path: Path, *, deep: bool) -> None:
        build(path, deep=deep)
        self.anatomy, self.uses = Anatomy(path), uses.all_uses()
        files = (file for file in path.rglob("*") if file.is_file())
        self._files = {file.relative_to(path): file.read_bytes() for file in files}
        # The damage that the copy has, if no use can have changed it since.
        self._untouched: Damage | None = None
        self.truth, self._left = {}, {}
        for name in self.uses:
            self.truth[name] = self._answer(name, None, False)
            self._left[name] = uses.contents("index")
        self._restore()
        self._everything = _everything()

    def outcome(self, name: str, damage: Damage, while_open: bool) -> str:
        """What becomes of a use, or of a repair."""
        writes = [name for name, (_, writes) in self.uses.items() if writes]
        reads_back = name in random.Random(damage.offset).sample(writes, _WRITES_READ_BACK)
        try:
            if name == "repair":
                return self._repair(damage)
            if (answer := self._answer(name, damage, while_open)) != self.truth[name]:
                return f"WRONG ANSWER {answer!r:.200}"
            if reads_back and uses.contents("index") != self._left[name]:
                return "WRONG CONTENTS"
        except CorruptionError:
            return "LEFT a partial copy" if any(Path().glob(".*.partial")) else REFUSED
        except Exception as error:
            return f"ERROR {error!r:.200}"
        return SAME

    def _answer(self, name: str, damage: Damage | None, while_open: bool) -> Any:
        use, writes = self.uses[name]
        for output in Path().iterdir():
            if output.name.startswith(("out-", ".")):
                shutil.rmtree(output) if output.is_dir() else output.unlink()
        with ExitStack() as stack:
            if damage is None or damage is not self._untouched:
                self._restore()
                if while_open:
                    _begin_a_write(stack.enter_context(Index("index")))
                if damage:
                    damage.apply(Path("index"))
            self._untouched = None if writes or while_open else damage
            return use()

    def _restore(self) -> None:
        shutil.rmtree("index", ignore_errors=True)
        for name, content in self._files.items():
            ("index" / name).parent.mkdir(parents=True, exist_ok=True)
            ("index" / name).write_bytes(content)

    def _repair(self, damage: Damage) -> str:
        self._restore()
        damage.apply(Path("index"))
        try:
            report = check("index", repair=True)
        except (CorruptionError, FormatError):
            return "beyond repair"
        if not report.ok:
            return f"UNREPAIRED {report}"
        if not report.lost:
            try:
                whole = _everything() == self._everything
            except CorruptionError:
                whole = False
            outcome = "repaired in full" if report.repaired else "not reported"
            return outcome if whole else f"LOST IN SILENCE, and {outcome}"
        before, after = set(self._everything[0]), set(_everything()[0])
        lists = Path("index").glob("*/lost-ids.jsonl")
        named = {json.loads(line) for file in lists for line in file.read_text().splitlines()}
        unnamed, said = before - after - named, " ".join(report.lost)
        counted = f"{len(unnamed):,} documents are lost" in said or "may be" in said
        if (after - before and "deleted" not in said) or (unnamed and not counted):
            return f"MISSTATED LOSSES {report}"
        return "repaired, losses stated"


def _begin_a_write(index: Index) -> None:
    """Have a handle make every check that it makes only once, and leave the file as it was."""
    with suppress(InterruptedError), index.transaction():
        index.delete(2)
        raise InterruptedError


def _everything() -> tuple[list[Any], Any]:
    with Index("index", readonly=True) as index:
        return list(index), (index.batches(), uses.READS["query_many"](index))


def _outcomes(cases: list[tuple[Specimen, str, Damage, bool]]) -> list[str]:
    """They come from a child. A crash ends only the case that had it, and a new child goes on."""

    def serve() -> None:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        gc.freeze()
        for specimen, name, damage, while_open in cases[len(found) :]:
            signal.alarm(_PATIENCE)
            sender.send(specimen.outcome(name, damage, while_open))

    found: list[str] = []
    while len(found) < len(cases):
        receiver, sender = Pipe(duplex=False)
        with sender:
            pid = workload.fork(serve)
        with receiver, suppress(EOFError):
            while True:
                found.append(receiver.recv())
        if status := workload.wait(pid):
            cause = signal.Signals(-status).name if status < 0 else f"status {status}"
            found.append("HANG" if cause == "SIGALRM" else f"CRASH ({cause})")
    return found


def run(
    trials: int, seed: int, folder: Path | None = None, *, exact: bool = False
) -> tuple[Counter[Any], list[str]]:
    """How often each kind of damage had each outcome, and a line for each failure."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        patch(f"{check.__module__}.{_AUDIT}", workload.audit_here),
        patch.dict(uses.SETTINGS, exact=exact),
    ):
        root = Path(scratch).resolve()
        uses.make_inputs(root)
        (root / "trial").mkdir()
        with chdir(root / "trial"), _constants(MAX_POSTINGS=1000, SMALLEST_STEP=3000):
            specimen_of = cache(lambda deep: Specimen(root / f"sound-{deep}", deep=deep))
            names, planned = [*uses.all_uses(), "repair"], []
            for trial in range(trials):
                chance = random.Random(f"{seed} {trial}")
                specimen = specimen_of(chance.random() < 0.2)
                damage = specimen.anatomy.damage(chance)
                planned.append((specimen, damage, chance.random() < 0.25 and damage.offset >= 0))
            found = _outcomes([(each[0], name, *each[1:]) for each in planned for name in names])
    totals, failures = Counter[tuple[str, str]](), []
    for trial, (_, damage, while_open) in enumerate(planned):
        outcomes = dict(
            zip(names, found[trial * len(names) : (trial + 1) * len(names)], strict=True)
        )
        if outcomes["repair"] == "not reported" and REFUSED in outcomes.values():
            outcomes["repair"] = "UNREPORTED, though a use was refused"
        about = f"{damage.kind}, {damage.place}, at {damage.offset}" + while_open * ", open"
        for name, outcome in outcomes.items():
            is_right = outcome in (SAME, REFUSED, *REPAIRS)
            totals[damage.kind, outcome if is_right else outcome.split()[0]] += 1
            if not is_right:
                failures.append(f"Trial {trial} ({about}): {name}: {outcome}")
    return totals, failures


@click.command(help=__doc__)
@click.option("--trials", default=2000)
@click.option("--seed", default=0)
@click.option("--folder", type=Path, help="Where to put the indexes. A tmpfs is fastest.")
@click.option("--exact", is_flag=True, help="Store features too. Queries then take another path.")
def main(trials: int, seed: int, folder: Path | None, exact: bool) -> None:
    totals, failures = run(trials, seed, folder, exact=exact)
    for (kind, outcome), number in sorted(totals.items()):
        print(f"{number:6} {kind:36} {outcome}")
    print("\n".join(failures) or f"All {totals.total():,} outcomes are right.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
