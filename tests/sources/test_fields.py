"""Field paths, chats, ids and ranks."""

import json
from datetime import date

import pytest

from neardup_db.errors import InputError
from neardup_db.sources import Reader, ReadOptions, find_sources
from tests.sources.support import ROWS, TABLE_FORMATS, arrow, jsonl, parquet, read, save

TURNS = [
    {"role": "system", "content": "be kind", "n": 1},
    {"role": "user", "content": "hello", "n": 2},
    {"role": "bot v1.5", "content": "hi", "n": None},
]


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("messages[role=user].content", "hello"),
        ("messages[role!=system].content", "hello\nhi"),
        ("messages[role = 'bot v1.5'].content", "hi"),
        ("messages[role!=system][n=2].content", "hello"),
        ("messages[role!=system].0.content", "hello"),
        ("messages.-1.content", "hi"),
        ("messages[-2].content", "hello"),
        ("messages.-4.content", ""),
    ],
)
@pytest.mark.parametrize("make", [jsonl, parquet, arrow])
def test_paths_select_list_items(tmp_path, make, field, text):
    path = save(tmp_path / f"a.{make.__name__}", make([{"messages": []}, {"messages": TURNS}]))
    assert [row.content for row in read(path, text_fields=(field,))] == ["", text]


def test_a_misspelt_path_is_refused_or_gets_a_warning(tmp_path):
    path = save(tmp_path / "a.jsonl", jsonl([{"messages": TURNS}] * 2))
    for field in ("messages[rol=user].content", "messages[role=user].contnt", "messages[role"):
        with pytest.raises(InputError, match=r"there is no field .*'messages\.role'"):
            read(path, id, text_fields=(field,))
    reader = Reader(find_sources(path), ReadOptions(text_fields=("messages[role=usr].content",)))
    assert len(list(reader)) == 2 and "selects nothing" in reader.notices[0].message


@pytest.mark.parametrize("field", ["content", "content.text", "content[type=text].text"])
def test_chat_content_is_a_string_or_a_list_of_parts(tmp_path, field):
    parts = [{"type": "image_url", "image_url": {"url": "a.png"}}, {"type": "text", "text": "Who?"}]
    turns = [{"role": "user", "content": parts}, {"content": "A cat."}, {"content": None}]
    path = save(tmp_path / "a.jsonl", jsonl([{"messages": turns}]))
    assert read(path, text_fields=(f"messages.{field}",))[0].content == "Who?\nA cat."


def test_calls_of_tools_are_text(tmp_path):
    call = {"type": "tool_use", "input": {"city": "Oslo"}}
    result = {"type": "tool_result", "content": [{"type": "text", "text": "rain"}]}
    path = save(tmp_path / "a.jsonl", jsonl([{"text": [call, result]}]))
    assert read(path)[0].content == json.dumps(call["input"]) + "\nrain"


def test_the_row_that_lacks_a_field_is_named(tmp_path):
    with pytest.raises(InputError, match="line 1: this row has no field 'text'"):
        read(save(tmp_path / "a.jsonl", jsonl([{"id": 1}, *ROWS])))


@pytest.mark.parametrize("bad", [1.8e18, [1], True])
def test_a_bad_id_names_the_way_round_it(tmp_path, bad):
    path = save(tmp_path / "a.jsonl", jsonl([{"id": bad, "text": "a"}]))
    with pytest.raises(InputError, match="--row-ids"):
        read(path)
    assert read(path, row_ids=True)[0].id == f"{path}:1"


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_row_ids_and_ranks_in_every_format(tmp_path, name):
    rows = [*ROWS[:2], ROWS[2] | {"lang": None}]
    path = save(tmp_path / name, TABLE_FORMATS[name](rows))
    assert [
        (row.id, row.has_id, row.rank) for row in read(path, row_ids=True, rank_field="lang")
    ] == [(f"{path}:{number}", False, row["lang"]) for number, row in enumerate(rows, 1)]
    assert [row.rank for row in read(path, rank_field="absent")] == [None] * 3


def test_a_rank_keeps_its_type(tmp_path):
    rows = [{"text": "a", "day": date(2026, 3, 1), "n": float("nan"), "list": [1, 2]}]
    path = save(tmp_path / "a.parquet", parquet(rows))
    assert [read(path, rank_field=name)[0].rank for name in ("day", "n")] == [rows[0]["day"], None]
    with pytest.raises(InputError, match="row 1: the field 'list' holds a list"):
        read(path, rank_field="list")
