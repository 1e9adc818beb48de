"""The journals and notes of the first release, from tools/generate/dedupe_fixture.py."""

import json
import os
import tarfile
from pathlib import Path

import pytest

from neardup_db import SettingsError, dedupe
from neardup_db.jobs.dedupe import inputs
from tests.jobs.dedupe.test_dedupe import files, ids, stored
from tools.generate.dedupe_fixture import pinned

KEPT = [n for n in range(18) if n % 3 != 1]


@pytest.fixture
def project(tmp_path, monkeypatch):
    def enter(name, *, moved=False):
        with tarfile.open(Path(__file__).with_name("released.tar.xz")) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
        monkeypatch.chdir(tmp_path / name)
        if not moved:
            monkeypatch.setattr(os.path, "realpath", pinned)
            monkeypatch.setattr(inputs, "_stamp", lambda source: "stamp")

    return enter


@pytest.mark.parametrize(("keep", "resumed"), [("first", 10), ("longest", 0)])
def test_an_interrupted_run_is_finished(tmp_path, project, keep, resumed):
    project(keep)
    assert dedupe("index", "in.jsonl", "out", batch="march", keep=keep).resumed == resumed
    assert files(Path("out")) == files(tmp_path / "finished/out")
    assert sorted(stored()) == KEPT


def test_an_interrupted_run_whose_first_row_is_removed(project, monkeypatch):
    project("first")
    Path("in.jsonl").write_text(Path("in.jsonl").read_text().partition("\n")[2])
    monkeypatch.setattr(inputs, "_stamp", lambda source: "later")
    dedupe("index", "in.jsonl", "out", batch="march")
    assert ids(Path("out/in.jsonl")) == [1, *KEPT[1:]]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("batch", ["march", "april", None])
def test_a_finished_run_is_repeated(project, moved, batch):
    project("finished", moved=moved)
    for _ in range(2):
        assert dedupe("index", "in.jsonl", "out", batch=batch).kept_before == len(KEPT)
        assert ids(Path("out/in.jsonl")) == stored() == KEPT


def test_a_finished_output_is_not_replaced_by_a_new_dump(project):
    project("finished")
    Path("in.jsonl").write_text(json.dumps({"id": 0, "text": "a new text"}))
    with pytest.raises(SettingsError, match="would lose rows"):
        dedupe("index", "in.jsonl", "out", batch="april")
    assert ids(Path("out/in.jsonl")) == KEPT
