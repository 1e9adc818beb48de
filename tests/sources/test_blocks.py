"""Blocks and spans are only faster ways to the rows that are read one by one."""

import json
import random

import pyarrow as pa
import pytest

from neardup_db.sources import Reader, ReadOptions, Reject, Row, find_sources, split_source, streams
from neardup_db.sources.formats import json as json_rows
from neardup_db.sources.formats import parquet as parquet_rows
from neardup_db.sources.model import Block
from tests.sources.support import COMPRESSORS, arrow, jsonl, parquet, save

ODD_LINES = [
    *(b"", b" \r", b"\x0c", b"null", b"{}", b'{"id": 1}', b'{"Text": "other case"}'),
    *(b'{"text": null}', b'{"text": nullx}', b'{"text": 7}', b'{"text": ["a", "b"]}'),
    *(b'{"text": "a", "text": "b"}', rb'{"text": "a", "te\u0078t": ""}', b'{"text": "a" "b"}'),
    *(b'{"a": {"text": "inner"}, "text": "outer"}', b'{"a": "text", "b": ["text"], "text": "c"}'),
    *(b'{"text": "a"} {"text": "b"}', b'{"text": "a"},', b'{"text": "a"]', b'{"text": "cut'),
    *(rb'{"text": "\ud800"}', rb'{"text": "\ud83d\ude00\u00e9\u0000"}', rb'{"text": "\x"}'),
    *(b'{"text": "caf\xe9"}', b'{"text": "\xed\xa0\x80"}', b'{"text": "\xc0\x80"}'),
    *(b'{"text": "a\tb"}', b'\xef\xbb\xbf{"text": "a"}', b'{"n": "caf\xe9", "text": "\xc3\xa9"}'),
    *(b'{"id": 1e18, "text": ""}', b'{"ID": 5, "text": ""}', b'{"id": " ", "text": ""}'),
    *(b'{"id": true, "text": ""}', b'{"n": NaN, "text": "a"}', rb'{"n": "\\", "text" : "a\\"}'),
    b'{"text": "a", "n": ' + b"[" * 256 + b"]" * 256 + b"}",
    b'{"text": "a", "n": ' + b"[" * 255 + b"]" * 255 + b"}",
]
OPTIONS = [{}, {"row_ids": True}, {"meta_fields": ("n",), "rank_field": "n"}]


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 300)
    monkeypatch.setattr(streams, "HEAD", 300)
    monkeypatch.setattr(parquet_rows, "BATCH_ROWS", 7)


def rows(count, seed=0):
    rng = random.Random(seed)
    letters = [*'abcdefgh   "\\\n/é漢😀\x7f']
    return [
        {"id": f"r{n}", "text": "".join(rng.choices(letters, k=rng.randrange(60))), "n": n}
        for n in range(count)
    ]


def told(items):
    each = (row for item in items for row in (item.rows() if type(item) is Block else [item]))
    return [
        repr((item.number, item.line, item.id, item.content, item.meta, item.has_id, item.rank))
        if type(item) is Row
        else (item.number, item.line, str(item.cause), item.raw)
        for item in each
        if type(item) in (Row, Reject)
    ]


def compare(path, options, after=0):
    reader = Reader(find_sources(path), ReadOptions(**options))
    items = list(reader.blocks(after))
    assert told(items) == told(reader.items(after))
    return [item for item in items if type(item) is Block]


@pytest.mark.skipif(json_rows._lift is None, reason="the C module is not in use")
@pytest.mark.parametrize("options", OPTIONS)
def test_json_lines_with_odd_and_damaged_rows(tmp_path, options):
    rng, lines = random.Random(1), []
    for at, row in enumerate(rows(2000)):
        line = bytearray(json.dumps(row, ensure_ascii=at % 2).encode())
        if at > 10 and at % 5 == 0:
            line[rng.randrange(len(line))] = rng.choice(b'"\\{}[],:ud\xff\x80\xe0\0')
        lines += [line, ODD_LINES[at // 9 % len(ODD_LINES)]] if at % 9 == 8 else [line]
    path = save(tmp_path / "a.jsonl", b"\n".join(lines))
    blocks = compare(path, options)
    assert sum(map(len, blocks)) > 500
    assert all(b.characters().tolist() == [len(row.content) for row in b.rows()] for b in blocks)
    assert compare(path, options, after=1500)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary("int8", "string")])
@pytest.mark.parametrize("make", [parquet, arrow])
def test_columns_with_nulls(tmp_path, make, kind, options):
    data = [row | {"text": None, "id": None} if row["n"] % 9 == 8 else row for row in rows(60)]
    table = pa.Table.from_pylist(data, pa.schema({"id": pa.string(), "text": kind, "n": "int64"}))
    path = save(tmp_path / f"a.{make.__name__}", make(table, row_group_size=20))
    assert sum(map(len, compare(path, options))) >= 40
    assert compare(path, options, after=25)


def test_a_text_that_is_not_utf8_spoils_no_other_row(tmp_path):
    texts = pa.array([b"a"] * 10 + [b"\xff"] + [b"b"] * 10).view(pa.string())
    path = save(tmp_path / "a.parquet", parquet(pa.table({"text": texts})))
    compare(path, {})
    assert [row.number for row in Reader(find_sources(path), on_reject=id)] == [
        *range(1, 11),
        *range(12, 22),
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_spans_give_the_rows_of_the_whole(tmp_path, name):
    data = [{"text": row["text"]} for row in rows(200)]
    lines = "\ufeff" + jsonl(data[:99]) + "\n{bad\r\n" + jsonl(data[99:]).rstrip()
    path = save(tmp_path / name, lines if name == "a.jsonl" else parquet(data, row_group_size=9))
    (source,) = find_sources(path)
    spans = split_source(source, ReadOptions(), source.size // 5)
    assert len(spans) > 3 and [each.span.last for each in spans].index(True) == len(spans) - 1
    whole = told(Reader([source]).items())
    assert told(Reader(spans).items()) == told(Reader(spans).blocks()) == whole
    after = spans[2].span.rows_before + 3
    assert told(Reader(spans[2:]).blocks(after)) == whole[after:]


def test_what_cannot_be_split_stays_whole(tmp_path):
    text = jsonl(rows(50))
    save(tmp_path / "a.jsonl.gz", COMPRESSORS[".gz"](text.encode()))
    save(tmp_path / "b.jsonl", text.encode("utf-16"))
    save(tmp_path / "c.json", json.dumps(rows(50), indent=1))
    save(tmp_path / "d.txt", text)
    for source in find_sources(tmp_path):
        assert split_source(source, ReadOptions(), 100) == [source]
