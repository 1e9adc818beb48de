"""Fails the Nth write or sync of a mixed workload, for every N. Needs Linux and strace.

    python -m tools.stress.faults

The call that meets the fault must succeed or raise a typed error, the index must be whole,
and the same handle must then carry on.
"""

import ctypes
import mmap
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeVar

import click

from neardup_db import DiskFullError, Index, StorageError
from tools.stress import workload

_CALLS = (
    "write,writev,pwrite64,pwritev,fsync,fdatasync,?truncate,ftruncate,"
    "?rename,?renameat,renameat2,?mkdir,mkdirat,?link,linkat,?unlink,unlinkat,?rmdir"
)
_ERRORS = {"EIO": (StorageError, "Input/output error"), "ENOSPC": (DiskFullError, "is full")}
_PR_SET_PTRACER = 0x59616D61
_RAISED = 10

Result = TypeVar("Result")


class Trial:
    """One run of the workload, in the process that strace is attached to."""

    def __init__(self, folder: Path, error: str) -> None:
        self.path, self.copy = folder / "index", folder / "copy"
        self.error, self.raised = error, False
        self.state: workload.State = {}

    def run(self, operations: Sequence[workload.Operation]) -> int:
        with self._twice(lambda: Index(self.path)) as index:
            for operation in operations:
                self._perform(index, operation)
            self._twice(lambda: None if self.copy.exists() else index.backup(self.copy))
        for path in (self.path, self.copy):
            with Index(path) as index:
                assert workload.stored(index, "") == self.state
            workload.require_sound(path)
        return _RAISED * self.raised

    def _perform(self, index: Index, operation: workload.Operation) -> None:
        outcomes = operation.outcomes(self.state)

        def inspect(error: StorageError) -> None:
            found = workload.stored(index, "")
            assert found in outcomes
            if operation.kind.endswith("_many"):
                assert error.committed is not None and found == outcomes[error.committed]
            workload.require_sound(self.path)

        self._twice(lambda: operation.perform(index), inspect)
        self.state = outcomes[-1]

    def _twice(
        self,
        call: Callable[[], Result],
        inspect: Callable[[StorageError], None] = lambda error: None,
    ) -> Result:
        kind, cause = _ERRORS[self.error]
        try:
            return call()
        except kind as error:
            assert cause in str(error), error
            self.raised = True
            inspect(error)
        return call()


def run(
    size: int, seed: int, every: int = 1, first: int = 0, folder: Path | None = None
) -> Counter[str]:
    operations = list(islice(workload.operations("", seed), size))
    operations.insert(size * 2 // 3, workload.Operation("compact", []))
    totals = Counter[str]()
    with workload.small_parts():
        _, log = _traced(operations, "EIO", [], folder)
        calls = Counter(re.findall(r"^(\w+)\(", log, re.MULTILINE))
        faults = [
            (call, nth, error)
            for error in _ERRORS
            for call, count in sorted(calls.items())
            for nth in range(1, count + 1)
        ]
        for call, nth, error in faults[first::every]:
            fault = f"inject={call}:error={error}:when={nth}"
            status, log = _traced(operations, error, ["-e", fault], folder)
            if status not in (0, _RAISED):
                raise AssertionError(f"With {fault} the workload ended with status {status}.")
            outcome = "raised" if status else "absorbed" if "(INJECTED)" in log else "not reached"
            totals[f"{call}: {outcome}"] += 1
    return totals


def _traced(
    operations: Sequence[workload.Operation], error: str, options: list[str], folder: Path | None
) -> tuple[int, str]:
    parent, flags = os.getpid(), mmap.mmap(-1, 1)

    def work() -> int:
        # Where only ancestors may trace a process, this lets the parent's strace do so.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(parent), 0, 0, 0)
        flags[0] = 1
        workload.wait_until(lambda: "TracerPid:\t0\n" not in Path("/proc/self/status").read_text())
        time.sleep(0.002)
        return Trial(Path(scratch), error).run(operations)

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        pid, log = workload.fork(work), Path(scratch, "log")
        workload.wait_until(lambda: flags[0] == 1)
        command = ["strace", "-qq", "-o", str(log), "-e", f"trace={_CALLS}", *options]
        with subprocess.Popen([*command, "-p", str(pid)]):
            status = workload.wait(pid)
        return status, log.read_text()


@click.command(help=__doc__)
@click.option("--operations", default=12, help="The length of the workload.")
@click.option("--seed", default=0)
@click.option("--every", default=1, help="Try only one fault in so many.")
@click.option("--first", default=0, help="The fault to start at, to split a run into parts.")
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(operations: int, seed: int, every: int, first: int, folder: Path | None) -> None:
    totals = run(operations, seed, every, first, folder)
    for name, number in [*sorted(totals.items()), ("faults", totals.total())]:
        print(f"{number:6,} {name}")


if __name__ == "__main__":
    main()
