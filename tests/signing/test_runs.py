"""The search for shared runs of words, on every kernel, against a search by brute force."""

import pickle
import random

import numpy as np
import pytest

from neardup_db import InputError
from neardup_db.arrays import Ragged
from neardup_db.settings import Settings
from neardup_db.signing.kernel import available_kernels
from neardup_db.signing.runs import Cutter, RunFinder
from neardup_db.signing.unicode import tokenizer

PIECES = ["a", "A", "ab", "b", "é", "e\u0301", "ß", "ss", "日", "本", "w" * 20, "+", "น้ำ", "ﬁ"]


def made_text(chance, most):
    pieces = chance.choices(PIECES[: chance.choice([3, 14])], k=chance.randrange(most))
    return "".join(piece + chance.choice([" ", " ", ", ", "\n\0", ""]) for piece in pieces)


def holds(words, run):
    return any(words[at : at + len(run)] == run for at in range(len(words)))


@pytest.mark.parametrize("collide", [False, True], ids=["hashed", "colliding"])
@pytest.mark.parametrize("seed", range(12))
def test_every_kernel_finds_exactly_the_shared_runs(seed, collide):
    chance, width = random.Random(seed), [1, 2, 3, 4, 6, 13][seed % 6]
    settings = Settings.create(width=width, symbols=seed % 4 == 1, accents=seed % 5 != 2)
    cut = tokenizer(settings.symbols, settings.accents).words
    items = [made_text(chance, 22) for _ in range(25)]
    texts = [made_text(chance, 30) + chance.choice(items) * (at % 2) for at in range(30)]
    runs = {
        " ".join(words[at : at + width])
        for words in filter(None, map(cut, items))
        for at in range(max(len(words) - width + 1, 1))
    }
    expected = {
        (at, run) for at, words in enumerate(map(cut, texts)) for run in runs
        if holds(words, run.split(" "))
    }  # fmt: skip
    results = []
    for kernel in available_kernels():
        cutter = Cutter(settings, kernel)
        if collide:  # With these keys, every word of up to 8 bytes hashes to 0.
            cutter.spec = cutter.spec._replace(keys=bytes(len(cutter.spec.keys)))
        finder = RunFinder(cutter, [cutter.cut(items[:9]), cutter.cut(items[9:])])
        for given in (texts, Ragged.of([text.encode() for text in texts])):
            rows, found, passages = finder.find(given, 2)
            assert set(zip(rows.tolist(), map(finder.run_words, found), strict=True)) == expected
            results.append((found.tolist(), passages.tolist(), finder.repeats.tolist()))
    assert all(result == results[0] for result in results)
    usable = list(filter(None, map(cut, items)))
    for row in set(rows.tolist()):
        start, end, count, length = passages[row].tolist()
        shared, words = finder.words(start, end, 999).split(" "), cut(texts[row])
        assert (count, length) == (len(shared), len(words))
        assert holds(words, shared) and holds(usable[finder.items_at(start)], shared)


@pytest.mark.parametrize("kernel", available_kernels())
def test_ignored_runs_are_not_found_also_after_pickling(kernel):
    cutter = Cutter(Settings.create(width=3, ignore=["Pick one of these\nyes"]), kernel)
    finder = RunFinder(cutter, [cutter.cut(["Yes!", "", "pick one of these red fruits"])])
    for each in (finder, pickle.loads(pickle.dumps(finder))):
        rows, runs, _ = each.find(["yes", "pick one of these", "of these red"])
        assert (rows.tolist(), each.first_holders(runs).tolist()) == ([2], [1])


@pytest.mark.parametrize("kernel", available_kernels())
def test_bytes_that_are_not_utf8_are_refused_by_position(kernel):
    cutter = Cutter(Settings.create(), kernel)
    with pytest.raises(InputError, match="not UTF-8") as caught:
        RunFinder(cutter, [cutter.cut(["a"])]).find(Ragged.of([b"a", b"\xff"]))
    assert caught.value.position == 1


def test_a_long_repetitive_text_gives_one_pair_and_the_whole_item():
    cutter = Cutter(Settings.create(width=13))
    rows, _, passages = RunFinder(cutter, [cutter.cut(["0 " * 5000])]).find(["0 " * 50_000])
    assert np.array_equal(rows, [0])
    assert passages["words"][0] == 5000
