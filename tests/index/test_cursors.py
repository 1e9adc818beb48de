import pytest

from neardup_db import Index, InputError
from neardup_db.engine.query import pairs as pairing
from tests.texts import edited, text


def pairs_since(index, cursor):
    pairs = index.pairs(since=cursor)
    return sorted((pair.a, pair.b) for pair in pairs), pairs.cursor


@pytest.mark.parametrize("lookup_cost", [0, 10**9], ids=["look-up", "streaming"])
def test_each_new_pair_comes_once_across_deletes_and_compactions(index, monkeypatch, lookup_cost):
    monkeypatch.setattr(pairing, "_LOOKUP_COST", lookup_cost)
    index.add("first", text(99))
    cursor, live = index.pairs().cursor, set()
    for start in range(0, 60, 12):
        new = set(range(start, start + 12))
        # Five families, each of three texts that come again and again.
        index.add_many((n, edited(text(n % 5, 400), seed=n % 3)) for n in sorted(new))
        gone = {start + 1, start + 11, start - 12}
        index.delete_many(gone)
        live = (live | new) - gone
        if start % 24:
            index.compact()
        found, cursor = pairs_since(index, cursor)
        assert found == sorted(
            (a, b) for a in live for b in live & new if a < b and (b - a) % 5 == 0
        )
        assert pairs_since(index, cursor) == ([], cursor)


def test_only_a_changed_text_makes_a_stored_document_new(index):
    index.add_many([("a", text(1, 400)), ("b", text(1, 400))])
    cursor = index.pairs().cursor
    index.add("a", text(1, 400), "other meta")
    assert pairs_since(index, cursor)[0] == []
    index.add("a", edited(text(1, 400)))
    assert pairs_since(index, cursor)[0] == [("b", "a")]


def test_a_cursor_outlives_the_deletion_of_everything(index):
    index.add_many([(n, text(n)) for n in range(5)])
    cursor = index.pairs().cursor
    index.delete_many(range(5))
    index.compact()
    index.add_many([("a", text(1)), ("b", text(1))])
    assert pairs_since(index, cursor + "\n")[0] == [("a", "b")]


def test_cursors_from_elsewhere_are_refused_at_the_call(index, tmp_path):
    index.backup(tmp_path / "backup")
    index.add("a", text(1))
    cursor = index.pairs().cursor
    with pytest.raises(InputError, match="another index"):
        Index(tmp_path / "other").pairs(since=cursor)
    with pytest.raises(InputError, match="later state"):
        Index(tmp_path / "backup").pairs(since=cursor)
    for bad in ("", "yesterday", 5, cursor[1:]):
        with pytest.raises(InputError, match="not a cursor"):
            index.pairs(since=bad)
