"""A real Dask scheduler and workers, each a process of its own, all bound to loopback."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

import psutil

_ROOT = Path(__file__).resolve().parent.parent
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def peak_megabytes(pid: int) -> float:
    """The largest resident size that a process has had. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    return float(sum(psutil.Process(process.pid).cpu_times()[:2]))


class LocalCluster:
    """Logs go to `folder`, which is also the processes' working folder."""

    def __init__(self, folder: Path, workers: int) -> None:
        self._folder, self._spent = folder, 0.0
        self.processes: list[subprocess.Popen[bytes]] = []
        self.workers: dict[str, subprocess.Popen[bytes]] = {}
        try:
            self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", "at.json")
            self.address = self._wait_for_address()
            for _ in range(workers):
                self.add_worker()
        except BaseException:
            self.close()
            raise

    def add_worker(self) -> None:
        name = f"worker-{len(self.workers)}"
        # Without a nanny the process is the worker itself, and nothing starts it again.
        options = "--no-nanny", "--nthreads", "1", "--name", name, "--local-directory", name
        self.workers[name] = self._start("worker", self.address, *options)

    def wait_for_workers(self) -> None:
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(sum(each.poll() is None for each in self.workers.values()), 120)

    def replace_worker(self, name: str | None = None) -> None:
        """Kill a worker with SIGKILL, by default the oldest, and start another."""
        alive = (each for each in self.workers.values() if each.poll() is None)
        self._kill(self.workers[name] if name else next(alive))
        self.add_worker()

    def cpu_seconds(self) -> float:
        """Of the scheduler, the workers and this process."""
        alive = (each for each in self.processes if each.poll() is None)
        return self._spent + sum(map(_cpu_seconds, alive)) + time.process_time()

    def peak_megabytes(self) -> float:
        """The largest resident size that a living worker has had."""
        return max(peak_megabytes(e.pid) for e in self.workers.values() if e.poll() is None)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        self._spent += _cpu_seconds(process)
        process.kill()
        process.wait()

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        paths = os.pathsep.join(filter(None, (str(_ROOT), os.environ.get("PYTHONPATH"))))
        with (self._folder / f"{arguments[0]}-{len(self.processes)}.log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
                cwd=self._folder,
                env=os.environ | {"PYTHONPATH": paths},
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def _wait_for_address(self) -> str:
        deadline = time.monotonic() + 120
        while self.scheduler.poll() is None and time.monotonic() < deadline:
            try:
                return str(json.loads((self._folder / "at.json").read_text())["address"])
            except (OSError, ValueError):
                time.sleep(0.05)
        raise RuntimeError(f"The scheduler did not start: see the logs in {self._folder}")
