"""Raises an asynchronous exception at each point of each public call, and then uses the handle.

    python -m tools.stress.interrupts --interrupts 50000

A point is where Python can run a signal handler: as a function starts or resumes, and after a
call. Each round stops every call at each of its points once; the next has other data, and other
passes through its loops. All is checked while the exception is being handled, as its traceback
keeps alive what a finalizer would have cleaned up.
"""

import fcntl
import gc
import random
import signal
import struct
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dis import opmap
from functools import partial
from inspect import CO_GENERATOR
from itertools import count
from pathlib import Path
from types import FrameType

import click

from tools.stress import workload
from tools.stress.calls import CALLS, COSTLY, Scene

# Which of the three kinds of point it is, and its place in the code and in the caller.
Point = tuple[object, ...]

_EVENTS = ("call", "return", "c_return")
_RESUME = opmap["RESUME"]
_READER_SLOTS, _READER_SLOT, _NOT_READING = 128, struct.Struct("=Qi52x"), 2**64 - 1
_SECONDS_TO_HANG = 30
_TRIALS_PER_AUDIT = 40
_IDLE_TRIALS = 8


class Alarm(Exception):
    """What a program's own handler might raise, to end a call that takes too long."""


def at_each_point(work: Callable[[], object], handler: Callable[[Point], object]) -> None:
    """Do `work`, and call `handler` as if for a signal at each point, until it raises."""

    def watch(frame: FrameType, event: str, argument: object) -> None:
        if event not in _EVENTS or id(frame) == own or (caller := frame.f_back) is None:
            return
        code, place = frame.f_code, frame.f_lasti
        # No handler runs as a generator yields, or as an exception is thrown into it.
        in_generator = code.co_flags & CO_GENERATOR and event != "c_return"
        if in_generator and (event == "return" or code.co_code[place] != _RESUME):
            return
        try:
            handler((event, code.co_qualname, place, caller.f_code.co_qualname, caller.f_lasti))
        except BaseException:
            del argument
            returned.extend([frame] if event == "return" else [])
            raise

    own, returned = id(sys._getframe()), list[FrameType]()
    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
        # A real handler would have run once that function's variables were gone.
        while returned:
            returned.pop().clear()


class Trials:
    """Interrupts of one call, on an index that is replaced after any fault."""

    def __init__(self, name: str, folder: Path, chance: random.Random) -> None:
        self.name, self.folder, self.chance = name, folder, chance
        self.totals = Counter[str]()
        self.scene = self._new_scene()
        # For each point that was met: how often to pass it before stopping there, or -1 for never.
        self._waits: dict[Point, int] = {}
        self._last: Point = ()

    def run(self, share: float) -> None:
        """Stop at this share of the points, until the call has met no new one for a while."""
        # This loads modules, and so leaves their points out.
        work, outcomes = self.scene.prepare(self.name)
        work()
        self.scene.require_among(outcomes[-1:])
        idle = 0
        while idle < (1 if self.name in COSTLY else _IDLE_TRIALS):
            signal.alarm(_SECONDS_TO_HANG)
            before = self.totals["interrupts"]
            try:
                self._try(share)
            except Exception as error:
                if not self.totals[fault := workload.fault(self.name, error)]:
                    print(f"{fault}, after {self._last}", flush=True)
                self.totals[fault] += 1
                self.scene = self._new_scene()
            idle = 0 if self.totals["interrupts"] > before else idle + 1
            gc.collect(0)
        self.scene.require_sound()

    def _try(self, share: float) -> None:
        kind = self.chance.choice((KeyboardInterrupt, KeyboardInterrupt, Alarm))
        scene, waits, before = self.scene, self._waits, self.totals["interrupts"]

        def stop_if_due(point: Point) -> None:
            if (wait := waits.get(point)) is None:
                wait = self.chance.choice((0, 0, 1, 2)) if self.chance.random() < share else -1
            waits[point] = wait - 1
            if not wait:
                self._last = point
                self.totals.update(("interrupts", f"interrupts of {self.name}"))
                raise kind

        work, outcomes = scene.prepare(self.name)
        try:
            at_each_point(work, stop_if_due)
        except kind:
            held = _what_is_held(scene.index.path, lazy=self.name in scene.LAZY)
            written = scene.write_probe()
        else:
            if self.totals["interrupts"] == before:
                return scene.require_among(outcomes[-1:])
            # Python ignores an exception in a finalizer, and the call goes on to its end.
            self.totals["swallowed"] += 1
            held, written, outcomes = None, scene.write_probe(), outcomes[-1:]
        scene.require_among(outcomes, written)
        assert not held, f"{held} is left held"
        if (before + 1) % _TRIALS_PER_AUDIT == 0:
            scene.require_sound()

    def _new_scene(self) -> Scene:
        return Scene(Path(tempfile.mkdtemp(dir=self.folder)), self.chance)


def _what_is_held(index: Path, *, lazy: bool) -> str | None:
    """From the files alone. No other process has them open, so LMDB's own locks do not matter."""
    for name in ("write.lock", "write.queue", "compact.lock", "compact.queue"):
        with suppress(FileNotFoundError), (index / name).open("rb", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return name
    # An unfinished lazy result has a right to its snapshot.
    for path in () if lazy else index.glob("generation-*/lock.mdb"):
        with path.open("rb", buffering=0) as file:
            slots = file.read(_READER_SLOTS + 16 * _READER_SLOT.size)[_READER_SLOTS:]
        if any(pid and commit != _NOT_READING for commit, pid in _READER_SLOT.iter_unpack(slots)):
            return "a snapshot"
    return None


def run(
    interrupts: int,
    seed: int,
    share: float = 1,
    folder: Path | None = None,
    calls: Sequence[str] = (),
) -> Counter[str]:
    """Rounds over the calls, until there have been so many interrupts. The first is finished."""
    totals = Counter[str]()
    with tempfile.TemporaryDirectory(dir=folder) as scratch, workload.small_parts(100, 2, 16):
        for round in count():
            for name in calls or CALLS:
                if round and (totals["interrupts"] >= interrupts or workload.faults(totals)):
                    return totals
                work = partial(_in_child, name, Path(scratch), f"{seed} {round} {name}", share)
                totals.update(workload.counts_from_child(name, work))
    raise AssertionError


def _in_child(name: str, scratch: Path, seed: str, share: float) -> Counter[str]:
    sys.unraisablehook = lambda unraisable: None
    warnings.simplefilter("ignore")
    # A collection could clean up what would otherwise be found held.
    gc.disable()
    gc.freeze()
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        trials = Trials(name, Path(folder), random.Random(seed))
        trials.run(share * COSTLY.get(name, 1))
    return trials.totals


@click.command(help=__doc__)
@click.option("--interrupts", default=50_000, help="Stop after at least this many.")
@click.option("--seed", default=0)
@click.option("--share", default=1.0, help="The share of the points that a round tries.")
@click.option("--call", "calls", multiple=True, type=click.Choice(list(CALLS)), help="Only this.")
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(interrupts: int, seed: int, share: float, calls: list[str], folder: Path | None) -> None:
    workload.report(run(interrupts, seed, share, folder, calls))


if __name__ == "__main__":
    main()
