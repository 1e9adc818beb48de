"""Queries, pairs and clusters, against the exact similarity."""

import unicodedata
import warnings
from itertools import combinations

import pytest

from neardup_db import Html, Index, InputError, Match, Pair, RecallWarning, SettingsError
from tests.texts import edited, exact_jaccard, text, words

# Ten families, whose members are from 0.4 to 0.95 similar.
TEXTS = {
    f"{family}.{edits}": edited(text(family, 200), edits, seed=edits)
    for family in range(10)
    for edits in range(10)
}
EXACT = {
    (a, b): exact_jaccard(TEXTS[a], TEXTS[b]) for a, b in combinations(TEXTS, 2) if a[0] == b[0]
}
CHINESE = "".join(chr(0x4E00 + 37 * place) for place in range(300))
ARABIC = str.maketrans("w0123456789", "ابتثجحخدذرز")


@pytest.mark.parametrize(
    ("stored", "asked", "least"),
    [
        ("red car", "blue boat", None),
        ("red car", "Red car!", 1),
        (CHINESE, CHINESE[:150] + "の" + CHINESE[151:], 0.9),
        (text(1).translate(ARABIC), text(2).translate(ARABIC), None),
        ("crème brûlée", unicodedata.normalize("NFD", "crème brûlée"), 1),
        ("full width 12", "ｆｕｌｌ ｗｉｄｔｈ １２", 1),
        ("a \ud800 lone \0 one", "a \ud800 lone \0 one", 1),
    ],
    ids=["short", "case", "Chinese", "Arabic", "decomposed", "full-width", "surrogate"],
)
def test_awkward_texts(index, stored, asked, least):
    assert index.add("a", stored)
    assert [match.similarity >= least for match in index.query(asked)] == [True] * bool(least)


def test_pages_match_by_their_article_and_not_their_site(index):
    def page(site, article):
        links = "".join(f"<a href='/{word}'>{word}</a> " for word in words(site, 1000))
        return Html(f"<body><nav>{links}</nav><article><p>{text(article)}</p></article></body>")

    index.add_many([("a", page(1, 10)), ("same site", page(1, 11)), ("same story", page(2, 10))])
    assert list(index.pairs()) == [Pair("a", "same story", 1.0)]


def test_results_are_held_to_the_threshold_and_sorted(tmp_path):
    index = Index(tmp_path / "index", threshold=0.6)
    index.add_many(TEXTS.items())
    scores = {(pair.a, pair.b): pair.similarity for pair in index.pairs()}
    assert min(scores.values()) >= 0.6
    assert scores == pytest.approx({pair: EXACT[pair] for pair in scores}, abs=0.08)
    assert scores.keys() >= {pair for pair, score in EXACT.items() if score >= 0.72}
    ages = list(TEXTS)
    for id, matches in zip(TEXTS, index.query_many(TEXTS.values()), strict=True):
        assert matches == index.query(TEXTS[id])
        assert matches == sorted(matches, key=lambda m: (-m.similarity, ages.index(m.id)))
        assert index.query(TEXTS[id], 0.8) == [m for m in matches if m.similarity >= 0.8]
        assert index.neighbors(id, limit=2) == matches[1:3]
        assert {m.id: m.similarity for m in matches[1:]} == {
            a if b == id else b: score for (a, b), score in scores.items() if id in (a, b)
        }


def test_a_limit_of_nothing_and_bad_arguments(index):
    index.add_many([("a", text(1)), ("b", text(1))])
    assert index.query(text(1), limit=0) == index.neighbors("a", limit=0) == []
    assert index.query_many([text(1)] * 2, limit=0) == [[], []]
    assert len(index.query(text(1), limit=10**30)) == 2
    for threshold in (0, 80, float("nan"), "0.8", True):
        with pytest.raises(SettingsError, match="threshold"):
            index.query(text(1), threshold)
    for limit in (-1, 1.5, True):
        with pytest.raises(SettingsError, match="limit"):
            index.query(text(1), limit=limit)
    with pytest.raises(InputError, match="use query"):
        index.query_many(text(1))


@pytest.mark.parametrize(
    "call",
    [
        lambda index, threshold: index.query(text(1), threshold),
        lambda index, threshold: index.query_many([text(1)], threshold)[0],
        lambda index, threshold: index.neighbors("a", threshold),
        lambda index, threshold: list(index.pairs(threshold)),
        lambda index, threshold: list(index.clusters(threshold)),
        lambda index, threshold: index.add_if_new("c", text(1), threshold=threshold).match,
    ],
)
def test_a_low_threshold_is_answered_with_a_warning_at_the_callers_line(index, call):
    index.add_many([("a", text(1)), ("b", text(1))])
    recall = f"{index.settings.layout.probability(0.6):.1%}"
    with pytest.warns(RecallWarning, match=recall) as caught:
        assert call(index, 0.6)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert call(index, 0.8)


def test_a_chain_joins_its_ends_only_when_asked(index):
    a, b, c = (" ".join(words(1, 1200)[start : start + 1000]) for start in (0, 80, 160))
    assert exact_jaccard(a, c) < 0.75 < 0.85 < min(exact_jaccard(a, b), exact_jaccard(b, c))
    verdicts = [index.add_if_new(*each).status for each in zip("abc", (a, b, c), strict=True)]
    assert verdicts == ["new", "duplicate", "new"]
    index.add("b", b)
    assert [cluster.members for cluster in index.clusters()] == [["a", "b"]]
    assert [cluster.members for cluster in index.clusters(connected=True)] == [["a", "c", "b"]]
    index.delete("b")
    assert list(index.clusters(connected=True)) == []


def test_fetch_gives_exact_scores_and_is_asked_only_for_candidates(index):
    def fetch(id):
        fetched.add(id)
        return TEXTS[id]

    fetched = set()
    index.add_many(TEXTS.items())
    exact = {"0.0": 1.0} | {b: score for (a, b), score in EXACT.items() if a == "0.0"}
    best = sorted(exact, key=exact.get, reverse=True)[:3]
    assert index.query(TEXTS["0.0"], limit=3, fetch=fetch) == [Match(id, exact[id]) for id in best]
    assert fetched <= exact.keys()
    scores = {(pair.a, pair.b): pair.similarity for pair in index.pairs(fetch=fetch)}
    assert scores.items() <= {(pair, score) for pair, score in EXACT.items() if score >= 0.8}
    assert scores.keys() >= {pair for pair, score in EXACT.items() if score >= 0.87}
    with pytest.raises(InputError, match="not signatures"):
        index.query(index.sign(TEXTS["0.0"]), fetch=fetch)


def test_deleting_inside_a_loop_over_pairs_keeps_the_oldest_of_each_family(index):
    index.add_many((n, edited(text(n % 20, 400), seed=n)) for n in range(80))
    visited = 0
    for pair in index.pairs():
        index.delete(pair.b)
        visited += 1
    assert (visited, list(index), list(index.pairs())) == (20 * 6, list(range(20)), [])
