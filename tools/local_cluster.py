"""A real Dask scheduler and workers, each a process of its own, all bound to loopback."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

_ROOT = Path(__file__).resolve().parent.parent
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class LocalCluster:
    """Logs go to `folder`, which is also the processes' working folder."""

    def __init__(self, folder: Path, workers: int) -> None:
        self._folder = folder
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

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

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
