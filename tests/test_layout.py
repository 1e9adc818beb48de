import itertools
import pickle

import numpy as np
import pytest

from neardup_db.errors import SettingsError
from neardup_db.layout import Layout, derive_layout


@pytest.mark.parametrize(
    ("layout", "keys", "chances"),
    [
        (Layout(14, 6, 2), 15, [0.0000, 0.0045, 0.0258, 0.4151, 0.8786]),
        (Layout(5, 6, 4), 15, [0.0000, 0.0313, 0.0946, 0.5246, 0.8663]),
        (Layout(8, 14, 1), 14, [0.0533, 0.7716, 0.9235, 0.9996, 1.0000]),
        (Layout(4, 3, 2, 8), 24, [0.0864, 0.8851, 0.9739, 1.0000, 1.0000]),
    ],
)
def test_known_layouts(layout, keys, chances):
    assert layout.keys == len(layout.combinations) == keys
    computed = [layout.probability(similarity) for similarity in (0.5, 0.75, 0.8, 0.9, 0.95)]
    assert computed == pytest.approx(chances, abs=6e-5)
    assert (layout.probability(0), layout.probability(1)) == (0, 1)


def test_probability_is_the_chance_that_some_combination_agrees():
    layout, equal = Layout(2, 4, 3, 2), 0.7**2
    chance = sum(
        equal ** sum(outcome) * (1 - equal) ** (8 - sum(outcome))
        for outcome in itertools.product([0, 1], repeat=8)
        if any(all(outcome[place] for place in places) for places in layout.combinations)
    )
    assert layout.probability(0.7) == pytest.approx(chance)


def test_every_key_has_32_bits():
    assert Layout(agree=1).supershingle_bits == 32
    assert Layout(4, 3, 2).supershingle_bits == 16


@pytest.mark.parametrize(("exact", "recall"), [(False, 0.97), (True, 0.999)])
def test_derived_layouts_reach_their_recall(exact, recall):
    for hundredths in range(20, 101):
        layout = derive_layout(hundredths / 100, exact)
        assert layout.probability(hundredths / 100) >= recall
        assert layout.probability(hundredths / 1000) < 0.55
        assert layout.keys <= 250


def test_the_default_is_pairs_in_groups_of_three():
    assert derive_layout(0.8) == Layout(4, 3, 2, 8)


@pytest.mark.parametrize(
    "values",
    [(0, 3, 2), (4, 3, 4), (4, 3, 2, -1), (4.0, 3, 2), (True, 3, 2), (1, 60, 30), (9999, 9, 1)],
)
def test_impossible_layouts_are_refused(values):
    with pytest.raises(SettingsError):
        Layout(*values)


@pytest.mark.parametrize("similarity", [-0.1, 80, float("nan")])
def test_impossible_similarities_are_refused(similarity):
    with pytest.raises(SettingsError, match="between 0 and 1"):
        Layout(4, 3, 2).probability(similarity)


def test_layouts_are_plain_values():
    layout = Layout(np.int64(4), 3, 2)
    assert type(layout.samples) is int
    assert {pickle.loads(pickle.dumps(layout))} == {Layout(4, 3, 2, 1)}
