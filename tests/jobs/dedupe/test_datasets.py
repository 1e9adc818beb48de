"""A dataset's folder is written so that its library loads it again."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from neardup_db import InputError, dedupe
from tests.texts import text

TRAIN = {"id": [0, 1, 2, 3], "text": [text(n % 2) for n in range(4)]}
TEST = {"id": [4, 5], "text": [text(4), text(5)]}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets


def test_saved_datasets_with_an_emptied_shard(datasets):
    splits = {"train": TRAIN, "test": TEST}
    saved = datasets.DatasetDict({k: datasets.Dataset.from_dict(v) for k, v in splits.items()})
    saved.save_to_disk("in", num_shards={"train": 2, "test": 1})
    for _ in range(2):
        dedupe("index", "in", "out")
        loaded = datasets.load_from_disk("out")
        assert {k: list(v["id"]) for k, v in loaded.items()} == {"train": [0, 1], "test": [4, 5]}


def test_two_saved_datasets_keep_their_files_together(datasets):
    datasets.Dataset.from_dict(TRAIN).save_to_disk("a", num_shards=2)
    datasets.Dataset.from_dict(TEST).save_to_disk("b")
    dedupe("index", ["a", "b"], "out")
    assert [list(datasets.load_from_disk(f"out/{n}")["id"]) for n in "ab"] == [[0, 1], [4, 5]]


def test_a_repository_with_an_emptied_shard(datasets):
    Path("in/data").mkdir(parents=True)
    for at in range(2):
        pq.write_table(pa.table(TRAIN).slice(2 * at, 2), f"in/data/train-0000{at}-of-00002.parquet")
    counts = "  splits:\n  - name: train\n    num_bytes: 9\n    num_examples: 4\n"
    Path("in/README.md").write_text(f"---\nlicense: mit\ndataset_info:\n{counts}---\n# A set\n")
    summary = dedupe("index", "in", "out")
    assert list(datasets.load_dataset("out", cache_dir="cache")["train"]["id"]) == [0, 1]
    assert summary.skipped_files == 1 and summary.notices[0].source == "in/README.md"


def test_partitioned_parquet():
    table = pa.table(TRAIN | {"lang": ["de", "de", "en", "en"]})
    pq.write_to_dataset(table, "in", ["lang"], metadata_collector=(groups := []))
    pq.write_metadata(table.drop_columns("lang").schema, "in/_metadata", groups)
    dedupe("index", "in", "out")
    assert pq.read_table("out").to_pylist() == table.slice(0, 2).to_pylist()
    assert not Path("out/_metadata").exists()


def test_skipping_every_file_fails_and_an_empty_input_does_not():
    Path("in").mkdir()
    Path("in/a.bin").write_bytes(bytes(50))
    Path("empty.jsonl").touch()
    for _ in range(2):
        with pytest.raises(InputError, match=r"no documents.*a\.bin"):
            dedupe("index", "in", "out")
        assert dedupe("index", "empty.jsonl", "out").rows == 0
