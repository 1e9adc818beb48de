"""Single queries beside Lance and gaoya and on a cold cache; bulk queries and pairs."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from statistics import mean, median

import numpy as np
import psutil

from neardup_db import Index
from tools.bench import generated, peers
from tools.bench.measure import files_in, interleave, latencies, seconds, timed
from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.workbench import Workbench, sample, with_ids

QUERIES = 500
QUERIES_BESIDE_BUSY_THREAD = 20
COLD_QUERIES = 20
LIMIT = 10
BULK_COMMITS = 300
SINGLE_COMMITS = 500
COMPACTED, GROWN = f"{OURS}, compacted", f"{OURS}, between compactions"
GAOYA = "gaoya, in memory"

Searchers = dict[str, Callable[[str], object]]


def single(bench: Workbench) -> Result:
    queries = sample(bench.texts, QUERIES)
    with (
        Index(bench.compacted_path) as compacted,
        bench.new_index() as (grown, _),
        bench.folder() as folder,
    ):
        commits = _grow(grown, with_ids(bench.texts), bench.scaled(SINGLE_COMMITS))
        ids = generated.ids(np.arange(len(bench.texts)))
        table = peers.lance_table(folder / "table", ids, bench.texts)
        peers.lance_add_index(table)
        searchers: Searchers = {
            COMPACTED: partial(compacted.query, limit=LIMIT),
            GROWN: partial(grown.query, limit=LIMIT),
            "Lance": partial(peers.lance_query_ids, table, limit=LIMIT),
            "Lance, row numbers only": partial(peers.lance_query_row_numbers, table, limit=LIMIT),
            GAOYA: partial(bench.gaoya_index.query, return_similarity=True),
        }
        _microseconds(searchers, queries, 1)  # Warms everyone's caches.
        quiet = _microseconds(searchers, queries, bench.repeats)
        with _busy_thread():
            busy = _microseconds(
                searchers, sample(queries, QUERIES_BESIDE_BUSY_THREAD), bench.repeats
            )
    medians = {name: median(times) for name, times in quiet.items()}
    p99 = {name: float(np.percentile(times, 99)) for name, times in quiet.items()}
    rows = [
        [
            *(name, p50, p99[name], medians["Lance"] / p50),
            *(median(busy[name]), mean(busy[name])),
        ]
        for name, p50 in medians.items()
    ]
    columns = ["index", "median µs", "p99 µs", "Lance ÷ this", "busy: median µs", "busy: mean µs"]
    method = (
        f"{len(queries)} stored texts as queries over {len(bench.texts):,} documents, signing "
        f"included, the best {LIMIT} with ids and scores, a warm cache, {bench.repeats} "
        f"interleaved rounds. The uncompacted index grew by {commits:,} commits. Busy: another "
        f"thread spins in Python beside {QUERIES_BESIDE_BUSY_THREAD} of the queries."
    )
    return Result(
        [Table("One query", columns, rows, method)],
        [
            Target(
                "Query, compacted: Lance ÷ ours", medians["Lance"] / medians[COMPACTED], "≥", 10
            ),
            Target("Query, uncompacted: Lance ÷ ours", medians["Lance"] / medians[GROWN], "≥", 5),
            Target("Query, median: gaoya ÷ ours", medians[GAOYA] / medians[COMPACTED], "≥", 1),
            Target("Query, 99th percentile: gaoya ÷ ours", p99[GAOYA] / p99[COMPACTED], "≥", 3),
        ],
        [Bars("One query", "median µs", medians)],
    )


def cold(bench: Workbench) -> Result:
    process, times, reads = psutil.Process(), [], []
    for text in sample(bench.texts, COLD_QUERIES):
        for file in files_in(bench.compacted_path):
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with Index(bench.compacted_path, readonly=True) as index:
            before = process.io_counters().read_bytes
            times.append(seconds(partial(index.query, text, limit=LIMIT)))
            reads.append(process.io_counters().read_bytes - before)
    method = f"Medians of {COLD_QUERIES}, each the first after the compacted index left the cache."
    rows = [[median(times) * 1e3, median(reads) / 1e3]]
    return Result([Table("A query on a cold cache", ["ms", "kB read"], rows, method)])


def bulk(bench: Workbench) -> Result:
    texts, gaoya = bench.texts, bench.gaoya_index
    with Index(bench.compacted_path) as index:
        runs = interleave(
            {
                f"{OURS} query_many": partial(_matches, lambda: list(index.query_many(texts))),
                f"{OURS} pairs": partial(timed, lambda: sum(1 for _ in index.pairs())),
                "gaoya": partial(_matches, lambda: gaoya.par_bulk_query(texts, True)),
            },
            bench.repeats,
        )
    medians = {name: median(time for time, _ in outcomes) for name, outcomes in runs.items()}
    ratios = {name: medians["gaoya"] / time for name, time in medians.items()}
    rows = [[name, medians[name], runs[name][0][1], ratios[name]] for name in runs]
    method = (
        f"All {len(texts):,} stored texts as queries, with scores, on the compacted index. A query "
        f"finds itself and each pair twice. Medians of {bench.repeats} interleaved runs."
    )
    return Result(
        [Table("Bulk search", ["call", "seconds", "results", "gaoya ÷ this"], rows, method)],
        [Target(f"gaoya ÷ {name}", ratios[name], "≥", 3) for name in runs if name != "gaoya"],
        [Bars("Bulk search", "seconds", medians)],
        runs,
    )


def _matches(search: Callable[[], list[list[object]]]) -> tuple[float, int]:
    elapsed, answers = timed(search)
    return elapsed, sum(map(len, answers))


def _grow(index: Index, documents: list[tuple[str, str]], singles: int) -> int:
    """Add in many small batches and then one by one, as a crawler would. Returns the commits."""
    batched = documents[:-singles]
    step = max(1, len(batched) // BULK_COMMITS)
    starts = range(0, len(batched), step)
    for start in starts:
        index.add_many(batched[start : start + step])
    for document in documents[-singles:]:
        index.add(*document)
    return len(starts) + singles


def _microseconds(searchers: Searchers, queries: list[str], rounds: int) -> dict[str, list[float]]:
    runs = interleave(
        {name: partial(latencies, search, queries) for name, search in searchers.items()}, rounds
    )
    return {name: [time * 1e6 for time in chain(*times)] for name, times in runs.items()}


@contextmanager
def _busy_thread() -> Iterator[None]:
    stop = threading.Event()

    def spin() -> None:
        while not stop.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
