"""`where`, `set_meta`, `documents`, `nearest` and `collapse`."""

from dataclasses import replace

import pytest

from neardup_db import Document, Index, InputError, SettingsError, UnknownIdError
from neardup_db.engine.query import nearest
from tests.texts import edited, exact_jaccard, text

PAGE = text(1)


def ids(found):
    return [each.id for each in found]


def test_where_comes_before_limit_and_tells_identical_documents_apart(tmp_path):
    index = Index(tmp_path, containment=True)
    index.add_many(Document(n, PAGE, {"site": n % 150, "lang": "en"}) for n in range(300))
    index.add("near", edited(PAGE), {"site": 149})
    where = {"site": 149}
    for search in (index.query, index.nearest, index.containing, index.contained_in):
        assert ids(search(PAGE, limit=3, where=where)) == [149, 299, "near"]
    assert ids(index.query_many([PAGE], limit=2, where=where)[0]) == [149, 299]
    assert ids(index.neighbors(0, limit=1, where=where)) == [149]
    assert ids(index.query(PAGE, where=where | {"lang": "en"}, fetch=lambda id: PAGE)) == [149, 299]
    assert ids(index.documents(where=where)) == [149, 299, "near"]
    assert len(index.query(PAGE, where={})) == 301


def test_where_is_equality_on_the_fields_of_a_dict(index):
    metas = [{"a": 1}, {"a": 1.0}, {"a": True}, {"a": "1"}, {"a": None}, {"a": [1]}, {}, "a", None]
    index.add_many(Document(n, PAGE, meta) for n, meta in enumerate(metas))
    expected = [(1, [0, 1]), (True, [2]), ("1", [3]), (None, [4]), ((1,), [5])]
    assert [(a, ids(index.query(PAGE, where={"a": a}))) for a, _ in expected] == expected
    for bad in ("a=1", {"a": {1}}):
        with pytest.raises(SettingsError, match="where"):
            index.query(PAGE, where=bad)


def test_set_meta_changes_nothing_else(index):
    index.add_many([Document(7, PAGE, {"old": 1}, 5, "a.jsonl", 3), ("next", PAGE)], "march")
    before, cursor = index.get(7), index.pairs().cursor
    for meta in ({"new": "x" * 9000}, None):
        index.set_meta("7", meta)
        assert index.get(7) == replace(before, meta=meta)
    assert (list(index), list(index.pairs(since=cursor))) == ([7, "next"], [])
    with pytest.raises(UnknownIdError):
        index.set_meta("unknown", {})


@pytest.mark.parametrize("exact", [False, True])
def test_nearest_finds_what_no_bucket_would(tmp_path, monkeypatch, exact):
    monkeypatch.setattr(nearest, "_FIRST_SLICE", 2)
    index, far = Index(tmp_path, exact=exact), {n: edited(PAGE, n) for n in (30, 8, 16)}
    index.add_many([("gone", PAGE), *((f"other {n}", text(n + 2, 20)) for n in range(400))])
    index.add_many(far.items())
    index.delete("gone")
    found = index.nearest(PAGE, 3)
    assert (ids(found), index.query(PAGE), index.nearest("")) == ([8, 16, 30], [], [])
    truth = [exact_jaccard(PAGE, far[id]) for id in ids(found)]
    assert [m.similarity for m in found] == pytest.approx(truth, abs=1e-9 if exact else 0.08)


def test_collapse_keeps_the_order_given_and_every_id(index):
    index.add_many([("a", PAGE), ("b", edited(PAGE)), (3, PAGE), ("c", text(2)), ("d", PAGE)])
    groups = index.collapse(iter(["c", "b", "unknown", 3, "a", "b"]))
    assert [(each.representative, each.members) for each in groups] == [
        ("c", ["c"]),
        ("b", ["b", 3, "a"]),
        ("unknown", ["unknown"]),
    ]
    assert [each.members for each in index.collapse(["b", "a", 3], 1)] == [["b"], ["a", 3]]
    assert index.collapse([]) == []
    with pytest.raises(InputError):
        index.collapse("ab")
