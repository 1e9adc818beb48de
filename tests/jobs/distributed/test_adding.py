import csv
import gzip
import json
import socket

import dask
import psutil
import pytest

from neardup_db import Index, InputError, NearDupError, add_files, add_on_dask, shuffle_pairs
from neardup_db.jobs.distributed import adding
from neardup_db.sources import ReadOptions, find_sources
from neardup_db.sources.rejects import reject_line
from tests.jobs.distributed.support import (
    awkward_rows,
    contents,
    documents_in,
    pairs_of,
    write_rows,
)
from tests.texts import text
from tools.stress.containers import WRITERS


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that small files take many tasks, as large ones do."""
    monkeypatch.setattr(adding, "_PIECE_BYTES", 40_000)
    monkeypatch.setattr(adding, "_SHARE_BYTES", 100_000)


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as opened:
        yield opened


def test_the_cluster_listens_on_loopback_alone(cluster, client):
    running = [psutil.Process(each.pid) for each in cluster.processes if each.poll() is None]
    sockets = [each for process in running for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("settings", [{}, {"exact": True, "containment": True}], ids=str)
def test_the_index_equals_a_local_one(tmp_path, monkeypatch, client, settings):
    # The workers run in another folder, and ids come from the path as it was given.
    monkeypatch.chdir(tmp_path)
    folder = write_rows(tmp_path / "in", awkward_rows(1, 600), files=2)
    lines = [json.dumps({"text": text(n), "lang": n}) if n % 50 else "{bad" for n in range(1, 400)]
    (folder / "cut.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode())[:-2000])
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "lang"), *((f"{text(n)}\n.", n) for n in range(200))])
    (folder / "note.txt").write_text(text(3))
    (folder / "picture.png").write_bytes(b"\x89PNG\0\0")
    options, bad = ReadOptions(meta_fields=("lang",)), []
    with Index("local", **settings) as local, Index("spread", **settings) as spread:
        result = local.add_many(documents_in("in", options, bad.append), "march")
        summary = add_on_dask(spread, "in", client, batch="march", rejects="bad", options=options)
        assert contents(spread) == contents(local)
        assert pairs_of(spread) == pairs_of(local)
        assert "in/table.csv:200" in spread
    assert (tmp_path / "bad").read_bytes() == b"".join(map(reject_line, bad))
    assert (summary.result, summary.rejected, summary.skipped_files) == (result, 8, 1)


def test_workers_read_archives_and_name_what_they_skip(tmp_path, monkeypatch, index, client):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/picture.png").write_bytes(b"\x89PNG\0\0")
    for job in (lambda: add_on_dask(index, "in", client), lambda: shuffle_pairs("in", "o", client)):
        with pytest.raises(InputError, match=r"only 1 binary file: in/picture\.png"):
            job()
    WRITERS["a.tar.gz"](tmp_path / "in/a.tgz", map(text, range(120)))
    for summary in (add_on_dask(index, "in", client), shuffle_pairs("in", "o", client)):
        assert (summary.rows, [each.source for each in summary.notices]) == (
            120,
            ["in/picture.png"],
        )
    assert len(index) == 120 and "in/a.tgz/119.txt" in index


def test_a_killed_worker_changes_nothing(tmp_path, index, client, kill_worker):
    def on_progress(stage, size, total):
        sizes.append(size)
        if len(sizes) == 2:
            kill_worker()

    sizes = []
    sources = find_sources(write_rows(tmp_path / "in", awkward_rows(2, 3000), files=2))
    add_files(index, tmp_path / "in", client, on_progress=on_progress)
    with Index(tmp_path / "local") as local:
        local.add_many(documents_in(tmp_path / "in"))
        assert contents(index) == contents(local)
    assert sizes[-1] == sum(source.size for source in sources)
    assert len(sizes) > 15


def test_a_slow_writer_holds_the_workers_back(tmp_path, monkeypatch, index, client):
    def submit(self, task, *arguments, **placement):
        submitted.append(placement.get("priority", 1) <= 0)
        return real(self, task, *arguments, **placement)

    real, submitted, ahead = adding.Cluster.submit, [], []
    monkeypatch.setattr(adding.Cluster, "submit", submit)
    monkeypatch.setattr(adding, "_PIECES_PER_SHARE", 1)
    write_rows(tmp_path / "in", awkward_rows(3, 3000), files=10)
    on_progress = lambda *_: ahead.append(sum(submitted) - len(ahead))  # noqa: E731
    add_files(index, tmp_path / "in", client, on_progress=on_progress)
    assert len(ahead) >= 20
    assert 1 < max(ahead) <= 4


@pytest.mark.parametrize(
    "line", ["{oops", json.dumps({"id": "x" * 70_000, "text": "long id"})], ids=["json", "id"]
)
def test_a_bad_row_stops_after_all_before_it_or_is_set_aside(tmp_path, index, client, line):
    lines = [json.dumps({"id": number, "text": text(number)}) for number in range(300)]
    source = tmp_path / "rows.jsonl"
    source.write_text("\n".join([*lines[:200], line, *lines[200:250], line, *lines[250:]]))
    with pytest.raises(InputError, match=r"rows\.jsonl, line 201") as caught:
        add_on_dask(index, source, client)
    assert (caught.value.committed, list(index)) == (200, list(range(200)))
    summary = add_on_dask(index, source, client, rejects=tmp_path / "bad")
    assert (summary.rows, summary.rejected, list(index)) == (300, 2, list(range(300)))
    rejects = map(json.loads, (tmp_path / "bad").read_text().splitlines())
    assert [reject["line"] for reject in rejects] == [201, 252]


def test_what_is_not_a_bad_row_is_never_set_aside(tmp_path, monkeypatch, index, client):
    folder = write_rows(tmp_path / "in", [{"id": 1, "text": "one"}, {"body": "two"}], files=2)
    with pytest.raises(InputError, match="fields found are: 'body'"):
        add_on_dask(index, folder, client, rejects=tmp_path / "bad")
    assert list(index) == [1]
    sources = find_sources(folder)
    monkeypatch.setattr("neardup_db.jobs.add.find_sources", lambda *_, **__: sources)
    (folder / "000.jsonl").unlink()
    with pytest.raises(InputError, match="missing on a worker"):
        add_on_dask(index, folder, client, rejects=tmp_path / "bad")
    monkeypatch.undo()
    with pytest.raises(InputError, match="cannot read stdin"):
        add_on_dask(index, "-", client)


def test_an_absent_scheduler_is_named(tmp_path, index):
    sources = write_rows(tmp_path / "in", [{"text": "one"}])
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(NearDupError, match=f"Cannot reach a Dask scheduler at {address}"):
            add_on_dask(index, sources, address)
