"""Real passages placed in real pages, looked for in both directions."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from statistics import mean

from neardup_db import Match
from neardup_db.errors import TooShortError
from tools.bench import oracle
from tools.bench.report import Result, Table, Target
from tools.bench.workbench import Workbench

PASSAGES = 1000
PASSAGE_WORDS, PAGE_WORDS = 50, 2000
THRESHOLD = 0.8
LOWER_BOUNDS = (0.7, 0.5)


def containment(bench: Workbench) -> Result:
    passages, pages = _passages_and_pages(bench.paragraphs, bench.scaled(PASSAGES))
    passage_sets = [set(oracle.shingle_counts(passage)) for passage in passages]
    page_sets = [set(oracle.shingle_counts(page)) for page in pages]

    def judge(reports: set[oracle.Pair]) -> tuple[float, ...]:
        found = sum(passage == page for passage, page in reports)
        shares = [
            len(passage_sets[passage] & page_sets[page]) / len(passage_sets[passage])
            for passage, page in reports
        ]
        below = (sum(share < bound for share in shares) for bound in (THRESHOLD, *LOWER_BOUNDS))
        return found / len(passages), len(reports), *(n / max(1, len(reports)) for n in below)

    runs: dict[str, list[tuple[float, ...]]] = {"containing": [], "contained_in": []}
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
        found, reported, false, *worse = map(mean, zip(*seeds, strict=True))
        rows.append([call, found, reported, false, *worse])
        targets.append(Target(f"{call}: passages found", found, "≥", 0.99))
        targets.append(Target(f"{call}: false reports", false, "<", 0.01))
    method = (
        f"{len(passages):,} passages of {PASSAGE_WORDS} words from the corpus, each placed in "
        f"{PAGE_WORDS:,} words of other paragraphs, which may repeat it in part or whole. A report "
        f"is false if the exact share contained is below {THRESHOLD}. "
        f"Means over seeds 1 to {bench.repeats}."
    )
    columns = [
        "call",
        "share found",
        "reports",
        "share false",
        *(f"below {b}" for b in LOWER_BOUNDS),
    ]
    return Result([Table("Containment", columns, rows, method)], targets, raw=runs)


def _reports(search: Callable[[str], list[Match]], texts: Sequence[str]) -> Iterator[oracle.Pair]:
    for number, text in enumerate(texts):
        with suppress(TooShortError):  # It counts as a miss.
            yield from ((number, match.id) for match in search(text))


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
