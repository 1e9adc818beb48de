"""Both directions of containment, against brute force."""

import random

import numpy as np
import pytest

from neardup_db import AddResult, Index, Match, SettingsError, TooShortError
from neardup_db.engine.lsm.snapshot import Snapshot
from tests.texts import shingles, text, words

STOCK = text("stock", 30)


def stored_samples(index):
    return lambda content: set(np.frombuffer(index.sign(content).samples, "<u8").tolist())


def assert_like_brute_force(index, documents, queries, parts_of):
    parts, matches = {id: parts_of(content) for id, content in documents.items()}, 0
    for query in queries:
        asked = parts_of(query)
        holding = [Match(id, len(asked & own) / len(asked)) for id, own in parts.items()]
        held = [Match(id, len(asked & own) / len(own)) for id, own in parts.items() if len(own) > 2]
        for search, everything in ((index.containing, holding), (index.contained_in, held)):
            everything.sort(key=lambda match: -match.similarity)
            for threshold in (0.3, 0.8, 1.0):
                expected = [match for match in everything if match.similarity >= threshold]
                assert search(query, threshold) == expected
                assert search(query, threshold, 2) == expected[:2]
                matches += len(expected)
    assert matches


@pytest.mark.parametrize("modulus", [1, 4])
def test_overlapping_passages(tmp_path, modulus):
    def passage(sizes):
        start = chance.randrange(1000)
        return " ".join(book[start : start + chance.choice(sizes)])

    chance, book = random.Random(modulus), words(1, 1600)
    index = Index(tmp_path / "index", containment=True, containment_modulus=modulus)
    documents = {n: passage([6, 20, 67, 68, 250, 600]) for n in range(150)}
    documents["copy"] = documents[0]
    queries = [passage([50, 67, 300, 600]) for _ in range(8)]
    parts_of = shingles if modulus == 1 else stored_samples(index)
    index.add_many(documents.items())
    for n in range(0, 150, 7):
        index.delete(n)
        del documents[n]
    assert_like_brute_force(index, documents, queries, parts_of)
    index.compact()
    assert_like_brute_force(index, documents, queries, parts_of)


def test_a_stock_phrase_loses_nothing_and_is_mostly_left_unread(tmp_path, monkeypatch):
    def counting(*arguments, **named):
        places, postings = lookup(*arguments, **named)
        read.append(len(postings))
        return places, postings

    index = Index(tmp_path / "index", containment=True)
    documents = {n: f"{STOCK} {text(n, 60)}" for n in range(3000)}
    documents |= {"alone": STOCK, "nearly alone": f"{STOCK} and two"}
    index.add_many(documents.items())
    index.compact()
    samples = stored_samples(index)
    assert_like_brute_force(index, documents, [STOCK, documents[2999]], samples)

    lookup, read = Snapshot.lookup, []
    monkeypatch.setattr(Snapshot, "lookup", counting)
    assert index.containing(documents[2999]) == [Match(2999, 1.0)]
    assert 0 < sum(read) < len(samples(STOCK)) * len(documents) / 5


def test_a_question_inside_a_page_is_found_both_ways(tmp_path):
    question = text(1, 50)
    page = f"{text(2, 1000)} {question} {text(3, 950)}"
    index = Index(tmp_path / "index", containment=True)
    index.add_many([("question", question), ("page", page), ("other", text(4, 2000))])
    both = [Match("question", 1.0), Match("page", 1.0)]
    assert index.containing(question) == index.contained_in(page) == both
    assert index.query(question) == index.contained_in(question) == both[:1]


def test_what_cannot_be_judged_is_said(tmp_path, index):
    sampling = Index(tmp_path / "sampling", containment=True)
    assert sampling.add_many([("a", "red car"), ("b", STOCK)]) == AddResult(added=2, too_short=1)
    for search in (Index.containing, Index.contained_in):
        for short in ("", "red car"):
            with pytest.raises(TooShortError, match="too short"):
                search(sampling, short)
        with pytest.raises(SettingsError, match="containment"):
            search(index, STOCK)
