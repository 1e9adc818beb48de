"""What an index with some settings would find among labelled pairs, at every threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Mask, Scores
from neardup_db.jobs.tune.labels import FOLDS, Truth
from neardup_db.layout import LOWEST_THRESHOLD, Layout, derive_layout
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signer

_BINS = 100
THRESHOLDS = tuple(step / 50 for step in range(round(50 * LOWEST_THRESHOLD), 51))
ALL_FOLDS: Mask = np.ones(FOLDS, bool)


@dataclass(frozen=True, slots=True)
class Accuracy:
    """Of the pairs found, the share that are duplicates; of the duplicates, the share found."""

    precision: float
    recall: float
    f1: float

    @classmethod
    def of(cls, right: float, wrong: float, duplicates: float) -> "Accuracy":
        found = right + wrong
        shares = right / (found or 1), right / (duplicates or 1), _f1(right, wrong, duplicates)
        return cls(*(round(float(share), 4) for share in shares))


@dataclass(frozen=True, slots=True)
class Counts:
    """For each fold and threshold, the `right` and `wrong` pairs that these settings find."""

    settings: dict[str, Any]
    thresholds: Sequence[float]
    right: Scores
    wrong: Scores
    #: For each fold, the pairs that are labelled as duplicates.
    duplicates: Scores
    features: float

    @classmethod
    def measure(
        cls, settings: dict[str, Any], contents: list[Content], truth: Truth, present: Mask
    ) -> "Counts":
        # One sketch serves every threshold: that of a low one, unless it is a parity sketch.
        typical = 1 if settings.get("sketch_bits") == 1 else 0.5
        resolved = Settings.create(**{"threshold": typical} | settings)
        # Every pair is scored, so no keys are needed.
        signer = Signer(replace(resolved, layout=Layout(1, 1), containment=False))
        signed = signer.sign(contents)
        histogram, duplicates = np.zeros((2, FOLDS, _BINS + 1)), np.zeros(FOLDS)
        served = [each for each in THRESHOLDS if each >= resolved.lowest_threshold]
        thresholds = [settings["threshold"]] if "threshold" in settings else served
        for left, right, duplicate in truth.judged(present):
            duplicates += np.bincount(truth.folds(left[duplicate], right[duplicate]), None, FOLDS)
            scores = signer.score(signed, left, signed, right)
            near = (scores >= thresholds[0]).nonzero()[0]
            bins = (scores[near] * _BINS + 1e-9).astype(np.int64)
            folds = truth.folds(left[near], right[near])
            np.add.at(histogram, (duplicate[near].astype(np.int64), folds, bins), 1)
        layout = resolved.layout if settings.keys() & {"layout", "threshold"} else None
        chances = np.array([_chances(each, layout, resolved.exact) for each in thresholds])
        wrong, right = histogram @ chances.T
        features = signer.record.field(signed, "size")[present].mean()
        return cls(settings, thresholds, right, wrong, duplicates, max(float(features), 1))

    def best(self, folds: Mask = ALL_FOLDS) -> tuple[float, int]:
        """The F1 to expect from these folds' labels, and the place of the threshold that gives it.

        A threshold counts with its neighbors, as one on a lucky spike would not serve other data.
        """
        f1 = _f1(self.right[folds].sum(0), self.wrong[folds].sum(0), self.duplicates[folds].sum())
        smooth = np.convolve(np.pad(f1, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
        # Of equals, the middle one is farthest from a mistake of either kind.
        top = (smooth >= smooth.max() - 1e-3).nonzero()[0]
        return float(smooth.max()), int(top[len(top) // 2])

    def found(self, at: int, folds: Mask = ALL_FOLDS) -> Scores:
        """The arguments of `Accuracy.of`, for one threshold."""
        columns = self.right[:, at], self.wrong[:, at], self.duplicates
        return np.array([column[folds].sum() for column in columns])


@cache
def _chances(threshold: float, layout: Layout | None, exact: bool) -> NDArray[np.float64]:
    """For each bin of scores, the chance that an index with this threshold reports the pair."""
    layout = layout or derive_layout(threshold, exact)
    lowest = int(threshold * _BINS + 1e-9)
    return np.array([layout.probability(at / _BINS) * (at >= lowest) for at in range(_BINS + 1)])


def _f1(right: Any, wrong: Any, duplicates: Any) -> Any:
    return 2 * right / np.maximum(right + wrong + duplicates, 1)
