"""The kernel in numpy. It gives the same bits as native/, file by file, and needs no compiler."""

from neardup_db.signing.twin.sampling import sign
from neardup_db.signing.twin.scoring import score
from neardup_db.signing.twin.shingles import hash_features, hash_text

__all__ = ["hash_features", "hash_text", "score", "sign"]
