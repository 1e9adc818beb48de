"""What the stress tools share: a seeded mixed workload, its model, and cheap child processes.

It also works with version 1.0.0, on which the tools show that they find what they look for.
"""

import json
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import click

from neardup_db import CheckReport, Document, Index

# Each id's version: the seed of its text, which is also stored as its metadata.
State = dict[str, int]

FAULT = "FAULT"

_KINDS = {
    "add": 5,
    "add_if_new": 3,
    "add_many": 4,
    "add_many_if_new": 2 if hasattr(Index, "add_many_if_new") else 0,
    "delete": 2,
    "delete_many": 1,
    "transaction": 2,
    "compact": 0.7,
}
_SIZES = {"add_many": 24, "add_many_if_new": 24, "delete_many": 12, "transaction": 5, "compact": 0}
_IDS_PER_WORKER = 60


def _engine(module: str, in_first_release: str) -> Any:
    try:
        return import_module(f"neardup_db.engine.{module}")
    except ModuleNotFoundError:
        return import_module(f"neardup_db.engine.{in_first_release}")


# These only make a run cheaper: smaller parts, and `check` without a new process.
_tail, _merge_policy = _engine("lsm.tail", "tail"), _engine("lsm.merge_policy", "merge_policy")
_pipeline, _audit = _engine("write.pipeline", "pipeline"), _engine("upkeep.audit", "verifying")


class Operation(NamedTuple):
    """A change gives an id a version, or with None, deletes it."""

    kind: str
    changes: list[tuple[str, int | None]]

    def outcomes(self, state: State) -> list[State]:
        """Every state that an unfinished call may leave; the last is that of a finished one."""
        states = [state]
        for id, version in self.changes:
            rest = {other: kept for other, kept in states[-1].items() if other != id}
            states.append(rest if version is None else {**rest, id: version})
        return states if "_many" in self.kind else [states[0], states[-1]]

    def perform(self, index: Index) -> None:
        if self.kind == "compact":
            index.compact()
        elif self.kind in ("add_many", "add_many_if_new"):
            documents = (Document(id, text(version), version) for id, version in self.changes)
            getattr(index, self.kind)(documents)
        elif self.kind == "delete_many":
            index.delete_many(id for id, _ in self.changes)
        elif self.kind == "transaction":
            with index.transaction():
                self._one_by_one(index, index.add)
        else:
            self._one_by_one(index, index.add_if_new if self.kind == "add_if_new" else index.add)

    def _one_by_one(self, index: Index, add: Callable[..., Any]) -> None:
        for id, version in self.changes:
            if version is None:
                index.delete(id)
            else:
                add(id, text(version), version)


@lru_cache(1024)
def text(version: int | None) -> str:
    return " ".join(f"v{version}w{place}" for place in range(12))


def operations(owner: str, seed: object) -> Iterator[Operation]:
    """An endless workload on the ids that start with `owner`."""
    chance = random.Random(f"{owner} {seed}")
    while True:
        (kind,) = chance.choices(list(_KINDS), list(_KINDS.values()))
        changes: list[tuple[str, int | None]] = []
        for _ in range(_SIZES.get(kind, 1)):
            deletes = "delete" in kind or (kind == "transaction" and chance.random() < 0.3)
            # Some texts recur, so that documents share signatures.
            versions = 5 if "if_new" not in kind and chance.random() < 0.2 else 1 << 60
            version = None if deletes else chance.randrange(versions)
            changes.append((f"{owner}{chance.randrange(_IDS_PER_WORKER)}", version))
        yield Operation(kind, changes)


def stored(index: Index, owner: str, likely: Iterable[State] = ()) -> State:
    """The owner's documents, each found by a query for its text. `likely` only saves look-ups."""

    def search(versions: set[int]) -> State:
        results = index.query_many([text(version) for version in versions], workers=1)
        return {
            str(match.id): version
            for version, matches in zip(versions, results, strict=True)
            for match in matches
            if (match.meta, match.similarity) == (version, 1.0) and str(match.id).startswith(owner)
        }

    ids = [str(id) for id in index if str(id).startswith(owner)]
    state = search({version for each in likely for version in each.values()})
    if others := [index.get(id) for id in ids if id not in state]:
        state |= search({document.meta for document in others if document is not None})
    if wrong := state.keys() ^ ids:
        raise AssertionError(f"Queries and the list of ids disagree on {sorted(wrong)}.")
    return state


def audit_here(path: Path, progress: Callable[[float], None]) -> CheckReport:
    """What `check` does in a new interpreter, without the cost of starting one."""
    problems: list[str] = []
    documents = (getattr(_audit, "audit", None) or _audit.verify)(path, problems.append, progress)
    return CheckReport(not problems, documents, tuple(problems))


def require_sound(path: Path) -> None:
    if problems := audit_here(path, lambda done: None).problems:
        raise AssertionError(f"{path} is damaged: {problems}")


def require_tidy(path: Path) -> None:
    names = sorted(entry.name for entry in path.iterdir() if "." not in entry.name)
    if len(names) != 2 or (path / "CURRENT.new").exists():
        raise AssertionError(f"{path} has leftovers: {sorted(path.iterdir())}")


@contextmanager
def small_parts(postings: int = 300, items: int = 10, credit: int = 6) -> Iterator[None]:
    """A few dozen documents then pass through flushes, merges of many steps and bulk commits."""
    with ExitStack() as stack:
        for module, name, value in (
            (_tail, "MAX_POSTINGS", postings),
            (_merge_policy, "SMALLEST_STEP", 1000),
            (_merge_policy, "CREDIT_PER_POSTING", credit),
            (_merge_policy, "_CREDIT_PER_COMMIT", 100),
            (_pipeline, "MAX_ITEMS", items),
        ):
            stack.enter_context(patch.object(module, name, value))
        yield


def fork(work: Callable[[], int | None]) -> int:
    """Start a child that exits with what `work` gives, or with 1 if that raises."""
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = work() or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def wait(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def counts_from_child(name: str, work: Callable[[], Counter[str]]) -> Counter[str]:
    """What `work` counts in a child. A crash is a fault, and so is a hang that `alarm` ends."""
    with tempfile.TemporaryFile("w+") as file:

        def send() -> None:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            json.dump(work(), file)
            file.flush()

        if status := wait(fork(send)):
            how = "it hangs" if status == -signal.SIGALRM else f"it ends with status {status}"
            return Counter({f"{FAULT} in {name}: {how}": 1})
        file.seek(0)
        return Counter(json.load(file))


def fault(name: str, error: BaseException) -> str:
    """What to count an error under: the same for all of its kind."""
    said = re.sub(r"/\S+", "PATH", re.sub(r"\d[\d,]*", "N", str(error)))
    return f"{FAULT} in {name}: {type(error).__name__}: {said.partition(chr(10))[0][:80]}"


def faults(totals: Counter[str]) -> list[str]:
    return sorted(name for name in totals if name.startswith(FAULT))


def report(totals: Counter[str]) -> None:
    """Print the counts, and exit with 1 if any is of a fault."""
    for name, number in sorted(totals.items()):
        print(f"{number:8,} {name}")
    sys.exit(bool(faults(totals)))


def command(doc: str | None, run: Callable[..., Counter[str]], trials: int) -> click.Command:
    """The command line of a tool that runs so many seeded trials."""

    @click.command(help=doc)
    @click.option("--trials", default=trials)
    @click.option("--seed", default=0)
    @click.option("--folder", type=Path, help="Where to put the indexes.")
    def main(trials: int, seed: int, folder: Path | None) -> None:
        report(run(trials, seed, folder))

    return main


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("A child process is stuck.")
        time.sleep(0.001)
