import dataclasses
import encodings
import json
import os
from pathlib import Path

import pytest

from neardup_db import Index, Layout
from neardup_db.bulk import pipeline
from neardup_db.cli.options import SETTINGS
from neardup_db.settings import Settings
from tests.cli.commands import jsonl, rows, run, start
from tests.texts import text


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.ndb"


def stored(path):
    with Index(path, readonly=True) as index:
        return {id: index.get(id) for id in index}


@pytest.mark.parametrize("pattern", ["", "*.py"])
def test_the_standard_library_has_near_duplicates(path, pattern):
    folder = Path(encodings.__file__).parent
    run("add", path, folder / pattern)
    found = {(Path(row["a"]).name, Path(row["b"]).name) for row in rows("pairs", path)}
    assert ("cp850.py", "cp858.py") in found
    assert set(stored(path)) == set(map(str, folder.glob("*.py")))


def test_rows_keep_their_source_row_batch_and_metadata(path, tmp_path):
    documents = [
        {"key": 7, "title": "One", "body": {"text": text(1)}, "lang": "en"},
        {"key": "b", "title": "", "body": {"text": "..."}, "lang": "en"},
        {"key": "c", "title": "Two", "body": {"text": text(2)}, "lang": "fr"},
    ]
    source = jsonl(tmp_path / "in.jsonl", documents)
    fields = ["--id-field=key", "--text-field=title", "--text-field=body.text", "--meta-field=lang"]
    result = run("add", path, source, *fields, "--batch", "march", "--workers", 1)
    assert result.stdout == ""
    assert "Added 2 documents, left out 1 empty one." in result.stderr
    assert {id: (d.source, d.row, d.batch, d.meta) for id, d in stored(path).items()} == {
        7: (str(source), 1, "march", {"lang": "en"}),
        "c": (str(source), 3, "march", {"lang": "fr"}),
    }
    assert rows("query", path, "--text", f"Two {text(2)}")[0]["similarity"] == 1


def test_every_setting_is_a_flag(path):
    names = {field.name for field in dataclasses.fields(Settings)}
    assert {flag[2:].replace("-", "_") for flag in SETTINGS} == names
    flags = (
        "--threshold .6 --unit char --width 3 --weighted --layout 4,6,2,3 --sketch-bins 128 "
        "--sketch-bits 4 --seed 9 --exact --containment --containment-modulus 2 --html links "
        "--preset bing"
    )
    run("init", path, *flags.split())
    wanted = Settings(
        0.6, "char", 3, True, Layout(4, 6, 2, 3), "bing", 128, 4, 9, True, True, 2, "links",
        html_rules=2,
    )  # fmt: skip
    run("add", path, "-", input=json.dumps({"id": 1, "text": "no flag is needed again"}))
    run("init", path.with_name("like.ndb"), "--like", path)
    for name in (path, path.with_name("like.ndb")):
        with Index(name) as index:
            assert index.settings == wanted
    assert "exists already, with 1 document" in run("init", path).stderr
    assert "width=3, not 4" in run("init", path, "--width", 4, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.jsonl"], 1, "missing.jsonl"),
        (["in.jsonl", "*.nothing"], 1, "no file matches"),
        (["in.jsonl", "--text-field", "body"], 1, "the fields found are: 'id', 'text'"),
        (["in.jsonl", "--threshold", "80"], 2, "at most 1"),
        (["in.jsonl", "--threshold", "nan"], 2, "at most 1"),
        (["in.jsonl", "--layout", "3,4"], 2, "SAMPLES,SUPERSHINGLES,AGREE"),
        (["in.jsonl", "--width", "0"], 2, "width"),
        (["in.jsonl", "--encoding", "klingon"], 2, "unknown encoding"),
        (["in.jsonl", "--rejects", "in.jsonl"], 2, "would overwrite"),
        (["in.jsonl", "--rejects", "no/such/folder"], 1, "cannot write"),
        (["in.jsonl", "--batch", ""], 2, "label is empty"),
        (["pictures"], 1, "only 1 binary file"),
        ([], 2, "Missing argument"),
    ],
)
def test_a_mistake_leaves_no_index(path, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    jsonl(tmp_path / "in.jsonl", [("a", text(1))])
    Path("pictures").mkdir()
    Path("pictures/a.png").write_bytes(b"\x89PNG\0\0")
    assert message in run("add", path, *arguments, status=status).stderr
    assert not path.exists()


@pytest.mark.parametrize(
    "bad",
    ["{oops", json.dumps({"id": "x" * 70_000, "text": "a"}), f'{{"text": "a", "n": {2**70}}}'],
    ids=["syntax", "long id", "bad metadata"],
)
def test_a_bad_row_is_named_or_set_aside(path, tmp_path, bad):
    good = [json.dumps({"id": n, "text": text(n), "n": n}) for n in range(3)]
    source, rejects = tmp_path / "in.jsonl", tmp_path / "rejects.jsonl"
    source.write_text("\n".join([*good[:2], "", bad, good[2]]))
    error, note = run("add", path, source, "--meta-field=n", status=1).stderr.splitlines()
    assert error.startswith(f"Error: {source}, line 4: ")
    assert note == f"Added 2 rows, up to {source}, line 2, and none after that."
    assert list(stored(path)) == [0, 1]

    result = run("add", path, source, "--meta-field=n", "--rejects", rejects)
    assert "Set aside 1 bad row" in result.stderr
    assert list(stored(path)) == [0, 1, 2]
    assert json.loads(rejects.read_text())["line"] == 4


def test_content_that_cannot_be_signed_is_named(path, tmp_path):
    source = jsonl(tmp_path / "in.jsonl", [("a", ["tea"]), ("b", {"tea": 2})])
    assert f"{source}, line 2: " in run("add", path, source, "--unit=feature", status=1).stderr
    assert list(stored(path)) == ["a"]


@pytest.mark.parametrize("page", [2, 3, 1000])
def test_a_repeated_id_is_reported_and_a_second_run_is_not(path, tmp_path, monkeypatch, page):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", page)
    one = jsonl(tmp_path / "one.jsonl", [(n, text(n)) for n in range(5)])
    two = jsonl(tmp_path / "two.jsonl", [(9, text(9)), ("3", text(7)), (0, ""), (3, text(8))])
    run("add", path, one)
    assert "Warning" not in run("add", path, one).stderr
    warning = run("add", path, one, two, "--quiet").stderr
    assert warning.startswith("Warning: 3 rows repeated the id")
    assert f"'3' ({one}, line 4 and {two}, line 2)" in warning


def test_a_file_name_that_is_not_utf8_survives(path, tmp_path):
    name = str(tmp_path / os.fsdecode(b"caf\xe9.txt"))
    try:
        Path(name).write_text(text(1))
    except OSError:
        pytest.skip("This file system takes only UTF-8 names.")
    run("add", path, name)
    assert rows("query", path, name) == [{"query": name, "id": name, "similarity": 1}]
    run("delete", path, name)
    assert stored(path) == {}


def test_timeout_bounds_the_wait_for_a_writer(path, tmp_path):
    source = jsonl(tmp_path / "in.jsonl", [("a", text(1))])
    with Index(path) as index, index.transaction():
        process = start("add", path, source, "--timeout", 0.05, text=True)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "Another writer" in errors
    assert "Nothing was added." in errors
