"""Parquet and Arrow are read in bounded memory, and written again as they were."""

import io
import random
import uuid
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from neardup_db.errors import InputError
from neardup_db.sources import Reader, find_sources
from neardup_db.sources.formats import parquet as parquet_rows
from tests.sources.support import PAIRS, ROWS, arrow, pairs, parquet, read, rewrite, save

TYPED = pa.table(
    {
        "text": pa.array(["a", "b", "c"], pa.string_view()),
        "until": pa.array([datetime(9999, 12, 31), None, datetime(1, 1, 1)], pa.timestamp("us")),
        "day": [date(2026, 3, 1)] * 3,
        "price": pa.array([Decimal("-1.50"), None, Decimal("2.25")], pa.decimal128(5, 2)),
        "big": pa.array([2**64 - 1, 5, 1], pa.uint64()),
        "key": pa.array([uuid.UUID(int=n).bytes for n in range(3)], pa.uuid()),
        "grade": pa.DictionaryArray.from_arrays([2, 0, 1], ["low", "mid", "high"], ordered=True),
        "tags": pa.array([[("a", [1, None])], None, []], pa.map_("string", pa.list_(pa.int8()))),
        "turns": pa.array([[{"say": "x"}], [], None], pa.list_(pa.struct({"say": "string"}))),
        "nothing": pa.nulls(3),
    },
    metadata={"origin": "test"},
)
WAYS = [
    {},
    {"use_deprecated_int96_timestamps": True, "store_schema": False},
    {"store_decimal_as_integer": True, "use_compliant_nested_type": False},
    {"use_dictionary": False, "data_page_version": "2.0", "row_group_size": 2},
]


@pytest.mark.parametrize("way", WAYS)
def test_parquet_keeps_values_schema_and_metadata(tmp_path, way):
    with pq.ParquetWriter(
        path := tmp_path / "a.parquet",
        TYPED.schema,
        **{key: value for key, value in way.items() if key != "row_group_size"},
    ) as writer:
        writer.write_table(TYPED, way.get("row_group_size"))
        writer.add_key_value_metadata({"licence": "CC0"})
    copy = io.BytesIO(rewrite(path, lambda number: number != 2))
    old, new = (pq.ParquetFile(each, coerce_int96_timestamp_unit="us") for each in (path, copy))
    assert new.schema.equals(old.schema) and new.schema_arrow.equals(old.schema_arrow, True)
    assert new.metadata.metadata == old.metadata.metadata
    assert new.read().to_pylist() == old.read().to_pylist()[::2]
    assert new.read()["until"][0].as_py() == datetime(9999, 12, 31)
    assert read(path, meta_fields=("until",))[0].meta == {"until": "9999-12-31T00:00:00"}
    # Statistics in the wrong order would make a filter miss rows.
    for column, value in (("big", pa.scalar(1, "uint64")), ("price", Decimal("-1.50"))):
        assert len(pq.read_table(copy, columns=[column], filters=[(column, "=", value)])) == 1


def test_parquet_keeps_the_order_of_categories(tmp_path):
    path = save(tmp_path / "a.parquet", parquet(TYPED))
    grades = pq.read_table(io.BytesIO(rewrite(path, lambda number: number != 2)))["grade"]
    assert grades.chunk(0).dictionary.to_pylist() == ["low", "mid", "high"]


@pytest.mark.parametrize("size", [7, 8192])
def test_a_page_that_fails_its_checksum(tmp_path, monkeypatch, size):
    rows = [{"id": n, "text": f"row {n:04}"} for n in range(1000)]
    way = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    data = parquet(rows, data_page_size=1, write_batch_size=100, **way)
    path = save(tmp_path / "a.parquet", data.replace(b"row 0555", b"row 5555"))
    monkeypatch.setattr(parquet_rows, "BATCH_ROWS", size)
    for use in (read, lambda path: rewrite(path, bool)):
        with pytest.raises(InputError, match=r"a\.parquet.*CRC"):
            use(path)
    assert len(read(path, on_reject=id)) == 500
    assert pq.read_table(io.BytesIO(rewrite(path, bool, damaged=True))).to_pylist() == rows[:500]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_copies_of_one_long_text_are_not_all_decoded_at_once(tmp_path, name, nested):
    texts = pa.DictionaryArray.from_arrays([0] * 9 + [1] * 3000, ["short", "x" * 500_000])
    table = pa.table({"text": pa.ListArray.from_arrays(range(3010), texts) if nested else texts})
    data = arrow(table) if name == "a.arrow" else parquet(table, store_schema=False)
    held = 0
    for at, item in enumerate(Reader(find_sources(save(tmp_path / name, data))).blocks()):
        held = max(held, pa.total_allocated_bytes())
        if at == 12 or (hasattr(item, "texts") and item.texts.data.nbytes > 500_000):
            break
    assert at and held < 300 << 20


@pytest.mark.parametrize("make", [parquet, arrow])
def test_nanoseconds_as_metadata(tmp_path, make):
    times = pa.array([1_500_000_001, 2_000_000_000, -1], pa.timestamp("ns", "UTC"))
    table = pa.table(
        {"text": ["a"] * 3, "at": times, "in": pa.StructArray.from_arrays([times], "t")}
    )
    rows = read(save(tmp_path / f"a.{make.__name__}", make(table)), meta_fields=("at", "in.t"))
    assert [row.meta["at"] for row in rows] == [
        "1970-01-01T00:00:01.500000001+00:00",
        "1970-01-01T00:00:02+00:00",
        "1969-12-31T23:59:59.999999999+00:00",
    ]
    assert rows[0].meta["in.t"] == "1970-01-01T00:00:01.500000+00:00"


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("kind", ["file", "stream"])
def test_arrow_is_written_as_it_was(tmp_path, kind, codec):
    new, load = getattr(pa.ipc, f"new_{kind}"), getattr(pa.ipc, f"open_{kind}")
    path = save(tmp_path / "unnamed", arrow(TYPED, 2, new, compression=codec))
    assert [row.content for row in read(path)] == ["a", "b", "c"]
    assert rewrite(path, bool) == path.read_bytes()
    copy = load(rewrite(path, lambda number: number != 2)).read_all()
    assert copy.schema.equals(TYPED.schema, True) and copy.to_pylist() == TYPED.to_pylist()[::2]
    assert len(load(rewrite(path, lambda number: False)).read_all()) == 0


@pytest.mark.parametrize("spoil", [lambda data: data[:-30], lambda data: data + data])
def test_a_damaged_arrow_stream_gives_the_rows_before(tmp_path, spoil):
    path = save(tmp_path / "a.arrow", spoil(arrow(ROWS, 2)))
    with pytest.raises(InputError, match=r"a\.arrow.*Arrow"):
        read(path)
    assert pairs(path, on_reject=id)[:2] == PAIRS[:2]


@pytest.mark.parametrize("make", [parquet, arrow])
def test_random_damage_is_refused_in_writing_too(tmp_path, make):
    rng, whole, refused = random.Random(0), make(ROWS), 0
    for _ in range(100):
        data = bytearray(whole)
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read(path := save(tmp_path / f"a.{make.__name__}", bytes(data)))
            rewrite(path, lambda number: number > 1)
        except InputError:
            refused += 1
    assert refused


def test_partition_columns_are_fields(tmp_path):
    table = pa.Table.from_pylist([row | {"year": 2026} for row in ROWS])
    pq.write_to_dataset(table, tmp_path, ["year", "lang", "id"])
    rows = read(tmp_path, meta_fields=("lang", "year"), rank_field="year")
    assert [(row.meta["lang"], row.rank, row.has_id) for row in rows] == [
        (lang, 2026, False) for lang in ("en", "en", "fr")
    ]
    with pytest.raises(InputError, match=r"no field 'land'.*'text', 'year', 'lang'"):
        read(tmp_path, meta_fields=("land",))
