"""`jaccard` and `features`, against worked values and Python's own sets."""

import random
import unicodedata
from collections import Counter

import pytest

from neardup_db.errors import InputError, SettingsError
from neardup_db.settings import Settings
from neardup_db.signing import Signer, features, jaccard
from neardup_db.signing.html import Html


def test_worked_values():
    assert [jaccard("baca", "vaca", unit="char", width=w) for w in (1, 2, 3)] == [
        1 / 2,
        1 / 2,
        1 / 3,
    ]
    which, that = "The dog which chased the cat", "The dog that chased the cat"
    assert jaccard(which, that, unit="char", width=3) == 17 / 29
    shingles = features("to be or not to be, that is the question", width=4)
    assert len(shingles) == 7
    assert "to be that is" in shingles


def test_a_text_shorter_than_a_shingle_is_one_shingle():
    assert features("Red car!") == {"red car"}
    assert jaccard("red car", "blue boat") == jaccard("red car", "car red") == 0
    assert jaccard("Red car!", "red car") == 1


@pytest.mark.parametrize("text", ["", " \n\t", "?!… —", "\0", "\u0301"])
@pytest.mark.parametrize("unit", ["word", "char"])
def test_texts_without_features_resemble_nothing(text, unit):
    assert features(text, unit=unit) == set()
    assert jaccard(text, text, unit=unit) == jaccard(text, "word", unit=unit) == 0


@pytest.mark.parametrize("unit", ["word", "char"])
def test_forms_of_one_text_are_equal(unit):
    text = "Việt café ΟΔΟΣ がぎ 한국어 wide 42"
    wide = text.replace("wide 42", "ｗｉｄｅ\u3000４２")
    for form in (unicodedata.normalize("NFD", text), wide, text.lower(), text.encode("utf-8-sig")):
        assert jaccard(text, form, unit=unit) == 1


def test_scripts_without_spaces_are_cut_at_each_character():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 104)))
    assert jaccard(text, text[:50] + "の" + text[51:]) == 95 / 105


def test_bytes_are_taken_as_they_are():
    assert features(b"\0Aa\xff", unit="byte", width=3) == {b"\0Aa", b"Aa\xff"}
    assert jaccard("é!", bytearray("é!".encode()), unit="byte") == 1
    assert jaccard(b"\0", b"\0\0", unit="byte") == 0


def test_pages_contribute_their_text():
    pytest.importorskip("selectolax")
    assert features(Html("<p>Red <b>car</b><script>no()</script>"), html="visible") == {"red car"}
    assert jaccard(Html("<p>Red <b>car</b>"), "red car") == 1


@pytest.mark.parametrize("unit", ["word", "char", "byte"])
@pytest.mark.parametrize("weighted", [False, True])
def test_against_counters(unit, weighted):
    rng = random.Random(5)
    settings = {"unit": unit, "width": 3, "weighted": weighted}
    signer = Signer(Settings.create(**settings))
    for _ in range(20):
        texts = [" ".join(rng.choices(["a", "bé", "cc", "d4"], k=rng.randint(3, 99))) for _ in "ab"]
        counts = []
        for text in texts:
            tokens = {"word": text.split(), "char": text, "byte": text.encode()}[unit]
            shingles = [tokens[i : i + 3] for i in range(len(tokens) - 2)]
            shingles = list(map(" ".join, shingles)) if unit == "word" else shingles
            counts.append(Counter(shingles if weighted else set(shingles)))
            found = features(text, **settings)
            assert found == (counts[-1] if weighted else set(shingles))
            assert signer.sign([found]).records.tobytes() == signer.sign([text]).records.tobytes()
        a, b = counts
        assert jaccard(*texts, **settings) == (a & b).total() / (a | b).total()


def test_users_can_weight_the_features_of_a_text():
    text = "the cat sat"
    own = {shingle: 0.5 if shingle == "the" else 2 for shingle in features(text, width=1)}
    assert jaccard(own, text, width=1, weighted=True) == 2.5 / 5


@pytest.mark.parametrize("scale", [5e-324, 2.0**-200, 1, 2.0**200, 2.0**1021])
def test_weights_of_any_size(scale):
    a, b = {"x": 4 * scale, "y": 4 * scale}, {"x": 4 * scale, "y": 2 * scale, "z": 2 * scale}
    assert jaccard(a, b, unit="feature", weighted=True) == 0.6


def test_only_equal_weights_score_one():
    assert 0.99 < jaccard({1: 1, 2: 1e-30}, {1: 1}, unit="feature", weighted=True) < 1
    assert features({1: 2, 2: 0}, unit="feature", weighted=True) == {1: 2.0}


def test_misuse_is_explained():
    signer = Signer(Settings.create())
    signature = signer.signature(signer.sign(["red car"]), 0)
    with pytest.raises(InputError, match="exact=True"):
        jaccard(signature, "red car")
    with pytest.raises(InputError, match="pass the document"):
        features(signature)
    with pytest.raises(SettingsError, match="'widht'"):
        jaccard("a", "b", widht=2)
