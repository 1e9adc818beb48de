import pytest

from neardup_db import Document, Index
from tests.cli.commands import rows, run
from tests.texts import text


@pytest.fixture
def path(tmp_path):
    run("init", tmp_path, "--aliases")
    with Index(tmp_path) as index:
        index.add_many([Document("a", text(1), {"year": 2020}, 0, "a.jsonl", 4)], "old")
        index.add_many([Document(2, text(2), {"year": "2020", "q": "x=y"}), ("c", text(3))])
        index.add_if_new("mirror", text(1), batch="new", seen=60)
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("", ["a", 2, "c"]),
        ("--limit 1", ["a"]),
        ("--batch old", ["a"]),
        ("--not-seen-for 1d", ["a"]),
        ("--where year=2020", ["a", 2]),
        ("--where year=2020 --where q=x=y", [2]),
        ("--aliases --batch old", []),
    ],
)
def test_list_picks_documents(path, flags, ids):
    assert [row["id"] for row in rows("list", path, *flags.split())] == ids


def test_list_shows_all_that_is_kept(path):
    first = rows("list", path)[0]
    assert first | {"added": None} == {
        **{"id": "a", "batch": "old", "added": None, "seen": "1970-01-01T00:00:00+00:00"},
        **{"source": "a.jsonl", "row": 4, "aliases": 1, "meta": {"year": 2020}},
    }
    assert run("list", path, "--aliases", "--format", "csv").stdout.splitlines() == [
        "id,duplicate_of,batch,seen,source",
        "mirror,a,new,1970-01-01T00:01:00+00:00,",
    ]
    assert rows("stats", path)[0]["aliases"] == 1


@pytest.mark.parametrize(
    "flags", ["--where year", "--where a=1 --where a=2", "--aliases --where a=1"]
)
def test_a_scope_that_means_nothing_is_refused(path, flags):
    assert "--where" in run("list", path, *flags.split(), status=2).stderr
