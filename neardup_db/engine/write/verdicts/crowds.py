"""The guard against crowds, which keeps a row from being dropped on the luckiest of many estimates.

A row's crowd is the documents whose scores come near the threshold, or pass it. If there are many,
and the typical one is no match, the best of them is high by chance. So a match must stand clear of
their median. docs/verdicts.md has the measurements behind these numbers.
"""

import math

import numpy as np

from neardup_db.arrays import Scores
from neardup_db.signing import Signer

# A family that is truly alike leaves fewer survivors than this, so it never becomes a crowd.
FEWEST = 16
# How often the luckiest of a crowd may pass for a match.
_FALSE_MATCHES = 0.001
# The score of a short document moves in steps, one for each feature that agrees by chance, and
# several such steps are likelier than its standard error suggests.
_STEPS = 1.5
# The rest are in standard errors of a score.
_NEAR = 4
# The median has the row's own luck in it, so one just over the threshold proves nothing.
_MEDIAN_DOUBT = 0.5
# Without that luck, which all scores of a crowd share, so much is left.
_NOISE = 0.85
# A higher bar would let true copies through.
_HIGHEST_BAR = 4.5


class Guard:
    """What decides the least score that makes a row a duplicate: its bar.

    Scores under `floor` have no say, and no bar is over `ceiling`. Exact scores need no guard, and
    for them both are the threshold.
    """

    def __init__(self, signer: Signer, threshold: float) -> None:
        self._error, self.threshold = signer.error, threshold
        self._is_weighted = signer.settings.weighted
        self._is_parity = signer.settings.sketch_bits == 1
        widest = signer.error(threshold)
        self.floor = threshold - _NEAR * widest
        self.ceiling = min(threshold + _HIGHEST_BAR * widest, 1)

    def bar(self, crowd: Scores, features: float) -> float:
        """That of a row with so many features, and these scores from `floor` up, in any order."""
        if len(crowd) < FEWEST:
            return self.threshold
        # Sorted, so that their order cannot change how a sum is rounded.
        crowd = np.sort(crowd)
        median, error = float(crowd[len(crowd) // 2]), self._error(self.threshold, features)
        if median >= self.threshold + _MEDIAN_DOUBT * error:
            return self.threshold
        # Parity scores share next to no luck, and their error grows fast as similarity falls.
        noise = self._error(median, features) if self._is_parity else _NOISE * error
        step = 0 if self._is_weighted else (1 + self.threshold) ** 2 / (2 * features)
        lead = _luckiest(len(crowd)) * noise + _STEPS * step
        if real := _real_share(crowd, noise):
            # So much of a lead is no luck, and that part must reach the threshold.
            lead = min(lead, (self.threshold - median) / real)
        return min(max(median + lead, self.threshold), self.ceiling)


def _luckiest(count: int) -> float:
    """By how many standard deviations the best of so many estimates can be too high."""
    from statistics import NormalDist

    return NormalDist().inv_cdf(1 - _FALSE_MATCHES / count)


def _real_share(crowd: Scores, noise: float) -> float:
    """The share of a crowd's variance that is surely more than noise: its members truly differ."""
    variance = float(crowd.var()) * (1 - 2 * math.sqrt(2 / len(crowd)))
    return 1 - noise**2 / variance if variance > noise**2 else 0
