"""The arithmetic of the parity sketch (`sketch_bits=1`): what it can tell, and how well.

Each bin keeps one bit, which every sampled feature that falls into it flips. Shared features cancel
between two sketches, so the bits that differ count the features that differ. As those grow many,
the share of such bits nears one half, which is also that of unrelated sets: the sketch saturates.
The *signal* of two sketches is the share of their bits that agree, less the share that differ.
"""

import math

from neardup_db.errors import SettingsError

#: A set samples about so many features for each bin, or all that it has.
SAMPLES_PER_BIN = 2
LOWEST_THRESHOLD = 0.75
# What a pair at the threshold must have, in standard deviations of the signal of unrelated sets.
_SIGNAL_AT_THRESHOLD = 9
# Measured: what it adds to the error that a large set samples its bins at two rates.
_TWO_RATES = 1.06


def lowest_threshold(bins: int) -> float:
    """The least similarity at which large sets stand well clear of saturation."""
    differing = max(-math.log(_SIGNAL_AT_THRESHOLD / math.sqrt(bins)), 0) / 4 / SAMPLES_PER_BIN
    return max(math.ceil(100 * (1 - differing) / (1 + differing)) / 100, LOWEST_THRESHOLD)


def refusal(bins: int, threshold: float) -> SettingsError:
    more = "more sketch_bins, " if threshold >= LOWEST_THRESHOLD else ""
    return SettingsError(
        f"The parity sketch (sketch_bits=1, preset 'precise') of {bins:,} bins serves thresholds "
        f"from {lowest_threshold(bins):g}, not {threshold:g}: below that it saturates, and cannot "
        f"tell similar documents from unrelated ones. That needs an index with {more}"
        "sketch_bits=2 or exact=True"
    )


def standard_error(bins: int, similarity: float, features: float) -> float:
    """That of the score of two sets of so many features, from the lowest threshold up."""
    mean, deviation = signal(bins, similarity, features)
    sampled = min(features, SAMPLES_PER_BIN * bins)
    return deviation / mean * bins * (1 + similarity) ** 2 / (8 * sampled)


def signal(bins: int, similarity: float, features: float) -> tuple[float, float]:
    """Its mean and standard deviation, from sampling and from samples that share a bin."""
    rate = min(SAMPLES_PER_BIN * bins / features, 1)
    load = 2 * features * rate * (1 - similarity) / (1 + similarity) / bins
    mean = math.exp(-2 * load)
    deviation = math.sqrt(max(1 - mean**2 * (1 + 4 * load * rate), 1e-18) / bins)
    return mean, deviation * (_TWO_RATES if rate < 1 else 1)
