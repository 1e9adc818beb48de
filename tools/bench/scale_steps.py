"""The steps of the scale benchmark. Each runs as a process, so that its memory is its own.

python -m tools.bench.scale_steps STEP INDEX [NUMBER...] prints the step's figures as JSON.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from neardup_db import Index
from tools.bench import generated
from tools.bench.measure import files_in, latencies, seconds, timed

DOCUMENTS_PER_CALL = 250_000
WARM_QUERIES, COLD_QUERIES = 2000, 20
PAIRS_PER_CHECK = 10_000

Figures = dict[str, Any]


def add(path: Path, start: int, stop: int) -> Figures:
    """Only `add_many` and closing are timed; no text is generated while they run."""
    elapsed = 0.0
    with Index(path) as index:
        for first in range(start, stop, DOCUMENTS_PER_CALL):
            numbers = np.arange(first, min(first + DOCUMENTS_PER_CALL, stop))
            texts = generated.texts_with_planted_pairs(numbers)
            documents = zip(generated.ids(numbers), texts, strict=True)
            elapsed += seconds(partial(index.add_many, documents))
        if len(index) != stop:
            raise RuntimeError(f"The index holds {len(index):,} documents, not {stop:,}")
        elapsed += seconds(index.close)
    return {"seconds": elapsed}


def query(path: Path, documents: int) -> Figures:
    """Planted texts from all over the index: each should find its original."""
    count = documents // generated.PLANT_EVERY
    chosen = np.random.default_rng(0).choice(count, min(count, WARM_QUERIES), replace=False)
    planted = (chosen + 1) * generated.PLANT_EVERY - 1
    texts = generated.texts_with_planted_pairs(planted)
    originals = generated.ids(generated.original_of(planted))
    _warm(path)
    with Index(path, readonly=True) as index:
        first = [timed(partial(index.query, text)) for text in texts]
        again = latencies(index.query, texts)
    found = sum(
        any(match.id == original for match in matches)
        for original, (_, matches) in zip(originals, first, strict=True)
    )
    return {
        "first": median(elapsed for elapsed, _ in first),
        "again": median(again),
        "recall": found / len(texts),
    }


def cold_query(path: Path, documents: int) -> Figures:
    """Every query starts with none of the index's pages in memory but those that opening read."""
    numbers = np.random.default_rng(1).integers(documents, size=COLD_QUERIES)
    times = []
    for text in generated.texts_with_planted_pairs(numbers):
        _evict(path)  # While closed: mapped pages would stay.
        with Index(path, readonly=True) as index:
            times.append(seconds(partial(index.query, text)))
    return {"cold": median(times)}


def pairs(path: Path) -> Figures:
    planted = total = 0
    with Index(path, readonly=True) as index:
        stream = iter(index.pairs())
        while some := [(int(p.a), int(p.b)) for p in islice(stream, PAIRS_PER_CHECK)]:
            a, b = np.array(some).T
            planted += int(np.sum(generated.is_planted(b) & (generated.original_of(b) == a)))
            total += len(some)
        expected = len(index) // generated.PLANT_EVERY
    return {"outcome": f"{planted:,} of {expected:,} planted pairs, {total - planted:,} others"}


def clusters(path: Path) -> Figures:
    with Index(path, readonly=True) as index:
        return {"outcome": f"{sum(1 for _ in index.clusters()):,} clusters"}


def compact(path: Path) -> Figures:
    with Index(path, create=False) as index:
        index.compact()
        return {"outcome": f"{len(index):,} documents"}


def check(path: Path) -> Figures:
    with Index(path, readonly=True) as index:
        report = index.check()
    if not report.ok:
        raise RuntimeError(f"The index is damaged: {report}")
    return {"outcome": "no damage"}


def _warm(path: Path) -> None:
    """Some systems drop cached pages that have lain unused for a minute, with memory to spare."""
    buffer = bytearray(1 << 24)
    for file in files_in(path):
        with file.open("rb", buffering=0) as opened:
            while opened.readinto(buffer):
                pass


def _evict(path: Path) -> None:
    for file in files_in(path):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


STEPS: dict[str, Callable[..., Figures]] = {
    step.__name__: step for step in (add, query, cold_query, pairs, clusters, compact, check)
}

if __name__ == "__main__":
    print(json.dumps(STEPS[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))))
