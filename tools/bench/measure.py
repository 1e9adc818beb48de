"""Clocks, and gauges of disk space and private memory."""

import contextlib
import gc
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

NEARDUP_DB = (sys.executable, "-m", "neardup_db")
MEMORY_SAMPLE_SECONDS = 0.05


def timed(call: Callable[[], T]) -> tuple[float, T]:
    """Seconds and result. The result is freed after the clock has stopped."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def seconds(call: Callable[[], object]) -> float:
    return timed(call)[0]


def latencies(call: Callable[[T], object], inputs: Iterable[T]) -> list[float]:
    times = []
    for value in inputs:
        start = time.perf_counter()
        call(value)
        times.append(time.perf_counter() - start)
    return times


def interleave(contenders: Mapping[str, Callable[[], T]], repeats: int) -> dict[str, list[T]]:
    """Run all in turn, `repeats` times, so that a slow spell of the machine falls on all."""
    outcomes: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, run in contenders.items():
            gc.collect()
            outcomes[name].append(run())
    return outcomes


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def disk_bytes(folder: Path) -> int:
    """The length of every file in the folder, free pages and lock files included."""
    return sum(path.stat().st_size for path in files_in(folder))


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_megabytes: float
    output: str


def private_bytes(root: psutil.Process) -> int:
    """Anonymous resident memory of a process and its descendants: mapped files do not count."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                total += memory.rss - memory.shared
    return total


def run_watched(*command: object) -> Run:
    """Run a command to its end, sampling its private memory."""
    samples = [0]
    ended = threading.Event()

    def sample(root: psutil.Process) -> None:
        while not ended.wait(MEMORY_SAMPLE_SECONDS):
            samples.append(private_bytes(root))

    arguments = [str(part) for part in command]
    start = time.perf_counter()
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        sampler = threading.Thread(target=sample, args=(psutil.Process(process.pid),))
        sampler.start()
        try:
            output, errors = process.communicate()
            elapsed = time.perf_counter() - start
        finally:
            ended.set()
            sampler.join()
    if process.returncode:
        raise RuntimeError(f"{' '.join(arguments)} exited with {process.returncode}:\n{errors}")
    return Run(elapsed, max(samples) / 1e6, output)
