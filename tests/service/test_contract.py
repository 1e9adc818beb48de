"""One contract, for `Index`, `AsyncIndex` and `RemoteIndex`."""

import asyncio
import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from neardup_db import (
    AddResult,
    AsyncIndex,
    Cluster,
    Document,
    Html,
    Index,
    InputError,
    LimitError,
    Match,
    RecallWarning,
    RemoteIndex,
    SettingsError,
    TooShortError,
    UnknownIdError,
    UsageError,
    Verdict,
)
from tests.service.support import serving
from tests.texts import edited, exact_jaccard, text

SETTINGS = {"aliases": True, "containment": True}
A, B, C = text(1), text(2), text(3)
THEN = datetime(2020, 1, 2, 3, 4, 5, 6, tzinfo=UTC)


class Awaited:
    """An `AsyncIndex` whose calls are run to their end."""

    def __init__(self, index, runner):
        self._index, self._run = index, runner.run

    def __getattr__(self, name):
        return lambda *given, **named: self._run(getattr(self._index, name)(*given, **named))

    def __len__(self):
        return self.count()

    def __contains__(self, id):
        return self.contains(id)


@pytest.fixture(scope="module", params=["Index", "AsyncIndex", "RemoteIndex"])
def opener(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "i.ndb"
    if request.param == "Index":
        yield path, lambda: Index(path, **SETTINGS)
    elif request.param == "AsyncIndex":
        with asyncio.Runner() as runner:
            yield path, lambda: Awaited(AsyncIndex(path, **SETTINGS), runner)
    else:
        # So small that every stream here takes several requests.
        with serving(path, "secret", 4000, **SETTINGS) as url:
            yield path, lambda: RemoteIndex(url, "secret", **SETTINGS)


@pytest.fixture
def index(opener):
    index = opener[1]()
    index.expire(before=datetime.now(UTC) + timedelta(days=1))
    assert len(index) == 0
    yield index
    index.close()


def test_verdicts(index):
    assert index.add_if_new("a", A, {"n": 1}) == Verdict("new")
    assert index.add_if_new("b", A) == Verdict("duplicate", Match("a", 1.0, {"n": 1}))
    assert index.add_if_new("a", index.sign(A)) == Verdict("unchanged")
    assert index.add_if_new("c", edited(A), threshold=0.99).status == "new"
    updated = index.add_if_new("c", edited(edited(A), 20, 1))
    exact = exact_jaccard(edited(A), edited(edited(A), 20, 1))
    assert (updated.status, updated.similarity) == ("updated", pytest.approx(exact, abs=0.1))
    assert index.add_if_new("d", Html(f"<p>{A}</p><i>{B}</i>", drop="i")).match.id == "a"
    assert index.add_if_new("e", "!").status == "empty"
    assert (index.canonical("b"), index.canonical("x")) == ("a", None)
    assert (index.aliases("a"), index.get("a").aliases) == (["b", "d"], 2)


def test_streams(index):
    documents = [(n, text(n % 20)) for n in range(30)]
    verdicts = index.add_many_if_new(iter(documents), "first")
    assert [each.match and each.match.id for each in verdicts] == [None] * 20 + list(range(10))
    assert index.add_many([*documents[15:], ("none", "")], "second") == AddResult(10, 5, 1)
    assert index.batches() == {"first": 15, "second": 15}
    found = index.query_many(text(n) for n in range(5, 25))
    expected = [[id for id, _ in documents if id % 20 == n] for n in range(5, 25)]
    assert [[match.id for match in matches] for matches in found] == expected
    assert index.delete_many(range(10, 2000)) == 20
    assert (index.delete(0), index.delete(0), index.delete_batch("first")) == (True, False, 9)
    assert index.stats().documents == 0


def test_a_bad_item_stops_a_stream_where_it_stands(index):
    documents = [*((n, text(n)) for n in range(12)), (1.5, A), (13, B)]
    with pytest.raises(InputError, match="str or an int") as caught:
        index.add_many_if_new(documents)
    assert (caught.value.committed, caught.value.verdicts) == (12, [Verdict("new")] * 12)
    assert len(index) == 12


@pytest.mark.filterwarnings("ignore:The threshold 0.6")
def test_searches(index):
    index.add_many([Document("a", A, {"site": 1}), Document("b", edited(A), {"site": 2}), ("c", C)])

    def ids(matches):
        return [match.id for match in matches]

    assert (ids(index.query(A)), ids(index.query(A, limit=1))) == (["a", "b"], ["a"])
    assert ids(index.query(A, where={"site": 2})) == ids(index.neighbors("a")) == ["b"]
    exact = index.query(A, fetch={"a": A, "b": edited(A)}.get)
    assert exact[1].similarity == pytest.approx(exact_jaccard(A, edited(A)))
    assert ids(index.nearest(edited(C, 15), 1)) == ids(index.containing(C[:600])) == ["c"]
    assert ids(index.contained_in(f"{B} {C}")) == ["c"]
    assert index.collapse(["b", "c", "a"]) == [Cluster("b", ["b", "a"]), Cluster("c", ["c"])]
    assert index.add_if_new("d", A, where={"site": 3}).status == "new"
    with pytest.warns(RecallWarning):
        index.query(A, 0.3)


@pytest.mark.parametrize("id", [7, "7", "", -(2**200), "\ud800\0é", np.int64(3)], ids=ascii)
def test_ids_keep_their_types(index, id):
    assert index.add(id, A) and id in index and 1.5 not in index
    for found in index.get(id).id, index.query(A)[0].id, index.add_if_new("x", A).match.id:
        assert (found, isinstance(found, str)) == (id, isinstance(id, str))


def test_metadata_keeps_its_types(index):
    for meta in [
        0,
        1.0,
        False,
        "\udc00",
        b"\xff",
        {1: [THEN, b"", None], "1": -math.inf},
        math.nan,
    ]:
        index.add("a", A, meta)
        assert repr(index.query(A)[0].meta) == repr(index.get("a").meta) == repr(meta)
    index.set_meta("a", {b"key": THEN})
    assert index.add_if_new("b", A, where={b"key": THEN}).match.meta == {b"key": THEN}


def test_times_and_sources(index):
    index.add_many([Document("a", A, None, THEN, "file", 3), Document("b", B, seen=1e9)], "batch")
    index.add("c", C)
    stored = index.get("a")
    assert (stored.seen, stored.source, stored.row, stored.batch) == (THEN, "file", 3, "batch")
    assert stored.signature == index.sign(A) and index.get("z") is None
    assert (index.expire(before=THEN), index.expire(timedelta(days=1)), len(index)) == (1, 1, 1)


def test_configure_is_followed(index, opener):
    page = Html(f'<div class="page page-banner"><p>{A}</p></div><p>{B[:200]}</p>')
    assert page.text(html_rules=1) != page.text(html_rules=2)
    index.add("a", A)
    with Index(opener[0]) as other:
        other.configure(html_rules=1, min_features=5, threshold=0.99)
        assert index.add("page", page) and index.query(edited(A)) == []
        assert index.get("page").signature == index.sign(page.text(html_rules=1))
        assert index.add_if_new("short", "few words").status == "too_short"
        other.configure(html_rules=2, min_features=1, threshold=0.8)
        assert index.sign(page) == index.sign(page.text(html_rules=2))


def test_errors(index, tmp_path):
    with Index(tmp_path / "other", width=3) as other:
        foreign = other.sign(A)
    for error, call in [
        (InputError, lambda: index.add(None, A)),
        (InputError, lambda: index.add("a", 5)),
        (InputError, lambda: index.add("a", A, object())),
        (InputError, lambda: index.add("a", A, batch=5)),
        (InputError, lambda: index.add_many([A])),
        (InputError, lambda: index.add_many([Document("a", A, row=-1)])),
        (InputError, lambda: index.delete_many("abc")),
        ((InputError, SettingsError), lambda: index.add_if_new("a", foreign)),
        (LimitError, lambda: index.add("a" * 70_000, A)),
        (SettingsError, lambda: index.query(A, 2)),
        (SettingsError, lambda: index.query(A, where=[1])),
        (SettingsError, lambda: index.query(A, where={"a": object()})),
        (SettingsError, index.expire),
        (TooShortError, lambda: index.containing("short")),
        (UnknownIdError, lambda: index.neighbors("a")),
        (UnknownIdError, lambda: index.set_meta("a", 1)),
    ]:
        with pytest.raises(error):
            call()
    assert len(index) == 0
    index.close()
    with pytest.raises(UsageError, match="closed"):
        index.query(A)
