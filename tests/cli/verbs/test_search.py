import json
import os
import subprocess

import pytest

from neardup_db import Index
from neardup_db.cli.cursor_file import CursorFile
from tests.cli.commands import jsonl, rows, run, start
from tests.texts import edited, exact_jaccard, text

TEXTS = {"a": text(1, 300), 2: edited(text(1, 300)), "other": text(2)}


@pytest.fixture
def path(tmp_path):
    with Index(tmp_path / "seen.ndb", exact=True, containment=True) as index:
        for id, content in TEXTS.items():
            index.add(id, content, {"lang": "en"} if id == "a" else None)
    return index.path


def test_query_by_text_id_and_source(path, tmp_path):
    score = pytest.approx(exact_jaccard(TEXTS["a"], TEXTS[2]))
    assert rows("query", path, "--text", TEXTS["a"]) == [
        {"query": "text", "id": "a", "similarity": 1, "meta": {"lang": "en"}},
        {"query": "text", "id": 2, "similarity": score},
    ]
    assert [(row["query"], row["id"]) for row in rows("query", path, "--id", 2)] == [(2, "a")]
    source = jsonl(tmp_path / "q.jsonl", [("x", TEXTS[2]), ("y", text(9)), ("z", text(2))])
    for narrower in (["--limit", 1], ["--threshold", 1]):
        found = rows("query", path, source, *narrower)
        assert [(row["query"], row["id"]) for row in found] == [("x", 2), ("z", "other")]
    assert "no document with the id 'b'" in run("query", path, "--id=b", status=1).stderr
    assert "--text" in run("query", path, "some words", status=1).stderr


def test_fail_on_match(path):
    assert len(rows("query", path, "--text", text(2), "--fail-on-match", status=3)) == 1
    assert rows("query", path, "--text", text(9), "--fail-on-match") == []


def test_rows_before_a_bad_one_are_answered(path):
    lines = json.dumps({"id": "q", "text": text(2)}) + "\n{oops\n"
    result = run("query", path, "-", input=lines, status=1)
    assert json.loads(result.stdout)["id"] == "other"
    assert result.stderr.startswith("Error: stdin, line 2: invalid JSON")


def test_containment_goes_on_past_a_short_text(path, tmp_path):
    passage = " ".join(text(2).split()[20:90])
    source = jsonl(tmp_path / "q.jsonl", [("short", "hello"), ("passage", passage)])
    result = run("query", path, source, "--containing")
    assert json.loads(result.stdout) == {"query": "passage", "id": "other", "similarity": 1}
    assert f"Warning: {source}, line 1: The text is too short" in result.stderr
    page = f"{text(7, 900)} {text(2)} {text(8, 900)}"
    assert [row["id"] for row in rows("query", path, "--text", page, "--contained-in")] == ["other"]


@pytest.mark.parametrize(
    ("unit", "content", "typed"),
    [("feature", ["tea", 7], '[7, "tea"]'), ("byte", b"caf\xe9 au lait", "caf\udce9 au lait")],
)
def test_text_suits_the_unit(tmp_path, unit, content, typed):
    with Index(tmp_path / "kind.ndb", unit=unit) as index:
        index.add("a", content)
    assert [row["similarity"] for row in rows("query", index.path, "--text", typed)] == [1]
    assert "--containment" in run("query", index.path, "--text=a", "--containing", status=2).stderr


def test_a_low_threshold_gets_one_plain_warning(path):
    result = run("query", path, "--id=a", "--id=2", "--threshold", 0.5, "-q")
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("Warning: The threshold 0.5 is below")


def test_clusters_follow_chains_only_when_connected(tmp_path):
    first = text(1, 400)
    second = edited(first, 7, seed=1)
    third = edited(second, 7, seed=2)
    assert exact_jaccard(first, third) < 0.8 < exact_jaccard(second, third)
    source = jsonl(tmp_path / "in.jsonl", zip("abc", (first, second, third), strict=True))
    run("add", path := tmp_path / "chain.ndb", source, "--exact")
    assert rows("clusters", path) == [{"representative": "a", "members": ["a", "b"]}]
    assert [row["members"] for row in rows("clusters", path, "--connected")] == [["a", "b", "c"]]


def test_a_cursor_file_gives_each_pair_once(path, tmp_path):
    def new_pairs():
        return [(row["a"], row["b"]) for row in rows("pairs", path, "--cursor-file", cursor)]

    cursor = tmp_path / "cursor"
    assert new_pairs() == [("a", 2)]
    assert new_pairs() == []
    with Index(path) as index:
        index.add("copy", text(2))
    run("compact", path)
    # As an editor on Windows would save it.
    cursor.write_bytes(cursor.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert new_pairs() == [("other", "copy")]
    assert new_pairs() == []
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["cursor", "seen.ndb"]


@pytest.mark.parametrize("content", [b"my notes\n", b"notes", b"0123456789abcdef-3", b"\0" * 9999])
def test_another_file_is_not_taken_for_a_cursor(path, tmp_path, content):
    (cursor := tmp_path / "cursor").write_bytes(content)
    result = run("pairs", path, "--cursor-file", cursor, status=1)
    assert (result.stdout, cursor.read_bytes()) == ("", content)
    assert str(cursor) in result.stderr


def test_a_cursor_file_that_cannot_be_used_fails_before_any_output(path, tmp_path):
    assert run("pairs", path, "--cursor-file", tmp_path / "no" / "cursor", status=1).stdout == ""
    with CursorFile(cursor := tmp_path / "cursor"):
        result = run("pairs", path, "--cursor-file", cursor, status=1)
    assert (result.stdout, "Another run" in result.stderr) == ("", True)


def test_the_cursor_moves_only_when_the_pairs_were_taken(path, tmp_path):
    cursor = tmp_path / "cursor"
    unread = start("pairs", path, "--cursor-file", cursor)
    assert os.read(unread.stdout.fileno(), 1) == b"{"
    unread.stdout.close()
    assert (unread.communicate(timeout=60)[1], unread.returncode) == (b"", 141)
    assert not cursor.exists()

    read = start("pairs", path, "--cursor-file", cursor, stderr=subprocess.DEVNULL)
    assert json.loads(read.communicate(timeout=60)[0])["a"] == "a"
    assert rows("pairs", path, "--cursor-file", cursor) == []
