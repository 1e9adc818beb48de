"""Indexes written by earlier versions. If one fails here, mend the code and not the fixture."""

import json
import tarfile

import pytest
from click.testing import CliRunner

from neardup_db import Index
from neardup_db.store.folder import FORMATS
from tools.generate.fixtures import FIXTURES, KINDS, answers, has_every_state, main

ARCHIVES = sorted(FIXTURES.glob("v*/*.tar.xz"))


def merging_tables(index):
    runs = index._database.read(lambda snapshot: snapshot.manifest.runs)
    return {run.table for run in runs if run.inputs}


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_old_index_is_read_written_compacted_and_checked(archive, tmp_path):
    with tarfile.open(archive) as packed:
        for entry in packed:
            (tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.name).write_bytes(packed.extractfile(entry).read())
    expected = json.loads((tmp_path / "expected.json").read_text("utf-8"))
    queries, cursor = expected["queries"], expected["cursor"]
    assert all(expected["answers"].values())
    assert all(expected["answers"]["query"])

    with Index(tmp_path / "index", readonly=True, **expected["settings"]) as index:
        assert has_every_state(index)
        assert answers(index, queries, cursor) == expected["answers"]
    with Index(tmp_path / "index") as index:
        assert index.add_if_new("seen", queries[0], seen=0).status == "duplicate"
        assert index.delete("seen") == index.settings.aliases
        # Enough to flush the tail and to pay for the rest of the merge.
        merging, signature = merging_tables(index), index.sign(queries[0])
        index.add_many(((f"new {n}", signature) for n in range(9000)), "new")
        assert not merging & merging_tables(index)
        assert index.neighbors("new 0", limit=1)[0].id == expected["answers"]["query"][0][0][0]
        assert index.delete_batch("new") == 9000
        assert answers(index, queries, cursor) == expected["answers"]
        assert index.check().problems == ()
        index.compact()
        assert answers(index, queries, cursor) == expected["answers"]


def test_every_format_and_kind_has_a_fixture_and_they_are_never_overwritten(tmp_path):
    assert {path.parent.name for path in ARCHIVES} == {f"v{format}" for format in FORMATS}
    assert {path.name for path in ARCHIVES} == {f"{kind}.tar.xz" for kind in KINDS}
    (tmp_path / "v1").mkdir()
    for path in ARCHIVES:
        (tmp_path / "v1" / path.name).touch()
    result = CliRunner().invoke(main, ["--into", str(tmp_path)])
    assert (result.exit_code, {path.stat().st_size for path in tmp_path.glob("*/*")}) == (1, {0})
    assert "never overwritten" in result.output
