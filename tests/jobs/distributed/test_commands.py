import json
import shlex

import pytest
from click.testing import CliRunner

from neardup_db import Index
from neardup_db.cli import main
from tests.jobs.distributed.support import awkward_rows, contents, in_order, pairs_in, write_rows


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path / "in", awkward_rows(5, 200), files=2)


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_add_and_shuffle_on_a_scheduler_agree_with_one_machine(tmp_path, cluster, client):
    (tmp_path / "in/bad.jsonl").write_text('{"text": "fine"}\n{oops\n')
    flags, spread = "--threshold 0.7 --rejects bad", f"--scheduler {cluster.address}"
    local = run(f"add local in {flags}").stderr.splitlines()[-1]
    assert local.replace("local", "spread") in run(f"add spread in {flags} {spread}").stderr
    assert contents(Index("spread")) == contents(Index("local"))
    summary = run(f"shuffle in --out pairs {flags} {spread}").stderr
    rows = map(json.loads, run("pairs local").stdout.splitlines())
    pairs = in_order((row["a"], row["b"], row["similarity"]) for row in rows)
    assert pairs_in(tmp_path / "pairs") == pairs
    assert f"Wrote {len(pairs)} pairs" in summary
    assert "1 bad row" in summary
    assert "not empty" in run(f"shuffle in --out pairs {spread}", status=2).stderr


@pytest.mark.parametrize(
    "flags", ["", "--preset altavista --exact", "--threshold 0.1 --layout 1,9,1 --sketch-bins 512"]
)
def test_import_gives_the_command_that_makes_its_index(tmp_path, flags):
    run(f"add source in {flags}")
    run("export source all.parquet")
    _, _, command = run("import copy all.parquet", status=1).stderr.partition("neardup-db ")
    assert not (tmp_path / "copy").exists()
    run(command)
    run("import copy all.parquet")
    assert contents(Index("copy")) == contents(Index("source"))
    run("init other --seed 5")
    assert command.replace("copy", "INDEX") in run("import other all.parquet", status=2).stderr
