"""Every public call on an index, each with the states that it may leave if it is stopped."""

import json
import pickle
import random
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

import neardup_db
from neardup_db import Index, UsageError
from tools.stress import workload
from tools.stress.groups import Group
from tools.stress.workload import Operation, State, text

# A call, and the states that it may leave. The last is that of a finished one.
Planned = tuple[Callable[[], object], list[State]]

_IDS = 5
_SETTINGS = {"containment": True, "containment_modulus": 1, "width": 1}


class Scene:
    """A small index, and a dict as its model."""

    LAZY = ("pairs", "clusters", "iter")

    def __init__(self, folder: Path, chance: random.Random) -> None:
        self.folder, self.chance, self._versions = folder, chance, count(10)
        self.index = Index(folder / "index", timeout=0)
        self.other = Index(folder / "other", timeout=0)
        self.state: State = {}
        self._merged: Operation | None = None
        self._perform(Operation("add_many", [(f"d{id}", id // 2) for id in range(_IDS)]))

    def prepare(self, name: str) -> Planned:
        return CALLS[name](self)

    def write_probe(self) -> int:
        version = next(self._versions)
        assert self.index.add("probe", text(-1), version)
        return version

    def require_among(self, outcomes: list[State], probe: int | None = None) -> None:
        """Once the exception is gone, the index must be in one of these states."""
        if probe is not None:
            kept = self.index.get("probe")
            assert kept is not None and kept.meta == probe, "a write that returned is LOST"
        found = workload.stored(self.index, "d", [outcomes[0], outcomes[-1]])
        assert found in outcomes, "the index differs from its model"
        self.state = found

    def require_sound(self) -> None:
        workload.require_sound(self.index.path)
        # Runs would pile up, and make every call slower.
        self.index.compact()

    def write(self, kind: str, size: int) -> Planned:
        ids = self.chance.sample(range(_IDS), size)
        if "delete" in kind and (absent := [id for id in ids if f"d{id}" not in self.state]):
            self._perform(Operation("add_many", self._changes(absent)))
        changes = [(f"d{id}", None) for id in ids] if "delete" in kind else self._changes(ids)
        operation = Operation(kind, [*changes])
        return lambda: operation.perform(self.index), operation.outcomes(self.state)

    def read(self, call: Callable[[Index], object]) -> Planned:
        return lambda: call(self.index), [self.state]

    def copy_in(self) -> Planned:
        """`add_if_new` of a stored text."""
        version = self.state["d0"]
        return self.read(lambda index: index.add_if_new("dcopy", text(version)))

    def nested(self) -> Planned:
        """A transaction with another inside, whose failure it swallows."""
        inner, outer = (Operation("transaction", self._changes([id])) for id in (0, 1))

        def work() -> None:
            stop = None
            with suppress(UsageError), self.index.transaction():
                outer.perform(self.index)
                try:
                    inner.perform(self.index)
                except BaseException as error:
                    stop = error
            if stop is not None:
                raise stop

        middle = outer.outcomes(self.state)
        return work, [*middle, inner.outcomes(middle[-1])[-1]]

    def in_group(self, place: int) -> Planned:
        """A verdict that shares its commit with two other threads', at this place among them."""
        (id, version), *others = self._changes([0, 1, 2])

        def work() -> None:
            # Only the call itself is to be interrupted.
            interrupting = sys.getprofile()
            sys.setprofile(None)
            index, verdicts = Index(self.index.path), []
            calls = [partial(index.add_if_new, id, text(each), each) for id, each in others]
            group = Group(index, calls, place)
            try:
                sys.setprofile(interrupting)
                verdicts.append(index.add_if_new(id, text(version), version))
                sys.setprofile(None)
            finally:
                at_once = index.get(id)
                verdicts.extend(group.finish())
                assert index.get(id) == at_once, "a write was done after its call had ended"
                assert {each.status for each in verdicts} == {"updated"}, "a verdict is wrong"
                index.close()

        before = Operation("transaction", others).outcomes(self.state)[-1]
        return work, [self.state, *Operation("add", [(id, version)]).outcomes(before)]

    def sweep(self, call: Callable[[Index], object]) -> Planned:
        """A deletion of what is old and has a batch label."""
        if "dold" not in self.state:
            self.index.add("dold", text(1), 1, batch="old", seen=0)
        rest = {id: version for id, version in self.state.items() if id != "dold"}
        return lambda: call(self.index), [{**rest, "dold": 1}, rest]

    def merge(self) -> Planned:
        if not self._merged or self._merged.outcomes(self.state)[-1] == self.state:
            self._merged = Operation("add_many", self._changes([0, 1]))
            self._merged.perform(self.other)
        operation = self._merged
        return lambda: self.index.merge(self.other, prefer="theirs"), operation.outcomes(self.state)

    def backup(self) -> Planned:
        copy = self.folder / "copy"
        if copy.exists():
            with Index(copy, readonly=True) as made:
                assert len(made) >= _IDS, "a backup is not whole"
            shutil.rmtree(copy)
        return self.read(lambda index: index.backup(copy))

    def follow(self) -> Planned:
        """The first call after a compaction through another handle."""
        with Index(self.index.path, timeout=0) as other:
            other.compact()
        return self.write("add", 1)

    def create(self) -> Planned:
        """Whatever the last creation left must open, and take a write."""
        path = self.folder / "new"
        with Index(path, timeout=0) as made:
            assert made.add("first", text(0)) and len(made) == 1
        shutil.rmtree(path)
        return self.read(lambda index: Index(path, timeout=0).close())

    def contain(self, call: Callable[[Index, str], object]) -> Planned:
        long = " ".join(map(text, range(8)))
        path = self.folder / "containment"
        if not path.exists():
            self.other = Index(path, **_SETTINGS)  # type: ignore[arg-type]
            self.other.add(0, long)
        return lambda: call(self.other, long), [self.state]

    def repair(self) -> Planned:
        """Of a copy without its pointer. Whatever the last attempt left must be repaired."""
        copy = self.folder / "copy"
        if not copy.exists():
            self.index.backup(copy)
        elif (copy / "CURRENT").exists():
            with Index(copy, timeout=0) as made:
                assert made.add("probe", text(0)) and len(made) > _IDS
        (copy / "CURRENT").unlink(missing_ok=True)
        return self.read(lambda index: neardup_db.check(copy, repair=True, timeout=0))

    def job(self, call: Callable[[Index, Path], object]) -> Planned:
        """A job on a new file, whose row is outside the model. No two runs share their outputs."""
        version = next(self._versions)
        file = self.folder / f"{version}.jsonl"
        file.write_text(json.dumps({"id": "row", "text": text(version)}))
        return self.read(lambda index: call(index, file))

    def _changes(self, ids: list[int]) -> list[tuple[str, int | None]]:
        return [(f"d{id}", next(self._versions)) for id in ids]

    def _perform(self, operation: Operation) -> None:
        operation.perform(self.index)
        self.state = operation.outcomes(self.state)[-1]


def _reading(call: Callable[[Index], object]) -> Callable[[Scene], Planned]:
    return lambda scene: scene.read(call)


def _export_and_import(index: Index, file: Path) -> None:
    neardup_db.export_signatures(index, file.with_suffix(".parquet"))
    neardup_db.import_signatures(index, file.with_suffix(".parquet"))


def _dedupe(index: Index, file: Path) -> None:
    neardup_db.dedupe(index, file, file.with_suffix(".out"))


CALLS: dict[str, Callable[[Scene], Planned]] = {
    "add": lambda scene: scene.write("add", 1),
    "add_if_new": lambda scene: scene.write("add_if_new", 1),
    "add_if_new of a copy": Scene.copy_in,
    "add_many": lambda scene: scene.write("add_many", 5),
    "delete": lambda scene: scene.write("delete", 1),
    "delete_many": lambda scene: scene.write("delete_many", 5),
    "delete_batch": lambda scene: scene.sweep(lambda index: index.delete_batch("old")),
    "expire": lambda scene: scene.sweep(lambda index: index.expire(before=1)),
    "transaction": lambda scene: scene.write("transaction", 2),
    "nested transaction": Scene.nested,
    "merge": Scene.merge,
    "compact": _reading(Index.compact),
    "add after a compaction": Scene.follow,
    "backup": Scene.backup,
    "create": Scene.create,
    "open": _reading(lambda index: pickle.loads(pickle.dumps(index)).close()),
    "query": _reading(lambda index: index.query(text(1))),
    "query with fetch": _reading(lambda index: index.query(text(1), fetch=lambda id: text(1))),
    "query_many": _reading(lambda index: index.query_many(map(text, range(5)))),
    "neighbors": _reading(lambda index: index.neighbors("d0")),
    "containing": lambda scene: scene.contain(Index.containing),
    "contained_in": lambda scene: scene.contain(Index.contained_in),
    "pairs": _reading(lambda index: list(index.pairs())),
    "clusters": _reading(lambda index: list(index.clusters())),
    "iter": _reading(list),
    "look-ups": _reading(lambda index: (index.get("d0"), "d1" in index, index.sign(text(0)))),
    "stats": _reading(lambda index: (index.stats(), index.batches(), len(index))),
    "export and import": lambda scene: scene.job(_export_and_import),
    "dedupe": lambda scene: scene.job(_dedupe),
    "check": _reading(Index.check),
    "repair": Scene.repair,
}
if hasattr(neardup_db, "add_files"):
    CALLS["add_files"] = lambda scene: scene.job(neardup_db.add_files)
if hasattr(Index, "configure"):
    CALLS["configure"] = lambda scene: scene.read(
        lambda index: index.configure(threshold=scene.chance.uniform(0.8, 0.9))
    )
if hasattr(Index, "add_many_if_new"):
    CALLS["add_many_if_new"] = lambda scene: scene.write("add_many_if_new", 5)
    CALLS["first of a group"] = lambda scene: scene.in_group(0)
    CALLS["second of a group"] = lambda scene: scene.in_group(1)
# These start interpreters or are long, so a round tries only this share of their points.
COSTLY = {
    "check": 0.02,
    "repair": 0.005,
    "export and import": 0.05,
    "dedupe": 0.03,
    "add_files": 0.1,
}
