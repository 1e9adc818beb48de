"""Measures how long a writer in another process waits while an index is compacted.

python -m tools.stress.compaction --documents 500000
"""

import mmap
import tempfile
import time
from itertools import count
from pathlib import Path

import click
import numpy as np

from neardup_db import Index
from tools.stress import workload

_PHASES = ("before", "during")
_STOP = len(_PHASES)


def run(documents: int, folder: Path) -> None:
    phase, index = mmap.mmap(-1, 1), Index(folder / "index")

    def write() -> None:
        waits: list[list[float]] = [[] for _ in _PHASES]
        for number in count():
            if (now := phase[0]) == _STOP:
                break
            start = time.perf_counter()
            index.add(f"new {number}", workload.text(-number - 1))
            waits[now].append(1000 * (time.perf_counter() - start))
        for name, times in zip(_PHASES, waits, strict=True):
            median, high, longest = np.percentile(times, (50, 99, 100))
            line = f"median {median:.1f} ms, 99% {high:.1f} ms, longest {longest:.0f} ms"
            print(f"{len(times):,} adds {name} compaction: {line}", flush=True)
        if len(index) != documents + number:
            raise AssertionError("A write was lost.")

    index.add_many((number, workload.text(number)) for number in range(documents))
    writer = workload.fork(write)
    try:
        time.sleep(2)
        phase[0], start = 1, time.perf_counter()
        index.compact()
        print(f"compaction took {time.perf_counter() - start:.1f} s")
        # The writer's move to the new generation counts too.
        time.sleep(0.2)
    finally:
        phase[0] = _STOP
        status = workload.wait(writer)
    start = time.perf_counter()
    if status or not index.check().ok:
        raise click.ClickException("The writer failed, or the index is damaged.")
    print(f"check took {time.perf_counter() - start:.1f} s")


@click.command(help=__doc__)
@click.option("--documents", default=500_000)
@click.option("--folder", type=Path, help="Where to put the index.")
def main(documents: int, folder: Path | None) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        run(documents, Path(scratch))


if __name__ == "__main__":
    main()
