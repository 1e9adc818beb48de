from pathlib import Path

import pytest

from tests.cli import commands
from tests.texts import edited, text


def run(line, **options):
    return commands.run(*line.split(), **options)


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes").mkdir()
    Path("notes/a.txt").write_text(text(1))
    Path("notes/b.html").write_text(edited(text(1)))
    run("add i.ndb notes")


def test_differences_need_the_sources():
    assert "2 documents, 1 pair, 1 cluster" in run("report i.ndb").stderr
    assert "Give the sources" in Path("report.html").read_text()
    assert "Warning" not in run("report i.ndb notes").stderr
    assert "<ins>x" in Path("report.html").read_text()
    assert "lack the indexed texts of 1 pair" in run("report i.ndb notes/a.txt").stderr


def test_a_report_replaces_an_earlier_one_but_no_source():
    for _ in range(2):
        run("report i.ndb notes --out notes/r.html")
    assert "overwrite" in run("report i.ndb notes --out notes/b.html", status=1).stderr
    assert Path("notes/b.html").read_text() == edited(text(1))


def test_a_missing_index_is_not_created():
    run("report none.ndb", status=1)
    assert not Path("none.ndb").exists() and not Path("report.html").exists()
