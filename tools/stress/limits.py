"""Uses indexes from many threads, in great numbers, under low limits, and beside stopped processes.

python -m tools.stress.limits
"""

import mmap
import os
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import click

from neardup_db import Index, StorageError
from tools.stress import workload
from tools.stress.workload import text

_SECONDS_TO_HANG = 120
_LEFT_OPEN = """
import sys, neardup_db
index = neardup_db.Index(sys.argv[1])
index.add_many((number, "some text") for number in range(9))
index.query("some text")
ids, pairs = iter(index), index.pairs()
next(ids)
block = index.transaction()
block.__enter__()
# As some libraries do. Python then empties the modules before it has freed the index.
sys.kept = list(sys.modules.values())
"""


def _limit_files(spare: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    wanted = max(map(int, os.listdir("/dev/fd"))) + spare  # noqa: PTH208
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))


def many_threads(folder: Path, size: int) -> None:
    """All wait to write at once, half through handles of their own, with few descriptors."""
    shared = Index(folder)
    handles = [shared if number % 2 else Index(folder) for number in range(min(size, 40))]
    waiting = threading.Semaphore(0)

    def write(number: int) -> None:
        waiting.release()
        handles[number % len(handles)].add(str(number), text(number), number)

    _limit_files(20)
    with ThreadPoolExecutor(size) as pool:
        with shared.transaction():
            writes = [pool.submit(write, number) for number in range(size)]
            for _ in writes:
                waiting.acquire()
            time.sleep(0.05)
            Path(os.devnull).read_bytes()
        for each in writes:
            each.result()
    assert workload.stored(shared, "") == {str(number): number for number in range(size)}


def many_indexes(folder: Path, size: int) -> None:
    _limit_files(10 * size)
    indexes = [Index(folder / str(number)) for number in range(size)]
    for number, index in enumerate(indexes):
        index.add(number, text(number))
    for number, index in enumerate(indexes):
        assert [match.id for match in index.query(text(number))] == [number]
    assert len(bytearray(64 << 20)), "the program has no memory left"


def no_descriptors(folder: Path, size: int) -> None:
    """With one more descriptor free each time, a call works or names the limit."""
    index, state = Index(folder / "index"), workload.State()
    index.compact()
    index.backup(folder / "backup")
    _limit_files(40)
    for free in range(16):
        with ExitStack() as hogs:
            with suppress(OSError):
                taken = []
                while True:
                    taken.append(hogs.enter_context(Path(os.devnull).open("rb")))
            for file in taken[:free]:
                file.close()
            for call in (
                partial(index.add, str(free), text(free), free),
                index.compact,
                lambda: Index(folder / "backup").close(),
            ):
                try:
                    state |= {str(free): free} if call() else {}
                except StorageError as error:
                    assert "ulimit -n" in str(error), error
        assert workload.stored(index, "") == state
    assert state, "no write ever worked"


def stopped_waiter(folder: Path, size: int) -> None:
    def wait_to_write() -> None:
        began[0] = 1
        Index(folder).add("waiter", text(1), 1)

    index, began = Index(folder, timeout=3), mmap.mmap(-1, 1)
    with index.transaction():
        pid = workload.fork(wait_to_write)
        workload.wait_until(lambda: began[0] == 1)
        time.sleep(0.3)
        os.kill(pid, signal.SIGSTOP)
        os.waitpid(pid, os.WUNTRACED)
    try:
        for _ in range(20):
            index.add("other", text(2), 2)
    finally:
        os.kill(pid, signal.SIGCONT)
        workload.wait(pid)
    assert workload.stored(index, "") == {"waiter": 1, "other": 2}


def exit_with_all_open(folder: Path, size: int) -> None:
    command = [sys.executable, "-W", "error", "-c", _LEFT_OPEN, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


def run(threads: int, indexes: int, folder: Path | None = None) -> Counter[str]:
    def work(trial: Callable[[Path, int], None], size: int) -> Counter[str]:
        signal.alarm(_SECONDS_TO_HANG)
        try:
            trial(Path(scratch), size)
        except Exception as error:
            return Counter([workload.fault(trial.__name__, error)])
        return Counter({trial.__name__: size})

    sizes = {many_threads: threads, many_indexes: indexes}
    totals = Counter[str]()
    for trial in (*sizes, no_descriptors, stopped_waiter, exit_with_all_open):
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            size = sizes.get(trial, 1)
            totals.update(workload.counts_from_child(trial.__name__, partial(work, trial, size)))
    return totals


@click.command(help=__doc__)
@click.option("--threads", default=2000)
@click.option("--indexes", default=3000)
@click.option("--folder", type=Path, help="Where to put the indexes.")
def main(threads: int, indexes: int, folder: Path | None) -> None:
    workload.report(run(threads, indexes, folder))


if __name__ == "__main__":
    main()
