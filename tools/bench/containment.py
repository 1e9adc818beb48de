"""Real passages placed in real pages, looked for in both directions."""

import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from statistics import mean

from neardup_db import Match
from tools.bench import oracle
from tools.bench.report import Result, Table, Target
from tools.bench.workbench import Workbench

PASSAGES = 1000
PASSAGE_WORDS, PAGE_WORDS = 50, 2000
THRESHOLD = 0.8


def containment(bench: Workbench) -> Result:
    passages, pages = _passages_and_pages(bench.paragraphs, bench.scaled(PASSAGES))
    passage_sets = [set(oracle.shingle_counts(passage)) for passage in passages]
    page_sets = [set(oracle.shingle_counts(page)) for page in pages]

    def judge(reports: set[oracle.Pair]) -> tuple[float, int, float]:
        found = sum(passage == page for passage, page in reports)
        false = sum(
            len(passage_sets[passage] & page_sets[page]) / len(passage_sets[passage]) < THRESHOLD
            for passage, page in reports
        )
        return found / len(passages), len(reports), false / max(1, len(reports))

    runs: dict[str, list[tuple[float, int, float]]] = {"containing": [], "contained_in": []}
    for seed in range(1, bench.repeats + 1):
        with bench.new_index(containment=True, seed=seed) as (index, _):
            index.add_many(enumerate(pages))
            runs["containing"].append(judge(set(_reports(index.containing, passages))))
        with bench.new_index(containment=True, seed=seed) as (index, _):
            index.add_many(enumerate(passages))
            reports = _reports(index.contained_in, pages)
            runs["contained_in"].append(judge({(passage, page) for page, passage in reports}))
    rows, targets = [], []
    for call, seeds in runs.items():
        found, reported, false = map(mean, zip(*seeds, strict=True))
        rows.append([call, found, reported, false])
        targets.append(Target(f"{call}: passages found", found, "≥", 0.99))
        targets.append(Target(f"{call}: false reports", false, "<", 0.01))
    method = (
        f"{len(passages):,} passages of {PASSAGE_WORDS} words from the corpus, each placed in "
        f"{PAGE_WORDS:,} words of other paragraphs. A report is false if the exact share "
        f"contained is below {THRESHOLD}. Means over seeds 1 to {bench.repeats}."
    )
    columns = ["call", "share found", "reports", "share false"]
    return Result([Table("Containment", columns, rows, method)], targets, raw=runs)


def _reports(search: Callable[[str], list[Match]], texts: Sequence[str]) -> Iterator[oracle.Pair]:
    for number, text in enumerate(texts):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A text too short to judge counts as a miss.
            matches = search(text)
        yield from ((number, match.id) for match in matches)


def _passages_and_pages(paragraphs: Sequence[str], count: int) -> tuple[list[str], list[str]]:
    chance = random.Random(0)
    unused = map(oracle.words, chance.sample(paragraphs, len(paragraphs)))
    long_enough = (words[:PASSAGE_WORDS] for words in unused if len(words) >= PASSAGE_WORDS)
    passages = [" ".join(words) for words in islice(long_enough, count)]
    filler = cycle(word for words in unused for word in words)
    pages = []
    for passage in passages:
        words = list(islice(filler, PAGE_WORDS - PASSAGE_WORDS))
        words.insert(chance.randrange(len(words) + 1), passage)
        pages.append(" ".join(words))
    return passages, pages
