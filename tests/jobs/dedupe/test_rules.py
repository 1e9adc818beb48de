"""Choosing the survivor, marking rows, stricter runs, and undoing a batch."""

import csv
import random
import shutil
from collections import Counter
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from neardup_db import Index, InputError, SettingsError, dedupe
from neardup_db.cli import main
from neardup_db.engine.write import pipeline
from neardup_db.jobs.dedupe import Rerun, undo_batches
from neardup_db.jobs.dedupe.splits import split_warning
from neardup_db.sources import Source
from tests.jobs.dedupe.test_dedupe import dump, families, files, ids, lines, stored
from tests.sources.support import jsonl, save
from tests.texts import edited, exact_jaccard, text


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def brute_force(rows, threshold):
    """Each row's added columns, for rows in the order in which they are judged."""
    kept, found = [], {}
    for row in rows:
        scores = ((other["id"], exact_jaccard(row["text"], other["text"])) for other in kept)
        found[row["id"]] = next((each for each in scores if each[1] >= threshold), (None, None))
        if found[row["id"]][0] is None:
            kept.append(row)
    sizes = Counter(id if of is None else of for id, (of, _) in found.items())
    return {id: (*pair, sizes[id if pair[0] is None else pair[0]]) for id, pair in found.items()}


@pytest.mark.parametrize(("keep", "threshold"), [("max:score", 0.8), ("min:day", 0.9)])
def test_annotations_in_three_formats_are_those_of_brute_force(
    tmp_path, monkeypatch, keep, threshold
):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 25)
    chance, (rule, field) = random.Random(0), keep.split(":")
    rows = [
        {"id": at, "text": content, "score": n, "day": n and date(2020, 1, n)}
        for at, (_, content) in enumerate(families(2, 90))
        for n in [chance.choice([None, 2, 9, 10, 11])]
    ]
    save(
        tmp_path / "in/a.jsonl", jsonl([r | {"day": r["day"] and str(r["day"])} for r in rows[:30]])
    )
    pq.write_table(pa.Table.from_pylist(rows[30:60]), "in/b.parquet")
    with (tmp_path / "in/c.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows[60:])])
    sign = -1 if rule == "max" else 1
    best = sorted(rows, key=lambda row: (row[field] is None, sign * (row["score"] or 0)))
    expected = brute_force(best, threshold)
    Index("index", exact=True).close()

    summary = dedupe("index", "in", "out", keep=keep, annotate=True, threshold=threshold)
    with (tmp_path / "out/c.csv").open(newline="") as file:
        written = [*lines(tmp_path / "out/a.jsonl"), *pq.read_table("out/b.parquet").to_pylist()]
        written += csv.DictReader(file)
    added = ("duplicate_of", "similarity", "cluster_size")
    found = [tuple(None if r[n] in ("", None) else float(r[n]) for n in added) for r in written]
    assert found == [pytest.approx(expected[at]) for at in range(90)]
    survivors = [id for id, (of, _, _) in expected.items() if of is None]
    assert list(map(int, stored())) == survivors
    assert (summary.kept, summary.dropped) == (len(survivors), 90 - len(survivors))
    with Index("index") as index:
        assert index.settings.threshold == 0.8
        assert index.get(survivors[0]).meta is None

    first = files(tmp_path / "out")
    dedupe("index", "in", "out", keep=keep, annotate=True, threshold=threshold)
    assert files(tmp_path / "out") == first


def test_a_cluster_counts_an_earlier_survivor_once(tmp_path):
    dedupe("index", dump(tmp_path / "a.jsonl", (1, text("a")), (2, text("a"))), "out")
    later = dump(tmp_path / "b.jsonl", (3, text("a")), (4, ""), (5, text("a")), (6, text("b")))
    for dry_run in (True, False):
        dedupe("index", later, "marked", annotate=True, dry_run=dry_run)
        marks = [(r["duplicate_of"], r["cluster_size"]) for r in lines(tmp_path / "marked/b.jsonl")]
        assert marks == [(1, 3), (None, 1), (1, 3), (None, 1)]


def test_a_file_without_the_field_loses_and_a_misspelt_one_is_refused(tmp_path):
    dump(tmp_path / "in/a.jsonl", (1, text("a")))
    save(tmp_path / "in/b.jsonl", jsonl([{"id": 2, "text": text("a"), "about": {"stars": -1}}]))
    with pytest.raises(InputError, match="no field 'strs'"):
        dedupe("index", "in", "out", keep="max:strs")
    assert not (tmp_path / "index").exists()
    dedupe("index", "in", "out", keep="max:about.stars")
    assert stored() == [2]


def test_what_cannot_be_done_is_refused_before_anything_is_stored(tmp_path):
    Index("index").close()
    with pytest.raises(SettingsError, match="stricter"):
        dedupe("index", dump(tmp_path / "a.jsonl", text("a")), "out", threshold=0.7)
    with pytest.raises(SettingsError, match=r"b\.txt"):
        dedupe("index", ["a.jsonl", save(tmp_path / "b.txt", b"words")], "out", annotate=True)
    assert stored() == []


def test_a_stricter_rerun_brings_rows_back_and_a_looser_one_loses_none(tmp_path):
    source = dump(tmp_path / "a.jsonl", (1, text("a", 200)), (2, edited(text("a", 200), 3, 0)))
    assert dedupe("index", source, "out", exact=True).dropped == 1
    assert dedupe("index", source, "out", threshold=0.95).dropped == 0
    with pytest.raises(SettingsError, match="would now be dropped"):
        dedupe("index", source, "out")
    assert ids(tmp_path / "out/a.jsonl") == [1, 2]


@pytest.mark.parametrize(
    ("names", "warns"),
    [
        ("train.csv test.csv", True),
        ("d/train-00000-of-00002.parquet d/validation-00000-of-00001.parquet", True),
        ("d/train/0.arrow d/test/0.arrow", True),
        ("squadTrain.json squad_dev.json", True),
        ("test/train-0.csv test/train-1.csv", False),
        ("trains.csv latest.csv", False),
        ("train.py test.py a.py b.py c.py", False),
    ],
)
def test_splits_are_known_by_their_names(names, warns):
    assert bool(split_warning([Source(name, name) for name in names.split()])) == warns


def test_the_summary_warns_of_splits(tmp_path):
    sources = [dump(tmp_path / f"{name}.jsonl", text(name)) for name in ("train", "test")]
    assert "use decontaminate" in dedupe("index", sources, "out").warnings[0]


def test_undoing_a_batch_names_those_that_relied_on_it(tmp_path):
    for month, texts in {"march": "abc", "april": "abd", "may": "d", "june": "c"}.items():
        source = dump(tmp_path / f"{month}.jsonl", *map(text, texts))
        dedupe("index", source, "out", batch=None if month == "june" else month)
    shutil.copytree("index", "copy")
    result = CliRunner().invoke(main, ["delete", "index", "--batch", "march", "--dry-run"])
    assert "Would delete 3 documents, and leave 1." in result.output
    assert "'april' dropped 2 rows" in result.output
    assert len(stored()) == 4
    with Index("index") as index:
        summary = undo_batches(index, "march")
    assert (summary.documents, len(stored())) == ({"march": 3}, 1)
    april, june = (str(tmp_path / f"{month}.jsonl") for month in ("april", "june"))
    assert summary.reruns == (Rerun("april", 2, (april,)), Rerun(None, 1, (june,)))

    assert dedupe("index", april, "out", batch="april").kept == 3
    with Index("index") as index, Index("copy") as copy:
        assert [r.batch for r in undo_batches(index, "march", dry_run=True).reruns] == [None]
        assert [r.batch for r in undo_batches(copy, "april").reruns] == ["may"]
        assert [r.batch for r in undo_batches(copy, "march").reruns] == [None]
