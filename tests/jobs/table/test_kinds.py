"""Each kind of table comes back as it was, but for the dropped rows."""

import datetime as dt
import tempfile
from fractions import Fraction

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from neardup_db import Html, InputError, dedupe_table
from tests.texts import edited, exact_jaccard, text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = [text(0), None, edited(text(0)), "", text(1), None, text(1)]
KEPT = [0, 1, 3, 4, 5]
IDS = [2**60 + at for at in range(len(TEXTS))]
ANNOTATED = {
    "duplicate_of": [None, None, IDS[0], None, None, None, IDS[4]],
    "similarity": [None, None, exact_jaccard(TEXTS[0], TEXTS[2]), None, None, None, 1],
    "cluster_size": [2, 1, 2, 1, 2, 1, 2],
}
TABLE = pa.table({"id": IDS, "text": TEXTS}, metadata={"from": "a test"})
LAYOUTS = {
    "large": lambda texts: pa.array(texts, pa.large_string()),
    "view": lambda texts: pa.array(texts, pa.string_view()),
    "bytes": lambda texts: pa.array(texts).cast(pa.binary()),
    "dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "runs": lambda texts: pa.compute.run_end_encode(pa.array(texts)),
    "chunks": lambda texts: pa.chunked_array([["no", *texts[:3]], [], texts[3:]]).slice(1),
    "list of views": lambda texts: pa.array([[t] for t in texts], pa.list_(pa.string_view())),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_arrow_table_keeps_its_schema(layout):
    table = TABLE.set_column(1, "text", LAYOUTS[layout](TEXTS))
    result = dedupe_table(table)
    assert result.schema.equals(table.schema, check_metadata=True)
    assert result.to_pylist() == [table.to_pylist()[at] for at in KEPT]


def test_a_batch_stays_one_and_a_stream_becomes_a_table():
    (batch,) = TABLE.to_batches()
    assert dedupe_table(batch).equals(batch.take(KEPT))
    assert dedupe_table(TABLE.to_reader(2)).equals(TABLE.take(KEPT))
    assert dedupe_table(duckdb.from_arrow(TABLE))["id"].to_pylist() == [IDS[at] for at in KEPT]


@pytest.mark.parametrize("dtype", [None, object, "string[python]", "category"])
def test_pandas_keeps_its_index_and_what_arrow_cannot_hold(dtype):
    rows = pd.MultiIndex.from_arrays([list("aabbccd"), IDS], names=[None, "id"])
    odd = [Fraction(1, 3), "x", 1, [2], {3}, None, dt.UTC]
    frame = pd.DataFrame({"text": pd.Series(TEXTS, rows, dtype), 7: odd}, rows)
    frame.attrs["from"], before = "a test", frame.copy()
    pd.testing.assert_frame_equal(result := dedupe_table(frame), frame.iloc[KEPT])
    assert result.attrs == frame.attrs
    annotated = dedupe_table(frame, id="id", annotate=True)
    pd.testing.assert_frame_equal(annotated[["text", 7]], frame)
    assert pa.table(dict(annotated[list(ANNOTATED)].items())).to_pydict() == ANNOTATED
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_polars_stays_eager_or_lazy(dtype):
    frame = pl.from_arrow(TABLE).cast({"text": dtype})
    assert dedupe_table(frame).equals(frame[KEPT])
    assert dedupe_table(frame.lazy()).collect().schema == frame.schema
    annotated = dedupe_table(frame, id="id", annotate=True)
    assert annotated.to_dict(as_series=False) == TABLE.to_pydict() | ANNOTATED


def test_a_dataset_keeps_its_features_and_format_and_writes_no_cache(tmp_path, monkeypatch):
    stored = datasets.Dataset.from_dict({"id": IDS[::-1], "text": TEXTS[::-1], "label": [1] * 7})
    stored.cast_column("label", datasets.ClassLabel(names=["no", "yes"])).save_to_disk(tmp_path)
    dataset = datasets.load_from_disk(tmp_path).select(range(6, -1, -1), keep_in_memory=True)
    dataset.set_format("numpy", ["id"])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = set(tmp_path.rglob("*"))
    result = dedupe_table(dataset)
    assert (result.features, result.format) == (dataset.features, dataset.format)
    assert result[:]["id"].tolist() == [IDS[at] for at in KEPT]
    annotated = dedupe_table(dataset, id="id", annotate=True)
    assert annotated.features["label"] == dataset.features["label"]
    assert annotated.format["type"] == "numpy"
    assert annotated.with_format(None).select_columns(list(ANNOTATED))[:] == ANNOTATED
    assert set(tmp_path.rglob("*")) == files


def test_splits_are_deduped_apart(tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset(TABLE), test=datasets.Dataset(TABLE))
    assert dedupe_table(splits).num_rows == {"train": 5, "test": 5}
    with pytest.raises(InputError, match="one by one"):
        dedupe_table(splits, index=tmp_path / "index")


@pytest.mark.parametrize("make", [pa.table, pa.Table.to_pandas, pl.from_arrow, datasets.Dataset])
@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_may_be_tiny(tmp_path, make, rows):
    table = make(TABLE.slice(0, rows))
    assert len(dedupe_table(table, keep="longest")) == rows
    assert dedupe_table(table, id="id", index=tmp_path / "i", annotate=True).shape == (rows, 5)


def test_annotations_are_made_anew_but_replace_nothing_else():
    annotated = dedupe_table(TABLE, annotate=True)
    assert annotated["duplicate_of"].drop_null().to_pylist() == [0, 4]
    assert dedupe_table(annotated, annotate=True).equals(annotated)
    with pytest.raises(InputError, match="'similarity'"):
        dedupe_table(TABLE.rename_columns(["similarity", "text"]), annotate=True)


def test_features_bytes_and_pages():
    lists = [list(range(20)), None, list(range(19)), [50]]
    words = [each and list(map(str, each)) for each in lists]
    for table in pa.table({"text": lists}), pl.DataFrame({"text": words}):
        assert len(dedupe_table(table, unit="feature")) == 3
    frame = pd.DataFrame({"text": [np.arange(20), set(range(19)), (50,), np.nan]})
    assert list(dedupe_table(frame, unit="feature").index) == [0, 2, 3]
    data = bytes(range(256))
    assert len(dedupe_table(pa.table({"text": [data, data + b"\xff", None]}), unit="byte")) == 2
    pages = [Html(f"<p>{text(0)}</p>"), Html(f"<div><b>{text(0)}</b></div>"), None]
    assert list(dedupe_table(pd.DataFrame({"text": pages}), keep="longest").index) == [0, 2]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TABLE, {"text": "body"}, "no field 'body'.*'id', 'text'"),
        (TABLE, {"id": "url"}, "no field 'url'"),
        (TABLE, {"keep": "max:stars"}, "no field 'stars'"),
        (TABLE, {"id": "text"}, "Row 1 of the table has no 'text'"),
        (TABLE, {"unit": "feature"}, "Row 0 of the table: .* not a list of features"),
        (pd.DataFrame({"text": ["a", {"b": 1}]}), {}, "Row 1 of the table: .* holds an object"),
        (TABLE["text"], {}, "is one column"),
        ("rows.parquet", {}, "For files, use dedupe"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_index(tmp_path, data, options, message):
    with pytest.raises(InputError, match=message):
        dedupe_table(data, index=tmp_path / "index", **options)
    assert not list(tmp_path.iterdir())
