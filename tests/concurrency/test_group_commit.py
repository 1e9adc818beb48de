"""Writes that wait at the same time share a commit, and each keeps its own outcome."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from neardup_db import Index, InputError, LockTimeoutError, StorageError, UsageError
from neardup_db.engine.format import row_codec
from neardup_db.engine.lsm.writer import Writer
from tests.texts import edited, text
from tools.stress import interrupts, workload
from tools.stress.groups import Group


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as index:
        yield index


def commits(index):
    return index._database.read(lambda snapshot: snapshot.manifest.commits)


def shown(outcomes):
    return [
        type(each) if isinstance(each, Exception) else getattr(each, "status", each)
        for each in outcomes
    ]


def test_waiting_writes_of_any_handle_share_one_commit_in_their_order(index):
    with Index(index.path) as other:
        calls = [
            partial(index.add_if_new, "a", text(1), {"site": 1}),
            partial(other.add_if_new, "b", edited(text(1))),
            partial(other.add_if_new, "c", text(1), where={"site": 2}),
            partial(index.add_if_new, "bad", 7),
            partial(index.delete, "a"),
            partial(other.delete, "a"),
            partial(index.add, "d", text(2)),
            partial(index.add, "e", ""),
            partial(other.add_if_new, "a", text(1)),
        ]
        outcomes = Group(index, calls).finish()
    expected = ["new", "duplicate", "new", InputError, True, False, True, False, "duplicate"]
    assert shown(outcomes) == expected
    assert (outcomes[1].match.id, outcomes[-1].match.id) == ("a", "c")
    assert (list(index), commits(index)) == (["c", "d"], 1)


@pytest.mark.parametrize("bad", [0, 1])
def test_a_write_that_fails_in_the_transaction_fails_alone(index, monkeypatch, bad):
    monkeypatch.setattr(row_codec, "label_key", lambda label: 5)
    index.add("first", text(9), batch="taken")
    calls = [
        partial(index.add_if_new, n, text(n), batch="clash" if n == bad else None) for n in range(3)
    ]
    assert shown(Group(index, calls).finish()) == [
        InputError if n == bad else "new" for n in range(3)
    ]
    assert set(index) == {"first", 0, 1, 2} - {bad}


def test_a_failed_commit_is_acknowledged_to_nobody(index, monkeypatch):
    def fail(writer):
        if writer.changed:
            raise StorageError("The disk has failed.")

    monkeypatch.setattr(Writer, "commit", fail)
    calls = [partial(index.add_if_new, n, text(n)) for n in range(3)]
    assert shown(Group(index, calls).finish()) == [StorageError] * 3
    assert len(index) == 0


def test_a_timeout_comes_only_to_a_write_that_is_not_done(index, monkeypatch):
    commit = Writer.commit
    monkeypatch.setattr(Writer, "commit", lambda w: (time.sleep(0.4 * w.changed), commit(w)))
    with Index(index.path, timeout=0) as hasty, Index(index.path, timeout=0.3) as patient:
        calls = [partial(each.add, n, text(n)) for n, each in enumerate((index, hasty, patient))]
        outcomes = shown(Group(index, calls).finish())
    assert outcomes[:2] == [True, LockTimeoutError]
    # On a slow machine, the third gives up before the commit begins.
    assert list(index) == ([0, 2] if outcomes[2] is True else [0])


def test_a_write_for_a_replaced_index_is_not_taken_along(index, tmp_path):
    index.path.rename(tmp_path / "old")
    with Index(index.path) as new:
        calls = [partial(new.add, "a", text(1)), partial(index.add, "b", text(2))]
        assert shown(Group(new, calls).finish()) == [True, UsageError]
        assert list(new) == ["a"]


def test_racing_threads_get_one_new_for_each_text(index):
    def crawl(thread):
        return [index.add_if_new(f"{thread} {n}", text(n)).status for n in range(20)]

    with ThreadPoolExecutor(16) as pool:
        by_text = list(zip(*pool.map(crawl, range(16)), strict=True))
    assert [statuses.count("new") for statuses in by_text] == [1] * 20
    assert len(index) == 20


def test_an_interrupt_of_one_thread_misleads_no_other(tmp_path):
    calls = ["first of a group", "second of a group"]
    totals = interrupts.run(1, seed=2, share=0.012, folder=tmp_path, calls=calls)
    assert not workload.faults(totals)
    assert all(totals[f"interrupts of {call}"] for call in calls)
