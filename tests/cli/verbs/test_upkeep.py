import gzip
import time

import pytest

from neardup_db import Index
from tests.cli.commands import rows, run
from tests.texts import text

DAY = 86400


@pytest.fixture
def path(tmp_path):
    with Index(tmp_path / "seen.ndb") as index:
        index.add("café", text(1), batch="january", seen=time.time() - 100 * DAY)
        index.add(7, text(2), batch="march", seen=time.time() - 10 * DAY)
        index.add("c", text(3), batch="march")
    return index.path


def ids(path):
    with Index(path, readonly=True) as index:
        return list(index)


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        (["7", "missing"], ["café", "c"]),
        (["--batch", "march"], ["café"]),
        (["--batch", "april"], ["café", 7, "c"]),
        (["--not-seen-for", "90d"], [7, "c"]),
        (["--not-seen-for", "1.5 weeks"], [7, "c"]),
        (["--not-seen-for", "239h"], ["c"]),
    ],
)
def test_delete(path, arguments, left):
    assert f"Deleted {3 - len(left)} document" in run("delete", path, *arguments).stderr
    assert ids(path) == left


@pytest.mark.parametrize(
    "arguments", [[], ["--not-seen-for=6m"], ["--not-seen-for=90"], ["c", "--batch=march"]]
)
def test_an_unclear_delete_does_nothing(path, arguments):
    run("delete", path, *arguments, status=2)
    assert len(ids(path)) == 3


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids", "café\n7\n".encode()),
        ("ids.txt", " café \r\n\r\n7".encode("utf-16")),
        ("ids.txt", "café\r7\r".encode("cp1252")),
        ("ids.txt.gz", gzip.compress("\ufeffcafé\n7\n".encode(), mtime=0)),
        ("ids.txt", b'"caf\\u00e9"\n7\n'),
        ("ids.jsonl", '{"query": "c", "id": "café"}\n{"id": 7}\n'.encode()),
        ("ids.json", '[{"id": "café"},\n {"id": 7}]'.encode()),
        ("ids.csv", "Retracted\nwhy;ID\nc;café\nblank;\nc;7\n".encode()),
    ],
)
def test_ids_from_a_file(path, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert run("delete", path, "--ids-from", tmp_path / name, "-q").stderr == ""
    assert ids(path) == ["c"]


def test_ids_from_a_field_of_standard_input(path, tmp_path):
    pairs = '{"a": "c", "b": 7}\n'
    result = run("delete", path, "--ids-from=-", input=pairs, status=1)
    assert "stdin, line 1: there is no field 'id'" in result.stderr
    run("delete", path, "--ids-from=-", "--id-field=b", input=pairs)
    assert ids(path) == ["café", "c"]
    (plain := tmp_path / "ids.txt").write_text("c\n")
    run("delete", path, "--ids-from", plain, "--id-field=b", status=1)


def test_a_missing_id_is_named(path):
    warning = run("delete", path, "c", "cafe", "-q").stderr
    assert "1 of 2 ids matched no document" in warning
    assert "'cafe'" in warning


def test_stats_and_batches(path):
    (stats,) = rows("stats", path)
    assert (stats["documents"], stats["settings"]["width"]) == (3, 5)
    assert stats["batches"] == {"january": 1, "march": 2}
    table = [line.split() for line in run("stats", path, "--format=table").stdout.splitlines()]
    assert ["documents", "3"] in table
    assert table[-2:] == [["batches", "january:", "1"], ["march:", "2"]]
    assert run("batches", path, "--format=csv").stdout == "batch,documents\njanuary,1\nmarch,2\n"


def test_compact_shrinks(path):
    with Index(path) as index:
        index.add_many(((f"d{n}", text(n, 10)) for n in range(3000)), "bulk")
    run("delete", path, "--batch=bulk")
    before = rows("stats", path)[0]["bytes"]
    run("compact", path)
    assert rows("stats", path)[0]["bytes"] < before / 2
    assert ids(path) == ["café", 7, "c"]


def test_backup_copies_and_overwrites_nothing(path, tmp_path):
    run("backup", path, copy := tmp_path / "copy.ndb")
    run("delete", path, "c")
    run("backup", path, copy, status=1)
    assert ids(copy) == ["café", 7, "c"]


@pytest.mark.parametrize(("prefer", "winner"), [("newer", 9), ("ours", 2), ("theirs", 9)])
def test_merge(path, tmp_path, prefer, winner):
    with Index(tmp_path / "other.ndb") as other:
        other.add_many([(7, text(9)), ("new", text(8))])
    run("merge", path, other.path, tmp_path / "mistyped.ndb", status=1)
    assert len(ids(path)) == 3
    assert "now holds 4" in run("merge", path, other.path, "--prefer", prefer).stderr
    assert [row["id"] for row in rows("query", path, "--text", text(winner))] == [7]


def test_check_reports_damage_and_what_repair_lost(path):
    run("compact", path)
    assert [(row["ok"], row["documents"]) for row in rows("check", path)] == [(True, 3)]
    (data,) = path.glob("*/data.mdb")
    data.write_bytes(data.read_bytes().replace("café".encode(), "cafè".encode()))
    assert rows("check", path, status=1)[0]["problems"]
    assert "Lost: " in run("check", path, "--repair", "--format=table", status=1).stdout
    run("check", path)


@pytest.mark.parametrize(
    "verb",
    ["query --text=a", "pairs", "clusters", "delete a", "stats", "batches", "compact", "check"],
)
def test_other_verbs_create_no_index(tmp_path, verb):
    name, *arguments = verb.split()
    assert "no index at" in run(name, tmp_path / "typo.ndb", *arguments, status=1).stderr
    assert not list(tmp_path.iterdir())
