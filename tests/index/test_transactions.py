import pytest

from neardup_db import Index, LimitError, Match, Pair, UsageError
from neardup_db.engine.lsm import database
from tests.texts import text


def test_writes_are_seen_inside_at_once_and_outside_at_the_end(index):
    other = Index(index.path)
    index.add("old", text(0))
    with index.transaction():
        index.delete("old")
        index.add("a", text(1))
        with index.transaction():
            index.add_many([("b", text(1))])
        assert index.add_if_new("c", text(1)).match == Match("a", 1.0)
        pairs = index.pairs()
        assert (list(index), list(other)) == (["a", "b"], ["old"])
    assert list(other) == ["a", "b"]
    assert list(pairs) == [Pair("a", "b", 1.0)]


@pytest.mark.parametrize("count", [3, 3000], ids=["in the tail", "in a run"])
def test_an_error_undoes_everything(index, count):
    index.add("old", text("old"))
    with pytest.raises(KeyboardInterrupt), index.transaction():
        index.add_many(((n, text(n, 8)) for n in range(count)), "undone")
        index.delete("old")
        assert index.query(text(0, 8)) == [Match(0, 1.0)]
        raise KeyboardInterrupt
    # This takes the number that the first undone document had.
    index.add("new", text(5000))
    assert (list(index), index.batches(), index.query(text(0, 8))) == (["old", "new"], {}, [])
    assert index.query(text(5000)) == [Match("new", 1.0)]


def test_a_swallowed_failure_of_an_inner_block_undoes_the_outer(index):
    with pytest.raises(UsageError, match="undone"), index.transaction():
        index.add("a", text(1))
        with pytest.raises(ZeroDivisionError), index.transaction():
            index.add("b", text(2))
            raise ZeroDivisionError
    with index.transaction():
        index.add("c", text(3))
    assert list(index) == ["c"]


def test_a_transaction_past_its_size_is_undone_even_if_the_error_is_swallowed(index, monkeypatch):
    monkeypatch.setattr(database, "MAX_TRANSACTION_BYTES", 1 << 20)
    documents = [(n, text(n), bytes(100_000)) for n in range(12)]
    with pytest.raises(UsageError, match="undone"), index.transaction():
        for document in documents[:5]:
            index.add(*document)
        with pytest.raises(LimitError, match="1 MiB"):
            for document in documents[5:]:
                index.add(*document)
    assert len(index) == 0
