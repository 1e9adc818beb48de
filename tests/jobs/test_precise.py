"""The preset "precise" through the calls and jobs, and where it is refused."""

import json
import pickle
from pathlib import Path

import pytest

from neardup_db import (
    Index,
    SettingsError,
    add_on_dask,
    compare,
    dedupe,
    export_signatures,
    import_signatures,
    plan,
    shuffle_pairs,
    tune,
)
from tests.cli.commands import jsonl
from tests.texts import edited, exact_jaccard, text

LONG = text("long", 5000)
DOCUMENTS = {"a": text(1), "b": edited(text(1)), "c": LONG, "d": edited(LONG, 60), "e": text(2)}


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index("index", preset="precise") as index:
        index.add_many(DOCUMENTS.items())
        yield index


def test_it_scores_alike_after_an_export_a_merge_and_pickling(index):
    pairs = sorted((pair.a, pair.b, pair.similarity) for pair in index.pairs())
    assert [pair[:2] for pair in pairs] == [("a", "b"), ("c", "d")]
    for a, b, score in pairs:
        assert score == pytest.approx(exact_jaccard(DOCUMENTS[a], DOCUMENTS[b]), abs=0.025)
        assert compare(DOCUMENTS[a], DOCUMENTS[b], preset="precise").estimate == score
    export_signatures(index, "signatures")
    with Index("imported", sketch_bits=1) as imported, Index("merged", sketch_bits=1) as merged:
        import_signatures(imported, "signatures")
        merged.merge(index)
        for each in (imported, merged, pickle.loads(pickle.dumps(index))):
            assert sorted((pair.a, pair.b, pair.similarity) for pair in each.pairs()) == pairs
    with Index("default") as default, pytest.raises(SettingsError, match="sketch_b"):
        default.merge(index)


def test_a_crowd_of_long_near_misses_stays_and_a_copy_goes(index):
    pages = {f"p{n}": f"{text('template', 2600)} {text(n, 370)}" for n in range(250)}
    assert 0.77 < exact_jaccard(pages["p0"], pages["p1"]) < 0.78
    source = jsonl(Path("pages.jsonl"), [*pages.items(), ("copy", edited(pages["p200"], 25))])
    summary = dedupe(index, source, "out", dropped="dropped")
    rows = [json.loads(line)["row"] for line in Path("dropped").read_text().splitlines()]
    # The first rows have no crowd yet.
    assert [row for row in rows if row > 40] == [len(pages) + 1]
    assert summary.crowded > 20


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"weighted": True}, "cannot weigh"),
        ({"threshold": 0.7}, "from 0.75, not 0.7: below that it saturates"),
        ({"sketch_bins": 256}, "from 0.87, not 0.8.*more sketch_bins"),
    ],
)
def test_it_is_refused_where_it_does_not_serve(tmp_path, given, reason):
    with pytest.raises(SettingsError, match=reason):
        Index(tmp_path / "index", preset="precise", **given)


def test_a_low_threshold_is_refused_later_too_unless_scores_are_exact(index):
    for call in (
        lambda: index.configure(threshold=0.6),
        lambda: index.query(LONG, 0.6),
        lambda: index.query_many([LONG], 0.6),
        lambda: index.add_if_new("f", LONG, threshold=0.6),
        lambda: index.pairs(0.6),
        lambda: index.clusters(0.6),
    ):
        with pytest.raises(SettingsError, match="saturates"):
            call()
    assert (index.settings.threshold, len(index)) == (0.8, 5)
    with Index("exact", preset="precise", exact=True, threshold=0.3) as exact:
        exact.add("c", LONG)
        assert [match.id for match in exact.query(edited(LONG, 400))] == ["c"]


def test_plan_knows_its_error_and_tries_only_thresholds_that_it_serves():
    precise = plan(sample=DOCUMENTS.items(), features=500, preset="precise")
    assert [trial.threshold for trial in precise.trials] == [0.8, 0.9]
    assert precise.error(0.8) < 0.65 * plan().error(0.8)
    assert precise.reported(0.78) < plan().reported(0.78)
    assert plan(features=10_000, preset="precise").reported(0.3) < 1e-9


def test_tune_keeps_to_what_it_serves():
    documents = {2 * n + k: edited(text(n), 3 * k) for n in range(20) for k in (0, 1)}
    tuning = tune(documents.items(), {id: id // 2 for id in documents}, preset="precise")
    assert tuning.f1 > 0.95
    for each in tuning.ranking:
        assert each.settings["threshold"] >= 0.75 and "weighted" not in each.settings


def test_workers_sign_and_score_as_the_index_does(index, client):
    source = jsonl(Path("rows.jsonl"), DOCUMENTS.items())
    with Index("spread", preset="precise") as spread:
        add_on_dask(spread, source, client)
        assert set(spread.pairs()) == set(index.pairs())
    assert shuffle_pairs(source, "pairs", client, preset="precise").pairs == 2
