"""A short, seeded run of each stress tool, and proof that each can fail."""

from contextlib import contextmanager

import pytest

from neardup_db import Index
from neardup_db.engine.write import copies
from neardup_db.store.generation import Generation
from tests.crash.support import forks, require_strace
from tools.stress import callers, faults, folders, interrupts, kills, limits, workload

pytestmark = forks


def test_no_acknowledged_write_is_lost_to_a_kill(tmp_path):
    totals = kills.run(30, seed=1, folder=tmp_path)
    assert totals["kills"] >= 30


def test_the_kill_tool_notices_lost_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(workload.Operation, "perform", lambda operation, index: None)
    with pytest.raises(AssertionError, match="the index differs"):
        kills.run(200, seed=1, folder=tmp_path)


def test_failed_writes_and_syncs_leave_the_index_whole(tmp_path):
    require_strace()
    totals = faults.run(4, seed=0, every=19, folder=tmp_path)
    assert totals["fdatasync: raised"] and totals["pwrite64: raised"] and totals["fsync: raised"]


def test_a_handle_outlives_an_interrupt_at_any_point(tmp_path):
    calls = ("add", "add_many", "nested transaction", "compact", "create", "query", "pairs")
    totals = interrupts.run(1, seed=1, share=0.012, folder=tmp_path, calls=calls)
    assert workload.faults(totals) == []
    assert all(totals[f"interrupts of {call}"] for call in calls)


def test_the_interrupt_tool_notices_a_transaction_left_open(tmp_path, monkeypatch):
    @contextmanager
    def transaction(index):
        with index._database.transaction():
            yield

    def only_in_contextlib(work, handler):
        at_each_point(work, lambda point: "Generator" in point[1] and handler(point))

    at_each_point = interrupts.at_each_point
    monkeypatch.setattr(Index, "transaction", transaction)
    monkeypatch.setattr(interrupts, "at_each_point", only_in_contextlib)
    totals = interrupts.run(1, seed=1, folder=tmp_path, calls=["transaction"])
    assert any("LOST" in fault for fault in workload.faults(totals))


def test_no_write_is_lost_when_a_folder_is_replaced_moved_or_deleted(tmp_path):
    totals = folders.run(7, seed=1, folder=tmp_path)
    assert workload.faults(totals) == [] and totals["restore: went on"] == totals["move: refused"]


def test_the_folder_tool_notices_a_handle_that_does_not_follow(tmp_path, monkeypatch):
    monkeypatch.setattr(Generation, "is_current", lambda *_, **__: True)
    assert any("LOST" in fault for fault in workload.faults(folders.run(1, 1, tmp_path)))


def test_many_threads_many_indexes_few_descriptors_a_stopped_waiter_and_a_silent_exit(tmp_path):
    totals = limits.run(threads=100, indexes=40, folder=tmp_path)
    assert workload.faults(totals) == [] and len(totals) == 5


def test_generators_may_reuse_or_clear_their_objects(tmp_path):
    totals = callers.run(20, seed=1, folder=tmp_path)
    assert workload.faults(totals) == [] and totals.total() == 20


def test_the_caller_tool_notices_objects_that_are_read_late(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "of_documents", iter)
    assert workload.faults(callers.run(2, seed=1, folder=tmp_path))
