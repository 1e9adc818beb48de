"""Opening and closing, and the settings that are fixed at creation."""

import pytest

from neardup_db import Index, IndexNotFoundError, Match, ReadOnlyError, SettingsError, UsageError
from tests.texts import text

WRITES = [
    lambda index: index.add("b", text(2)),
    lambda index: index.add_many([]),
    lambda index: index.add_if_new("b", text(1)),
    lambda index: index.delete("a"),
    lambda index: index.delete_many(["a"]),
    lambda index: index.delete_batch("march"),
    lambda index: index.expire(0),
    lambda index: index.transaction().__enter__(),
    lambda index: index.compact(),
    lambda index: index.check(repair=True),
]


def test_reopening_needs_no_settings_and_refuses_other_ones(tmp_path):
    with Index(tmp_path / "index", threshold=0.6, width=3) as index:
        index.add("a", text(1))
    for given in ({"width": 5}, {"threshold": 0.8}, {"treshold": 0.6}, {"exact": True}):
        with pytest.raises(SettingsError, match=next(iter(given))):
            Index(tmp_path / "index", **given)
    for given in ({}, {"width": 3}):
        with Index(tmp_path / "index", **given) as again:
            assert again.settings == again.stats().settings == index.settings
            assert again.query(text(1)) == [Match("a", 1.0)]


@pytest.mark.parametrize(
    ("given", "error", "named"),
    [
        ({"readonly": True}, IndexNotFoundError, "mistyped"),
        ({"create": False}, IndexNotFoundError, "mistyped"),
        ({"widht": 3}, SettingsError, "widht"),
        ({"timeout": -1}, SettingsError, "timeout"),
    ],
)
def test_a_refused_open_creates_nothing(tmp_path, given, error, named):
    with pytest.raises(error, match=named):
        Index(tmp_path / "mistyped", **given)
    assert list(tmp_path.iterdir()) == []


def test_a_read_only_or_closed_handle_refuses_every_write(index):
    index.add("a", text(1), batch="march")
    reader = Index(index.path, readonly=True)
    index.close()
    for write in WRITES:
        with pytest.raises(ReadOnlyError):
            write(reader)
        with pytest.raises(UsageError, match="closed"):
            write(index)
    assert list(reader) == ["a"]


def test_lazy_results_outlive_their_handle(index):
    index.add_many([("a", text(1)), ("b", text(1))])
    ids, pairs, clusters = iter(index), index.pairs(), index.clusters()
    index.close()
    index.close()
    assert list(ids) == next(clusters).members == ["a", "b"]
    assert [(pair.a, pair.b) for pair in pairs] == [("a", "b")]
    with pytest.raises(UsageError, match="closed"):
        index.query(text(1))


def test_an_empty_index_answers_everything(index):
    index.compact()
    assert index.query_many([text(1), ""]) == [[], []]
    assert index.query_many([]) == list(index) == list(index.pairs()) == []
    assert list(index.clusters()) == list(index.clusters(connected=True)) == []
    assert (index.batches(), index.expire(0), index.stats().documents) == ({}, 0, 0)
