"""`symbols` tells apart what differs in its signs, and `accents=False` joins spellings."""

import unicodedata
from itertools import combinations

import pytest

from neardup_db.arrays import Ragged
from neardup_db.settings import Settings
from neardup_db.signing import Signer, features, jaccard
from neardup_db.signing.kernel import available_kernels
from neardup_db.signing.unicode import tokenizer


def flag(region):
    return "🏴" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f"


DISTINCT_BY_SYMBOLS = [
    [f"What is 12 {sign} 7?" for sign in "+-*/×÷^%"],
    [f"How do I read a file in {name}?" for name in ("C++", "C#", "C")],
    [f"return a {sign} b" for sign in ("<", ">=", ">", "==", "=", "!=", "≠", "∈", "∉", "_")],
    ["Balance: -250.00 $", "Balance: 250.00 $", "Balance: 250.00 €", "Balance: 250,00 €"],
    [
        f"Service today {each}"
        for each in ("👍", "👎", "👍🏽", "👍🏿", "👩\u200d🚀", "👩\u200d🔬", "")
    ],
    ["🇸🇪", "🇪🇸", flag("gbsct"), flag("gbwls"), "🏴", "#\ufe0f\u20e3", "*\ufe0f\u20e3", "#"],
    ["🔥🔥🔥", "😀", "+++", "\U0001fae9", "\U0001faea", "\uf8ff"],  # Two are newer than the tables.
    ["你好。", "你好？"],
]
SAME_WITH_SYMBOLS = [
    ["a<b", "a < b", " A\t<\nb ", "ａ＜ｂ"],
    ["f(x,y){return-1;}", "f ( x , y ) {\r\n  return - 1 ;\r\n}"],
    ["I ❤ it", "I❤\ufe0fit"],
    ["a ≠ b", "a=\u0338b"],
    ["wait…", "wait..."],
]
SAME_WITHOUT_ACCENTS = [
    ["ذهب الولد إلى المدرسة", "ذَهَبَ الوَلَدُ إِلَى المَدْرَسَةِ", "ذهب الولد الى المـــدرسة"],
    ["بسم الله الرحمن", "بِسْمِ ٱللَّهِ ٱلرَّحْمَٰنِ"],
    ["בראשית ברא אלהים", "בְּרֵאשִׁ֖ית בָּרָ֣א אֱלֹהִ֑ים"],
    ["istanbul ılık kıyı çok", "İSTANBUL ILIK KIYI ÇOK", "Istanbul ilik kiyi cok"],
    ["Crème brûlée", "creme brulee", "CRE\u0300ME BRU\u0302LE\u0301E"],
    ["Łódź København Đà Nẵng", "Lodz Kobenhavn Da Nang"],
    ["Ἐν ἀρχῇ ἦν", "Εν αρχή ην", "ΕΝ ΑΡΧΗ ΗΝ"],
    ["ещё за\u0301мок", "еще замок"],
]
DISTINCT_WITHOUT_ACCENTS = [
    ["कल", "काल", "किल", "कुल", "क्ल"],
    ["ज़रा", "जरा"],
    ["கல", "கல்", "கால்"],
    ["ปา", "ป่า", "ป้า", "ปี", "ปู"],
    ["はは", "ばば", "ぱぱ"],
    ["한", "하"],
]


@pytest.fixture(params=available_kernels())
def signatures(request):
    """The signatures of texts, which must be the same from str, UTF-8 and `features`."""

    def sign(texts, **given):
        signer = Signer(Settings.create(**given), request.param)
        records = signer.sign(texts).records.tolist()
        assert signer.sign(Ragged.of([text.encode() for text in texts])).records.tolist() == records
        assert signer.sign([features(text, **given) for text in texts]).records.tolist() == records
        assert all(map(any, records))
        return set(map(bytes, records))

    return sign


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("accents", [True, False])
def test_symbols_count_and_the_space_around_them_does_not(signatures, unit, accents):
    for texts in DISTINCT_BY_SYMBOLS:
        assert len(signatures(texts, unit=unit, symbols=True, accents=accents)) == len(texts), texts
    for texts in SAME_WITH_SYMBOLS:
        assert len(signatures(texts, unit=unit, symbols=True, accents=accents)) == 1, texts


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("symbols", [False, True])
def test_accents_go_and_signs_that_spell_stay(signatures, unit, symbols):
    for texts in SAME_WITHOUT_ACCENTS:
        assert len(signatures(texts, unit=unit, symbols=symbols, accents=False)) == 1, texts
        assert len(signatures(texts, unit=unit, symbols=symbols)) > 1, texts
    for texts in DISTINCT_WITHOUT_ACCENTS:
        assert len(signatures(texts, unit=unit, symbols=symbols, accents=False)) == len(texts)


def test_tokens_with_symbols():
    assert features("x_1>=-y 👍🏽", symbols=True, width=99) == {"x _ 1 > = - y 👍 🏽"}
    assert features("if not a < b :", symbols=True, unit="char", width=99) == {"if not a<b:"}
    for a, b in combinations(DISTINCT_BY_SYMBOLS[0], 2):
        assert (jaccard(a, b), jaccard(a, b, symbols=True)) == (1, 0)


def test_every_symbol_that_python_knows_is_a_token():
    signs = [
        character
        for character in map(chr, range(0x20000))
        if unicodedata.category(character)[0] in "PS"
        and unicodedata.normalize("NFKC", character) == character
    ]
    assert tokenizer(symbols=True).words("a".join(signs))[::2] == signs


def test_latin_greek_and_cyrillic_lose_what_python_calls_marks():
    letters = [
        character
        for character in map(chr, [*range(0xC0, 0x500), *range(0x1E00, 0x2000)])
        if character.isalpha() and unicodedata.normalize("NFD", character) != character
    ]
    bases = [unicodedata.normalize("NFD", letter)[0] for letter in letters]
    words = tokenizer(accents=False).words
    assert words(" ".join(letters)) == words(" ".join(bases))
