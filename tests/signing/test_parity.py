"""The parity sketch: its scores against exact ones, its error model, and its kernels."""

import numpy as np
import pytest

from neardup_db.layout import Layout
from neardup_db.settings import Settings
from neardup_db.signing import Signer, kernel_name
from neardup_db.signing.error import chance_to_pass
from neardup_db.signing.kernel import available_kernels
from tools.bench.score_error import score_errors

PRECISE = Settings.create(unit="feature", preset="precise")
HALVED = Settings.create(unit="feature", sketch_bits=1, sketch_bins=512)
many_pairs = pytest.mark.skipif(kernel_name() == "numpy", reason="too many pairs for the twin")


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def all_scores(signer, sets):
    signed, (i, j) = signer.sign(sets), np.triu_indices(len(sets), 1)
    return signer.score(signed, i, signed, j)


@many_pairs
@pytest.mark.parametrize("size", [200, 1500, 4700])
def test_it_has_far_less_error_in_the_same_bytes_and_knows_how_much(size):
    default = Settings.create(unit="feature")
    assert Signer(PRECISE).record.size == Signer(default).record.size
    for similarity in (0.8, 0.9):
        errors = score_errors(PRECISE, size, similarity, nested=False, count=400)
        assert abs(errors.mean()) < 0.003
        assert rms(errors) < 0.7 * rms(score_errors(default, size, similarity, False, 400))
        expected = Signer(PRECISE).error(similarity, size * (1 + similarity) / 2)
        assert rms(errors) == pytest.approx(expected, rel=0.2)


@many_pairs
@pytest.mark.parametrize("settings", [PRECISE, HALVED], ids=["1024", "512"])
def test_a_set_within_another_does_not_saturate_it_at_the_threshold(settings):
    for size in (1200, 2300, 2600, 4300, 5200):
        assert score_errors(settings, size, 0.8, nested=True, count=150).min() > -0.15


@many_pairs
def test_the_chance_to_pass_holds_down_to_saturation():
    for similarity in (0.3, 0.6, 0.78, 0.81):
        passed = score_errors(PRECISE, 5000, similarity, False, 400) + similarity >= 0.8
        expected = chance_to_pass(PRECISE, similarity, 5000 * (1 + similarity) / 2)
        assert passed.mean() == pytest.approx(expected, abs=0.06 if similarity > 0.7 else 1e-9)


@many_pairs
@pytest.mark.parametrize("bins", [64, 128, 512, 1024])
def test_saturation_never_makes_unrelated_sets_alike(bins):
    signer = Signer(Settings.create(unit="feature", sketch_bits=1, sketch_bins=bins, threshold=1))
    sizes = np.random.default_rng(0).integers(2 * bins, 4 * bins, 1000)
    sets = [np.arange(size) + (at << 32) for at, size in enumerate(sizes)]
    assert all_scores(signer, sets).max() == 0


def test_a_short_text_mostly_gets_its_exact_score():
    assert (score_errors(PRECISE, 20, 0.8, nested=False, count=100) == 0).mean() > 0.95


@pytest.mark.parametrize("bins", [64, 192, 1024])
@pytest.mark.parametrize("layout", [Layout(4, 3, 2, 8), Layout(2, 5, 1)], ids=["16", "32"])
def test_every_kernel_gives_the_same_bits_at_every_rate(bins, layout):
    settings = Settings.create(
        unit="feature", sketch_bits=1, sketch_bins=bins, threshold=1, layout=layout
    )
    sizes = [0, 1, 2, *(round(bins * 1.09**step) + step % 2 for step in range(-8, 30))]
    sets = [np.arange(at % 3 * size // 20, size) for at, size in enumerate(sizes)]
    signers = [Signer(settings, kernel) for kernel in available_kernels()]
    records = [signer.sign(sets).records.tobytes() for signer in signers]
    scores = [all_scores(signer, sets).tolist() for signer in signers]
    assert records.count(records[0]) == scores.count(scores[0]) == len(signers)
    assert 0.8 < max(scores[0]) < 1
