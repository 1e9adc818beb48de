"""Bulk calls take columns and tables, and pairs come as Arrow batches."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from neardup_db import Index, InputError, arrow
from tests.texts import edited, text

TEXTS = [text(0), None, "naïve 語 " + text(1), edited(text(0)), "", text(2)]
IDS = [f"d{at}" for at in range(len(TEXTS))]
TABLE = pa.table({"other": range(len(IDS)), "text": TEXTS, "id": IDS})
COLUMNS = {
    "string": lambda: pa.array(TEXTS),
    "view": lambda: pa.array(TEXTS, pa.string_view()),
    "bytes": lambda: pa.array(TEXTS).cast(pa.binary()),
    "dictionary": lambda: pa.array(TEXTS).dictionary_encode(),
    "sliced chunks": lambda: pa.chunked_array([["no", *TEXTS[:2]], [], TEXTS[2:]]).slice(1),
    "pandas": lambda: pd.Series(TEXTS),
    "objects": lambda: pd.Series([each or np.nan for each in TEXTS], dtype=object),
    "polars": lambda: pl.Series(TEXTS),
}
TABLES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "stream": lambda: TABLE.to_reader(2),
    "other names": lambda: pa.table({"url": IDS, "body": TEXTS}),
    "pandas": TABLE.to_pandas,
    "series": lambda: pd.Series(TEXTS, IDS),
    "polars": lambda: pl.from_arrow(TABLE),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "scalars": lambda: zip(TABLE["id"], TABLE["text"], strict=True),
    "series of pairs": lambda: pd.Series(zip(IDS, [each or "" for each in TEXTS], strict=True)),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(arrow, "_FIRST_ROWS", 4)


def assert_stored(index):
    expected = {id: index.sign(each) for id, each in zip(IDS, TEXTS, strict=True) if each}
    assert [(id, index.get(id).signature) for id in index] == list(expected.items())


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_layout_of_strings_is_added_and_queried_as_a_list_is(tmp_path, kind):
    index = Index(tmp_path / "index")
    assert index.add_many((pa.array(IDS), COLUMNS[kind]())).empty == 2
    assert_stored(index)
    assert index.query_many(COLUMNS[kind]()) == [index.query(each or "") for each in TEXTS]


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_of_ids_and_texts_is_added(tmp_path, kind):
    index = Index(tmp_path / "index")
    index.add_many(TABLES[kind](), "monday")
    assert_stored(index)
    assert index.batches() == {"monday": 4}


def test_row_numbers_are_ids_only_where_they_replace_nothing(tmp_path):
    index = Index(tmp_path / "index")
    index.add_many(TABLE["text"])
    assert list(index) == [0, 2, 3, 5]
    with pytest.raises(InputError, match="no ids"):
        index.add_many(pa.array([text(9)]))


def test_the_rows_before_a_bad_one_are_committed(tmp_path):
    index = Index(tmp_path / "index")
    with pytest.raises(InputError, match="NoneType") as raised:
        index.add_many(pa.table({"id": [0, 1, 2, 3, 4, None], "text": TEXTS}))
    assert (raised.value.committed, list(index)) == (5, [0, 2, 3])


@pytest.mark.parametrize("rows", [[[1, 2, 3], None, [7, 8]], [["a", "b"], None, ["c"]]])
def test_lists_are_features(tmp_path, rows):
    index = Index(tmp_path / "index", unit="feature")
    index.add_many(pl.Series(rows))
    assert [index.get(at).signature for at in index] == [index.sign(rows[0]), index.sign(rows[2])]


@pytest.mark.parametrize(("ids", "kind"), [([1, 2], pa.int64()), (["a", 2], pa.string())])
def test_pairs_come_as_arrow_batches(tmp_path, ids, kind):
    index = Index(tmp_path / "index")
    assert pa.table(index.pairs()).shape == (0, 3)
    index.add_many(zip(ids, [text(0), edited(text(0))], strict=True))
    (pair,) = index.pairs()
    table = index.pairs().to_arrow().read_all()
    assert table.schema.types == [kind, kind, pa.float64()]
    assert [str(each) for each in table.to_pylist()[0].values()] == [
        str(each) for each in (pair.a, pair.b, pair.similarity)
    ]
    assert pl.DataFrame(index.pairs()).equals(pl.from_arrow(table))
