"""Bytes on disk for each document: after compaction, and during steady churn."""

import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from statistics import median

import numpy as np

from neardup_db import Document, Index
from tools.bench import generated
from tools.bench.measure import disk_bytes
from tools.bench.report import Lines, Result, Table, Target
from tools.bench.workbench import Workbench, generated_documents, with_ids

DISTINCT_DOCUMENTS = 200_000
LIVE_DOCUMENTS = 100_000
TURNOVERS = 5
STEPS_PER_TURNOVER = 50
DEFAULT_BYTES, COMPACT_BYTES = 350, 160
FIRST_DAY = datetime(2020, 1, 1, tzinfo=UTC)

# Changes one step's worth of documents: (index, step number, documents in a step).
ChurnStep = Callable[[Index, int, int], None]


def compacted(bench: Workbench) -> Result:
    inputs = {
        "the corpus": with_ids(bench.texts),
        "distinct documents": generated_documents(0, bench.scaled(DISTINCT_DOCUMENTS)),
    }
    rows, targets = [], []
    for name, settings, bound in (
        ("defaults", {}, DEFAULT_BYTES),
        ('"compact" preset', {"preset": "compact"}, COMPACT_BYTES),
    ):
        for kind, documents in inputs.items():
            with bench.new_index(**settings) as (index, path):
                index.add_many(documents)
                built = disk_bytes(path) / len(index)
                index.compact()
                size = disk_bytes(path) / len(index)
                rows.append([name, kind, len(index), built, size])
            targets.append(Target(f"Bytes per document, {name}, {kind}", size, "≤", bound))
    columns = ["settings", "input", "documents", "as built", "compacted"]
    method = "The length of all the index's files over its documents, with 10-byte ids."
    return Result([Table("Bytes per document", columns, rows, method)], targets)


def churn(bench: Workbench) -> Result:
    step_size = bench.scaled(LIVE_DOCUMENTS // STEPS_PER_TURNOVER)
    curves = {
        "random replacement": _churn_curve(bench, _replace_at_random, step_size),
        "expiry": _churn_curve(bench, _add_and_expire, step_size),
    }
    last = slice(-STEPS_PER_TURNOVER, None)
    rows = [[name, max(sizes), median(sizes[last])] for name, sizes in curves.items()]
    method = (
        f"{step_size * STEPS_PER_TURNOVER:,} live distinct documents, turned over {TURNOVERS} "
        f"times in steps of {step_size:,}, with no call of `compact`. Measured after each step."
    )
    points = {
        name: [(step / STEPS_PER_TURNOVER, size) for step, size in enumerate(sizes, 1)]
        for name, sizes in curves.items()
    }
    columns = ["churn", "peak", "median in the last turnover"]
    return Result(
        [Table("Bytes per live document during churn", columns, rows, method)],
        [
            Target(f"Peak bytes per document, {name}", max(sizes), "≤", 2 * DEFAULT_BYTES)
            for name, sizes in curves.items()
        ],
        [Lines("Size during churn", "turnovers", "bytes per live document", points)],
    )


def _churn_curve(bench: Workbench, change: ChurnStep, step_size: int) -> list[float]:
    live = step_size * STEPS_PER_TURNOVER
    sizes = []
    with bench.new_index() as (index, path):
        for day in range(STEPS_PER_TURNOVER):
            _add_day(index, day, step_size)
        for day in range(STEPS_PER_TURNOVER, STEPS_PER_TURNOVER * (TURNOVERS + 1)):
            change(index, day, step_size)
            if len(index) != live:
                raise RuntimeError(f"{len(index):,} documents are live, not {live:,}")
            sizes.append(disk_bytes(path) / live)
    return sizes


def _add_day(index: Index, day: int, count: int) -> None:
    seen = FIRST_DAY + timedelta(days=day)
    documents = generated_documents(day * count, (day + 1) * count)
    index.add_many(Document(name, text, seen=seen) for name, text in documents)


def _add_and_expire(index: Index, day: int, count: int) -> None:
    _add_day(index, day, count)
    index.expire(before=FIRST_DAY + timedelta(days=day - STEPS_PER_TURNOVER + 0.5))


def _replace_at_random(index: Index, day: int, count: int) -> None:
    replaced = np.array(random.Random(day).sample(range(count * STEPS_PER_TURNOVER), count))
    texts = generated.distinct_texts(np.arange(day * count, (day + 1) * count))
    index.add_many(zip(generated.ids(replaced), texts, strict=True))
