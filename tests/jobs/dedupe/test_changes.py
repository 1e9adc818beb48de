"""No row is lost when sources are edited, moved or copied between runs."""

import os
import shutil
from pathlib import Path

import pytest

from neardup_db import Index, SettingsError, add_files, dedupe
from neardup_db.engine.write import pipeline
from tests.jobs.dedupe.test_dedupe import dump, files, ids, stored
from tests.sources.support import pairs
from tests.texts import text
from tools.stress.reruns import play

ROWS = [(n, text(n % 4)) for n in range(6)]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kill(source, out):
    def stop(stage, done, total):
        if stage == "write":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dedupe("index", source, out, on_progress=stop)
    assert stored() and not list(Path(out).glob("*.jsonl"))


@pytest.mark.parametrize("seed", range(2))
def test_random_histories(tmp_path, seed):
    report = play(tmp_path, seed, steps=25)
    assert report["runs"] > 2 and not [name for name in report if name.startswith("faults")]


@pytest.mark.parametrize("way", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("index", ["index", "{}/index"])
@pytest.mark.parametrize("more", [[], [(9, text(9))]])
def test_a_project_that_moved(way, index, more):
    dedupe(index.format("old"), dump(Path("old/a.jsonl"), *ROWS), "old/out")
    way("old", "new")
    dedupe(index.format("new"), dump(Path("new/a.jsonl"), *ROWS, *more), "new/out")
    assert pairs("new/out") == ROWS[:4] + more


def test_a_touched_file_under_a_second_batch_and_a_moved_one():
    dedupe("index", dump(Path("a.jsonl"), *ROWS), "out", batch="one")
    os.utime("a.jsonl", (1, 1))
    dedupe("index", "a.jsonl", "out", batch="two")
    dedupe("index", shutil.move("a.jsonl", "b.jsonl"), "elsewhere")
    assert pairs("out") == pairs("elsewhere") == ROWS[:4]


@pytest.mark.parametrize("dry_run", [False, True])
def test_an_edited_row_without_an_id_stays(dry_run):
    path = dump(Path("a.jsonl"), text(1), text(2))
    path.write_text("{oops\n" + path.read_text())
    dedupe("index", path, "out", rejects="rejects")
    dedupe("index", dump(path, text(1), text(2) + " more"), "out", dry_run=dry_run)
    assert [content for _, content in pairs("out")] == [text(1), text(2) + " more"]


def test_the_copy_of_a_row_that_is_removed_after_a_kill(monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 2)
    kill(dump(Path("a.jsonl"), *ROWS), "out")
    dedupe("index", dump(Path("a.jsonl"), *ROWS[1:]), "out")
    assert ids(Path("out/a.jsonl")) == stored() == [1, 2, 3, 4]


def test_no_row_is_dropped_for_an_abandoned_run():
    kill(dump(Path("a.jsonl"), *ROWS), "a")
    dedupe("index", dump(Path("b.jsonl"), ("b", text(0))), "b")
    dedupe("index", "a.jsonl", "a")
    assert ids(Path("b/b.jsonl")) == ["b"] and ids(Path("a/a.jsonl")) == [1, 2, 3]


def test_the_rows_of_a_run_that_is_still_going_count():
    def meanwhile(stage, done, total):
        if stage == "write":
            assert dedupe("index", dump(Path("b.jsonl"), ("b", text(0))), "b").dropped == 1

    dedupe("index", dump(Path("a.jsonl"), *ROWS), "a", on_progress=meanwhile)
    assert ids(Path("b/b.jsonl")) == []


def test_a_row_that_another_source_relies_on():
    dedupe("index", dump(Path("a.jsonl"), *ROWS[:4]), "out")
    dedupe("index", dump(Path("b.jsonl"), ("b", text(0))), "out")
    with pytest.raises(SettingsError, match=r"rows of b\.jsonl may have been dropped"):
        dedupe("index", dump(Path("a.jsonl"), *ROWS[1:4]), "out")
    dedupe("index", ["a.jsonl", "b.jsonl"], "out")
    assert [id for id, _ in pairs("out")] == [1, 2, 3, "b"]


def test_a_finished_output_does_not_lose_rows():
    dedupe("index", dump(Path("a.jsonl"), *ROWS), "out")
    before = files(Path("out"))
    with Index("added") as index:
        add_files(index, "a.jsonl")
    with pytest.raises(SettingsError, match="4 of its 4 rows would now be dropped"):
        dedupe("added", "a.jsonl", "out")
    summary = dedupe("added", "a.jsonl", "other")
    assert summary.kept == 0 and "copies that `add` stored" in " ".join(summary.warnings)
    assert not dedupe("index", "a.jsonl", "out").notices
    for index in ("index", "fresh"):
        with pytest.raises(SettingsError, match=r"4 of .* are not in a\.jsonl"):
            dedupe(index, dump(Path("a.jsonl"), text(7)), "out")
    assert files(Path("out")) == before


@pytest.mark.parametrize("target", ["index", "out", "dropped"])
def test_a_link_to_itself(target):
    Path(target).symlink_to(target)
    with pytest.raises(SettingsError, match="leads back to itself"):
        dedupe("index", dump(Path("a.jsonl"), *ROWS), "out", dropped="dropped")
