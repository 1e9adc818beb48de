"""Which documents have too few features to be judged or stored."""

from neardup_db.arrays import Mask
from neardup_db.signing import Signatures, Signer


def too_short(signer: Signer, signatures: Signatures) -> Mask:
    """Those with some features, but fewer than `min_features` once `ignore` has taken its own.

    With `weighted`, a feature counts as often as its weight says, and all together at least once.
    """
    sizes = signer.record.field(signatures, "size")
    short: Mask = (sizes > 0) & (sizes.clip(1) < signer.settings.min_features)
    return short
