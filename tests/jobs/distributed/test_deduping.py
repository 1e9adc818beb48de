"""Dedupe on a cluster, with an index and without, against a local run."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from neardup_db import (
    Index,
    Layout,
    SettingsError,
    decontaminate,
    dedupe,
    export_signatures,
    import_signatures,
)
from neardup_db.cli import main
from neardup_db.engine.write.verdicts import many
from neardup_db.jobs.distributed import decontaminating
from neardup_db.jobs.distributed.dedupe import groups
from neardup_db.jobs.distributed.dedupe.job import shuffle_dedupe
from tests.jobs.dedupe.test_dedupe import dump, families, files, lines, stored
from tests.jobs.distributed.support import awkward_rows, contents, write_rows
from tests.texts import edited, text


class Stop(BaseException):
    pass


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def months(tmp_path):
    """Chains, repeated and missing ids, empty and bad rows, in two formats."""
    texts = [content for _, content in families(5, 160)]
    for at, month in enumerate(("march", "april")):
        write_rows(tmp_path / month, awkward_rows(at, 50))
        with (tmp_path / month / "000.jsonl").open("a") as file:
            file.write("\n{oops\n")
        rows = [{"id": n, "text": each, "lang": n % 7} for n, each in enumerate(texts[at::2])]
        pq.write_table(pa.Table.from_pylist(rows), f"{month}/b.parquet", row_group_size=20)


def reports(folder):
    return {"dropped": f"{folder}/dropped", "rejects": f"{folder}/rejects"}


def stop_at(wanted, seen=None):
    def on_progress(stage, done, total):
        if stage == wanted:
            raise Stop
        if seen is not None:
            seen.add(stage)

    return on_progress


def outputs(folder):
    """Only an index has other names for reused ids."""
    found = files(Path(folder))
    for name in [name for name in found if name.endswith("dropped")]:
        found[name] = [row | {"stored_as": 0} for row in lines(Path(folder, name))]
    return found


@pytest.mark.parametrize(
    ("rules", "settings"), [({}, {"exact": True}), ({"keep": "max:lang", "annotate": True}, {})]
)
def test_two_months_give_the_files_of_a_local_run(months, client, monkeypatch, rules, settings):
    for month in ("march", "april"):
        # In April, buckets are compared as they would be among a billion rows.
        monkeypatch.setattr(groups, "_TOLERATED_COMPANIONS", int(month == "march"))
        out = f"local/{month}"
        expected = dedupe("local.ndb", month, out, **reports(out), **rules, **settings)
        out = f"spread/{month}"
        with monkeypatch.context() as patch:
            # The caller compares no rows.
            patch.delattr(many, "Step")
            spread = dedupe(
                "spread.ndb", month, out, scheduler=client, **reports(out), **rules, **settings
            )
        out, earlier = f"free/{month}", ["kept/march"] * (month == "april")
        free = shuffle_dedupe(
            month, out, client, against=earlier, signatures=f"kept/{month}",
            **reports(out), **rules, **settings,
        )  # fmt: skip
        counts = {(s.kept, s.dropped, s.rejected, s.empty) for s in (expected, spread, free)}
        assert len(counts) == 1
        assert expected.dropped > 20
    assert files(Path("spread")) == files(Path("local"))
    assert outputs("free") == outputs("local")
    with Index("local.ndb") as local, Index("spread.ndb") as index:
        assert contents(index) == contents(local)
        assert pq.read_table("kept").num_rows == len(local)


def test_groups_larger_than_a_partition_and_long_chains(tmp_path, client):
    words = text("chain", 400).split()
    chain = [" ".join(words[at : at + 60]) for at in range(0, 340, 4)]
    copies = [edited(text("page", 200), n % 2, n) for n in range(260)]
    rows = [*chain, *copies]
    random.Random(0).shuffle(rows)
    dump(tmp_path / "in.jsonl", *rows)
    settings = {"keep": "longest", "layout": Layout(4, 3, 1)}
    dedupe("index", "in.jsonl", "local", dropped="local/dropped", **settings)
    seen = set()
    shuffle_dedupe(
        "in.jsonl", "free", client, dropped="free/dropped", partition_bytes=6000,
        on_progress=stop_at(None, seen), **settings,
    )  # fmt: skip
    assert "lower" in seen
    assert files(Path("free")) == files(Path("local"))


def test_stars_join_what_links_do():
    chance = np.random.default_rng(0)
    one, other = chance.integers(0, 300, (2, 200))
    sets = {at: {at} for at in range(300)}
    for a, b in zip(one.tolist(), other.tolist(), strict=True):
        both = sets[a] | sets[b]
        sets |= dict.fromkeys(both, both)
    expected = {at: min(group) for at, group in sets.items() if at != min(group)}
    assert dict(zip(*(each.tolist() for each in groups.stars(one, other)), strict=True)) == expected


def test_a_stopped_job_resumes_and_replaces_nothing(months, client):
    def run(on_progress=None, **more):
        return shuffle_dedupe(
            "march", "out", client, signatures="kept", on_progress=on_progress,
            **reports("out"), **more,
        )  # fmt: skip

    dedupe("index", "march", "local", **reports("local"))
    for stage in ("judge", "save"):
        with pytest.raises(Stop):
            run(stop_at(stage))
    seen = set()
    assert run(stop_at(None, seen)).resumed
    assert seen == {"save"}
    assert outputs("out") == outputs("local")
    with pytest.raises(SettingsError, match="exists already, and differs"):
        run(threshold=1)
    assert files(Path("out")).items() >= {("000.jsonl", Path("local/000.jsonl").read_bytes())}


def test_an_index_that_changes_meanwhile_is_asked_again(tmp_path, client):
    dedupe("index", dump(tmp_path / "a.jsonl", ("old", text("a"))), "out")
    later = dump(tmp_path / "b.jsonl", ("a", text("a")), ("b", text("b")))

    def on_progress(stage, done, total):
        if stage == "deliver":
            with Index("index") as index:
                index.delete("old")
                index.add("new", text("b"))

    dedupe("index", later, "out", scheduler=client, on_progress=on_progress)
    assert stored() == ["new", "a"]


def test_a_run_with_an_index_resumes_and_reruns(months, client, monkeypatch):
    def run(on_progress=None):
        return dedupe(
            "index", "march", "out", scheduler=client, on_progress=on_progress, **reports("out")
        )

    dedupe("local.ndb", "march", "local", **reports("local"))
    with pytest.raises(Stop):
        run(stop_at("judge"))
    seen = set()
    with pytest.raises(Stop):
        run(stop_at("store", seen))
    assert "sign" not in seen
    for _ in range(2):
        run()
        assert (files(Path("out")), stored()) == (files(Path("local")), stored("local.ndb"))


def test_the_command_with_an_export_wide_keys_and_a_stricter_threshold(tmp_path, cluster, client):
    def shuffle(*arguments):
        result = CliRunner().invoke(main, ["shuffle", *arguments, "--scheduler", cluster.address])
        return result.output

    with Index("index", width=3) as index:
        index.add("old", text("a"))
        export_signatures(index, "old.parquet")
    dump(tmp_path / "a.jsonl", (1, text("a")), (2, text("b")), (3, edited(text("b"), 1, 0)))
    dump(tmp_path / "b.jsonl", (4, text("b")), (5, text("c")))
    first = "a.jsonl", "--dedupe", "--against", "old.parquet"
    assert "Kept 2 of 3 rows" in shuffle(*first, "--out", "one", "--threshold", "1")
    assert "not saved with wide keys" in shuffle(*first, "--out", "two", "--wide-keys")
    assert "width=3, not 4" in shuffle(*first, "--out", "two", "--width", "4")
    assert "goes with --dedupe" in shuffle("a.jsonl", "--out", "two", "--annotate")
    wide = "--dedupe", "--wide-keys", "--out", "two"
    assert "Kept 2 of 3 rows" in shuffle("a.jsonl", *wide, "--signatures", "kept")
    assert "Kept 1 of 2 rows" in shuffle("b.jsonl", *wide, "--against", "kept")
    with Index("narrow") as index:
        import_signatures(index, "kept")
        assert [match.id for match in index.query(text("b"))] == [2]


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_decontaminate_gives_the_files_of_a_local_run(months, client, monkeypatch, threshold):
    monkeypatch.setattr(decontaminating, "_SHARE_BYTES", 15_000)
    local, spread = (
        decontaminate(
            "march", out, "april/b.parquet", threshold=threshold, scheduler=on, **reports(out)
        )
        for out, on in (("local", None), ("spread", client))
    )
    assert local.dropped > 10
    assert replace(spread, outputs=()) == replace(local, outputs=())
    assert files(Path("spread")) == files(Path("local"))


def test_damage_ends_a_file_that_is_read_in_spans(tmp_path, client):
    rows = pa.table({"text": [text(n % 50) for n in range(90)]})
    options = {"compression": None, "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(rows, "in.parquet", row_group_size=15, **options)
    data = bytearray(Path("in.parquet").read_bytes())
    data[pq.read_metadata("in.parquet").row_group(4).column(0).data_page_offset + 5000] ^= 1
    Path("in.parquet").write_bytes(data)
    local = dedupe("index", "in.parquet", "local", **reports("local"))
    free = shuffle_dedupe("in.parquet", "free", client, **reports("free"))
    assert (free.kept, free.dropped, free.rejected) == (local.kept, local.dropped, 1) == (50, 10, 1)
    assert files(Path("free")) == files(Path("local"))
