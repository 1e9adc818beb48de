"""A short, seeded run of each stress tool, and proof that each can fail."""

import pytest

from neardup_db import CheckReport
from tests.crash.support import forks, require_strace
from tools.stress import corruption, faults, kills, trace_syncs, workload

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


def test_check_reports_every_corruption_that_changes_an_answer(tmp_path):
    totals = corruption.run(8, seed=0, folder=tmp_path)
    assert any(reads != "same answers" for _, reads, _ in totals)


def test_the_corruption_tool_notices_a_blind_check(tmp_path, monkeypatch):
    monkeypatch.setattr(workload, "audit_here", lambda *_: CheckReport(True, 0))
    with pytest.raises(AssertionError, match="not reported"):
        corruption.run(12, seed=0, folder=tmp_path)


def test_everything_is_synced_before_it_is_published(tmp_path):
    require_strace()
    root = tmp_path.resolve()
    trace = trace_syncs.trace(root)

    def replayed(without):
        disk = trace_syncs.Disk(root)
        disk.replay(line for line in trace if not line.startswith(without))
        return disk

    disk = replayed(without=())
    assert disk.faults == []
    assert disk.events["published: a generation"] >= 4 and disk.events["published: a backup"] == 1
    assert replayed(without="fsync").faults and replayed(without="fdatasync").faults
