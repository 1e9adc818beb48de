import json
from dataclasses import dataclass

import msgpack
import numpy as np
import pytest

from neardup_db.errors import SettingsError
from neardup_db.layout import Layout
from neardup_db.settings import _CHECKS, PRESETS, Settings, _flag


def test_defaults():
    assert Settings.create(threshold=None).to_dict() == {
        "threshold": 0.8,
        "unit": "word",
        "width": 5,
        "weighted": False,
        "layout": {"samples": 4, "supershingles": 3, "agree": 2, "groups": 8},
        "preset": None,
        "sketch_bins": 512,
        "sketch_bits": 2,
        "seed": 0,
        "exact": False,
        "containment": False,
        "containment_modulus": 4,
        "html": "main",
        "html_rules": 2,
        "supershingle_bits": 16,
        "signature_version": 1,
    }


def test_presets():
    altavista, bing, fineweb, compact, *_ = (Settings.create(preset=name) for name in PRESETS)
    assert (altavista.layout, altavista.width, altavista.html) == (Layout(14, 6, 2), 6, "links")
    assert (bing.layout, fineweb.layout) == (Layout(5, 6, 4), Layout(8, 14, 1))
    assert (compact.threshold, compact.sketch_bins, compact.sketch_bits) == (0.95, 128, 2)
    for settings in (altavista, bing, fineweb, compact):
        assert settings.layout.probability(settings.threshold) > 0.85


def test_given_settings_override_the_preset():
    settings = Settings.create(preset="altavista", width=3, threshold=0.9)
    assert (settings.width, settings.threshold, settings.layout) == (3, 0.9, Layout(14, 6, 2))


def test_a_very_low_threshold_needs_a_layout():
    with pytest.raises(SettingsError, match="give a layout"):
        Settings.create(threshold=0.1)
    assert Settings.create(threshold=0.1, layout=Layout(1, 40, 1)).sketch_bins == 1024


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"preset": "altavista", "unit": "feature"},
        {"preset": "code", "symbols": False, "html_rules": 1},
        {"preset": "noisy", "accents": True, "ignore": ["b", "a"], "min_features": 9},
        {"threshold": np.float32(0.5), "seed": 2**64 - 1, "exact": np.True_, "width": np.int8(3)},
    ],
)
def test_stored_settings_come_back_equal(given):
    settings = Settings.create(**given)
    assert Settings.from_dict(json.loads(json.dumps(settings.to_dict()))) == settings
    assert Settings.from_dict(msgpack.unpackb(msgpack.packb(settings.to_dict()))) == settings
    assert Settings.from_header(json.loads(json.dumps(settings.to_header()))) == settings
    settings.require(**given)


def test_the_order_and_repeats_of_ignored_texts_do_not_matter():
    assert Settings.create(ignore=iter(["b", "a", "", "b"])).ignore == ("a", "b")
    assert Settings.create(ignore="one text").ignore == ("one text",)
    assert Settings.create(ignore=[]) == Settings.create()


def test_stored_settings_are_never_derived_or_guessed():
    stored = Settings.create().to_dict()
    assert Settings.from_dict(stored | {"threshold": 0.5}).layout == Layout(4, 3, 2, 8)
    for newer in ({"signature_version": 2}, {"stemming": True}):
        with pytest.raises(SettingsError, match="newer"):
            Settings.from_dict(stored | newer)
    del stored["width"]
    with pytest.raises(SettingsError, match="lack width"):
        Settings.from_dict(stored)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "threshold": [0, 80, -1, float("nan"), "0.8", True],
        "unit": ["words", 3],
        "width": [0, 2.5, 257, "5", np.array([5, 6])],
        "weighted": ["no", 1],
        "layout": [(4, 3, 2), {"bands": 3}],
        "preset": ["google"],
        "sketch_bins": [0, 100, 2**20],
        "sketch_bits": [True, 3, "2"],
        "seed": [-1, 2**64],
        "containment_modulus": [0],
        "html": ["all"],
        "symbols": [1],
        "accents": ["no"],
        "ignore": [3, [b"bytes"], ["\ud800"], ["x" * 4_000_001]],
        "html_rules": [0, 3, "2"],
        "min_features": [0, 1.5],
    }.items(),
)
def test_bad_values_are_named(name, values):
    for value in values:
        with pytest.raises(SettingsError, match=name):
            Settings.create(**{name: value})


def test_features_have_no_width():
    with pytest.raises(SettingsError, match="width does not apply"):
        Settings.create(unit="feature", width=3)


def test_settings_for_text_are_refused_where_there_is_none_unless_a_preset_brings_them():
    for unit, given in [("byte", {"symbols": True}), ("feature", {"ignore": ["a"]})]:
        with pytest.raises(SettingsError, match=f"does not apply to unit='{unit}'"):
            Settings.create(unit=unit, **given)
    assert Settings.create(unit="byte", preset="noisy").accents


def test_misspelt_and_conflicting_settings_are_named():
    for check in (Settings.create, Settings.create().require):
        with pytest.raises(SettingsError, match=r"'treshold'.*Did you mean 'threshold'"):
            check(treshold=0.8)
    with pytest.raises(SettingsError, match="width=5, not 3"):
        Settings.create().require(threshold=0.8, width=3)


def test_the_first_difference_is_named_and_a_preset_is_none():
    default = Settings.create()
    assert default.difference(Settings.create(preset="fineweb", layout=default.layout)) is None
    assert default.difference(Settings.create(seed=1, exact=True, layout=default.layout)) == "seed"


def test_a_later_setting_changes_nothing_that_is_stored_until_it_is_used(monkeypatch):
    @dataclass(frozen=True, slots=True)
    class Later(Settings):
        stemming: bool = False

    released = Settings.create().to_dict()
    monkeypatch.setitem(_CHECKS, "stemming", _flag)
    assert Later.from_dict(released) == Later.create()
    assert Later.create().to_dict() == released
    used = Later.create(stemming=True)
    assert Later.from_dict(used.to_dict()) == used
    assert used.signing_values() == Settings.create().signing_values() | {"stemming": True}
    monkeypatch.undo()
    with pytest.raises(SettingsError, match="needs a newer"):
        Settings.from_dict(used.to_dict())
