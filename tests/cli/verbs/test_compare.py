import json
from pathlib import Path

import pytest

from neardup_db import Index
from tests.cli import commands
from tests.texts import edited, exact_jaccard, text

A, B = text(1), edited(text(1))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text(A, encoding="utf-16")
    Path("b.html").write_text(f"<nav><a href=/>Home</a></nav><p>{B}")
    Path("rows.csv").write_text(f"key,body\n1,stale\n2,{B}\n1,{A}\n")


def run(*arguments, **options):
    return commands.run("compare", *arguments, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.txt", "b.html"],
        ["--text", A, B],
        ["--text", "--markup", f"<b>{A}</b>", f"<p>{B}"],
        ["1", "2", "--source", "rows.csv", "--id-field", "key", "--text-field", "body"],
    ],
    ids=["files", "text", "markup", "ids"],
)
def test_each_way_to_name_two_documents(arguments):
    result = json.loads(run(*arguments).stdout)
    assert result["similarity"] == pytest.approx(exact_jaccard(A, B))
    (new_word,) = set(B.split()) - set(A.split())
    assert [change["b"].strip() for change in result["differences"]] == [new_word]


def test_the_settings_of_an_index():
    Index("i.ndb", unit="char", width=3, threshold=0.3).close()
    result = json.loads(run("--text", "baca", "vaca", "--index", "i.ndb").stdout)
    assert (result["similarity"], result["threshold"]) == (pytest.approx(1 / 3), 0.3)


def test_texts_cannot_steer_the_terminal():
    shown = run("--text", "one \x1b]0;title\x07\u202e two", "one two", "--format", "table").stdout
    assert r"\x1b" in shown and r"\u202e" in shown
    assert all(line.isprintable() for line in shown.split("\n"))


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ("a.txt missing.txt", 1, "missing.txt"),
        ("a.txt rows.csv --text-field body", 1, "--source rows.csv"),
        ("1 9 --source rows.csv --id-field key --text-field body", 1, "the id '9'"),
        ("a.txt a.txt --index none.ndb", 1, "no index"),
        ("a b --text --source rows.csv", 2, "not both"),
        ("a b --text --unit feature", 2, "from files"),
    ],
)
def test_mistakes(arguments, status, message):
    assert message in run(*arguments.split(), status=status).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "q 7 --source q.csv --source t.jsonl --text-field question --text-field text",
        "q 7 --source q.csv --source t.jsonl --text-field question",
        "7 7 --source q.csv --source t.jsonl --text-field question --id-field key",
        "7 7 --source t.jsonl --against q.csv --against-field question --id-field key",
        "q.csv t.jsonl --text-field question",
    ],
)
def test_sources_with_different_fields(arguments):
    Path("q.csv").write_text(f"id,key,question\nq,7,{A}\n")
    Path("t.jsonl").write_text(json.dumps({"id": 7, "text": B}))
    result = json.loads(run(*arguments.split()).stdout)
    assert result["similarity"] == pytest.approx(exact_jaccard(A, B))
    misspelt = arguments.replace("question", "questoin").split()
    assert "no field 'questoin'" in run(*misspelt, status=1).stderr
