import random
from collections import Counter
from itertools import pairwise

import pytest

from neardup_db import Html, Index, InputError, compare
from neardup_db.jobs.compare import job
from tests.texts import edited, exact_jaccard, text


def changes(comparison):
    return [(part.a.strip(), part.b.strip()) for part in comparison.parts if not part.same]


def test_the_worked_example():
    result = compare(
        "The dog which chased the cat", "the dog that chased the cat!", unit="char", width=3
    )
    assert result.similarity == pytest.approx(17 / 29)
    assert changes(result) == [("which", "that")]


@pytest.mark.parametrize("settings", [{}, {"preset": "fineweb"}, {"exact": True}])
def test_it_says_what_an_index_does(tmp_path, settings):
    pairs = [(text(n, 400), edited(text(n, 400), 7 + n % 12, n)) for n in range(120)]
    outcomes = Counter()
    with Index(tmp_path / "i", **settings) as index:
        index.add_many(enumerate(a for a, _ in pairs))
        for a, b in pairs:
            result = compare(a, b, **settings)
            assert result.similarity == pytest.approx(exact_jaccard(a, b))
            assert [m.similarity for m in index.query(b)] == [result.estimate] * result.match
            with pytest.warns(UserWarning):
                assert bool(index.query(b, threshold=0.1)) == result.candidate
            outcomes[result.candidate, result.match] += 1
    assert len(outcomes) == 3


def test_parts_give_both_texts_again_and_alternate():
    chance = random.Random(1)
    pieces = ["a", "B", "b", " ", " ", ", ", "\n", "語", "é", "\ud800", "\0", "cd", "。"]
    for _ in range(500):
        a = chance.choices(pieces, k=chance.randrange(80))
        b = [chance.choice(pieces) if chance.random() < 0.1 else piece for piece in a]
        cut = chance.randrange(len(b) + 1)
        a, b = "".join(a), "".join(b[cut:] + b[: chance.randrange(cut + 1)])
        parts = compare(a, b).parts
        assert ("".join(p.a for p in parts), "".join(p.b for p in parts)) == (a, b)
        assert all(p.same != q.same for p, q in pairwise(parts))
        assert all(bytes_of(p.a) == bytes_of(p.b) for p in parts if p.same)


def bytes_of(part):
    return "".join(filter(str.isalnum, part.lower())).encode()


def test_each_edit_of_a_long_text_is_found():
    a = text(1, 60_000)
    b = edited(a, 300)
    shown = " ".join(new for _, new in changes(compare(a, b))).split()
    assert shown == [word for word in b.split() if word.startswith("x")]


def test_a_long_repetitive_text():
    assert changes(compare("la " * 30_000, "la " * 20_000 + "di " + "la " * 10_000)) == [("", "di")]


def test_unspaced_scripts_differ_by_a_character():
    assert changes(compare("今天天气很好，我们去公园。", "今天天气很差，我们去公园。")) == [
        ("好，", "差，")
    ]


def test_other_kinds_of_document():
    page = "<nav><a href=/>{}</a></nav><p>one two {} four five six"
    pages = Html(page.format("Home", "three")), Html(page.format("Start", "3"))
    assert changes(compare(*pages)) == [("three", "3")]
    assert changes(compare(b"MZ\0\1 header", b"MZ\0\xff header", unit="byte")) == [
        (r"\x01", r"\xff")
    ]
    sets = compare([1, "1", "x"], {"1", "x", "y"}, unit="feature")
    assert (sets.similarity, changes(sets)) == (0.5, [("1", "'y'")])
    weights = compare({"a": 1, "b": 3}, {"a": 1, "b": 1}, unit="feature", weighted=True)
    assert (weights.similarity, changes(weights)) == (0.5, [("'b': 3", "'b': 1")])


def test_empty_documents_do_not_match():
    result = compare("", "?!")
    assert (result.similarity, result.candidate, result.match) == (0, False, False)


def test_scores_cover_what_is_not_aligned(monkeypatch):
    monkeypatch.setattr(job, "MAX_ALIGNED", 100)
    a, b = text(1), text(1) + " and more"
    result = compare(a, b)
    assert result.truncated and not changes(result)
    assert result.similarity == pytest.approx(exact_jaccard(a, b))


def test_a_signature_is_refused(tmp_path):
    with Index(tmp_path / "i") as index, pytest.raises(InputError, match="documents themselves"):
        compare(index.sign("a b"), "a b")
