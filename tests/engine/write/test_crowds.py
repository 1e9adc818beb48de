import json
import random

import pytest

from neardup_db import Index, dedupe
from neardup_db.bulk import pipeline
from tests.texts import exact_jaccard
from tools.bench.crowds import family, near_copy, written

PAGES = family(400, 0.767, 300, 5).pages
CHANCE = random.Random(0)
ROWS = [*PAGES, *(near_copy(page, CHANCE) for page in PAGES[100:150]), *PAGES[:60]]


def drops(folder, name="out", **options):
    listing, source = folder / f"{name}.jsonl", folder / "rows.jsonl"
    folder.mkdir(exist_ok=True)
    if not source.exists():
        written(source, ROWS)
    dedupe(folder / "index", source, folder / name, dropped=listing, **options)
    lines = map(json.loads, listing.read_text().splitlines())
    return {line["id"]: line["duplicate_of"] for line in lines}


def test_pages_of_one_template_stay_and_their_copies_go(tmp_path):
    assert exact_jaccard(PAGES[0], PAGES[1]) < 0.77
    dropped = drops(tmp_path)
    assert sum(id < len(PAGES) for id in dropped) <= 20
    for copy, page in enumerate(range(100, 150), len(PAGES)):
        assert page in dropped or dropped[copy] == page
    # Estimates are still listed.
    assert len(list(Index(tmp_path / "index").pairs())) > len(PAGES)


def test_a_family_that_is_truly_alike_is_dropped(tmp_path):
    index = Index(tmp_path / "index")
    pages = family(300, 0.85, 300, 2).pages
    index.add_many(enumerate(pages[:200]))
    assert {index.add_if_new("new", page).status for page in pages[200:]} == {"duplicate"}


@pytest.mark.parametrize("size", [7, 90])
def test_the_size_of_batches_and_a_dry_run_change_nothing(tmp_path, monkeypatch, size):
    expected = drops(tmp_path / "whole")
    monkeypatch.setattr(pipeline, "MAX_ITEMS", size)
    assert drops(tmp_path / "cut", "dry", dry_run=True) == expected
    assert drops(tmp_path / "cut") == expected


def test_a_rerun_gives_the_same_verdicts(tmp_path):
    expected = drops(tmp_path)
    assert min(expected) < 16, "some row must be dropped before its crowd has gathered"
    assert drops(tmp_path, "dry", dry_run=True) == expected
    assert drops(tmp_path, "again") == expected


@pytest.mark.parametrize("size", [7, 1000])
def test_a_rerun_does_not_see_the_crowd_that_came_later(tmp_path, monkeypatch, size):
    early = min(drops(tmp_path / "whole"))
    monkeypatch.setattr(pipeline, "MAX_ITEMS", size)
    written(tmp_path / "first.jsonl", PAGES[:early])
    written(tmp_path / "rows.jsonl", PAGES[early : early + 1])
    written(tmp_path / "later.jsonl", PAGES[early + 1 : 100])
    dedupe(tmp_path / "index", tmp_path / "first.jsonl", tmp_path / "first")
    assert len(expected := drops(tmp_path)) == 1
    dedupe(tmp_path / "index", tmp_path / "later.jsonl", tmp_path / "later")
    assert drops(tmp_path, "again") == expected


def test_rows_appended_to_a_file_face_the_whole_crowd(tmp_path):
    expected = drops(tmp_path / "whole")
    written(tmp_path / "rows.jsonl", ROWS[:14])
    drops(tmp_path)
    written(tmp_path / "rows.jsonl", ROWS)
    assert drops(tmp_path) == expected
    assert drops(tmp_path) == expected


def test_add_if_new_drops_what_dedupe_does(tmp_path):
    index, rows = Index(tmp_path / "one"), enumerate(ROWS[:450])
    with index.transaction():
        dropped = {id for id, row in rows if index.add_if_new(id, row).match}
    assert dropped == {id for id in drops(tmp_path) if id < 450}


def test_short_pages_of_one_template_stay(tmp_path):
    made = family(1000, 0.736, 50, 1)
    assert exact_jaccard(*made.pages[:2]) < 0.74
    summary = dedupe(tmp_path / "index", written(tmp_path / "rows.jsonl", made.pages), dry_run=True)
    assert summary.dropped <= 5
