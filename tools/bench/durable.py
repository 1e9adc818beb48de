"""A durable `add_if_new` beside a bare durable LMDB commit, call by call."""

import time
from collections import defaultdict
from itertools import pairwise
from statistics import median

import lmdb
import numpy as np

from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.workbench import Workbench, generated_documents, sample

CALLS = 15_000
STORED_DOCUMENTS = 500_000
STORED_BATCHES = 63
BARE_VALUE = bytes(350)
CALLS_PER_LOOK = 25
BARE, NEW = "bare LMDB commit", f"{OURS} add_if_new, new"


def durable(bench: Workbench) -> Result:
    texts = sample(bench.texts, bench.scaled(CALLS))
    batch = bench.scaled(STORED_DOCUMENTS // STORED_BATCHES)
    times: dict[str, list[float]] = defaultdict(list)
    run_counts = []
    with (
        bench.new_index() as (index, _),
        bench.folder() as folder,
        lmdb.open(str(folder), map_size=2**32, lib_version=0) as bare,
    ):
        # Many batches leave runs of several sizes, which the single adds then have to merge.
        for start in range(0, batch * STORED_BATCHES, batch):
            index.add_many(generated_documents(start, start + batch))
        for number, text in enumerate(texts):
            name = f"p{number:09}"
            start_time = time.perf_counter()
            verdict = index.add_if_new(name, text)
            added = time.perf_counter()
            with bare.begin(write=True) as transaction:
                transaction.put(name.encode(), BARE_VALUE)
            times[BARE].append((time.perf_counter() - added) * 1000)
            times[f"{OURS} add_if_new, {verdict.status}"].append((added - start_time) * 1000)
            if number % CALLS_PER_LOOK == 0:
                run_counts.append(index.stats().runs)
    merges = sum(after < before for before, after in pairwise(run_counts))
    medians = {name: median(values) for name, values in times.items()}
    rows = [
        [name, len(ms), medians[name], np.percentile(ms, 99), max(ms)] for name, ms in times.items()
    ]
    slowest = max(max(ms) for name, ms in times.items() if name != BARE)
    method = (
        f"{len(texts):,} corpus pages offered to an index of {batch * STORED_BATCHES:,} documents, "
        f"each call followed by a synced commit of one {len(BARE_VALUE)}-byte value to a plain "
        f"LMDB file on the same disk. Merges lowered the number of runs {merges} times meanwhile."
    )
    columns = ["call", "calls", "median ms", "p99 ms", "maximum ms"]
    return Result(
        [Table("Durable writes", columns, rows, method)],
        [
            Target("add_if_new ÷ bare commit", medians[NEW] / medians[BARE], "≤", 2),
            Target("Slowest add_if_new, ms", slowest, "≤", 100),
            Target("Merges seen during add_if_new", merges, "≥", 1),
        ],
        [Bars("Durable writes", "median ms", medians)],
        {"runs": run_counts},
    )
