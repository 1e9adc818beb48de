"""`screen` and `query` on files, and as the child of a program that waits for each answer."""

import gzip
import json
import subprocess
from contextlib import contextmanager
from select import select

import pytest

from neardup_db import Index
from neardup_db.sources import live
from neardup_db.sources.model import STDIN, ReadOptions, Source
from tests.cli.commands import jsonl, rows, run, start
from tests.texts import edited, text


@contextmanager
def child(*arguments, status):
    """Gives a function that sends a line, and waits for one."""
    with start(*arguments, stdin=subprocess.PIPE, bufsize=0) as process:

        def ask(line):
            process.stdin.write(
                (line if isinstance(line, bytes) else json.dumps(line).encode()) + b"\n"
            )
            assert select([process.stdout], [], [], 60)[0], "there is no answer"
            return json.loads(process.stdout.readline())

        yield ask
        process.stdin.close()
        assert (process.stdout.read(), process.wait()) == (b"", status)


@contextmanager
def piped(monkeypatch, data):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as cat:
        cat.stdin.buffer.write(data)
        cat.stdin.close()
        cat.wait()
        monkeypatch.setattr("sys.stdin", cat.stdout)
        yield [Source(STDIN, STDIN)]


def test_each_line_is_answered_at_once_and_is_then_on_disk(tmp_path):
    with child("screen", tmp_path, "--meta-field", "site", status=1) as ask:
        assert "line 1: invalid JSON" in ask(b"not json")["error"]
        assert ask({"id": "a", "body": text(1)})["status"] == "error"
        new = ask({"id": "a", "text": text(1), "site": 1})
        assert new == {"id": "a", "status": "new", "duplicate_of": None, "similarity": None}
        assert Index(tmp_path, readonly=True).get("a").meta == {"site": 1}
        assert ask(b"")["status"] == "empty"
        assert ask(b"\xff\x00[")["status"] == "error"
        too_long = ask({"id": "x" * 70_000, "text": text(2)})
        assert (too_long["status"], len(too_long["id"])) == ("error", 70_000)
        copy = ask({"id": 7, "text": edited(text(1))})
        assert (copy["id"], copy["status"], copy["duplicate_of"]) == (7, "duplicate", "a")


def test_query_answers_each_line_at_once(tmp_path):
    Index(tmp_path).add("a", text(1))
    with child("query", tmp_path, "-", status=0) as ask:
        assert ask({"id": "q", "text": text(1)}) == {"query": "q", "id": "a", "similarity": 1}
    with child("query", tmp_path, "-", "--per-query", status=1) as ask:
        assert "line 1" in ask(b"{")["error"]
        assert ask({"id": "q", "text": text(2)}) == {"query": "q", "matches": []}
        assert ask({"id": "r", "text": text(1)})["matches"] == [{"id": "a", "similarity": 1}]


def test_a_file_gets_the_verdicts_of_add_if_new_and_bad_rows_keep_their_place(tmp_path):
    documents = [("a", text(1)), ("b", text(1)), ("x" * 70_000, text(2)), {"id": "c"}]
    source = jsonl(tmp_path / "rows.jsonl", [*documents, ("a", edited(text(1))), ("d", "")])
    answers = rows("screen", tmp_path / "index", source, "--batch", "today", status=1)
    statuses = ["new", "duplicate", "error", "error", "updated", "empty"]
    assert [answer["status"] for answer in answers] == statuses
    assert "rows.jsonl, line 3" in answers[2]["error"]
    assert 0.8 < answers[4]["similarity"] < 1
    assert Index(tmp_path / "index").batches() == {"today": 1}


def test_where_scopes_verdicts_and_queries(tmp_path):
    index = tmp_path / "index"
    Index(index).add_many_if_new([("far", text(5))])
    Index(index).add("a", text(1), {"site": "a.org"})
    source = jsonl(tmp_path / "rows.jsonl", [{"id": "b", "text": text(1), "site": "b.org"}])
    scope = "--where", "site=b.org"
    printed = run("screen", index, source, *scope, "--meta-field", "site", "--format", "csv").stdout
    assert printed == "id,status,duplicate_of,similarity\nb,new,,\n"
    assert [row["id"] for row in rows("query", index, source, *scope)] == ["b"]
    assert [row["id"] for row in rows("query", index, source, "--nearest")] == ["a", "b", "far"]


def test_lines_that_have_queued_up_are_one_part(monkeypatch):
    monkeypatch.setattr(live, "MAX_ROW_BYTES", 40)
    monkeypatch.setattr(live, "CHUNK", 16)
    lines = b'\xef\xbb\xbf{"id": 1, "text": "a"}\r\n\n{"text": "%s"}\n{"id": 4, "text": "b"}'
    with piped(monkeypatch, lines % (b"long" * 20)) as sources:
        (part,) = live.Pipe.open(sources, ReadOptions(), expect_json=True).parts()
    first, blank, long, last = part
    assert (first.id, blank, last.id, last.line) == (1, None, 4, 4)
    assert "line 3: the row is larger" in str(long.error())


@pytest.mark.parametrize(
    "data",
    [
        b"id,text\n1,a\n",
        b'[{"text": "a"}]',
        b'{\n  "text": "a"\n}',
        gzip.compress(b'{"text": "a"}\n', mtime=0),
        '{"text": "a"}\n'.encode("utf-16"),
    ],
)
def test_a_pipe_of_another_format_is_left_whole_to_the_usual_reader(monkeypatch, data):
    with piped(monkeypatch, data) as sources:
        assert live.Pipe.open(sources, ReadOptions(), expect_json=True) is None
        assert live.sys.stdin.buffer.read() == data
