"""Which documents have too few features to be judged or stored."""

from neardup_db.arrays import Mask
from neardup_db.signing import Signatures, Signer


def too_short(signer: Signer, signatures: Signatures) -> Mask:
    """Those with some features, but fewer than `min_features` once `ignore` has taken its own.

    With `weighted`, a feature counts as often as its weight says, and all together at least once.
    """
    short = signer.record.all_ignored(signatures)
    if (fewest := signer.settings.min_features) > 1:
        sizes = signer.record.field(signatures, "size")
        short = short | ((sizes > 0) & (sizes < fewest))
    return short


def is_one_ordinary_row(signer: Signer, signatures: Signatures) -> bool:
    """Whether this is a lone row, neither empty nor too short. It costs far less than the masks."""
    if len(signatures.records) != 1 or signer.record.is_empty(signatures):
        return False
    return signer.settings.min_features <= 1 or not too_short(signer, signatures)[0]
