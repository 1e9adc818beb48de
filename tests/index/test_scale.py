"""Inputs that make other tools quadratic, or make their files grow without end."""

import tracemalloc
from itertools import islice

import numpy as np
import pytest

from neardup_db import Document, Index, Match
from neardup_db.signing import Signer
from tests.texts import edited, text

COPIES = 100_000


@pytest.fixture
def scored(monkeypatch):
    """How many pairs of signatures each call scored."""

    def counting(signer, *arguments):
        scores = score(signer, *arguments)
        counts.append(len(scores))
        return scores

    score, counts = Signer.score, []
    monkeypatch.setattr(Signer, "score", counting)
    return counts


def test_many_copies_of_one_page(index, scored):
    page = "404 the page that you asked for is not here"
    assert index.add_many((n, page) for n in range(COPIES)).added == COPIES
    assert index.stats().bytes < 100 * COPIES
    assert index.query(page, limit=2) == [Match(0, 1.0), Match(1, 1.0)]
    assert index.add_if_new("again", page).match == Match(0, 1.0)
    for connected in (False, True):
        (cluster,) = index.clusters(connected=connected)
        assert cluster.members == list(range(COPIES))

    tracemalloc.start()
    first = {(pair.a, pair.b) for pair in islice(index.pairs(), 1000) if pair.a < pair.b}
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(first) == 1000
    assert peak < 1000 * COPIES
    assert sum(scored) < 10

    assert index.delete_many(range(COPIES - 1)) == COPIES - 1
    assert index.query(page, limit=1) == [Match(COPIES - 1, 1.0)]
    index.compact()
    assert index.query(page) == [Match(COPIES - 1, 1.0)]
    assert index.stats().bytes < COPIES


def test_pages_that_share_half_their_words(index, scored):
    count, template = 20_000, text("template", 50)
    index.add_many((n, f"{template} {text(n, 50)}") for n in range(count))
    planted = range(0, count, 1000)
    index.add_many((f"near {n}", f"{template} {text(n, 49)} changed") for n in planted)
    assert {(pair.a, pair.b) for pair in index.pairs()} == {(n, f"near {n}") for n in planted}
    assert 0 < sum(scored) < count * count / 2 / 20
    assert index.query(f"{template} {text(count, 50)}") == []


def test_expiry_keeps_an_endless_stream_level(tmp_path):
    index, sizes, each = Index(tmp_path / "index", unit="feature"), [], 1000
    for day in range(30):
        ids = range(day * each, (day + 1) * each)
        index.add_many(Document(n, np.arange(8 * n, 8 * n + 8), seen=day) for n in ids)
        assert index.expire(before=day - 4) == (each if day > 4 else 0)
        sizes.append(index.stats().bytes)
    assert max(sizes) < 1.15 * max(sizes[:15])
    assert list(index) == list(range(25 * each, 30 * each))


def test_document_numbers_pass_32_bits(index):
    def add_families(start):
        for n in range(start, start + 12):
            index.add(n, edited(text(n % 3, 400), seed=n % 2))

    def assert_right(ids):
        assert list(index) == ids
        pairs = [(a, b) for a in ids for b in ids if a < b and (b - a) % 3 == 0]
        assert sorted((pair.a, pair.b) for pair in index.pairs()) == pairs
        new = sorted((pair.a, pair.b) for pair in index.pairs(since=cursor))
        assert new == [(a, b) for a, b in pairs if b >= 24]
        assert {match.id for match in index.query(text(0, 400))} == {n for n in ids if n % 3 == 0}

    def skip_to(number):
        index._database.write(lambda writer: writer.skip_to(number))

    skip_to(2**32 - 6)
    add_families(0)
    add_families(12)
    cursor = index.pairs().cursor
    for connected in (False, True):
        clusters = sorted(cluster.members for cluster in index.clusters(connected=connected))
        assert clusters == [list(range(family, 24, 3)) for family in range(3)]
    index.delete_many(range(1, 24, 5))
    kept = [n for n in range(24) if n % 5 != 1]
    assert_right(kept)
    index.compact()
    assert index.check().problems == ()
    # This number equals the first document's in its low 32 bits, but must not get its copies.
    skip_to(2**33 - 6)
    index.add("apart", text(7))
    add_families(24)
    assert index.query(text(7)) == [Match("apart", 1.0)]
    index.delete("apart")
    assert_right([*kept, *range(24, 36)])
