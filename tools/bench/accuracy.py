"""Reported pairs and their scores against exact Jaccard, beside datasketch and rensa."""

import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import datasketch
import numpy as np
import rensa

from tools.bench import oracle
from tools.bench.oracle import Pair
from tools.bench.peers import BANDS, ROWS, SAMPLES, THRESHOLD
from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.workbench import Workbench, read_texts, sample

CORPUS_SAMPLE = 5000
COMPACT_THRESHOLD = 0.95
CLEARLY_ABOVE, CLEARLY_BELOW = 0.05, 0.1
BORDER = 0.02
# Scores are collected well below the threshold, or only overestimates would count near it.
SCORE_FLOOR = 0.5
EXACT, WEIGHTED, COMPACT = f"{OURS}, exact", f"{OURS}, weighted", f'{OURS}, "compact" (at 0.95)'

Scores = dict[Pair, float]


@dataclass(frozen=True)
class Contender:
    """`search(seed)` gives the reported pairs, and the scores of these and weaker candidates."""

    search: Callable[[int], tuple[set[Pair], Scores]]
    truth: Scores
    threshold: float = THRESHOLD


def accuracy(bench: Workbench) -> Result:
    inputs = {path.name: read_texts(path) for path in bench.accuracy_files}
    inputs["corpus sample"] = sample(bench.texts, bench.scaled(CORPUS_SAMPLE))
    result = Result()
    for name, texts in inputs.items():
        _compare(bench, result, name, texts)
    return result


def _compare(bench: Workbench, result: Result, name: str, texts: list[str]) -> None:
    texts, counts = _without_repeats(texts)
    truth = oracle.similar_pairs(counts, SCORE_FLOOR)
    weighted_truth = oracle.similar_pairs(map(oracle.with_repeats, counts), SCORE_FLOOR)
    sets = [[shingle.encode() for shingle in shingles] for shingles in counts]
    ours = partial(_our_pairs, bench, texts)
    contenders = {
        OURS: Contender(ours, truth),
        "rensa 16x8": Contender(partial(_rensa_pairs, sets), truth),
        "datasketch 16x8": Contender(partial(_datasketch_pairs, sets, (BANDS, ROWS)), truth),
        "datasketch defaults": Contender(partial(_datasketch_pairs, sets, None), truth),
        EXACT: Contender(partial(ours, exact=True), truth),
        WEIGHTED: Contender(partial(ours, weighted=True), weighted_truth),
        COMPACT: Contender(partial(ours, preset="compact"), truth, COMPACT_THRESHOLD),
    }
    runs = {
        label: [_judge(contender, seed) for seed in range(1, bench.seeds + 1)]
        for label, contender in contenders.items()
    }
    means = {
        label: {key: float(np.mean([run[key] for run in seeds])) for key in seeds[0]}
        for label, seeds in runs.items()
    }
    rows = [[label, round(m.pop("true pairs")), *m.values()] for label, m in means.items()]
    borderline = sum(abs(similarity - THRESHOLD) <= BORDER for similarity in truth.values())
    method = (
        f"{len(texts):,} documents without exact repeats; means over seeds 1 to {bench.seeds}. "
        f"{borderline:,} pairs lie within {BORDER} of {THRESHOLD}, on either side. "
        f"Clear pairs are at least {CLEARLY_ABOVE} above the threshold (half way to 1 at 0.95); "
        f"clear errors are over {CLEARLY_BELOW} below it. Bias and RMS error are those of the "
        "scores of candidates truly at or above the threshold. The peers get the oracle's own "
        "shingles, and their candidates are filtered by `jaccard()`."
    )
    result.tables.append(Table(f"Accuracy: {name}", ["index", *runs[OURS][0]], rows, method))
    result.targets += _targets(name, means)
    errors = {k: 1 - m["F1"] for k, m in means.items() if k not in (WEIGHTED, COMPACT)}
    result.plots.append(Bars(f"Pairs at {THRESHOLD}: {name}", "1 - F1", errors))
    result.raw[name] = runs


def _targets(name: str, means: dict[str, dict[str, float]]) -> list[Target]:
    ours = means[OURS]
    peer_error = min(1 - m["F1"] for label, m in means.items() if not label.startswith(OURS))
    error_ratio = (1 - ours["F1"]) / peer_error if peer_error else float("nan")
    targets = [
        Target(f"{name}: F1", ours["F1"], "≥", 0.93),
        Target(f"{name}: error ÷ the best peer's", error_ratio, "≤", 0.75),
        Target(f"{name}: pairs at 0.85 or more found", ours["clear pairs found"], "≥", 0.99),
        Target(f"{name}: reported pairs below 0.7", ours["clear errors"], "<", 1 / 500),
        Target(f"{name}: exact, precision", means[EXACT]["precision"], "≥", 1),
        Target(f"{name}: exact, F1", means[EXACT]["F1"], "≥", 0.995),
    ]
    for kind, scores in (("plain", ours), ("weighted", means[WEIGHTED])):
        targets.append(Target(f"{name}: {kind} bias", abs(scores["bias"]), "<", 0.01))
        targets.append(Target(f"{name}: {kind} RMS error", scores["RMS error"], "<", 0.03))
    return targets


def _without_repeats(texts: Iterable[str]) -> tuple[list[str], list[Counter[str]]]:
    """Identical shingle sets are found by anyone, and would flatter every score."""
    distinct = {}
    for text in texts:
        if counts := oracle.shingle_counts(text):
            distinct.setdefault(frozenset(counts), (text, counts))
    return [text for text, _ in distinct.values()], [counts for _, counts in distinct.values()]


def _judge(contender: Contender, seed: int) -> dict[str, float]:
    reported, scores = contender.search(seed)
    truth, threshold = contender.truth, contender.threshold
    clear_floor = round(threshold + min(CLEARLY_ABOVE, (1 - threshold) / 2), 6)
    error_ceiling = round(threshold - CLEARLY_BELOW, 6)
    true = {pair for pair, similarity in truth.items() if similarity >= threshold}
    clear = {pair for pair in true if truth[pair] >= clear_floor}
    wrong = sum(truth.get(pair, 0) < error_ceiling for pair in reported)
    errors = np.array([scores[pair] - truth[pair] for pair in true if pair in scores])
    hits = len(reported & true)
    return {
        "true pairs": len(true),
        "precision": _share(hits, len(reported)),
        "recall": _share(hits, len(true)),
        "F1": _share(2 * hits, len(reported) + len(true)),
        "clear pairs found": _share(len(reported & clear), len(clear)),
        "clear errors": _share(wrong, len(reported)),
        "bias": _share(errors.sum(), len(errors)),
        "RMS error": _share(np.square(errors).sum(), len(errors)) ** 0.5,
    }


def _share(part: float, whole: int) -> float:
    return part / whole if whole else float("nan")


def _our_pairs(
    bench: Workbench, texts: list[str], seed: int, **settings: Any
) -> tuple[set[Pair], Scores]:
    with bench.new_index(seed=seed, **settings) as (index, _), warnings.catch_warnings():
        index.add_many(enumerate(texts))
        reported = {(pair.a, pair.b) for pair in index.pairs()}
        warnings.simplefilter("ignore")  # The low threshold's warning about recall.
        return reported, {(p.a, p.b): p.similarity for p in index.pairs(threshold=SCORE_FLOOR)}


def _rensa_pairs(sets: list[list[bytes]], seed: int) -> tuple[set[Pair], Scores]:
    sketches = rensa.RMinHash.from_token_sets(sets, SAMPLES, seed)
    return _peer_pairs(rensa.RMinHashLSH(THRESHOLD, SAMPLES, BANDS), sketches)


def _datasketch_pairs(
    sets: list[list[bytes]], banding: tuple[int, int] | None, seed: int
) -> tuple[set[Pair], Scores]:
    sketches = datasketch.MinHash.bulk(sets, num_perm=SAMPLES, seed=seed, hashfunc=zlib.crc32)
    return _peer_pairs(datasketch.MinHashLSH(THRESHOLD, SAMPLES, params=banding), sketches)


def _peer_pairs(index: Any, sketches: list[Any]) -> tuple[set[Pair], Scores]:
    scores = {}
    for b, sketch in enumerate(sketches):
        scores.update({(a, b): sketch.jaccard(sketches[a]) for a in index.query(sketch)})
        index.insert(b, sketch)
    return {pair for pair, score in scores.items() if score >= THRESHOLD}, scores
