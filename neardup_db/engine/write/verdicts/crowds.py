"""The guard against crowds, which keeps a row from being dropped on the luckiest of many estimates.

A row's crowd is the documents whose scores come near the threshold, or pass it. If there are many,
and the typical one is no match, the best of them is high by chance. So a match must stand clear of
their median. docs/verdicts.md has the measurements behind these numbers.
"""

import numpy as np

from neardup_db.arrays import Scores
from neardup_db.signing import Signer

# A family that is truly alike leaves fewer survivors than this, so it never becomes a crowd.
FEWEST = 16
# All of these are in standard errors of a score.
_NEAR = 4
# The median has the row's own luck in it, so one just over the threshold proves nothing.
_MEDIAN_DOUBT = 0.5
_LEAD = 5
# In those of long documents. Their errors are large, and more would let true copies through.
_GREATEST_LEAD = 4
# The score of a short document moves in steps, one for each feature that agrees by chance, and
# several such steps are likelier than its standard error suggests. So it must lead by more steps,
# as far as this many errors of a long document over the threshold.
_STEPS = 2
_REACH_OF_STEPS = 3


class Guard:
    """What decides the least score that makes a row a duplicate: its bar.

    Scores under `floor` have no say, and no bar is over `ceiling`. Exact scores need no guard, and
    for them both are the threshold.
    """

    def __init__(self, signer: Signer, threshold: float) -> None:
        self._error, self.threshold = signer.error, threshold
        widest = signer.error(threshold)
        self._greatest_lead = _GREATEST_LEAD * widest
        self._reach_of_steps = threshold + _REACH_OF_STEPS * widest
        self.floor = threshold - _NEAR * widest
        self.ceiling = min(threshold + _MEDIAN_DOUBT * widest + self._greatest_lead, 1)

    def bar(self, crowd: Scores, features: float) -> float:
        """That of a row with so many features, and these scores from `floor` up, in any order."""
        if len(crowd) < FEWEST:
            return self.threshold
        median = float(np.partition(crowd, len(crowd) // 2)[len(crowd) // 2])
        error = self._error(self.threshold, features)
        if median >= self.threshold + _MEDIAN_DOUBT * error:
            return self.threshold
        clear = median + min(_LEAD * error, self._greatest_lead)
        step = (1 + self.threshold) ** 2 / (2 * features)
        stepped = min(clear + _STEPS * step, self._reach_of_steps)
        return min(max(clear, stepped, self.threshold), self.ceiling)
