"""Each format's own library finds the rows that we do, in what we read and in what we write."""

import csv
import io
import json
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from warcio.archiveiterator import ArchiveIterator

from neardup_db.errors import SettingsError
from neardup_db.sources import (
    Annotations,
    Reader,
    ReadOptions,
    check_annotatable,
    find_sources,
    write_source,
)
from neardup_db.sources.annotations import COLUMNS
from tests.sources.formats.test_warc import archive
from tests.sources.support import ROWS, TABLE_FORMATS, jsonl, pairs, read, rewrite, save


def cells(data, delimiter):
    return list(csv.DictReader(io.StringIO(data.decode(), ""), delimiter=delimiter))


def sheet(data):
    names, *rows = openpyxl.load_workbook(io.BytesIO(data)).active.values
    return [dict(zip(names, row, strict=True)) for row in rows]


LOADERS = {
    "a.jsonl": lambda data: list(map(json.loads, data.splitlines())),
    "a.json": json.loads,
    "a.csv": lambda data: cells(data, ","),
    "a.tsv": lambda data: cells(data, "\t"),
    "a.parquet": lambda data: pq.read_table(io.BytesIO(data)).to_pylist(),
    "a.arrow": lambda data: pa.ipc.open_stream(data).read_all().to_pylist(),
    "a.xlsx": sheet,
}


def generated(seed):
    rng = random.Random(seed)
    letters = [*rng.sample('",;\t\n\\[}=é漢😀', 5), *"ab "]
    texts = ("x" + "".join(rng.choices(letters, k=rng.randrange(30))) for _ in range(60))
    return [{"id": f"r{n}", "text": text, "lang": "en"} for n, text in enumerate(texts)]


@pytest.mark.parametrize("name", LOADERS)
def test_generated_tables(tmp_path, name):
    for seed in range(2 if name == "a.xlsx" else 15):
        path = save(tmp_path / name, TABLE_FORMATS[name](generated(seed)))
        theirs = LOADERS[name](path.read_bytes())
        assert pairs(path) == [(row["id"], row["text"]) for row in theirs]
        assert LOADERS[name](rewrite(path, lambda number: number % 3 == 1)) == theirs[::3]


@pytest.mark.parametrize("compress", [False, True])
def test_generated_crawls(tmp_path, compress):
    def urls(data):
        records = ArchiveIterator(io.BytesIO(data))
        pages = (each for each in records if each.http_headers)
        found = (each for each in pages if each.http_headers.get_statuscode() == "200")
        return [each.rec_headers["WARC-Target-URI"] for each in found]

    rng, plain = random.Random(0), {"Content-Type": "text/plain"}
    bodies = [row["text"].encode() + b"\r\n\r\nWARC/1.0\r\n" for row in generated(0)]
    data = archive([(rng.choice(["200 OK", "404 No"]), plain, each) for each in bodies], compress)
    path = save(tmp_path / "a.warc", data)
    assert [row.id for row in read(path)] == urls(data)
    assert urls(rewrite(path, lambda number: number % 2)) == urls(data)[::2]


@pytest.mark.parametrize("kind", ["save_to_disk", "repository"])
def test_generated_datasets_with_added_columns(tmp_path, monkeypatch, kind):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    dataset = datasets.Dataset.from_list(generated(1)).class_encode_column("lang")
    if kind == "save_to_disk":
        dataset.save_to_disk(tmp_path / "in", num_shards=3)
    else:
        dataset.to_parquet(save(tmp_path / "in/data/train-00000-of-00001.parquet", b""))
        metadata = datasets.info.DatasetCardData()
        datasets.info.DatasetInfosDict(default=dataset.info).to_dataset_card_data(metadata)
        save(tmp_path / "in/README.md", f"---\n{metadata}\n---\n# A set\n")
    sources = find_sources(tmp_path / "in", options := ReadOptions())
    assert [row.id for row in Reader(sources)] == list(dataset["id"])
    for source in sources:
        with save(tmp_path / "out" / source.name, b"").open("wb") as out:
            write_source(
                source, options, bool, out, annotations=Annotations(lambda n: ("a", 1.0, 2))
            )
    if kind == "save_to_disk":
        loaded = datasets.load_from_disk(tmp_path / "out")
    else:
        loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "c")["train"]
    assert loaded.features["lang"] == dataset.features["lang"]
    added = dict(zip(COLUMNS, ("a", 1.0, 2), strict=True))
    assert loaded.to_list() == [row | added for row in dataset]


@pytest.mark.parametrize("original", ['=HYPERLINK("a,\tb")', 7])
@pytest.mark.parametrize("name", LOADERS)
def test_added_columns(tmp_path, name, original):
    values = {1: (None, None, 2), 3: (original, 0.875, 2)}
    path = save(tmp_path / name, TABLE_FORMATS[name](ROWS))
    check_annotatable(find_sources(path)[0], ReadOptions())
    written = rewrite(path, values.__contains__, annotations=Annotations(values.get, original == 7))
    if name.endswith("sv"):
        values = {1: ("", "", "2"), 3: ("7" if original == 7 else f"'{original}", "0.875", "2")}
    assert LOADERS[name](written) == [
        ROWS[number - 1] | dict(zip(COLUMNS, each, strict=True)) for number, each in values.items()
    ]
    if name == "a.xlsx":
        assert openpyxl.load_workbook(io.BytesIO(written)).active["D3"].data_type != "f"
    with pytest.raises(SettingsError, match="already has a field 'duplicate_of'"):
        check_annotatable(find_sources(save(path, written))[0], ReadOptions())


def test_added_cells_line_up_and_take_the_files_encoding(tmp_path):
    path = save(tmp_path / "a.csv", "text;n\r\né\r\nb;1;;\r\ntext;n\r\nc;2".encode("cp1252"))
    header = "text;n;duplicate_of;similarity;cluster_size\r\n"
    written = rewrite(path, bool, annotations=Annotations(lambda number: ("é", None, number)))
    assert written.decode("cp1252") == f"{header}é;;é;;1\r\nb;1;é;;2\r\n{header}c;2;é;;3"


def test_what_cannot_take_columns_is_refused(tmp_path):
    late = jsonl([*ROWS * 500, {"text": "a", "Similarity": 1}])
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        packed.writestr("a.jsonl", jsonl(ROWS))
        packed.writestr("b.txt", "words")
    for path, options, message in [
        (save(tmp_path / "a.jsonl", late), {}, "line 1501 already has"),
        (save(tmp_path / "a.txt", "words"), {"format": "lines"}, "no columns"),
        (tmp_path / "a.zip", {}, "b.txt has no columns"),
    ]:
        with pytest.raises(SettingsError, match=message):
            check_annotatable(find_sources(path)[0], ReadOptions(**options))
