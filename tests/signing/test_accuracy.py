"""Signatures against exact similarity, on seeded pairs."""

import numpy as np
import pytest

from neardup_db.settings import Settings
from neardup_db.signing import Signer, kernel_name
from tools.bench.candidate_curves import SCHEMES, are_candidates, candidate_rate
from tools.bench.score_error import score_errors

pytestmark = pytest.mark.skipif(kernel_name() == "numpy", reason="too many pairs for the twin")


@pytest.mark.parametrize("name", SCHEMES)
def test_candidates_follow_the_curve(name):
    settings = SCHEMES[name]
    curve = [settings.layout.probability(shared / 1000) for shared in range(1000)]
    for chance in (0.1, 0.5, 0.9):
        shared = int(np.searchsorted(curve, chance))
        assert candidate_rate(settings, 1000, shared, 10_000) == pytest.approx(
            curve[shared], abs=0.03
        )


@pytest.mark.parametrize(("union", "shared"), [(5, 3), (5, 4), (20, 13), (100, 65), (100, 80)])
def test_small_sets_follow_the_curve(union, shared):
    expected = SCHEMES["default"].layout.probability(shared / union)
    assert candidate_rate(SCHEMES["default"], union, shared, 5000) == pytest.approx(
        expected, abs=0.03
    )


@pytest.mark.parametrize("weights", [([1], [0.65]), ([2, 5, 1], [3, 3, 0.5]), ([9] * 40, [6] * 40)])
def test_weighted_candidates_follow_the_curve(weights):
    signer = Signer(Settings.create(unit="feature", weighted=True))
    sides = [
        {100 * pair + place: weight * 1.01**pair for place, weight in enumerate(side)}
        for pair in range(3000)
        for side in weights
    ]
    expected = signer.settings.layout.probability(
        np.min(weights, 0).sum() / np.max(weights, 0).sum()
    )
    assert are_candidates(signer, signer.sign(sides)).mean() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "given", [{}, {"threshold": 0.2}, {"threshold": 0.6}, {"preset": "compact"}, {"sketch_bits": 4}]
)
def test_scores_are_unbiased_and_close(given, weighted):
    settings = Settings.create(unit="feature", weighted=weighted, **given)
    for size in (20, 400 if weighted else 4000):
        errors = score_errors(settings, size, settings.threshold, nested=False, count=300)
        assert abs(errors.mean()) < 0.01
        assert np.sqrt(np.mean(errors**2)) < 0.03


def test_the_bound_from_sizes_costs_little_bias():
    errors = score_errors(SCHEMES["default"], 4000, 0.8, nested=True, count=3000)
    assert errors.max() <= 0
    assert errors.mean() > -0.01


@pytest.mark.parametrize("unit", ["word", "char", "byte"])
def test_shingles_of_few_symbols_are_well_mixed(unit):
    """Text from two tokens is the hardest case for a rolling hash."""
    random, errors = np.random.default_rng(0), []
    separator = " " if unit == "word" else ""
    for seed in range(150):
        tokens = random.choice(["a", "b"], 3000).tolist()
        texts = separator.join(tokens[:2700]), separator.join(tokens[300:])
        scores = []
        for exact in (False, True):
            signer = Signer(Settings.create(unit=unit, width=16, seed=seed, exact=exact))
            signed = signer.sign(texts)
            scores.append(signer.score(signed, np.array([0]), signed, np.array([1]))[0])
        errors.append(scores[0] - scores[1])
    assert abs(np.mean(errors)) < 0.01
    assert np.std(errors) < 0.03
