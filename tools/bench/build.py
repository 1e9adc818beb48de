"""From a list in memory to a searchable index: text of three kinds, and feature sets."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import xxhash

from neardup_db import Index
from tools.bench import generated, peers
from tools.bench.measure import interleave, seconds, timed
from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.shingling import character_shingles, word_shingles
from tools.bench.workbench import Workbench, megabytes, read_texts, sample, with_ids

PARAGRAPHS = 100_000
FEATURE_SETS = 10_000
WITHOUT_SHINGLING = ", without shingling"
SHINGLE_PEERS = {
    "rensa": peers.rensa_index,
    "FastSketchLSH": peers.fastsketch_index,
    "datasketch": peers.datasketch_index,
}

Rates = dict[str, float]
#: How our rate must compare with that of a peer, or of the fastest.
Goal = tuple[str, float, str | None]


def corpus(bench: Workbench) -> Result:
    return _text_race(
        bench, "the corpus", bench.texts, bench.slow_part(bench.texts), ("≥", 15, "gaoya")
    )


def paragraphs(bench: Workbench) -> Result:
    texts = sample(bench.paragraphs, bench.scaled(PARAGRAPHS))
    return _text_race(bench, "paragraphs", texts, bench.slow_part(texts), ("≥", 3, "gaoya"))


def cjk(bench: Workbench) -> Result:
    texts = read_texts(bench.corpus / "cjk.jsonl")
    texts = sample(texts, bench.scaled(len(texts)))
    return _text_race(
        bench, "Chinese and Japanese", texts, texts, (">", 1, None), by_character=True
    )


def features(bench: Workbench) -> Result:
    texts = sample(bench.texts, bench.scaled(FEATURE_SETS))
    strings = [[s.decode() for s in dict.fromkeys(word_shingles(text))] for text in texts]
    integers = [
        np.array([xxhash.xxh3_64_intdigest(s.encode()) for s in shingles], np.uint64)
        for shingles in strings
    ]
    millions = sum(map(len, strings)) / 1e6
    string_peers = {
        "rensa": peers.rensa_index,
        "FastSketchLSH": peers.fastsketch_index,
        "gaoya": peers.gaoya_index_of_sets,
    }
    integer_peers = {
        "rensa": peers.rensa_index_of_hashes,
        "FastSketchLSH": partial(peers.fastsketch_index, prehashed=True),
    }
    method = (
        f"The shingles of {len(texts):,} pages, {millions:.1f} million features. The peers build "
        f"in memory, and take the integers as hashes already. Medians of {bench.repeats} "
        "interleaved runs."
    )
    result = Result()
    for kind, sets, builders in (
        ("sets of strings", strings, string_peers),
        ("uint64 arrays", integers, integer_peers),
    ):
        contenders = {OURS: partial(our_seconds, bench, with_ids(sets), unit="feature")}
        contenders |= {name: partial(seconds, partial(b, sets)) for name, b in builders.items()}
        times = interleave(contenders, bench.repeats)
        rates = {name: [millions / run for run in runs] for name, runs in times.items()}
        _tabulate(result, kind, "million features/s", rates, ("≥", 1.3, None), method)
    return result


def our_seconds(bench: Workbench, documents: Sequence[Any], **settings: Any) -> float:
    def build() -> None:
        with Index(folder / "index", **settings) as index:
            index.add_many(documents)

    with bench.folder() as folder:
        return seconds(build)


def _lance_rates(bench: Workbench, texts: list[str], size: float, by_character: bool) -> Rates:
    ids = generated.ids(np.arange(len(texts)))
    with bench.folder() as folder:
        writing, table = timed(lambda: peers.lance_table(folder / "table", ids, texts))
        indexing = seconds(lambda: peers.lance_add_index(table, by_character))
    return {"Lance": size / (writing + indexing), "Lance, table already written": size / indexing}


def _shingle_peer_rates(texts: list[str], shingle: Callable[[str], list[bytes]]) -> Rates:
    size = megabytes(texts)
    shingling, sets = timed(lambda: [shingle(text) for text in texts])
    times = {name: seconds(partial(build, sets)) for name, build in SHINGLE_PEERS.items()}
    return {name: size / (shingling + time) for name, time in times.items()} | {
        name + WITHOUT_SHINGLING: size / time for name, time in times.items()
    }


def _text_race(
    bench: Workbench,
    kind: str,
    texts: list[str],
    slow_texts: list[str],
    goal: Goal,
    by_character: bool = False,
) -> Result:
    size, documents = megabytes(texts), with_ids(texts)
    analyzer, shingle = ("char", character_shingles) if by_character else ("word", word_shingles)
    contenders: dict[str, Callable[[], Rates]] = {
        OURS: lambda: {OURS: size / our_seconds(bench, documents)},
        "gaoya": lambda: {"gaoya": size / seconds(lambda: peers.gaoya_index(texts, analyzer))},
        "Lance": partial(_lance_rates, bench, texts, size, by_character),
        "shingle peers": partial(_shingle_peer_rates, slow_texts, shingle),
    }
    rates = {
        name: [run[name] for run in runs]
        for runs in interleave(contenders, bench.repeats).values()
        for name in runs[0]
    }
    method = (
        f"{len(texts):,} texts, {size:.1f} MB; rensa, FastSketchLSH and datasketch get "
        f"{len(slow_texts):,} of them. Medians of {bench.repeats} interleaved runs. Our time "
        "includes creating and closing the index; of the peers only Lance writes to disk."
    )
    if by_character:
        method += (
            " The peers use shingles of 5 characters: split into words, they are faster but miss "
            "short texts that differ by one character."
        )
    result = Result()
    _tabulate(result, kind, "MB/s", rates, goal, method)
    return result


def _tabulate(
    result: Result,
    kind: str,
    unit: str,
    runs: dict[str, list[float]],
    goal: Goal,
    method: str,
) -> None:
    rates = {name: median(values) for name, values in runs.items()}
    whole_job = {name: rate for name, rate in rates.items() if WITHOUT_SHINGLING not in name}
    relation, bound, named = goal
    peer = named or max(whole_job.keys() - {OURS}, key=rates.__getitem__)
    rows = [
        [name, rate, min(runs[name]), max(runs[name]), rates[OURS] / rate]
        for name, rate in rates.items()
    ]
    columns = ["index", unit, "slowest run", "fastest run", "ours ÷ this"]
    result.tables.append(Table(f"Build: {kind}", columns, rows, method))
    title = f"Build, {kind}: rate ÷ {named or f'fastest ({peer})'}"
    result.targets.append(Target(title, rates[OURS] / rates[peer], relation, bound))
    result.plots.append(Bars(f"Build: {kind}", unit, whole_job))
    result.raw[kind] = runs
