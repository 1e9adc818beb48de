from itertools import combinations

import numpy as np
import pytest

from neardup_db import Index, InputError, SettingsError, plan
from neardup_db.jobs.plan import trials
from tests.texts import edited, exact_jaccard, text


@pytest.mark.parametrize(
    "settings, features",
    [
        ({}, 200),
        ({"preset": "compact"}, 200),
        ({"threshold": 0.3}, 200),
        ({"exact": True}, 200),
        ({"exact": True}, 700),
        ({"exact": True, "weighted": True}, 50),
        ({"containment": True}, 300),
        ({"sketch_bins": 2048, "sketch_bits": 8}, 20),
    ],
    ids=str,
)
def test_the_disk_estimate_is_near_a_real_index(tmp_path, settings, features):
    count, chance = 6000, np.random.default_rng(1)
    lengths = np.ceil(chance.exponential(features, count)).astype(int)
    sets, features = (chance.integers(1 << 62, size=n) for n in lengths), lengths.mean()
    with Index(tmp_path / "i", unit="feature", **settings) as index:
        index.add_many((f"{n:010}", row) for n, row in enumerate(sets))
        index.compact()
        real = index.stats().bytes
    estimate = plan(count, features=features, unit="feature", **settings).bytes
    assert estimate == pytest.approx(real, rel=0.06)


@pytest.mark.parametrize(
    "settings, features",
    [
        ({}, 100),
        ({}, 1000),
        ({"threshold": 0.4}, 500),
        ({"preset": "compact"}, 500),
        ({"preset": "fineweb", "exact": True}, 300),
        ({"weighted": True}, 300),
    ],
    ids=str,
)
def test_the_end_to_end_curve_follows_a_real_index(tmp_path, settings, features):
    expected = plan(features=features, unit="feature", **settings)
    trials, threshold = 1000, expected.settings.threshold
    sets = np.random.default_rng(2).integers(1 << 62, size=(trials, 2 * features))
    with Index(tmp_path / "i", unit="feature", **settings) as index:
        index.add_many(enumerate(sets[:, :features]))
        for step in (-0.05, -0.02, 0.02, 0.04):
            own = round(features * (1 - threshold - step) / (1 + threshold + step))
            similarity = (features - own) / (features + own)
            found = np.mean(list(map(bool, index.query_many(sets[:, own : own + features]))))
            assert found == pytest.approx(expected.reported(similarity), abs=0.05)


def test_only_identical_documents_reach_1():
    planned = plan(threshold=1)
    assert (planned.reported(0.9999), planned.reported(1)) == (0, 1)
    assert planned.candidate(0.9999) > 0.9


def test_trials_agree_with_brute_force_and_a_real_dedupe(tmp_path):
    families = [
        [text(n, 200), *(edited(text(n, 200), 1 + (n + k) % 8, 9 * n + k) for k in range(3))]
        for n in range(30)
    ]
    texts = [member for family in families for member in family]
    scores = {
        (4 * n + i, 4 * n + j): exact_jaccard(family[i], family[j])
        for n, family in enumerate(families)
        for i, j in combinations(range(4), 2)
    }
    sample = [(f"{n:04}", each) for n, each in enumerate([*texts, texts[0], texts[4], ""])]
    planned = plan(sample=iter(sample))
    assert (planned.sampled, planned.features, planned.id_bytes) == (122, 196, 4)
    assert [trial.threshold for trial in planned.trials] == [0.6, 0.7, 0.8, 0.9]
    for trial in planned.trials:
        true = {pair for pair, score in scores.items() if score >= trial.threshold}
        with Index(tmp_path / f"{trial.threshold}", threshold=trial.threshold) as index:
            index.add_many(enumerate(texts))
            found = {(pair.a, pair.b) for pair in index.pairs()}
            index.delete_many(range(len(texts)))
            statuses = [index.add_if_new(*document).status for document in sample]
        assert trial.pairs == len(true)
        assert trial.recall == len(true & found) / len(true)
        assert trial.precision == len(true & found) / len(found)
        assert trial.removed == statuses.count("duplicate") / 122


def test_a_sample_is_bounded(monkeypatch):
    def endless():
        for n in range(10**9):
            yield n, edited(text(1), 1, n)

    monkeypatch.setattr(trials, "MAX_PAIRS", 400)
    planned = plan(sample=endless(), sample_size=100, thresholds=[0.7])
    assert (planned.sampled, planned.trials[0].pairs) == (25, 300)


def test_a_sample_with_no_pairs_claims_no_recall():
    (trial,) = plan(sample=[(1, text(1)), (2, text(2))], thresholds=[0.5]).trials
    assert (trial.pairs, trial.recall, trial.precision, trial.removed) == (0, None, None, 0)


@pytest.mark.parametrize(
    "given, error, message",
    [
        ({"documents": 0}, SettingsError, "documents"),
        ({"features": float("nan")}, SettingsError, "features"),
        ({"thresholds": [0.5]}, SettingsError, "sample"),
        ({"treshold": 0.5}, SettingsError, "Did you mean"),
        ({"sample": [(1, "")]}, InputError, "no document"),
        ({"sample": [("x", 5)]}, InputError, "Document 'x'"),
        ({"sample": ["a text"]}, InputError, "pair"),
    ],
)
def test_mistakes_are_named(given, error, message):
    with pytest.raises(error, match=message):
        plan(**given)


def test_the_picture(tmp_path):
    plan(threshold=0.7).plot(tmp_path / "p.svg")
    drawn = (tmp_path / "p.svg").read_text()
    assert all(label in drawn for label in ("a candidate", "is reported", "threshold 0.7"))
    with pytest.raises(SettingsError, match=r"\.png"):
        plan().plot(tmp_path / "p")
