"""JSON whose rows are a list inside it."""

import json

import pytest

from neardup_db.errors import InputError
from neardup_db.sources import Reader, find_sources
from tests.sources.support import PAIRS, ROWS, jsonl, pairs, read, rewrite, save

SHAPES = {
    "data": lambda rows: {"version": [1, {"data": []}], "data": rows, "next": "]"},
    "a.b": lambda rows: {"a": {"n": 1, "b": rows}},
    "a.b.c": lambda rows: {"a.b": {"c": rows}},
    "data.parts": lambda rows: {"data": [{"parts": rows[:1]}, {}, {"parts": rows[1:], "n": 2}]},
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("records", SHAPES)
def test_records_are_read_and_written_in_their_place(tmp_path, records, indent):
    shape = SHAPES[records]
    path = save(tmp_path / "a.json", json.dumps(shape(ROWS), indent=indent))
    assert pairs(path, records=records) == PAIRS
    assert rewrite(path, bool, records=records) == path.read_bytes()
    assert json.loads(rewrite(path, lambda n: n != 2, records=records)) == shape(ROWS[::2])


def test_pages_of_records_on_lines(tmp_path):
    path = save(tmp_path / "a.jsonl", jsonl([{"data": ROWS[:2]}, {"data": ROWS[2:]}]))
    assert pairs(path, records="data") == PAIRS
    written = rewrite(path, lambda number: number == 2, records="data")
    assert list(map(json.loads, written.splitlines())) == [{"data": ROWS[1:2]}, {"data": []}]


def test_a_cut_anywhere_is_refused_and_leaves_sound_json(tmp_path):
    whole = json.dumps(SHAPES["data.parts"]([{"text": "a"}, {"text": "b"}]))
    for cut in range(1, len(whole)):
        path = save(tmp_path / "a.json", whole[:cut])
        with pytest.raises(InputError):
            read(path, records="data.parts")
        written = json.loads(rewrite(path, bool, damaged=True, records="data.parts"))
        rows = [row for each in written.get("data", []) for row in each.get("parts", [])]
        assert len(rows) == len(read(path, id, records="data.parts"))


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        ({"data": ROWS}, {}, "give --records data"),
        ({"a": {"b": ROWS}}, {}, "give --records a.b"),
        ({"data": ROWS}, {"text_fields": ("data.text",)}, "--records data --text-field text"),
        ({"a": {"b": ROWS}}, {"text_fields": ("a.b.text",)}, "--records a.b --text-field text"),
        ({"data": ROWS}, {"records": "date"}, "no list at 'date'.*'data'"),
        ({"text": ["a", "b"], "n": [1, 2]}, {}, "column by column"),
        ({"text": ["a", "b"], "n": [1, 2]}, {"records": "text"}, "column by column"),
        ({"text": {"0": "a", "1": "b"}}, {}, "column by column"),
    ],
)
def test_a_table_is_not_taken_for_one_row(tmp_path, value, options, message):
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        read(save(tmp_path / "a.json", json.dumps(value)), id, **options)


def test_a_list_of_texts_gets_a_hint_and_a_chat_does_not(tmp_path):
    path = save(tmp_path / "a.json", json.dumps({"text": ["a", "b"]}))
    reader = Reader(find_sources(path))
    assert len(list(reader)) == 1 and "--records text" in reader.notices[0].message
    assert [row.content for row in read(path, records="text")] == ["a", "b"]
    save(path, json.dumps({"turns": [{"id": n, "role": "user", "say": "a"} for n in range(2)]}))
    assert [row.content for row in read(path, text_fields=("turns.say",))] == ["a\na"]
    path = save(tmp_path / "a.jsonl", json.dumps({"text": ["a", "b"], "tags": [0, 1]}))
    assert [row.content for row in read(path)] == ["a\nb"]
