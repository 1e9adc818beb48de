from pathlib import Path

import pytest
from click.testing import CliRunner

from neardup_db.cli import main
from tests.texts import edited, text


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes").mkdir()
    Path("notes/a.txt").write_text(text(1))
    Path("notes/b.html").write_text(edited(text(1)))
    assert run("add i.ndb notes").exit_code == 0


def test_differences_need_the_sources():
    assert "2 documents, 1 pair, 1 cluster" in run("report i.ndb").stderr
    assert "Give the sources" in Path("report.html").read_text()
    assert "Warning" not in run("report i.ndb notes").stderr
    assert "<ins>x" in Path("report.html").read_text()
    assert "lack the indexed texts of 1 pair" in run("report i.ndb notes/a.txt").stderr


def test_a_report_replaces_an_earlier_one_but_no_source():
    assert [run("report i.ndb notes --out notes/r.html").exit_code for _ in "12"] == [0, 0]
    refused = run("report i.ndb notes --out notes/b.html")
    assert refused.exit_code == 1 and "overwrite" in refused.stderr
    assert Path("notes/b.html").read_text() == edited(text(1))


def test_a_missing_index_is_not_created():
    assert run("report none.ndb").exit_code == 1
    assert not Path("none.ndb").exists() and not Path("report.html").exists()
