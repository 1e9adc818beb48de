"""Replaces, moves and deletes an index's folder under open handles, also in the middle of calls.

    python -m tools.stress.folders --trials 300

A handle may then refuse to work, but not by reporting damage. Each later write that returns must
be in the index that is now at the path, though another process compacts it all the while.
"""

import mmap
import random
import shutil
import signal
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from neardup_db import Index, IndexNotFoundError, StorageError, UsageError
from tools.stress import workload
from tools.stress.interrupts import at_each_point
from tools.stress.workload import Operation, text

_REFUSALS = (IndexNotFoundError, StorageError, UsageError)
_FIRST = Operation("add_many", [(f"first {id}", id) for id in range(20)])
_CALLS = {
    "idle": None,
    "add": Operation("add", [("during", 100)]),
    "transaction": Operation("transaction", [("during", 100), ("during too", 101)]),
    "compact": Operation("compact", []),
}
_LATER_WRITES = 30
_SECONDS_TO_HANG = 60


def _restore(path: Path, backup: Path) -> Path:
    path.rename(path.with_name("old"))
    return backup.rename(path)


def _delete_and_restore(path: Path, backup: Path) -> Path:
    shutil.rmtree(path)
    return backup.rename(path)


def _refill(path: Path, backup: Path) -> Path:
    """The folder itself stays, as a mount point would."""
    for entry in list(path.iterdir()):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    shutil.copytree(backup, path, dirs_exist_ok=True)
    return path


def _delete_locks(path: Path, backup: Path) -> Path:
    for name in ("write.lock", "write.queue", "compact.lock", "compact.queue"):
        (path / name).unlink(missing_ok=True)
    return path


def _move(path: Path, backup: Path) -> Path:
    return path.rename(path.with_name("moved"))


def _move_and_return(path: Path, backup: Path) -> Path:
    moved = _move(path, backup)
    with Index(moved, readonly=True) as visitor:
        assert len(visitor) >= len(_FIRST.changes)
    return moved.rename(path)


def _delete(path: Path, backup: Path) -> Path:
    shutil.rmtree(path)
    return backup


# Each gives where the index is afterwards.
CHANGES: dict[str, Callable[[Path, Path], Path]] = {
    "restore": _restore,
    "delete and restore": _delete_and_restore,
    "refill": _refill,
    "delete the locks": _delete_locks,
    "move": _move,
    "move and return": _move_and_return,
    "delete": _delete,
}


def _trial(change: str, call: Operation | None, folder: Path, chance: random.Random) -> str:
    path, backup, places = folder / "index", folder / "backup", list[Path]()
    index = Index(path, timeout=20)
    _FIRST.perform(index)
    index.backup(backup)
    # So that the backup's generation has the name of the current one, or of an older one.
    for _ in range(chance.randrange(2)):
        index.compact()
    if call is not None:
        points = count()
        at_each_point(partial(call.perform, index), lambda point: next(points))
        index.delete_many(id for id, _ in call.changes)
        countdown = count(chance.randrange(next(points)), -1)

        def change_when_due(point: tuple[object, ...]) -> None:
            # Another open from inside the first is nothing that another process could do.
            if next(countdown) <= 0 and not places and "Environment" not in str(point):
                places.append(CHANGES[change](path, backup))

        with suppress(*_REFUSALS):
            at_each_point(partial(call.perform, index), change_when_due)
    place = places[0] if places else CHANGES[change](path, backup)

    with Index(place, create=False, timeout=20) as new:
        assert new.add("new", text(200), 200)
        written = _write_beside_compactions(index, place)
        assert not written or place == path, "a write to a path with no index returned"
        found = workload.stored(new, "", [written])
    assert written.items() <= found.items(), "a write that returned is LOST"
    assert {**dict(_FIRST.changes), "new": 200}.items() <= found.items(), "documents are LOST"
    assert ("during too" in found) <= ("during" in found), "half of a transaction is stored"
    assert place == path or not path.exists(), "the old path was made again"
    workload.require_sound(place)
    return "went on" if written else "refused"


def _write_beside_compactions(index: Index, place: Path) -> workload.State:
    def compact() -> None:
        with Index(place, create=False, timeout=20) as other:
            while not stop[0]:
                other.compact()

    stop, written = mmap.mmap(-1, 1), {}
    pid = workload.fork(compact)
    try:
        for version in range(300, 300 + _LATER_WRITES):
            with suppress(*_REFUSALS):
                index.add(f"later {version}", text(version), version)
                written[f"later {version}"] = version
    finally:
        stop[0] = 1
        status = workload.wait(pid)
    assert not status, "a compaction failed"
    return written


def run(trials: int, seed: int, folder: Path | None = None) -> Counter[str]:
    def work(number: int) -> Counter[str]:
        signal.alarm(_SECONDS_TO_HANG)
        try:
            outcome = _trial(change, call, Path(scratch), random.Random(f"{seed} {number}"))
        except Exception as error:
            return Counter([workload.fault(change, error)])
        return Counter([f"{change}: {outcome}"])

    totals = Counter[str](trials=trials)
    for number in range(trials):
        change, call = list(CHANGES)[number % len(CHANGES)], list(_CALLS.values())[number % 4]
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            totals.update(workload.counts_from_child(change, partial(work, number)))
    return totals


if __name__ == "__main__":
    workload.command(__doc__, run, trials=300)()
