"""Searches whose cost could grow with a family of near-copies, or with the whole index."""

import json
from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import median

from neardup_db import Index, dedupe
from tools.bench.measure import interleave, latencies, seconds
from tools.bench.report import Cell, Result, Table
from tools.bench.workbench import Workbench, sample

FAMILY = 20_000
WORDS = [f"word{number}" for number in range(600)]
RESULTS = 100


def families(bench: Workbench) -> Result:
    sizes = [bench.scaled(FAMILY) // 4, bench.scaled(FAMILY)]
    times = [_in_a_family(bench, size) for size in sizes]
    rows: list[list[Cell]] = [[name, *(each[name] * 1e3 for each in times)] for name in times[0]]
    method = (
        f"Texts of {len(WORDS)} words that differ in one. dedupe judges as many more, in one run; "
        f"the others are medians of {bench.repeats}."
    )
    columns = ["call", *(f"ms, {size:,} near-copies" for size in sizes)]
    return Result([Table("One family", columns, rows, method), _on_the_corpus(bench)])


def _member(number: int) -> tuple[int, str]:
    words = WORDS.copy()
    words[number * 7919 % len(words)] = f"other{number}"
    return number, " ".join(words)


def _in_a_family(bench: Workbench, size: int) -> dict[str, float]:
    with bench.new_index() as (index, path):
        index.add_many(map(_member, range(size)))
        index.compact()
        text, ids = " ".join(WORDS), count(2 * size)
        calls: dict[str, Callable[[], object]] = {
            "query, limit 10": partial(index.query, text, limit=10),
            f"collapse, {RESULTS} ids": partial(index.collapse, sample(range(size), RESULTS)),
            "clusters, connected": lambda: list(index.clusters(connected=True)),
            "add_if_new, with its sync": lambda: index.add_if_new(next(ids), text),
        }
        runs = interleave({name: partial(seconds, calls[name]) for name in calls}, bench.repeats)
        source = path.with_name("more.jsonl")
        rows = ({"id": id, "text": text} for id, text in map(_member, range(size, 2 * size)))
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        judging = seconds(partial(dedupe, index, source, path.with_name("out")))
    return {name: median(times) for name, times in runs.items()} | {"dedupe": judging}


def _on_the_corpus(bench: Workbench) -> Table:
    queries = sample(bench.texts, 50)
    with Index(bench.compacted_path) as index:
        scan = median(latencies(index.nearest, queries * bench.repeats)) * 1e9 / len(index)
    with bench.new_index() as (index, _):
        index.add_many(enumerate(bench.texts[::10]))
        alone = [text for text in sample(bench.texts[::10], 200) if len(index.query(text)) == 1]
        search = partial(latencies, partial(index.query, limit=10), alone * 10 * bench.repeats)
        without = median(search())
        index.add_many((f"copy {number}", text) for number, text in enumerate(alone))
        rows: list[list[Cell]] = [
            ["nearest: ns for each stored document", scan],
            ["query: time with an exact copy ÷ without", median(search()) / without],
        ]
    return Table("On the corpus", ["figure", "median"], rows)
