"""Signatures are stored for good. If one of these fails, existing indexes no longer match."""

import hashlib

import pytest

from neardup_db.layout import Layout
from neardup_db.settings import Settings
from neardup_db.signing import Signature, Signer
from neardup_db.signing.kernel import available_kernels
from neardup_db.signing.unicode import table_bytes

TEXTS = [
    "",
    "Red car!",
    "To be, or not to be, that is the question: to be, or not to be",
    "Straße ΟΔΟΣ e\u0301\u0323 ﬁn ᾳ\u0301 日本語ｶﾞ น้ำ \u1112\u1161\u11ab \U0001e030 a\0b\ud800 🙂",
    " ".join(f"w{n * n % 4999}{'x' * (n % 23)}" for n in range(5000)),
]
SIGNS = [*TEXTS, "if (a_1>=b) ≠ 👍🏽❤\ufe0f \U0001fae9 € İı Łódź ذَهَـبَ שָׁלוֹם हिन्दी"]
IGNORED = ["Red car!\nthat is the question: to be", TEXTS[4][:9000]]
SETS = [[], [0], ["é", b"b", -3, 2**63, 2**70, "x" * 99], range(3000)]
WEIGHTS = [{"a": 1}, {"a": 0.1, 2: 7e-320}, {1: 1e308, 2: 1.5e308}, {n: n / 7 for n in range(900)}]
FIXED = {"layout": Layout(4, 3, 2, 8), "sketch_bins": 512}
STORED = {"exact": True, "containment": True}
CASES = {
    "word": ({}, TEXTS, "5ea70a29cef06ab8"),
    "char": ({"unit": "char", "width": 3}, TEXTS, "7a177c2babf2ebc7"),
    "byte": ({"unit": "byte", "sketch_bits": 4, "sketch_bins": 128}, TEXTS, "e9cd7cda8f02e2b0"),
    "banded": ({"layout": Layout(5, 120, 1), "seed": 2**64 - 1}, TEXTS, "6de9ce6cd227cd01"),
    "stored": ({**STORED, "sketch_bits": 8, "sketch_bins": 1024}, TEXTS, "6c0d188e7e3e0490"),
    "counts": ({"weighted": True}, TEXTS, "8f5c3e3f9d4f7aa7"),
    "feature": ({"unit": "feature"}, SETS, "754006234dba0dff"),
    "weights": ({**STORED, "unit": "feature", "weighted": True}, WEIGHTS, "ef09614be6671a09"),
    "symbols": ({"symbols": True}, SIGNS, "642f337da3c3d650"),
    "unaccented": ({"accents": False}, SIGNS, "79317ca4a1d6cf0d"),
    "both": ({"symbols": True, "accents": False, "unit": "char"}, SIGNS, "06b68f0de0c72172"),
    "ignore": ({**STORED, "ignore": IGNORED}, SIGNS, "bfb3ab60975ceb5a"),
    "parity": ({"sketch_bits": 1}, TEXTS, "31e11d48e4b4cda9"),
    "thinned parity": ({"unit": "feature", "sketch_bits": 1}, SETS, "54706348343772ac"),
    "ignored counts": (
        {"ignore": IGNORED, "unit": "byte", "weighted": True},
        SIGNS,
        "4271e86a1a76e89d",
    ),
}


def checksum(given, contents, kernel):
    signer = Signer(Settings.create(**FIXED | given), kernel)
    signed = signer.sign(contents)
    data = b"".join(signer.signature(signed, row).to_bytes() for row in range(len(signed)))
    return hashlib.sha256(data).hexdigest()[:16]


@pytest.mark.parametrize("kernel", available_kernels())
@pytest.mark.parametrize("name", CASES)
def test_signatures_never_change(name, kernel):
    given, contents, expected = CASES[name]
    assert checksum(given, contents, kernel) == expected


def test_a_serialized_signature_is_still_read():
    signer = Signer(Settings.create(layout=Layout(2, 2, 1), sketch_bins=64))
    data = bytes.fromhex(
        "4e445331e509c9e2857a4b342400000000000000000000000000000000000000c688b4410403"
        "d65e0000803f3f39b1e74acc774600000000000010000000000000001000f327de5c08b7fcd2"
    )
    assert Signature.from_bytes(data) == signer.signature(signer.sign(["Red car!"]), 0)


@pytest.mark.parametrize(
    ("symbols", "accents", "expected"),
    [
        (False, True, "36c17a2cf724b52b"),
        (False, False, "91755d2e9793a230"),
        (True, True, "f0f1d5d9e1e1869f"),
        (True, False, "08dcc7ab3f1f74ca"),
    ],
)
def test_the_unicode_tables_never_change(symbols, accents, expected):
    assert hashlib.sha256(table_bytes(symbols, accents)).hexdigest()[:16] == expected
