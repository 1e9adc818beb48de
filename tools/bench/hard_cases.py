"""Inputs that make other indexes quadratic, each at two sizes to show how the time grows."""

import json
from collections.abc import Callable
from itertools import islice
from statistics import median

import numpy as np

from tools.bench import generated
from tools.bench.measure import NEARDUP_DB, latencies, run_watched, timed
from tools.bench.report import Result, Table
from tools.bench.workbench import Workbench, generated_documents, sample, with_ids

ERROR_PAGE = (
    "404 Not Found. The page you asked for does not exist on this server, or has moved. "
    "Check the address, or go back to the home page and try the search."
)
TEMPLATE_PARTS = 12  # Generated texts in each half of a page.
FIRST_PAIRS = 100_000
QUERIES = 20

# For each step, its seconds and the number of results it gave.
Steps = dict[str, tuple[float, int]]


def hard_cases(bench: Workbench) -> Result:
    cases: list[tuple[str, int, Callable[[Workbench, int], Steps]]] = [
        ("copies of one page", 100_000, _copies),
        ("pages that share half their words", 20_000, _templates),
        ("deletes", 100_000, _deletes),
    ]
    rows = []
    for name, full_size, run in cases:
        count = bench.scaled(full_size)
        quarter, whole = run(bench, max(1, count // 4)), run(bench, count)
        rows += [
            [f"{count:,} {name}", step, elapsed * 1000, elapsed / quarter[step][0], results]
            for step, (elapsed, results) in whole.items()
        ]
    columns = ["case", "step", "ms", "÷ the time at a quarter of the size", "results"]
    method = (
        "One run each; a linear step takes 4 times as long, a quadratic one 16. A query's time is "
        f"the median of {QUERIES}. `dedupe` runs as a command, and its results are the rows kept."
    )
    return Result([Table("Hard cases", columns, rows, method)])


def _copies(bench: Workbench, count: int) -> Steps:
    return _searches(bench, [ERROR_PAGE] * count)


def _templates(bench: Workbench, count: int) -> Steps:
    parts = generated.distinct_texts(np.arange((count + 1) * TEMPLATE_PARTS))
    template, *bodies = (
        " ".join(parts[start : start + TEMPLATE_PARTS])
        for start in range(0, len(parts), TEMPLATE_PARTS)
    )
    return _searches(bench, [f"{template} {body}" for body in bodies])


def _searches(bench: Workbench, texts: list[str]) -> Steps:
    documents = with_ids(texts)
    steps: Steps = {}
    with bench.new_index() as (index, _):
        steps["add_many"] = timed(lambda: index.add_many(documents))[0], len(index)
        times = latencies(lambda text: index.query(text, limit=10), sample(texts, QUERIES))
        steps["query, limit 10"] = median(times), len(index.query(texts[0], limit=10))
        steps["clusters"] = timed(lambda: sum(1 for _ in index.clusters()))
        steps[f"pairs, up to {FIRST_PAIRS:,}"] = timed(
            lambda: sum(1 for _ in islice(index.pairs(), FIRST_PAIRS))
        )
    with bench.folder() as folder:
        source = folder / "pages.jsonl"
        source.write_text("".join(json.dumps({"id": i, "text": t}) + "\n" for i, t in documents))
        run = run_watched(*NEARDUP_DB, "dedupe", folder / "index", source, "--out", folder / "out")
        steps["dedupe"] = run.seconds, (folder / "out" / source.name).read_bytes().count(b"\n")
    return steps


def _deletes(bench: Workbench, count: int) -> Steps:
    documents = generated_documents(0, 2 * count)
    doomed = [name for name, _ in sample(documents, count)]
    with bench.new_index() as (index, _):
        index.add_many(documents)
        elapsed, _ = timed(lambda: index.delete_many(doomed))
        return {"delete_many, half the index": (elapsed, len(documents) - len(index))}
