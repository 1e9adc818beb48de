"""Families of near-copies: the work stays linear, and the short cuts change no answer."""

import random
from pathlib import Path

import pytest

from neardup_db import Index, dedupe
from neardup_db.engine.query import many
from neardup_db.engine.query.scoring import HIT, score_candidates, score_range
from neardup_db.store.codec import blocks
from tests.cli.commands import jsonl
from tests.index.test_scale import scored  # noqa: F401
from tests.texts import edited, text

PAGE = text(1, 300)


def family(seeds, edits=1):
    return [(seed, edited(PAGE, edits, seed)) for seed in seeds]


def test_connected_clusters_and_dedupe_are_linear_in_a_family(tmp_path, scored):  # noqa: F811
    index = Index(tmp_path / "index")
    index.add_many(family(range(1500)))
    (cluster,) = index.clusters(connected=True)
    assert (len(cluster.members), sum(scored) < 100 * 1500) == (1500, True)
    scored.clear()
    summary = dedupe(
        index, jsonl(tmp_path / "a.jsonl", family(range(2000, 2100))), tmp_path / "out"
    )
    assert (summary.dropped, sum(scored) < 100 * 100) == (100, True)


def test_trying_the_oldest_first_changes_no_verdict(tmp_path, monkeypatch):
    def dropped(oldest):
        monkeypatch.setattr(many, "_OLDEST", oldest)
        index = Index(tmp_path / f"{oldest}.ndb")
        index.add_many(rows[:200])
        index.delete_many(range(0, 200, 3))
        dedupe(index, source, tmp_path / str(oldest), dropped=tmp_path / f"{oldest}.jsonl")
        return Path(tmp_path, f"{oldest}.jsonl").read_text()

    chance = random.Random(0)
    rows = [(seed, edited(PAGE, chance.choice([1, 2, 4, 6, 8]), seed)) for seed in range(400)]
    source = jsonl(tmp_path / "a.jsonl", rows[200:])
    whole = dropped(1000)
    assert dropped(3) == dropped(32) == whole
    assert 50 < whole.count("\n") < 200


@pytest.mark.skipif(blocks.score_buckets is None, reason="needs the C codec")
def test_scoring_in_place_gives_what_reading_and_scoring_does(tmp_path, monkeypatch):
    def answers():
        with index._database.snapshot() as snapshot:
            signer = snapshot.signer
            query = signer.sign([PAGE])
            found = [score_candidates(snapshot, query, 0.85, most) for most in (1, 40, 10**6)]
            found.append(score_range(snapshot, signer, query, 0.5, 33, 1500))
            return [sorted(HIT.iter_unpack(hits)) for hits in found]

    index = Index(tmp_path)
    for start in range(0, 1800, 600):
        index.add_many(family(range(start, start + 600), 1 + start // 400))
        index.delete_many(range(start, start + 600, 7))
    index.compact()
    index.add_many(family(range(5000, 5050)))
    native = answers()
    monkeypatch.setattr(blocks, "score_buckets", None)
    monkeypatch.setattr(blocks, "score_all", None)
    assert native == answers()
    assert [len(hits) for hits in native[:2]] == [1, 40] and len(native[2]) > 1000
