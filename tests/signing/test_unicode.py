"""The pinned tables against Python's own, on characters that both versions know."""

import random
import sys
import unicodedata

import pytest

from neardup_db.signing import features, jaccard
from neardup_db.signing.unicode import table_bytes, tokenizer
from tools.generate import unicode_tables as generator

PINNED_RANGE = unicodedata.unidata_version in ("14.0.0", "15.0.0", "15.1.0")
# Later versions only add characters, and those of Unicode 3.2 are known to every Python.
DATABASE = unicodedata if PINNED_RANGE else unicodedata.ucd_3_2_0
KNOWN = [
    character
    for character in map(chr, range(0x32000))
    if DATABASE.category(character) != "Cn" and character not in generator.IGNORABLE
]


def caseless(text):
    """Compatibility caseless matching, as section 3.13 of the Unicode standard defines it."""
    folded = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", folded).casefold())


def test_every_character_is_normalized_as_python_does():
    assert tokenizer().normalize(" ".join(KNOWN)) == " ".join(map(caseless, KNOWN))


def test_sequences_are_normalized_as_python_does():
    rng = random.Random(1)
    marks = [character for character in KNOWN if unicodedata.combining(character)]
    composed = [character for character in KNOWN if unicodedata.decomposition(character)]
    parts = sorted(set(unicodedata.normalize("NFD", "".join(composed) + "각힣")))
    pools = marks, composed, parts, "aeoAEOαΑωっかｶﾞ가\u0301\u0308\u0323\u0345\u1100\u1161\u11a8"
    for _ in range(4000):
        text = "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 6)))
        assert tokenizer().normalize(text) == caseless(text), ascii(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's 3.14, snake_case!", "it s 3 14 snake case"),
        ("Straße ΟΔΟΣ ﬁn ①", "strasse οδοσ fin 1"),
        ("soft\u00adhyphen zero\u200dwidth \ufeffbom", "softhyphen zerowidth bom"),
        ("Linux内核v2はﾃﾞｽ", "linux 内 核 v2 は デ ス"),
        ("น้ำดี", "น้ํ า ดี"),
        ("한국어 हिन्दी", "한국어 हिन्दी"),
        ("a\0b\ud800c \u0301d ≠ 🙂\ufe0f", "a b c d"),
        ("\U0001e030", "а"),  # Python 3.11 does not know this letter.
    ],
)
def test_words(text, words):
    assert tokenizer().words(text) == words.split()
    assert jaccard(text, {words}, width=99) == 1


def test_characters_keep_one_space_between_words():
    assert features(" Red,  car! 日本語e\u0301. ", unit="char", width=99) == {"red car 日本語é"}


@pytest.mark.skipif(
    unicodedata.unidata_version != generator.VERSION,
    reason=f"Python {sys.version_info.minor} has another Unicode version than the tables",
)
@pytest.mark.parametrize(("symbols", "accents"), [(False, True), (True, False)])
def test_the_tables_are_what_the_generator_writes(symbols, accents):
    assert table_bytes(symbols, accents) == generator.build(symbols, accents)
