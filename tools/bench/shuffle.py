"""What a shuffle costs for each document, on a real scheduler with workers on this machine.

    python -m tools.bench.shuffle corpus.jsonl
    python -m tools.bench.shuffle --generated 500000

The pairs are compared with those of an index of the same files.
"""

from __future__ import annotations

import argparse
import json
import random
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from distributed import Client

from neardup_db import Index, add_on_dask, shuffle_pairs
from neardup_db.sources import Reader, find_sources
from tools.local_cluster import LocalCluster

_ROWS_PER_FILE = 5000


def generated(count: int) -> Iterator[bytes]:
    """Texts of 100 words with 10-byte ids. Every tenth is the one before, with a word changed."""
    chance, vocabulary = random.Random(0), [f"w{number}" for number in range(50_000)]
    words: list[str] = []
    for number in range(count):
        words = [*words[1:], "changed"] if number % 10 == 9 else chance.choices(vocabulary, k=100)
        yield json.dumps({"id": f"{number:010}", "text": " ".join(words)}).encode() + b"\n"


def write_files(lines: Iterable[bytes], folder: Path) -> None:
    folder.mkdir()
    rest = iter(lines)
    for number, data in enumerate(iter(lambda: b"".join(islice(rest, _ROWS_PER_FILE)), b"")):
        (folder / f"{number:06}.jsonl").write_bytes(data)


def measure(folder: Path, arguments: argparse.Namespace) -> None:
    sources, out = folder / "in", folder / "out"
    with LocalCluster(folder, arguments.workers) as cluster, Client(cluster.address) as client:
        client.wait_for_workers(arguments.workers, timeout=120)
        # The workers' imports are paid once, whatever the size of the job.
        write_files(generated(2 * _ROWS_PER_FILE), folder / "warm")
        shuffle_pairs(folder / "warm", folder / "warm-out", client)
        started, spent = time.perf_counter(), cluster.cpu_seconds()
        summary = shuffle_pairs(sources, out, client, wide_keys=arguments.wide_keys)
        wall, spent = time.perf_counter() - started, cluster.cpu_seconds() - spent
        peak, started = cluster.peak_megabytes(), time.perf_counter()
        with Index(folder / "spread") as index:
            add_on_dask(index, sources, client)
        adding = time.perf_counter() - started

    rows, found = summary.rows, find_sources(sources)
    size = sum(source.size or 0 for source in found)
    print(f"{rows:,} rows of {size / rows:,.0f} bytes, {summary.pairs:,} pairs, {wall:.1f} s")
    print("| stage | bytes written a row | CPU µs a row |\n|---|---|---|")
    for stage, written in summary.shuffled_bytes.items():
        print(
            f"| {stage} | {written / rows:,.0f} | {summary.cpu_seconds[stage] / rows * 1e6:.1f} |"
        )
    total = sum(summary.shuffled_bytes.values())
    print(f"| all, with Dask's own work | {total / rows:,.0f} | {spent / rows * 1e6:.1f} |")
    print(f"Peak memory of a worker: {peak:,.0f} MB")

    with Index(folder / "local") as index:
        started = time.perf_counter()
        index.add_many((row.id, row.content) for row in Reader(found))
        print(f"add: {adding:.1f} s on Dask, {time.perf_counter() - started:.1f} s locally")
        expected = {(pair.a, pair.b, pair.similarity) for pair in index.pairs()}
    lines = (line for name in summary.files for line in (out / name).read_bytes().splitlines())
    pairs = {tuple(json.loads(line).values()) for line in lines}
    missing, extra = len(expected - pairs), summary.pairs - len(pairs & expected)
    print(f"Against an index: {missing:,} pairs missing, {extra:,} extra or repeated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("corpus", nargs="?", type=Path, help="JSON Lines with id and text")
    given.add_argument("--generated", type=int, metavar="ROWS")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--wide-keys", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if arguments.corpus is None:
            write_files(generated(arguments.generated), Path(name, "in"))
        else:
            with arguments.corpus.open("rb") as file:
                write_files(file, Path(name, "in"))
        measure(Path(name), arguments)


if __name__ == "__main__":
    main()
