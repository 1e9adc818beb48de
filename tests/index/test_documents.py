"""What goes in comes back as it was, or is refused with nothing written."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from neardup_db import (
    AddResult,
    Document,
    Index,
    InputError,
    LimitError,
    Match,
    SettingsError,
    UnknownIdError,
    Verdict,
)
from neardup_db.engine.format.keys import id_keys
from neardup_db.engine.write import ingest, pipeline
from tests.texts import edited, text

IDS = [
    "",
    "https://example.org/?q=" + "x" * 3000,
    "é" * 32768,
    "a\0b",
    "a",
    "\ud800",
    "007",
    0,
    7,
    -7,
    2**1024 - 1,
]


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize("count", [5, len(IDS)], ids=["plain strings", "mixed"])
def test_ids_come_back_as_they_were_given(index, count):
    ids = IDS[:count]
    index.add_many((id, text(place)) for place, id in enumerate(ids))
    index.compact()
    assert list(index) == ids
    for place, id in enumerate(ids):
        assert index.query(text(place)) == [Match(id, 1.0)]
        assert index.get(id).id == id
        assert index.delete(id)
    assert len(index) == 0


def test_an_integer_and_its_digits_name_one_document(index):
    index.add(np.int64(7), text(1))
    assert "7" in index
    assert type(index.get("7").id) is int
    assert index.add_many([("7", text(2))]) == AddResult(replaced=1)
    assert list(index) == ["7"]
    assert index.query(text(1)) == []
    assert (index.delete(7), index.delete(7)) == (True, False)


@pytest.mark.parametrize(
    "id", [None, True, 1.0, b"a", ("a",), "é" * 32769, 2**1024], ids=lambda id: type(id).__name__
)
def test_bad_ids_are_refused(index, id):
    with pytest.raises(InputError, match="id"):
        index.add(id, text(1))
    with pytest.raises(InputError, match="id"):
        index.add_many([(id, text(1))])
    assert id not in index
    assert len(index) == 0


def test_ids_whose_keys_collide_stay_apart(index):
    one, other = 2798974, 915485
    assert len(set(id_keys([b"%d" % one, b"%d" % other]))) == 1
    index.add(one, text(1))
    assert other not in index
    assert index.add_many([(one, text(1)), (other, text(2))]) == AddResult(added=1, replaced=1)
    index.compact()
    assert index.delete(one)
    assert index.query_many([text(1), text(2)]) == [[], [Match(other, 1.0)]]


@pytest.mark.parametrize(
    "meta",
    [
        0,
        False,
        "",
        b"\xff",
        "\ud800",
        2**64 - 1,
        {1: [1.5, None], "when": datetime(2020, 1, 2, 3, 4, 5, 6, UTC)},
        nested(100),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_meta_comes_back_with_matches(index, meta):
    index.add("a", text(1), meta)
    found = index.query(text(1))[0].meta, index.add_if_new("b", text(1)).match.meta
    assert repr((index.get("a").meta, *found)) == repr((meta, meta, meta))


@pytest.mark.parametrize(
    "meta",
    [{1, 2}, object(), 2**64, datetime(2020, 1, 1), {(1, 2): 3}, nested(101), "x" * 2**24],
    ids=lambda meta: type(meta).__name__,
)
def test_meta_that_cannot_be_stored_leaves_the_old_version(index, meta):
    index.add("a", text(1), "old")
    with pytest.raises(InputError, match="etadata"):
        index.add("a", text(2), meta)
    assert index.query(text(1)) == [Match("a", 1.0, "old")]


def test_meta_that_contains_itself_is_refused(index):
    loop = []
    loop.append(loop)
    with pytest.raises(LimitError, match="nested"):
        index.add("a", text(1), loop)


def test_get_gives_all_that_is_kept(index):
    seen, start = datetime(1969, 7, 20, 20, 17, 0, 1, UTC), datetime.now(UTC)
    index.add_many([Document("a", text(1), {"n": 1}, seen, "dump.jsonl", 0)], "march")
    stored = index.get("a")
    assert (stored.meta, stored.batch, stored.seen) == ({"n": 1}, "march", seen)
    assert (stored.source, stored.row) == ("dump.jsonl", 0)
    assert start <= stored.added <= datetime.now(UTC)
    assert index.query(stored.signature) == [Match("a", 1.0, {"n": 1})]
    assert index.get("b") is None
    with pytest.raises(UnknownIdError, match="'b'"):
        index.neighbors("b")


def test_empty_texts_are_counted_and_retire_their_old_versions(index):
    index.add("a", text(1))
    result = index.add_many([("a", ""), ("b", " \n"), ("c", "?!..."), ("d", text(2))])
    assert result == AddResult(added=1, empty=3)
    assert index.add("e", "") is False
    assert index.add_if_new("f", "--") == Verdict("empty")
    assert (list(index), index.query(""), list(index.pairs())) == (["d"], [], [])


def test_an_id_given_twice_in_one_call_keeps_its_last_text(index):
    result = index.add_many([("a", text(1)), ("a", text(2)), ("b", text(3)), ("b", text(3))])
    assert result == AddResult(added=2, replaced=2)
    found = index.query_many([text(1), text(2), text(3)])
    assert found == [[], [Match("a", 1.0)], [Match("b", 1.0)]]


def test_a_recrawl(index):
    page = text(1, 400)
    assert index.add_if_new("url", page, "meta", batch="first", seen=10) == Verdict("new")
    assert index.add_if_new("url", page, batch="second", seen=20) == Verdict("unchanged")
    stored = index.get("url")
    assert (stored.meta, stored.batch, stored.seen.timestamp()) == ("meta", "first", 20)
    assert index.add_if_new("mirror", page, seen=30) == Verdict(
        "duplicate", Match("url", 1, "meta")
    )
    assert index.get("url").seen.timestamp() == 30
    assert index.add_if_new("url", edited(page)) == Verdict("updated")
    assert index.query(edited(page)) == [Match("url", 1.0)]
    assert index.neighbors("url") == []
    index.add("other", text(2))
    assert index.add_if_new("url", text(2)).match.id == "other"
    assert list(index) == ["other"]


def test_batches_are_listed_and_undone(index):
    index.add_many([(n, text(n)) for n in range(5)], "march")
    index.add_many([(n, text(n + 100)) for n in range(4, 7)], "april")
    index.add("none", text(50))
    assert list(index.batches().items()) == [("march", 4), ("april", 3)]
    assert (index.delete_batch("april"), index.delete_batch("may")) == (3, 0)
    assert (index.batches(), list(index)) == ({"march": 4}, [0, 1, 2, 3, "none"])


def test_expiry_by_age_or_by_date(index):
    now = datetime.now(UTC)
    index.add_many(Document(days, text(days), seen=now - timedelta(days)) for days in range(5))
    assert index.expire(before=now - timedelta(4)) == 0
    assert index.expire(timedelta(3.5)) == 1
    assert index.expire(2.5 * 86400) == 1
    assert index.expire(float("inf")) == 0
    for arguments in ({}, {"not_seen_for": 1, "before": now}, {"not_seen_for": -1}):
        with pytest.raises(SettingsError, match="not_seen_for"):
            index.expire(**arguments)
    assert list(index) == [0, 1, 2]


@pytest.mark.parametrize("place", [0, 7, 10, 24])
@pytest.mark.parametrize(
    "bad", [("a", None), (None, "a"), "a", Document("a", "b", {1}), Document("a", "b", seen="x")]
)
def test_a_bad_item_commits_exactly_what_came_before(index, monkeypatch, bad, place):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 10)
    documents = [(n, text(n, 10)) for n in range(25)]
    documents[place] = bad
    with pytest.raises(InputError) as caught:
        index.add_many(documents)
    assert caught.value.committed == place
    assert list(index) == list(range(place))


@pytest.mark.parametrize("bad", [None, 35, 41, 59])
def test_a_larger_index_takes_larger_commits_and_still_a_prefix(index, monkeypatch, bad):
    index.add_many((n, text(n, 10)) for n in range(-40, 0))
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 5)
    monkeypatch.setattr(pipeline, "MAX_SECONDS", 1e9)
    monkeypatch.setattr(ingest, "_LEAST_GROWTH", 2)
    sizes, store = [], ingest.store
    monkeypatch.setattr(
        ingest, "store", lambda w, batch: sizes.append(len(batch)) or store(w, batch)
    )
    documents = ((n, None if n == bad else text(n, 10)) for n in range(60))
    if bad is None:
        assert index.add_many(documents).added == 60
        assert sizes == [20, 30, 10]
    else:
        with pytest.raises(InputError) as caught:
            index.add_many(documents)
        assert caught.value.committed == sum(sizes) == bad
    assert list(index) == list(range(-40, bad or 60))


@pytest.mark.parametrize("count", [0, 10, 25])
def test_a_failing_stream_keeps_its_error_and_what_it_gave(index, monkeypatch, count):
    def stream():
        yield from ((n, text(n, 10)) for n in range(count))
        raise ConnectionError("the feed broke")

    monkeypatch.setattr(pipeline, "MAX_ITEMS", 10)
    with pytest.raises(ConnectionError, match=f"The first {count} items"):
        index.add_many(stream())
    assert list(index) == list(range(count))


def test_delete_many_commits_a_prefix(index, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_ITEMS", 2)
    index.add_many((n, text(n)) for n in range(6))
    with pytest.raises(InputError) as caught:
        index.delete_many([0, 1, 2, None, 3])
    assert (caught.value.committed, list(index)) == (3, [3, 4, 5])
    with pytest.raises(InputError, match="use delete"):
        index.delete_many("345")
    assert index.delete_many([3, "3", 3, "missing"]) == 1


@pytest.mark.parametrize(
    ("prefer", "expected"), [("newer", "oto"), ("ours", "ooo"), ("theirs", "ttt")]
)
def test_merge_follows_its_rule_for_equal_ids(index, tmp_path, prefer, expected):
    index.add_many(Document(n, text(n), "o", 10) for n in range(3))
    with Index(tmp_path / "other") as other:
        other.add_many(Document(n, text(n + 10), "t", seen) for n, seen in enumerate([5, 20, 10]))
        other.add("extra", text(20), batch="theirs")
    result = index.merge(tmp_path / "other", prefer=prefer)
    assert result == AddResult(1, expected.count("t"), skipped=expected.count("o"))
    for n, side in enumerate(expected):
        assert index.query(text(n + 10 * (side == "t"))) == [Match(n, 1.0, side)]
    assert index.batches() == {"theirs": 1}
    with pytest.raises(SettingsError, match="width"):
        index.merge(Index(tmp_path / "narrow", width=3))
