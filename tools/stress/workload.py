"""What the stress tools share: a seeded mixed workload, its model, and cheap child processes."""

import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from neardup_db import Document, Index
from neardup_db.engine.lsm import merge_policy, tail
from neardup_db.engine.upkeep import audit, check
from neardup_db.engine.write import pipeline

# Each id's version: the seed of its text, which is also stored as its metadata.
State = dict[str, int]

_KINDS = {
    "add": 5,
    "add_if_new": 3,
    "add_many": 4,
    "delete": 2,
    "delete_many": 1,
    "transaction": 2,
    "compact": 0.7,
}
_IDS_PER_WORKER = 60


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
        return states if self.kind.endswith("_many") else [states[0], states[-1]]

    def perform(self, index: Index) -> None:
        if self.kind == "compact":
            index.compact()
        elif self.kind == "add_many":
            index.add_many(Document(id, text(version), version) for id, version in self.changes)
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


def text(version: int | None) -> str:
    return " ".join(f"v{version}w{place}" for place in range(12))


def operations(owner: str, seed: object) -> Iterator[Operation]:
    """An endless workload on the ids that start with `owner`."""
    chance = random.Random(f"{owner} {seed}")
    while True:
        (kind,) = chance.choices(list(_KINDS), list(_KINDS.values()))
        size = {"add_many": 24, "delete_many": 12, "transaction": 5, "compact": 0}.get(kind, 1)
        changes: list[tuple[str, int | None]] = []
        for _ in range(size):
            deletes = "delete" in kind or (kind == "transaction" and chance.random() < 0.3)
            # Some texts recur, so that documents share signatures.
            versions = 5 if kind != "add_if_new" and chance.random() < 0.2 else 1 << 60
            version = None if deletes else chance.randrange(versions)
            changes.append((f"{owner}{chance.randrange(_IDS_PER_WORKER)}", version))
        yield Operation(kind, changes)


def stored(index: Index, owner: str) -> State:
    """The owner's documents. Each must be found by a query for its text."""
    documents = (index.get(id) for id in index if str(id).startswith(owner))
    state = {str(document.id): document.meta for document in documents if document is not None}
    for id, matches in zip(state, index.query_many(map(text, state.values())), strict=True):
        if (id, 1.0) not in [(match.id, match.similarity) for match in matches]:
            raise AssertionError(f"A query does not find {id}.")
    return state


def audit_here(path: Path, progress: Callable[[float], None]) -> check.CheckReport:
    """What `check` does in a new interpreter, without the cost of starting one."""
    problems: list[str] = []
    documents = audit.audit(path, problems.append, progress)
    return check.CheckReport(not problems, documents, tuple(problems))


def require_sound(path: Path) -> None:
    if problems := audit_here(path, lambda done: None).problems:
        raise AssertionError(f"{path} is damaged: {problems}")


def require_tidy(path: Path) -> None:
    names = sorted(entry.name for entry in path.iterdir() if "." not in entry.name)
    if len(names) != 2 or (path / "CURRENT.new").exists():
        raise AssertionError(f"{path} has leftovers: {sorted(path.iterdir())}")


@contextmanager
def small_parts() -> Iterator[None]:
    """A few dozen documents then pass through flushes, merges of many steps and bulk commits."""
    with ExitStack() as stack:
        for module, name, value in (
            (tail, "MAX_POSTINGS", 300),
            (merge_policy, "SMALLEST_STEP", 1000),
            (merge_policy, "CREDIT_PER_POSTING", 6),
            (merge_policy, "_CREDIT_PER_COMMIT", 100),
            (pipeline, "MAX_ITEMS", 10),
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


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("A child process is stuck.")
        time.sleep(0.0005)
