import json

import pytest

import neardup_db
from neardup_db import Index, Signature
from tests.cli.commands import jsonl, run
from tests.texts import text

WALL = "Checking your browser before you go on. This takes a few seconds, so please wait."
PAGES = {f"page {number}": text(number) for number in range(5)}
WALLS = [(id, WALL) for id in PAGES]


@pytest.fixture(params=[{"min_features": 30}, {"ignore": [WALL]}], ids=["min_features", "ignore"])
def index(request, tmp_path):
    """Five stored pages, which must be just as they were when the test ends."""
    with Index(tmp_path / "index", **request.param) as opened:
        opened.add_many(PAGES.items(), "first")
        before = [opened.get(id) for id in PAGES]
        yield opened
        assert [opened.get(id) for id in opened] == before


def test_a_bot_wall_gets_no_verdict(index):
    assert {index.add_if_new(id, WALL).status for id in [*PAGES, "new"]} == {"too_short"}


def test_a_bot_wall_is_not_added(index):
    assert index.add("page 0", WALL) is False
    assert index.add("page 0", Signature.from_bytes(index.sign(WALL).to_bytes())) is False
    result = index.add_many([*WALLS, ("new", WALL)])
    assert (result.added, result.replaced, result.empty, result.too_short) == (0, 0, 0, 6)


def test_a_wall_between_other_rows_of_its_id_is_passed_over(index):
    result = index.add_many([("new", text(9)), ("new", WALL), ("gone", text(8)), ("gone", "")])
    assert (result.added, result.empty, result.too_short) == (2, 1, 1)
    assert index.query(text(9))[0].id == "new"
    assert index.add_if_new("new", "").status == "empty"


def test_the_verb_add_says_how_many(index, tmp_path):
    result = run("add", index.path, jsonl(tmp_path / "walls.jsonl", WALLS))
    assert "left out 5 as too short" in result.stderr
    assert "contained-in" not in result.stderr


def test_dedupe_keeps_them_all_unjudged(index, tmp_path):
    source = jsonl(tmp_path / "walls.jsonl", WALLS)
    summary = neardup_db.dedupe(index, [source], tmp_path / "out")
    assert (summary.kept, summary.too_short, summary.empty) == (5, 5, 0)
    lines = (tmp_path / "out" / "walls.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(PAGES)


def test_the_minimum_itself_is_enough_and_repeats_count_if_weighted(tmp_path):
    index = Index(tmp_path / "sets", unit="feature", min_features=3)
    assert [index.add(n, range(n)) for n in (2, 3)] == [False, True]
    index = Index(tmp_path / "weights", unit="feature", weighted=True)
    assert index.add("light", {"a": 0.01})
    index.configure(min_features=3)
    assert [index.add(n, {"a": n}) for n in (2, 3)] == [False, True]
