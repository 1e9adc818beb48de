"""The calls that the power-cut tool records, and what each promises of the states it leaves."""

import json
import os
import random
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from neardup_db import Index, check, dedupe
from tools.stress import workload
from tools.stress.damages import Anatomy
from tools.stress.disk import MARK
from tools.stress.workload import Operation, State

# Below the recorded folder. Each is in new folders, whose names must be synced too.
INDEX, BACKUP = "main/new/index", "copies/new/backup"
SEEN, OUT, DROPPED = "seen/index", "clean/new/out", "reports/new/dropped.jsonl"
_SOURCES = "a.jsonl", "b.jsonl", "more/deeper/c.jsonl"
_SIGNATURES, _FIRST_RUN = 2, 16

audits_in_process = partial(patch, f"{check.__module__}.audit_in_child", workload.audit_here)


class Step(NamedTuple):
    """A call, with the states of the index that it may leave. The last is that of a finished one.

    `files` must be there once it has finished, and are right whenever they are there.
    """

    kind: str
    states: list[State]
    files: dict[str, str]

    @property
    def folders(self) -> tuple[str, ...]:
        """Those at the top that the call writes to."""
        others = {"dedupe": ("seen", "clean", "reports"), "backup": ("copies",)}
        return others.get(self.kind, ("main",))

    def verify(self, root: Path, *, finished: bool) -> None:
        states = self.states[-1:] if finished else self.states
        if self.kind == "dedupe":
            self._verify_dedupe(root, finished)
            return
        path = root / (BACKUP if self.kind == "backup" else INDEX)
        if self.kind == "backup" and not (finished or path.exists()):
            return
        if self.kind == "repair":
            # Until the switch the index is still damaged, and the repair can be run again.
            repeated = check(path, repair=True).repaired
            assert not (finished and repeated), "The repair is undone."
            if not repeated:
                self._verify_files(root, finished=True)
        with Index(path, create=self.kind == "create" and not finished) as index:
            assert workload.stored(index, "", states) in states, "The index differs from the log."
            index.add("probe", workload.text(0))
        workload.require_sound(path)

    def _verify_files(self, root: Path, finished: bool) -> None:
        for name, content in self.files.items():
            if finished or (root / name).exists():
                assert (root / name).exists(), f"{name} is missing."
                assert (root / name).read_text("latin-1") == content, f"{name} differs."

    def _verify_dedupe(self, root: Path, finished: bool) -> None:
        self._verify_files(root, finished)
        if any((root / name).exists() for name in self.files):
            self._verify_survivors(root)
        # Even after the end, since the journal can come back.
        _dedupe(root, _keep_of(root))
        self._verify_files(root, finished=True)
        self._verify_survivors(root)

    def _verify_survivors(self, root: Path) -> None:
        with Index(root / SEEN, readonly=True) as index:
            assert set(index) == set(self.states[-1]), "The index has not just the kept rows."


def _keep_of(root: Path) -> Any:
    return (root.parent / "keep").read_text()


def _dedupe(root: Path, keep: Any) -> None:
    sources = root.parent / "sources"
    dedupe(root / SEEN, sources, root / OUT, dropped=root / DROPPED, keep=keep, workers=1)


def _write_sources(folder: Path, chance: random.Random) -> int:
    """Give the number of distinct texts."""
    versions = set()
    for name in _SOURCES:
        versions |= set(chosen := chance.choices(range(40), k=14))
        rows = ({"id": f"{name} {at}", "text": workload.text(n)} for at, n in enumerate(chosen))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return len(versions)


class _Log:
    """Makes calls between marks, and notes what each promises."""

    def __init__(self, root: Path) -> None:
        self.root, self.state = root, State()
        self.steps: list[Step] = []

    def call(self, kind: str, work: Callable[[], Any], states: list[State] | None = None) -> Any:
        os.write(1, f"{MARK}begin\n".encode())
        result = work()
        os.write(1, f"{MARK}end\n".encode())
        self.steps.append(Step(kind, states or [self.state], {}))
        self.state = self.steps[-1].states[-1]
        return result

    def perform(self, operation: Operation, index: Index) -> None:
        self.call(operation.kind, partial(operation.perform, index), operation.outcomes(self.state))

    def note_files(self, *paths: Path) -> None:
        files = {str(path.relative_to(self.root)): path.read_text("latin-1") for path in paths}
        self.steps[-1].files.update(files)

    def damage_and_repair(self, table: int) -> None:
        path = self.root / INDEX
        anatomy = Anatomy(path)
        # After the page's header and the block's checksum.
        starts = [start + 24 for start in anatomy.pages["overflow"]]
        with (path / anatomy.file).open("r+b", buffering=0) as file:
            file.seek(next(at for at in starts if anatomy.content[at] == table) + 100)
            file.write(b"damage")
            os.fsync(file.fileno())
        assert self.call("repair", partial(check, path, repair=True)).repaired
        self.note_files(*path.glob("damaged-*/*") if table == _SIGNATURES else ())
        lists = path.glob("damaged-*/lost-ids.jsonl")
        lost = {json.loads(line) for each in lists for line in each.read_text().splitlines()}
        assert bool(lost) == (table == _SIGNATURES)
        self.state = {id: version for id, version in self.state.items() if id not in lost}
        self.steps[-1].states[:] = [self.state]


def exercise(root: Path, calls: int, seed: int) -> list[Step]:
    log, operations = _Log(root), workload.operations("", seed)
    with log.call("create", partial(Index, root / INDEX)) as index:
        log.perform(Operation("add_many", [(str(n), 10 + n) for n in range(60)]), index)
        for operation in islice(operations, calls):
            log.perform(operation, index)
        log.call("backup", partial(index.backup, root / BACKUP))
        for table in (_FIRST_RUN, _SIGNATURES):
            log.perform(Operation("compact", []), index)
            log.damage_and_repair(table)
            log.perform(next(operations), index)

    distinct = _write_sources(root.parent / "sources", random.Random(seed))
    (root.parent / "keep").write_text(("first", "longest")[seed % 2])
    log.call("dedupe", partial(_dedupe, root, _keep_of(root)))
    outputs = [root / OUT / name for name in _SOURCES]
    log.note_files(root / DROPPED, *outputs)
    lines = [line for path in outputs for line in path.read_text().splitlines()]
    assert len(lines) == distinct
    log.steps[-1].states[:] = [{json.loads(line)["id"]: 0 for line in lines}]
    return log.steps


if __name__ == "__main__":
    with workload.small_parts(), audits_in_process():
        steps = exercise(folder := Path(sys.argv[1]), *map(int, sys.argv[2:]))
    (folder.parent / "steps.json").write_text(json.dumps(steps))
