"""Each peer on its fastest path that does the whole job: 128 samples in 16 bands of 8."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasketch
import FastSketchLSH
import gaoya
import lance
import numpy as np
import pyarrow
import rensa
from lance.indices import IndexConfig
from lance.query import MinHashQuery

from tools.bench.shingling import WIDTH

THRESHOLD = 0.8
SAMPLES, BANDS, ROWS = 128, 16, 8
SEED = 1


def gaoya_empty(analyzer: str = "word") -> Any:
    return gaoya.minhash.MinHashStringIndex(
        32, THRESHOLD, BANDS, ROWS, None, analyzer, True, (WIDTH, WIDTH), "smallvec"
    )


def gaoya_index(texts: list[str], analyzer: str = "word") -> Any:
    index = gaoya_empty(analyzer)
    index.par_bulk_insert_docs(list(range(len(texts))), texts)
    return index


def gaoya_index_of_sets(sets: list[list[str]]) -> Any:
    index = gaoya_empty()
    index.minhash_index.bulk_insert_tokens(list(range(len(sets))), sets)
    return index


def lance_table(path: Path, ids: list[str], texts: list[str]) -> Any:
    return lance.write_dataset(pyarrow.table({"id": ids, "text": texts}), path)


def lance_add_index(table: Any, by_character: bool = False) -> None:
    options: dict[str, Any] = {"num_hashes": SAMPLES, "num_bands": BANDS, "shingle_size": WIDTH}
    if by_character:  # Faster than its "icu" tokenizer.
        options["tokenizer"] = {
            "base_tokenizer": "ngram",
            "min_ngram_length": 1,
            "max_ngram_length": 1,
        }
    table.create_scalar_index("text", IndexConfig("minhashlsh", options))


def lance_query_ids(table: Any, text: str, limit: int) -> Any:
    query = MinHashQuery(text, "text")
    return table.to_table(nearest=query, limit=limit, columns=["id", "_distance"])


def lance_query_row_numbers(table: Any, text: str, limit: int) -> Any:
    query = MinHashQuery(text, "text")
    return table.to_table(nearest=query, limit=limit, columns=["_distance"], with_row_id=True)


def rensa_index(sets: Sequence[Any]) -> Any:
    """Not rensa's `rho` mode, which samples token positions and so misses near-identical pairs."""
    if isinstance(sets[0][0], bytes):
        return _rensa_index(rensa.RMinHash.digest_matrix_from_token_byte_sets(sets, SAMPLES, SEED))
    return _rensa_index(rensa.RMinHash.digest_matrix_from_token_sets(sets, SAMPLES, SEED))


def rensa_index_of_hashes(sets: Sequence[Any]) -> Any:
    flat, offsets = np.concatenate(sets), np.cumsum([0, *map(len, sets)], dtype=np.uint64)
    sign = rensa.RMinHash.digest_matrix_from_flat_token_hashes
    return _rensa_index(sign(flat, offsets, SAMPLES, SEED))


def _rensa_index(matrix: Any) -> Any:
    index = rensa.RMinHashLSH(THRESHOLD, SAMPLES, BANDS)
    index.insert_matrix(matrix)
    return index


def fastsketch_index(sets: Sequence[Any], prehashed: bool = False) -> Any:
    index = FastSketchLSH.LSH(SAMPLES, BANDS)
    index.insert(FastSketchLSH.FastSimilaritySketch(SAMPLES, SEED).batch(sets, prehashed))
    return index


def datasketch_index(sets: Sequence[Sequence[bytes]]) -> Any:
    index = datasketch.MinHashLSH(num_perm=SAMPLES, params=(BANDS, ROWS))
    sketches = datasketch.MinHash.bulk(sets, num_perm=SAMPLES, hashfunc=zlib.crc32)
    with index.insertion_session() as inserter:
        for number, sketch in enumerate(sketches):
            inserter.insert(number, sketch, check_duplication=False)
    return index
