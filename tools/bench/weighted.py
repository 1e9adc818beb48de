"""Weighted signing beside datasketch's WeightedMinHash."""

from collections import Counter
from functools import partial
from statistics import median

from datasketch import WeightedMinHashGenerator

from tools.bench import oracle
from tools.bench.measure import interleave, seconds
from tools.bench.peers import SAMPLES
from tools.bench.report import OURS, Bars, Result, Table, Target
from tools.bench.workbench import Workbench, sample

DOCUMENTS = 2000
# datasketch copies its tables at every call, and holds 128 numbers a feature several times over.
PEER_BATCH = 500


def weighted(bench: Workbench) -> Result:
    texts = sample(bench.texts, bench.scaled(DOCUMENTS))
    counts = [Counter(oracle.words(text)) for text in texts]
    matrix = oracle.count_matrix(counts)
    batches = [matrix[start : start + PEER_BATCH] for start in range(0, len(texts), PEER_BATCH)]
    generator = WeightedMinHashGenerator(matrix.shape[1], SAMPLES)
    with bench.new_index(unit="feature", weighted=True) as (index, _):
        signers = {
            OURS: lambda: [index.sign(document) for document in counts],
            "datasketch": lambda: [generator.minhash_many(batch) for batch in batches],
        }
        runs = interleave({n: partial(seconds, sign) for n, sign in signers.items()}, bench.repeats)
    rates = {name: len(texts) / median(times) for name, times in runs.items()}
    rows = [[name, rate, rates[OURS] / rate] for name, rate in rates.items()]
    method = (
        f"The word counts of {len(texts):,} pages, {matrix.nnz / len(texts):.0f} distinct words "
        f"each, on one core. Ours signs one dict at a time. datasketch draws {SAMPLES} samples "
        "through `minhash_many`; making its sparse matrix and its generator is not counted. "
        f"Medians of {bench.repeats} interleaved runs."
    )
    return Result(
        [Table("Weighted signing", ["signer", "documents/s", "ours ÷ this"], rows, method)],
        [Target("Weighted signing ÷ datasketch's", rates[OURS] / rates["datasketch"], "≥", 10)],
        [Bars("Weighted signing", "documents/s", rates)],
        runs,
    )
