"""Exact similarities, worked out with none of the product's code."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from tools.bench.shingling import shingles

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
TOKEN = re.compile(rf"[^\W_{UNSPACED}]+|(?=\w)[{UNSPACED}]")
BLOCK_ROWS = 500

Pair = tuple[int, int]


def words(text: str) -> list[str]:
    return TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def shingle_counts(text: str) -> Counter[str]:
    return Counter(shingles(words(text), " "))


def count_matrix(documents: Sequence[Counter[str]]) -> sparse.csr_matrix:
    """One row for each document, one column for each feature."""
    columns: dict[str, int] = {}
    indices = [columns.setdefault(f, len(columns)) for counts in documents for f in counts]
    weights = [count for counts in documents for count in counts.values()]
    offsets = np.cumsum([0, *map(len, documents)])
    return sparse.csr_matrix((weights, indices, offsets), dtype=np.int32)


def with_repeats(counts: Counter[str]) -> list[str]:
    """A feature of weight n as n features: their plain Jaccard is the weighted one."""
    return [f"{feature}\0{copy}" for feature, count in counts.items() for copy in range(count)]


def similar_pairs(documents: Iterable[Iterable[str]], floor: float) -> dict[Pair, float]:
    """The Jaccard similarity of every pair of sets that reaches `floor`."""
    matrix = count_matrix([Counter(set(features)) for features in documents])
    sizes = np.diff(matrix.indptr)
    found: dict[Pair, float] = {}
    transposed = matrix.T.tocsr()
    for start in range(0, len(sizes), BLOCK_ROWS):
        shared = (matrix[start : start + BLOCK_ROWS] @ transposed).tocoo()
        a, b = shared.row + start, shared.col
        similarity = shared.data / (sizes[a] + sizes[b] - shared.data)
        wanted = (a < b) & (similarity >= floor)
        pairs = zip(a[wanted].tolist(), b[wanted].tolist(), strict=True)
        found.update(zip(pairs, similarity[wanted].tolist(), strict=True))
    return found
