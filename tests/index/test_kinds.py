"""Every kind of index does the main job: add, query, pairs, delete and compact."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from neardup_db import Index, Layout, Match
from tests.texts import shingles, words


def joined(tokens):
    return " ".join(tokens)


def runs_of(content):
    return {content[at : at + 5] for at in range(len(content) - 4)}


def weights(tokens):
    return {token: 1 + int(token[-2:]) / 10 for token in tokens}


def word_counts(content):
    return content.split()


# The settings, how words become a document, its features, and how many of 600 words change.
KINDS = {
    "word": ({}, joined, shingles, 30),
    "char": ({"unit": "char"}, joined, runs_of, 30),
    "byte": ({"unit": "byte"}, lambda tokens: joined(tokens).encode("cp037"), runs_of, 30),
    "feature": ({"unit": "feature"}, list, set, 30),
    "array": ({"unit": "feature"}, lambda t: np.array([int(w[1:]) for w in t]), set, 30),
    "weighted": ({"unit": "feature", "weighted": True}, weights, dict, 30),
    "counts": ({"weighted": True, "width": 1}, lambda t: joined(t + t[:99]), word_counts, 30),
    "exact": ({"exact": True}, joined, shingles, 55),
    "exact weights": ({"unit": "feature", "weighted": True, "exact": True}, weights, dict, 30),
    "altavista": ({"preset": "altavista"}, joined, lambda content: shingles(content, 6), 3),
    "bing": ({"preset": "bing"}, joined, shingles, 2),
    "fineweb": ({"preset": "fineweb"}, joined, shingles, 30),
    "compact": ({"preset": "compact"}, joined, shingles, 2),
    "banding": ({"layout": Layout(5, 20, 1), "sketch_bits": 8}, joined, shingles, 30),
    "threshold 0.2": ({"threshold": 0.2}, joined, shingles, 280),
    "threshold 1": ({"threshold": 1.0}, joined, shingles, 0),
}


def similarity(one, other):
    one, other = Counter(one), Counter(other)
    return (one & other).total() / (one | other).total()


def linked(index):
    return {(pair.a, pair.b): pair.similarity for pair in index.pairs()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_main_job(tmp_path, kind):
    settings, document, features, changed = KINDS[kind]
    # Documents n and n + 10 differ in their last words.
    documents = [document(words(n, 600)) for n in range(10)]
    documents += [document(words(n, 600 - changed) + words(n + 10, changed)) for n in range(10)]
    exact = {
        (n, n + 10): similarity(features(documents[n]), features(documents[n + 10]))
        for n in range(10)
    }
    with Index(tmp_path / "index", **settings) as index:
        index.add_many(enumerate(documents[:19]))
        assert index.add_if_new(19, documents[19]).match.id == 9
        index.add(19, documents[19])
        scores = linked(index)
        assert scores == pytest.approx(exact, abs=1e-6 if index.settings.exact else 0.06)
        assert index.query(documents[0]) == [Match(0, 1.0), Match(10, scores[0, 10])]
        assert index.delete_many([0, 11]) == 2
        del scores[0, 10], scores[1, 11]
        before = index.query_many(documents)
        assert [[match.id for match in found] for found in before[:3]] == [[10], [1], [2, 12]]
        assert linked(index) == scores
        index.compact()
    with Index(tmp_path / "index") as index:
        assert (index.query_many(documents), linked(index), len(index)) == (before, scores, 18)


def test_a_threshold_of_one_means_equal_features(tmp_path):
    index = Index(tmp_path / "index", unit="feature", threshold=1.0)
    many = np.arange(100_000)
    index.add_many([("all", many), ("reversed", many[::-1]), ("all but one", many[1:])])
    assert linked(index) == {("all", "reversed"): 1.0}


MAIN_JOB = """
import sys
from neardup_db import Index
from neardup_db.store import transaction
from tests.texts import edited, text

with Index(sys.argv[1]) as index:
    index.add_many((n, edited(text(n % 400, 100), seed=n)) for n in range(900))
    index.delete_many(range(0, 900, 9))
    print(index.stats().kernel, transaction.pack.__module__, index.stats().runs)
    print(index.query(text(1, 100)), index.add_if_new("new", text(2, 100)))
    index.compact()
    print(sorted((pair.a, pair.b, pair.similarity) for pair in index.pairs()))
"""


def test_the_numpy_twins_give_the_same_answers_and_the_same_format(tmp_path, pytestconfig):
    def run(kernel, hash_seed):
        variables = os.environ | {"NEARDUP_DB_KERNEL": kernel, "PYTHONHASHSEED": hash_seed}
        command = sys.executable, "-c", MAIN_JOB, tmp_path / f"index-{kernel}"
        output = subprocess.check_output(command, env=variables, cwd=pytestconfig.rootpath)
        return output.decode().splitlines()

    twin, native = run("numpy", "1"), run("", "2")
    assert twin[0] == "numpy neardup_db.store.codec.blocks_numpy 1"
    assert twin[1:] == native[1:]
    scores = linked(Index(tmp_path / "index-numpy"))
    assert len(scores) > 300
    assert str(sorted((*pair, score) for pair, score in scores.items())) == native[-1]
