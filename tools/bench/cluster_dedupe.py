"""From files to cleaned files, on a real scheduler with two workers on this machine.

    python -m tools.bench.cluster_dedupe --generated 1000000 [--copies] [--way shuffle]
    python -m tools.bench.cluster_dedupe corpus.jsonl [--datatrove PYTHON]

Each way runs in a new process, with a new cluster whose imports are done. Generated rows are in
files of 100,000. A corpus is one file, which datatrove is given in eight, as it cannot split one.
PYTHON is an interpreter that has datatrove, orjson, spacy and xxhash<4.
"""

from __future__ import annotations

import argparse
import multiprocessing
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

from neardup_db import dedupe
from neardup_db.jobs.distributed.dedupe.job import shuffle_dedupe
from tools.local_cluster import LocalCluster

_ROWS_PER_FILE = 100_000
_WORDS = 100
_WAYS = {
    "local": "`dedupe`",
    "index": "`dedupe --scheduler`",
    "shuffle": "`shuffle --dedupe`",
    "wide": "`shuffle --dedupe --wide-keys`",
}


def generate(folder: Path, rows: int, copies: bool) -> None:
    """Texts of 100 words. But for a word, each tenth repeats one, or with `copies` all do."""
    folder.mkdir()
    chance = np.random.default_rng(0)
    page = chance.integers(97, 123, (_WORDS, 5), np.uint8)
    for first in range(0, rows, _ROWS_PER_FILE):
        count = min(_ROWS_PER_FILE, rows - first)
        texts = chance.integers(97, 123, (count, _WORDS, 5), np.uint8)
        if copies:
            texts[:, 1:] = page[1:]
        else:
            texts[9::10, 1:] = texts[chance.integers(0, count // 10, count // 10) * 10, 1:]
        texts[:, :, -1] = ord(" ")
        lines = enumerate(texts.reshape(count, -1).view(f"S{5 * _WORDS}").ravel().tolist(), first)
        data = b"".join(b'{"id": "%010d", "text": "%b"}\n' % each for each in lines)
        (folder / f"{first:012}.jsonl").write_bytes(data)


class OwnMemory(threading.Thread):
    """The peak of this process's resident memory, without the mapped pages of an index."""

    megabytes = 0.0

    def run(self) -> None:
        while True:
            own = Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]
            self.megabytes = max(self.megabytes, int(own) * 1024 / 1e6)
            time.sleep(0.05)


def measure(way: str, sources: Path, warm: Path) -> str:
    (memory := OwnMemory(daemon=True)).start()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster, cpu = None, time.process_time
        if way != "local":
            cluster = stack.enter_context(LocalCluster(folder, 2))
            cluster.wait_for_workers()
            cpu = cluster.cpu_seconds
        address = cluster and cluster.address
        for name, files in (("warm", warm), ("out", sources)):
            started, spent, own = time.perf_counter(), cpu(), time.process_time()
            if way in ("local", "index"):
                summary = dedupe(folder / f"{name}.ndb", files, folder / name, scheduler=address)
            else:
                summary = shuffle_dedupe(files, folder / name, address, wide_keys=way == "wide")
        wall, spent, own = time.perf_counter() - started, cpu() - spent, time.process_time() - own
        worker = f"{cluster.peak_megabytes():,.0f}" if cluster else ""
        return (
            f"| {_WAYS[way]} | {wall:.1f} | {spent / summary.rows * 1e6:.1f} | "
            f"{own / summary.rows * 1e6:.1f} | {memory.megabytes:,.0f} | {worker} | "
            f"{summary.dropped:,} of {summary.rows:,} |"
        )


def datatrove(python: str, corpus: Path, folder: Path) -> str:
    (shards := folder / "shards").mkdir()
    with corpus.open("rb") as file:
        rows = sum(1 for _ in file)
        file.seek(0)
        for number in range(8):
            (shards / f"{number}.jsonl").write_bytes(b"".join(islice(file, -(-rows // 8))))
    command = [
        python,
        "-P",
        Path(__file__).with_name("datatrove_stages.py"),
        shards,
        folder / "work",
    ]
    wall = float(subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()[-1])
    kept = sum(len(path.read_bytes().splitlines()) for path in (folder / "work/out").iterdir())
    return f"| datatrove | {wall:.1f} | | | | | {rows - kept:,} of {rows:,} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("corpus", nargs="?", type=Path, help="JSON Lines with id and text")
    given.add_argument("--generated", type=int, metavar="ROWS")
    parser.add_argument("--copies", action="store_true")
    parser.add_argument("--way", action="append", choices=_WAYS)
    parser.add_argument("--datatrove", metavar="PYTHON")
    arguments = parser.parse_args()
    print(
        "| way | seconds | CPU µs a row | of them the caller's | caller MB | worker MB | dropped |"
    )
    with tempfile.TemporaryDirectory() as name:
        sources, warm = arguments.corpus or Path(name, "in"), Path(name, "warm")
        generate(warm, 10_000, False)
        if arguments.generated:
            generate(sources, arguments.generated, arguments.copies)
        for way in arguments.way or _WAYS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(measure, way, sources, warm).result(), flush=True)
        if arguments.datatrove:
            print(datatrove(arguments.datatrove, sources, Path(name)))


if __name__ == "__main__":
    main()
