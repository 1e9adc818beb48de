"""Texts as offsets and UTF-8 data sign as the same texts in a list do, on every kernel."""

import random

import numpy as np
import pytest

from neardup_db.arrays import Ragged
from neardup_db.errors import InputError, LimitError
from neardup_db.settings import Settings
from neardup_db.signing import Signer
from neardup_db.signing.kernel import MAX_LENGTH, available_kernels
from tests.signing.test_kernels import random_text, sign_each

pytestmark = pytest.mark.parametrize("kernel", available_kernels())
each_unit = pytest.mark.parametrize("unit", ["word", "char", "byte"])


def refusal(signer, texts):
    with pytest.raises(InputError) as caught:
        signer.sign(texts)
    return caught.value


@each_unit
@pytest.mark.parametrize("flag", ["exact", "weighted", "containment"])
def test_a_slice_of_an_arrow_array_signs_as_its_strings(kernel, unit, flag):
    pa, rng = pytest.importorskip("pyarrow"), random.Random(unit + flag)
    count = 20 if kernel == "numpy" else 600
    texts = [random_text(rng).encode(errors="ignore").decode() for _ in range(count)]
    texts += ["", "plain ASCII", "\x7f\x80\u07ff\u0800\ud7ff\ue000\uffff\U00010000\U0010ffff"]
    _, offsets, data = pa.array(texts, pa.large_string()).buffers()
    batch = Ragged(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)[2:])
    signer = Signer(Settings.create(unit=unit, **{flag: True}), kernel)
    assert sign_each(signer, batch, workers=3) == sign_each(signer, texts[2:], workers=1)
    assert sign_each(signer, Ragged.of([])) == []
    assert sign_each(signer, Ragged.of([b""])) == sign_each(signer, [""])


@pytest.mark.parametrize("symbols", [False, True])
def test_marks_join_across_the_stretches_that_are_decoded(kernel, symbols):
    heads = ["", "e", "\u2190", "\u2019\u2019", "=", "é " * 1023, "é" * 2047 + "e", "日" * 5000]
    tails = ["\u0301", "\u0338", "\u0301\u0323 x", "\u2019\u0301", " " * 9 + "e\u0301"]
    texts = [f"{'x' * gap}{head}{tail}" for gap in (0, 63) for head in heads for tail in tails]
    signer = Signer(Settings.create(unit="char", symbols=symbols), kernel)
    expected = sign_each(Signer(signer.settings, "numpy"), texts)
    assert sign_each(signer, Ragged.of([text.encode() for text in texts])) == expected
    assert sign_each(signer, texts) == expected


@each_unit
def test_utf8_is_valid_where_python_says_so(kernel, unit):
    rng = random.Random(1)
    edges = bytes.fromhex("41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 ed ef f0 f4 f5 f8 ff")
    signer = Signer(Settings.create(unit=unit), kernel)
    for _ in range(100 if kernel == "numpy" else 3000):
        tail = rng.choices(edges[:8], k=rng.randrange(4))
        row = b"a" * rng.randrange(20) + bytes([rng.choice(edges), *tail])
        # The next row must not complete a character that is cut short.
        batch = Ragged.of([b"fine", row, b"\x80\x80\x80"])
        valid = row.decode(errors="ignore").encode() == row
        error = refusal(signer, batch)
        assert error.position == 1 + valid
        assert "not UTF-8" in str(error)


@pytest.mark.parametrize(
    ("offsets", "position"),
    [([-1, 2], 0), ([0, 5, 3], 1), ([0, 4, 9], 1), ([0, 2**63 - 1], 0), ([0, 1, -(2**63)], 1)],
)
def test_bad_offsets_are_refused(kernel, offsets, position):
    batch = Ragged(np.frombuffer(b"abcdefgh", np.uint8), np.array(offsets))
    error = refusal(Signer(Settings.create(), kernel), batch)
    assert error.position == position
    assert "Offsets" in str(error)


def test_an_overlong_row_is_refused(kernel):
    batch = Ragged(np.zeros(MAX_LENGTH + 2, np.uint8), np.array([0, 1, MAX_LENGTH + 2]))
    error = refusal(Signer(Settings.create(), kernel), batch)
    assert (type(error), error.position) == (LimitError, 1)


def test_an_index_of_features_takes_no_texts(kernel):
    signer = Signer(Settings.create(unit="feature"), kernel)
    assert str(refusal(signer, Ragged.of([b"a"]))) == str(refusal(signer, ["a"]))
