"""The C kernels and the numpy twin give the same bits, on any input and in any process."""

import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import time
from collections import Counter, OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from neardup_db.errors import SettingsError
from neardup_db.layout import Layout
from neardup_db.settings import Settings
from neardup_db.signing import Signer, features, kernel_name
from neardup_db.signing.kernel import available_kernels

NATIVE = [name for name in available_kernels() if name != "numpy"]
ALPHABETS = [
    "abcdefghij XYZ019",
    "ab ",
    "abcdefghijklmnopqrstuvwxyz" * 3 + " ",
    "".join(map(chr, range(128))),
    "".join(map(chr, range(256))),
    "Привет мир İıſẞǅ",
    "日本語のテキスト、ｶﾞｷﾞ゛ＡＢ１。",
    "น้ำดีกำ हिन्दी क़ো ﷺ ㌀",
    "한글 \u1100\u1112\u1161\u1175\u11a8\u11c2가ㄱㅏ",
    "aeoα=< \u0301\u0308\u0323\u0327\u0338\u0344\u0345\u0f73\u00ad\u200d\ufe0f",
    "\ud800\udfff\uffff\U0010ffff🙂𝐀𠀀\U0001d15e\U000e0041",
    "ab <=+_.\t👍🏽🇸🇪\u200d\ufe0f\u20e3\U000e0067\ue000 ذَهَـبَ שָׁלוֹם łøéİı",
]


def random_text(rng):
    alphabets = rng.sample(ALPHABETS, rng.randint(1, 3))
    runs = range(rng.choice([0, 1, 2, 5, 20, 120]))
    return "".join("".join(rng.choices(rng.choice(alphabets), k=rng.randint(1, 70))) for _ in runs)


def random_feature(rng):
    return rng.choice(
        [
            rng.randrange(-50, 50),
            rng.getrandbits(63),
            rng.randbytes(rng.randrange(40)),
            "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randrange(40))),
        ]
    )


def random_content(rng, settings):
    if settings.unit != "feature":
        text = random_text(rng)
        if rng.random() < 0.8:
            return text
        found = sorted(features(text, unit=settings.unit, width=settings.width))
    elif rng.random() < 0.3:
        numbers = np.array([rng.getrandbits(64) for _ in range(rng.randrange(300))], np.uint64)
        return numbers.astype(rng.choice("bBhHiIlLqQ"))[:: rng.choice([1, 2, -1])]
    else:
        found = [random_feature(rng) for _ in range(rng.choice([0, 1, 3, 40, 400]))]
    if settings.weighted and rng.random() < 0.7:
        scale = rng.choice([1, 1, 1e-310, 1e-30, 1e30, 1e304])
        return {each: rng.choice([0, 1, 7, rng.random(), 1e4]) * scale for each in found}
    return rng.choice([set, frozenset, list, tuple] if settings.unit == "feature" else [set])(found)


def random_settings(rng):
    unit = rng.choice(["word", "word", "char", "byte", "feature", "feature"])
    flags = ["weighted", "exact", "containment"]
    if unit in ("word", "char"):
        flags += "symbols", "accents"
    return Settings.create(
        unit=unit,
        width=1 if unit == "feature" else rng.choice([1, 2, 5, 9]),
        layout=rng.choice([None, Layout(1, 1, 1), Layout(7, 5, 3), Layout(9, 131, 1)]),
        sketch_bins=rng.choice([64, 192, 512, 1088]),
        sketch_bits=rng.choice([2, 2, 4, 8]),
        seed=rng.getrandbits(64),
        containment_modulus=rng.choice([1, 3, 4]),
        **{flag: rng.random() < 0.4 for flag in flags},
    )


def sign_each(signer, contents, workers=None):
    signed = signer.sign(contents, workers)
    return [signer.signature(signed, row) for row in range(len(signed))]


def assert_kernels_agree(settings, contents):
    twin = Signer(settings, "numpy")
    expected = sign_each(twin, contents)
    signed = twin.sign(expected)
    i, j = np.indices((len(contents), len(contents))).reshape(2, -1)
    scores = twin.score(signed, i, signed, j)
    assert ((scores >= 0) & (scores <= 1)).all()
    assert scores.tolist() == twin.score(signed, j, signed, i).tolist()
    for name in NATIVE:
        signer = Signer(settings, name)
        assert sign_each(signer, contents) == expected
        if settings.unit in ("word", "char") and isinstance(text := contents[0], str):
            assert np.array_equal(signer.hash_text(text), twin.hash_text(text))
        assert signer.score(signed, i, signed, j).tolist() == scores.tolist()


needs_native = pytest.mark.skipif(not NATIVE, reason="the C kernel is not built")


@needs_native
@pytest.mark.parametrize("seed", range(80))
def test_random_settings_and_documents(seed):
    rng = random.Random(seed)
    settings = random_settings(rng)
    contents = [random_content(rng, settings) for _ in range(6)]
    near = [each[1:] for each in contents if isinstance(each, str | list | np.ndarray)]
    near += [dict(list(each.items())[1:]) for each in contents if isinstance(each, dict)]
    assert_kernels_agree(settings, contents + near)


@needs_native
@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize("options", [{}, {"symbols": True, "accents": False}])
def test_every_code_point(unit, options):
    codes = [*range(0x32400), *range(0xE0000, 0xE1100), 0x10FFFF]
    text = "a".join(map(chr, codes)) if unit == "word" else " ".join(map(chr, codes))
    assert_kernels_agree(Settings.create(unit=unit, width=3, **options), [text])


@needs_native
def test_words_at_every_offset_and_length():
    texts = [
        " " * gap + "x" * size + tail for gap in (0, 31) for size in range(70) for tail in "é\u0301"
    ]
    texts += ["a " * 1000 + "b" * size for size in (47, 48, 49, 5000)]
    texts.append("e" + "\u0301\u0323" * 20_000)
    assert_kernels_agree(Settings.create(), texts)
    assert_kernels_agree(Settings.create(symbols=True), [text.replace("é", "+") for text in texts])


@pytest.mark.parametrize("kernel", available_kernels())
def test_any_container_of_the_same_features_signs_alike(kernel):
    numbers = [5, 0, 1, 100, 5]
    holed = set(range(1000))
    holed -= set(range(1000)) - set(numbers)
    alike = [
        *(kind(numbers) for kind in (list, tuple, set, frozenset, deque)),
        *(np.array(numbers, kind) for kind in ("i1", "u2", "i4", "u8", ">i4", object)),
        holed,
        dict.fromkeys(numbers).keys(),
        list(np.array(numbers)),
        [5, False, True, 100],
    ]
    signer = Signer(Settings.create(unit="feature"), kernel)
    assert len({*sign_each(signer, alike), *(sign_each(signer, [each])[0] for each in alike)}) == 1
    assert (
        len(set(sign_each(signer, [["é", "ab"], np.array(["ab", "é"]), [np.str_("é"), "ab"]]))) == 1
    )

    counts = Counter(numbers)
    weighted = [numbers, np.array(numbers), counts, OrderedDict(counts), {**counts, 9: 0.0}]
    weighted.append({np.int8(number): np.float32(count) for number, count in counts.items()})
    signer = Signer(Settings.create(unit="feature", weighted=True), kernel)
    assert len({sign_each(signer, [each])[0] for each in weighted}) == 1


@pytest.mark.parametrize("kernel", available_kernels())
def test_features_that_python_tells_apart_stay_apart(kernel):
    distinct = [7, "7", b"7", "", b"", "\0", "7\0", -1, 2**64 - 1, 2**64, -(2**63) - 1, 9**9999]
    signer = Signer(Settings.create(unit="feature"), kernel)
    assert signer.sign([distinct]).records.view(signer.record.dtype)["size"] == len(distinct)
    array = np.array([2**64 - 1, 2**63], np.uint64)
    assert sign_each(signer, [array]) == sign_each(signer, [array.tolist()])
    assert_kernels_agree(signer.settings, [distinct])


def big_batch(unit):
    rng = random.Random(3)
    documents = [[f"w{rng.randrange(999)}" for _ in range(rng.randrange(4000))] for _ in range(80)]
    return documents if unit == "feature" else [" ".join(words) for words in documents]


@pytest.mark.parametrize("unit", ["word", "feature"])
def test_any_number_of_workers_and_callers(unit):
    signer, batch = Signer(Settings.create(unit=unit, exact=True)), big_batch(unit)
    expected = [sign_each(signer, [content])[0] for content in batch]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda workers: sign_each(signer, batch, workers), [1, 2, 7, None])
        assert list(results) == [expected] * 4


@pytest.mark.parametrize("kind", [set, list, dict])
def test_a_container_may_change_while_it_is_signed(kind):
    """Under PYTHON_GIL=0, reading it in place would read what the other thread has freed."""
    signer = Signer(Settings.create(unit="feature", weighted=True))
    shared, sizes = kind(), set()

    def change():
        for _ in range(20):
            fill = shared.extend if kind is list else shared.update
            fill({f"name {n}": 1 for n in range(20_000)})
            time.sleep(0.002)
            shared.clear()

    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            sizes.add(signer.record.field(signer.sign([shared]), "size")[0])
        changing.result()
    assert sizes <= {0, 20_000}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_signing_after_a_fork():
    signer, batch = Signer(Settings.create()), big_batch("word")
    expected = sign_each(signer, batch, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(sign_each, (signer, batch, 2)).get(60) == expected
    assert pickle.loads(pickle.dumps(signer)).settings == signer.settings


def test_signing_leaves_no_copy_in_a_string():
    text = "héllo wörld ☃ " * random.randint(50, 51)
    size = sys.getsizeof(text)
    for unit in ("word", "char", "byte"):
        Signer(Settings.create(unit=unit)).sign([text])
    Signer(Settings.create(unit="feature")).sign([[text]])
    assert sys.getsizeof(text) == size


def test_the_environment_chooses_the_kernel(monkeypatch):
    for name in available_kernels():
        monkeypatch.setenv("NEARDUP_DB_KERNEL", name)
        assert kernel_name() == name
    monkeypatch.setenv("NEARDUP_DB_KERNEL", "gpu")
    with pytest.raises(SettingsError, match="'gpu'"):
        kernel_name()


def test_the_twin_takes_over_where_nothing_was_compiled():
    program = (
        "import sys; sys.modules['neardup_db.signing._kernel'] = None\n"
        "from neardup_db.signing import jaccard, kernel_name\n"
        "print(kernel_name(), jaccard('a b c', 'a b d', width=1))"
    )
    variables = os.environ | {"NEARDUP_DB_KERNEL": ""}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables) == b"numpy 0.5\n"
