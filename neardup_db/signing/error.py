"""How far a score is from the exact similarity. Tests hold the formula to real signatures."""

import math

from neardup_db import parity
from neardup_db.settings import Settings


def chance_to_pass(settings: Settings, similarity: float, features: float) -> float:
    """The chance that two documents, each with so many features, score at least the threshold."""
    threshold = settings.threshold
    if settings.exact or threshold == 1 or similarity in (0, 1):
        return float(similarity >= threshold)
    if settings.sketch_bits == 1:
        # Near saturation the signal is still normal, but the score is not.
        needed = parity.signal(settings.sketch_bins, threshold, features)[0]
        mean, deviation = parity.signal(settings.sketch_bins, similarity, features)
    else:
        needed, mean = threshold, similarity
        deviation = standard_error(settings, similarity, features)
    return math.erfc((needed - mean) / deviation / math.sqrt(2)) / 2


def standard_error(settings: Settings, similarity: float, features: float) -> float:
    """That of the score of two documents with this similarity, and so many features each."""
    if settings.exact or similarity == 1:
        return 0.0
    if settings.sketch_bits == 1:
        return parity.standard_error(settings.sketch_bins, similarity, features)
    bins, union = settings.sketch_bins, 2 * features / (1 + similarity)

    def filled_by(count: float) -> float:
        return bins if settings.weighted else -bins * math.expm1(count * math.log1p(-1 / bins))

    # Each filled bin draws one feature of the union, without replacement.
    filled = filled_by(union)
    undrawn = 1 if settings.weighted else 1 - filled / union
    sampling = similarity * (1 - similarity) * filled * undrawn
    # Where both fill a bin, with different winners, the codes may still agree by chance.
    contested = (1 - similarity) * filled - 2 * (filled - filled_by(features))
    chance = max(contested, 0) / (2**settings.sketch_bits - 2)
    return math.sqrt(max(sampling + chance, 1e-18)) / filled
