"""`dedupe_table` on the corpus beside `add_many`: its time, and its memory beyond the tables."""

import gc
import threading
import warnings
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import psutil
import pyarrow

from neardup_db import dedupe_table
from tools.bench.build import our_seconds
from tools.bench.measure import interleave, private_bytes, seconds
from tools.bench.report import Result, Table, Target
from tools.bench.workbench import Workbench, megabytes, with_ids

ADD_MANY = "add_many"
ROWS_PER_CHUNK = 10_000
SAMPLE_SECONDS = 0.005


def tables(bench: Workbench) -> Result:
    import polars

    texts = bench.all_texts
    documents = with_ids(texts)
    whole = pyarrow.table({"id": [id for id, _ in documents], "text": texts})
    table = pyarrow.Table.from_batches(whole.to_batches(ROWS_PER_CHUNK))
    frames = {"Arrow": table, "pandas": table.to_pandas(), "Polars": polars.from_arrow(table)}
    contenders = {ADD_MANY: partial(our_seconds, bench, documents)}
    contenders |= {name: partial(seconds, partial(dedupe_table, f)) for name, f in frames.items()}
    contenders["Arrow, with an index"] = partial(_seconds_with_index, bench, table)
    with warnings.catch_warnings(action="ignore"):
        # First, while the allocators hold no freed memory that the call could use unseen.
        memory = {name: _megabytes_beyond(frame) for name, frame in frames.items()}
        kept = len(dedupe_table(table))
        times = {name: median(runs) for name, runs in interleave(contenders, bench.repeats).items()}
    rows = [
        [name, time, time / times[ADD_MANY], memory.get(name, "")] for name, time in times.items()
    ]
    method = (
        f"{len(texts):,} texts, {megabytes(texts):.1f} MB, of which {kept:,} are kept. Medians of "
        f"{bench.repeats} interleaved runs. Memory is the peak growth of private memory in a call "
        "with annotate=True, whose result shares the table's columns."
    )
    result = Result()
    columns = ["call", "seconds", f"÷ {ADD_MANY}", "MB beyond the table"]
    result.tables.append(Table("dedupe_table", columns, rows, method))
    slowest = max(times[name] for name in frames) / times[ADD_MANY]
    result.targets.append(Target(f"dedupe_table: time ÷ {ADD_MANY}", slowest, "≤", 3))
    result.targets.append(
        Target("dedupe_table: MB beyond the table", max(memory.values()), "≤", 500)
    )
    return result


def _seconds_with_index(bench: Workbench, table: Any) -> float:
    with bench.folder() as folder:
        return seconds(lambda: dedupe_table(table, id="id", index=folder / "index"))


def _megabytes_beyond(frame: Any) -> float:
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    return _peak_growth(lambda: dedupe_table(frame, annotate=True)) / 1e6


def _peak_growth(call: Callable[[], object]) -> int:
    process, ended = psutil.Process(), threading.Event()
    samples = [private_bytes(process)]

    def sample() -> None:
        while not ended.wait(SAMPLE_SECONDS):
            samples.append(private_bytes(process))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        call()
    finally:
        ended.set()
        sampler.join()
    return max(samples) - samples[0]
