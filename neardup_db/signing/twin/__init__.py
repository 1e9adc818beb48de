"""The kernel in numpy. It gives the same bits as native/, file by file, and needs no compiler."""

from neardup_db.signing.twin.runs import cut_words, find_runs, index_runs
from neardup_db.signing.twin.sampling import sign
from neardup_db.signing.twin.scoring import score, scorer
from neardup_db.signing.twin.shingles import hash_features, hash_text

__all__ = [
    "cut_words",
    "find_runs",
    "hash_features",
    "hash_text",
    "index_runs",
    "score",
    "scorer",
    "sign",
]
