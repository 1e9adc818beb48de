import json
import tracemalloc
from itertools import islice

import fsspec
import numpy as np
import pytest

from neardup_db import (
    CorruptionError,
    Index,
    InputError,
    Layout,
    SettingsError,
    StorageError,
    shuffle_pairs,
)
from neardup_db.arrays import Ragged
from neardup_db.jobs.distributed.shuffle import pairing
from neardup_db.jobs.distributed.shuffle.folders import Folder
from neardup_db.jobs.distributed.shuffle.megashingles import KeySigner
from neardup_db.jobs.distributed.shuffle.tables import table_of
from neardup_db.settings import Settings
from neardup_db.sources import ReadOptions
from tests.jobs.distributed.support import (
    awkward_rows,
    documents_in,
    in_order,
    pairs_in,
    pairs_of,
    write_rows,
)
from tests.texts import edited, text


def expected(tmp_path, sources, **settings):
    with Index(tmp_path / "index", **settings) as index:
        index.add_many(documents_in(sources, ReadOptions().for_unit(index.settings.unit)))
        return pairs_of(index), len(index)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"exact": True},
        {"threshold": 0.5, "containment": True},
        {"preset": "bing", "threshold": 0.7},
        {"unit": "feature", "weighted": True, "exact": True},
    ],
    ids=str,
)
def test_pairs_equal_those_of_an_index(tmp_path, client, settings):
    rows = awkward_rows(1, 1200)
    if "unit" in settings:
        rows = [row | {"text": row["text"].split()} for row in rows]
    sources, out = write_rows(tmp_path / "in", rows, files=5), tmp_path / "out"
    summary = shuffle_pairs(sources, out, client, **settings)
    pairs, documents = expected(tmp_path, sources, **settings)
    assert pairs_in(out) == pairs
    assert (summary.pairs, summary.documents, summary.rows) == (len(pairs), documents, 1200)
    assert len(pairs) > 300
    assert sorted(file.name for file in out.iterdir()) == ["_SUCCESS", *summary.files]


def crowd():
    """An id, a text and a family of near-copies that each overflow a tiny partition."""
    page = text("page", 80)
    rows = [{"id": "busy", "text": edited(page, 1, number // 3)} for number in range(200)]
    rows += [{"id": number, "text": page} for number in range(130)]
    rows += [{"id": f"near{number}", "text": edited(page, 1, number % 7)} for number in range(20)]
    return rows[::2] + rows[1::2]


def test_keys_too_large_for_a_partition_lose_nothing(tmp_path, client):
    sources, layout = write_rows(tmp_path / "in", crowd(), files=3), Layout(4, 3, 2)
    shuffle_pairs(sources, tmp_path / "out", client, partition_bytes=12_000, layout=layout)
    pairs, _ = expected(tmp_path, sources, layout=layout)
    assert pairs_in(tmp_path / "out") == pairs
    assert len(pairs) > 130 * 129 // 2


@pytest.mark.parametrize("stage", ["sign", "fetch"])
def test_a_killed_worker_changes_nothing(tmp_path, client, kill_worker, stage):
    def on_progress(now, done, total):
        if now == stage and not killed:
            killed.append(kill_worker())

    killed = []
    sources = write_rows(tmp_path / "in", awkward_rows(2, 3000), files=8)
    shuffle_pairs(sources, tmp_path / "out", client, on_progress=on_progress)
    assert pairs_in(tmp_path / "out") == expected(tmp_path, sources)[0]


def test_collapsed_copies_pair_with_their_oldest_alone(tmp_path, client):
    rows = [{"id": number, "text": "Error 404: this page is gone"} for number in range(100_000)]
    page = text("page")
    rows += [{"id": id, "text": page} for id in "ab"] + [{"id": "c", "text": edited(page)}]
    sources, out = write_rows(tmp_path / "in", rows, files=4), tmp_path / "out"
    summary = shuffle_pairs(sources, out, client, collapse_copies=True, partition_bytes=4 << 20)
    with Index(tmp_path / "index") as index:
        index.add("a", page)
        (match,) = index.query(edited(page))
    stars = [(0, number, 1.0) for number in range(1, 100_000)]
    assert pairs_in(out) == in_order([*stars, ("a", "b", 1.0), ("a", "c", match.similarity)])
    assert summary.shuffled_bytes["fetch"] < 100_000


def bucket(signer, signatures, table):
    count = len(signatures)
    return table_of(
        key=signer.keys(signatures)[:, table],
        age=np.arange(count),
        id=Ragged.of([b"%d" % number for number in range(count)]),
        is_int=np.ones(count, np.uint8),
        record=signatures.records,
    )


def test_the_pairs_of_100000_copies_stream_from_one_table():
    signer = KeySigner(Settings.create(), wide=False)
    copies = signer.sign(["page not found"]).take(np.zeros(100_000, np.int64))
    assert list(pairing.similar(signer, bucket(signer, copies, 1))) == []
    table = bucket(signer, copies, 0)
    tracemalloc.start()
    blocks = islice(pairing.lines(table, pairing.similar(signer, table)), 2)
    count = sum(block.count(b"\n") for block in blocks)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count > 50_000
    assert peak < 100 << 20


def test_endless_pairs_stop_when_the_job_has_ended(tmp_path, monkeypatch):
    def blocks():
        for number in range(100):
            if number == 5:
                (tmp_path / pairing.RUNNING).unlink()
            written.append(number)
            yield b"{}\n"

    written = []
    (tmp_path / pairing.RUNNING).touch()
    monkeypatch.setattr(pairing, "_SECONDS_BETWEEN_CHECKS", -1)
    with pytest.raises(FileNotFoundError):
        pairing.write_pairs(Folder(fsspec.filesystem("file"), str(tmp_path)), blocks())
    assert len(written) == 6


def test_a_pair_that_an_index_finds_by_chance_is_kept_unless_keys_are_wide(tmp_path, client):
    # Among many variants, one shares a supershingle with the page, and another only in 16 bits.
    settings = {"unit": "feature", "threshold": 0.3, "layout": Layout(2, 2, 2), "exact": True}
    narrow, wide = (KeySigner(Settings.create(**settings), each) for each in (False, True))
    sets = [[*range(8), *range(8 * number, 8 * number + 8)] for number in range(1, 20_000)]
    keys = [signer.keys(signer.sign(sets))[:, 0].tolist() for signer in (narrow, wide)]
    first = {}
    one, other = next(
        (first[key], place)
        for place, key in enumerate(keys[0])
        if keys[1][first.setdefault(key, place)] != keys[1][place]
    )
    sources = write_rows(tmp_path / "in", [{"id": at, "text": sets[at]} for at in (one, other)])
    shuffle_pairs(sources, tmp_path / "narrow", client, **settings)
    shuffle_pairs(sources, tmp_path / "wide", client, wide_keys=True, **settings)
    assert expected(tmp_path, sources, **settings)[0] == in_order([(one, other, 1 / 3)])
    assert pairs_in(tmp_path / "narrow") == in_order([(one, other, 1 / 3)])
    assert pairs_in(tmp_path / "wide") == []


def test_wide_keys_urls_and_a_separate_work_folder(tmp_path, cluster, client):
    url = write_rows(tmp_path / "in", awkward_rows(3, 600), files=2).as_uri()
    out, work = tmp_path / "out", tmp_path / "work"
    shuffle_pairs(f"{url}/*.jsonl", out.as_uri(), cluster.address, work=work, wide_keys=True)
    assert pairs_in(out) == expected(tmp_path, url)[0]
    assert not list(work.iterdir())


def test_a_bad_row_stops_the_job_or_is_set_aside(tmp_path, client):
    sources, out = write_rows(tmp_path / "in", [{"text": text(1)}] * 2), tmp_path / "out"
    (sources / "001.jsonl").write_text('{"text": "fine"}\n{oops\n')
    with pytest.raises(InputError, match=r"001\.jsonl, line 2"):
        shuffle_pairs(sources, out, client)
    assert not list(out.iterdir())
    summary = shuffle_pairs(sources, out, client, rejects=tmp_path / "rejects")
    assert (summary.pairs, summary.rows, summary.rejected) == (1, 3, 1)
    assert json.loads((tmp_path / "rejects").read_text())["raw"] == "{oops"


def test_no_documents_give_an_empty_file(tmp_path, client):
    sources = write_rows(tmp_path / "in", [{"text": ""}, {"text": "..."}])
    summary = shuffle_pairs(sources, tmp_path / "out", client)
    assert (summary.pairs, summary.documents) == (0, 0)
    assert (tmp_path / "out" / summary.files[0]).read_bytes() == b""


@pytest.mark.parametrize(
    ("harm", "error"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9] + b"different"), CorruptionError),
        (lambda file: file.write_bytes(b""), CorruptionError),
        (lambda file: file.unlink(), StorageError),
    ],
)
def test_harm_to_a_work_file_is_an_error(tmp_path, client, harm, error):
    def on_progress(stage, done, total):
        if stage == "sign":
            harm(next(tmp_path.glob("out/_work-*/ids/*")))

    sources = write_rows(tmp_path / "in", awkward_rows(4, 40))
    with pytest.raises(error):
        shuffle_pairs(sources, tmp_path / "out", client, on_progress=on_progress)
    assert not (tmp_path / "out/_SUCCESS").exists()


def test_wrong_arguments_are_refused_before_any_work(tmp_path, client):
    sources, out = write_rows(tmp_path / "in", [{"text": "kept"}]), tmp_path / "out"
    with pytest.raises(SettingsError, match="not empty"):
        shuffle_pairs(sources, sources, client)
    with pytest.raises(SettingsError, match="treshold"):
        shuffle_pairs(sources, out, client, treshold=0.9)
    with pytest.raises(SettingsError, match="agree=1"):
        shuffle_pairs(sources, out, client, preset="fineweb", wide_keys=True)
    with pytest.raises(SettingsError, match="overwrite"):
        shuffle_pairs(sources, out, client, rejects=sources / "000.jsonl")
    with pytest.raises(SettingsError, match="Client"):
        shuffle_pairs(sources, out, None)
    with pytest.raises(SettingsError, match="not a scheduler's address"):
        shuffle_pairs(sources, out, "tcp://127.0.0.1:port")
    assert "kept" in (sources / "000.jsonl").read_text()
