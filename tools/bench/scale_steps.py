"""The steps of the scale benchmark. Each runs as a process, so that its memory is its own.

python -m tools.bench.scale_steps STEP INDEX [NUMBER...] prints the step's figures as JSON.
"""

import json
import mmap
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from statistics import median
from typing import Any

import numpy as np

from neardup_db import Index
from tools.bench import generated
from tools.bench.measure import files_in, seconds, timed

DOCUMENTS_PER_CALL = 250_000
WARM_QUERIES, COLD_QUERIES = 2000, 20
QUERIES_PER_TURN = 100
PAIRS_PER_CHECK = 10_000
EARLY_COPY = "early"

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


def query(path: Path) -> Figures:
    """Planted texts from all over the index, in turns with those of its early copy."""
    with ExitStack() as stack:
        late, early = (_Asked(each, stack) for each in (path, path.with_name(EARLY_COPY)))
        for _ in ("first", "again"):
            for start in range(0, WARM_QUERIES, QUERIES_PER_TURN):
                for asked in (late, early):
                    asked.ask(slice(start, start + QUERIES_PER_TURN))
        return late.figures() | {"early": early.figures()}


class _Asked:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        # Mapped, since some systems drop cached pages that no process holds, with memory to spare.
        with max(files_in(path), key=lambda file: file.stat().st_size).open("rb") as data:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            stack.enter_context(mmap.mmap(data.fileno(), 0, flags, mmap.PROT_READ))
        self.index = stack.enter_context(Index(path, readonly=True))
        count = len(self.index) // generated.PLANT_EVERY
        chosen = np.random.default_rng(0).choice(count, min(count, WARM_QUERIES), replace=False)
        planted = (chosen + 1) * generated.PLANT_EVERY - 1
        self.texts = generated.texts_with_planted_pairs(planted)
        self.originals = generated.ids(generated.original_of(planted))
        self.times: list[float] = []
        self.found = self.disk_reads = 0

    def ask(self, part: slice) -> None:
        self.disk_reads -= getrusage(RUSAGE_SELF).ru_majflt
        for text, original in zip(self.texts[part], self.originals[part], strict=True):
            elapsed, matches = timed(partial(self.index.query, text))
            self.times.append(elapsed)
            self.found += any(match.id == original for match in matches)
        self.disk_reads += getrusage(RUSAGE_SELF).ru_majflt

    def figures(self) -> Figures:
        stats, count = self.index.stats(), len(self.texts)
        return {
            "documents": stats.documents,
            "runs": stats.runs,
            "first": median(self.times[:count]),
            "again": median(self.times[count:]),
            "disk reads": self.disk_reads / count,
            "recall": self.found / len(self.times),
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


def _evict(path: Path) -> None:
    for file in files_in(path):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


STEPS: dict[str, Callable[..., Figures]] = {
    step.__name__: step for step in (add, query, cold_query, pairs, clusters, compact, check)
}

if __name__ == "__main__":
    print(json.dumps(STEPS[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))))
