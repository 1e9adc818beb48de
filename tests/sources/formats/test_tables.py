"""JSON, CSV and Parquet give the same rows however they were saved."""

import datetime
import gzip
import io
import json
import random
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from neardup_db.errors import InputError, SettingsError
from neardup_db.signing.html import Html
from neardup_db.sources import ReadOptions, streams
from neardup_db.sources.formats import json as json_rows
from tests.sources.support import (
    COMPRESSORS,
    PAIRS,
    ROWS,
    TEXT_FORMATS,
    jsonl,
    pairs,
    parquet,
    read,
    rewrite,
    save,
    table,
)

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_each_encoding_is_read_and_written_back(tmp_path, name, encoding):
    path = save(tmp_path / name, TEXT_FORMATS[name](ROWS).encode(encoding))
    assert pairs(path) == PAIRS
    assert rewrite(path, lambda number: True) == path.read_bytes()
    assert rewrite(path, lambda number: number != 2) == TEXT_FORMATS[name](ROWS[::2]).encode(
        encoding
    )


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_each_compression_is_read_and_written_back(tmp_path, name, suffix):
    data = TEXT_FORMATS[name](ROWS).encode()
    members = COMPRESSORS[suffix](data[:50]) + COMPRESSORS[suffix](data[50:])
    path = save(tmp_path / (name + suffix).upper(), members)
    assert pairs(path) == PAIRS
    written = rewrite(path, lambda number: number > 1)
    assert written[:2] == members[:2]
    assert pairs(save(path, written)) == PAIRS[1:]


def test_gzip_output_holds_no_time(tmp_path):
    path = save(tmp_path / "a.jsonl.gz", gzip.compress(jsonl(ROWS).encode()))
    assert rewrite(path, lambda number: True)[3:8] == bytes(5)


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_random_rows_survive_any_chunk_boundary(tmp_path, monkeypatch, name):
    rng = random.Random(name)
    rows = [
        {"id": f"r{n}", "text": "x" + "".join(rng.choices('ab é漢😀"\\,;\t\n\r[]{}\0\u2028', k=30))}
        | {"lang": ""}
        for n in range(3000)
    ]
    make = TEXT_FORMATS[name]
    if name.endswith("sv"):
        delimiter = "\t" if name == "a.tsv" else ","
        make = lambda rows: table(rows, lineterminator="\r\n", delimiter=delimiter)  # noqa: E731
    monkeypatch.setattr(streams, "CHUNK", 37)
    for encoding in ("utf-8", "utf-16"):
        path = save(tmp_path / name, make(rows).encode(encoding))
        assert pairs(path) == [(row["id"], row["text"]) for row in rows]
        assert rewrite(path, lambda number: number % 3 == 1) == make(rows[::3]).encode(encoding)


@pytest.mark.parametrize("make", [*TEXT_FORMATS.values(), parquet])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_standard_input_is_recognized(monkeypatch, make, compress):
    data = make(ROWS)
    data = compress(data if isinstance(data, bytes) else data.encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert pairs("-") == PAIRS


@pytest.mark.parametrize(
    "data",
    [
        table(ROWS, lineterminator="\r\n"),
        table(ROWS, lineterminator="\r", quoting=1),
        table(ROWS, delimiter=";"),
        table(ROWS, delimiter="|"),
        "sep=;\n" + table(ROWS, delimiter=";"),
        "Survey of texts, 2026\n,,\n\n" + table(ROWS),
        table(ROWS).replace("id,text,lang", " ID , Text ,Lang"),
        table(ROWS).replace("\nb,", "\n\n  \n,,\nb,") + ",,\n\n",
        table(ROWS).replace("lang\n", "lang,\n").replace("en\n", "en,\n").replace("fr\n", "fr,\n"),
        table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
        table(ROWS).rstrip(),
    ],
)
def test_csv_as_people_save_it(tmp_path, data):
    path = save(tmp_path / "a.csv", data)
    assert pairs(path) == PAIRS
    assert [row.number for row in read(path)] == [1, 2, 3]
    assert rewrite(path, lambda number: True) == data.encode()


@pytest.mark.parametrize(
    "data",
    [
        jsonl(ROWS).replace("\n", "\r\n\r\n"),
        jsonl(ROWS).replace("\n", "\r"),
        jsonl(ROWS[:1]) + "\ufeff" + jsonl(ROWS[1:]).rstrip(),
        jsonl(ROWS).replace('"text"', '"Text"'),
        json.dumps(ROWS),
    ],
)
def test_json_lines_as_people_save_them(tmp_path, data):
    assert pairs(save(tmp_path / "a.jsonl", data)) == PAIRS


def test_tsv_without_quoting(tmp_path):
    texts = ['"Yes" she said', '"never closed', "plain", 'ends in a "quote']
    data = "id\ttext\n" + "".join(f"r{n}\t{text}\n" for n, text in enumerate(texts))
    assert [row.content for row in read(save(tmp_path / "a.tsv", data))] == texts


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_a_very_long_cell(tmp_path, name):
    rows = [{**ROWS[0], "text": "long, " * 500_000}, ROWS[1]]
    assert pairs(save(tmp_path / name, TEXT_FORMATS[name](rows))) == [
        ("a", rows[0]["text"]),
        PAIRS[1],
    ]


@pytest.mark.parametrize(("text", "encoding"), [("Привет, мир", "cp1251"), ("表示ソフト", "cp932")])
def test_other_encodings_must_be_named(tmp_path, text, encoding):
    path = save(tmp_path / "a.csv", table([{"id": "a", "text": text}]).encode(encoding))
    with pytest.raises(InputError, match=r"a\.csv, line 2: .*--encoding"):
        read(path)
    assert pairs(path, encoding=encoding) == [("a", text)]
    assert rewrite(path, lambda number: True, encoding=encoding) == path.read_bytes()


def test_one_bad_byte_does_not_turn_utf8_into_windows_1252(tmp_path):
    path = save(tmp_path / "a.jsonl", '{"id": 1, "text": "été à '.encode() + b'\xff"}')
    assert pairs(path) == [(1, "été à \ufffd")]


def test_both_json_parsers_agree(tmp_path, monkeypatch):
    values = [r'"\ud800\u0000"', '"a\tb"', "NaN", "1e999", "1" * 30, "-0", "0.1", "null", '["a"]']
    path = save(tmp_path / "a.jsonl", "".join(f'{{"text": {value}}}\n' for value in values * 500))
    assert json_rows._fast_decoder() is not None
    fast = pairs(path)
    monkeypatch.setattr(json_rows, "_fast_decoder", lambda: None)
    assert pairs(path) == fast
    assert [text for _, text in fast[:3]] == ["\ud800\0", "a\tb", ""]


NESTED = [
    {"key": {"n": 7}, "title": "Head", "turns": [{"say": "one"}, {"say": "two"}], "lang": "en"},
    {"key": {"n": 8}, "title": None, "turns": [{"say": "three"}], "lang": "de"},
]


@pytest.mark.parametrize(("name", "make"), [("a.jsonl", jsonl), ("a.parquet", parquet)])
def test_several_and_nested_fields(tmp_path, name, make):
    path = save(tmp_path / name, make(NESTED))
    rows = read(path, id_field="key.n", text_fields=("title", "turns.say"), meta_fields=("lang",))
    assert [(row.id, row.content, row.meta) for row in rows] == [
        (7, "Head\none\ntwo", {"lang": "en"}),
        (8, "three", {"lang": "de"}),
    ]
    assert [row.content for row in read(path, text_fields=("turns.1.say",))] == ["two", ""]


def test_rows_without_an_id_get_one_from_file_and_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [{}, {"id": None}, {"id": ""}, {"id": 0}, {"id": 5.0}, {"_id": {"$oid": "x"}}]
    save(tmp_path / "a.jsonl", "\n" + jsonl([{"text": "x", **row} for row in ids]))
    expected = ["a.jsonl:1", "a.jsonl:2", "a.jsonl:3", 0, 5, "a.jsonl:6"]
    assert [row.id for row in read("a.jsonl")] == [row.id for row in read("./a.jsonl")] == expected


def test_two_pipes_without_ids_do_not_share_ids(monkeypatch):
    def first_id(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return read("-")[0].id

    assert first_id(b'{"text": "a"}') == first_id(b'{"text": "a"}') != first_id(b'{"text": "b"}')


def test_other_kinds_of_content(tmp_path):
    path = save(tmp_path / "a.jsonl", jsonl([{"text": "<p>é", "set": ["a", 2], "bag": {"a": 1.5}}]))
    assert read(path, content="html")[0].content == Html("<p>é")
    assert read(path, content="bytes")[0].content == "<p>é".encode()
    for fields, content in [(("set",), ["a", 2]), (("set", "bag"), {"a": 2.5, 2: 1})]:
        assert read(path, content="features", text_fields=fields)[0].content == content
    with pytest.raises(InputError, match="holds text, not a list of features"):
        read(path, content="features")
    path = save(tmp_path / "a.csv", 'text\n"[1, 2]"\n"{""a"": 3}"\n')
    assert [row.content for row in read(path, content="features")] == [[1, 2], {"a": 3}]
    weights = pa.array([[("a", 2.0)]], pa.map_(pa.string(), pa.float64()))
    path = save(tmp_path / "a.parquet", parquet(pa.table({"text": weights})))
    assert read(path, content="features")[0].content == {"a": 2.0}


def test_lines(tmp_path):
    path = save(tmp_path / "a.txt", "one\r\n\r\ntwo\r\n")
    assert [row.content for row in read(path, format="lines")] == ["one", "two"]
    assert rewrite(path, lambda number: number == 2, format="lines") == b"\r\ntwo\r\n"


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "gzip", "lz4", "brotli"])
def test_parquet_keeps_every_column(tmp_path, codec):
    count = 5000
    original = pa.table(
        {
            "text": [f"row {n}" for n in range(count)],
            "day": [datetime.date(2026, 3, 1)] * count,
            "at": pa.array(range(count), pa.timestamp("ns", "UTC")),
            "kind": pa.array(["a", "b"] * (count // 2)).dictionary_encode(),
            "tags": [[{"n": n}] for n in range(count)],
        },
        metadata={"origin": "test"},
    )
    path = save(tmp_path / "a.parquet", parquet(original, row_group_size=3000, compression=codec))
    assert read(path, meta_fields=("day",))[-1].meta == {"day": "2026-03-01"}
    written = pq.ParquetFile(io.BytesIO(rewrite(path, lambda number: number % 2 == 1)))
    stored = pq.ParquetFile(path)
    assert written.read().equals(stored.read().take(list(range(0, count, 2))))
    assert written.schema_arrow.metadata == {b"origin": b"test"}
    codecs = {file.metadata.row_group(0).column(0).compression for file in (written, stored)}
    assert len(codecs) == 1
    assert pq.read_table(io.BytesIO(rewrite(path, lambda number: False))).shape == (0, 5)


@pytest.mark.parametrize(
    "options", [{"format": "xml"}, {"encoding": "hex"}, {"delimiter": "::"}, {"text_fields": ()}]
)
def test_bad_options(options):
    with pytest.raises(SettingsError):
        ReadOptions(**options)
