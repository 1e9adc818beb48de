"""Compaction beside readers and writers."""

from concurrent.futures import ThreadPoolExecutor

from neardup_db import Index
from neardup_db.engine.upkeep import compaction
from tests import texts
from tests.crash.support import data_file, filled, forks, in_child
from tools.stress.workload import require_sound, require_tidy

pytestmark = forks


def test_another_process_writes_without_waiting_during_the_copy(tmp_path):
    def write():
        with Index(tmp_path, timeout=0) as other:
            assert other.delete(steps) and other.query(texts.text(999, 30))[0].id == 999
            other.add(f"new {steps}", texts.text(-steps - 1))
            other.add(500 + steps, texts.text(500 + steps, 30), "changed")

    def meanwhile(done):
        nonlocal steps
        in_child(write)
        steps += 1

    steps = 0
    with filled(tmp_path, 1000) as index:
        index.compact(progress=meanwhile)
        assert steps >= 3 and data_file(tmp_path).parent.name == "generation-2"
        assert list(index) == [*range(steps, 1000), *(f"new {step}" for step in range(steps))]
        assert [index.get(500 + step).meta for step in range(steps)] == ["changed"] * steps
    require_sound(tmp_path)


def test_a_backlog_is_replayed_before_writers_are_held_up(tmp_path, monkeypatch):
    def catch_up(*arguments):
        changes = original(*arguments)
        replayed.append((changes, not index._database.folder.write_lock.is_free()))
        return changes

    def meanwhile(done):
        if len(index) == 50:
            index.add_many((f"new {n}", texts.text(n + 50, 8)) for n in range(3000))

    replayed, original = [], compaction._catch_up
    monkeypatch.setattr(compaction, "_catch_up", catch_up)
    with filled(tmp_path) as index:
        index.compact(progress=meanwhile)
        assert replayed[0] == (3000, False) and replayed[-1] == (0, True) and len(index) == 3050


def test_open_handles_follow_and_the_file_shrinks(tmp_path):
    with filled(tmp_path, 2000) as index, Index(tmp_path, readonly=True) as reader:
        index.delete_many(range(100, 2000))
        before = data_file(tmp_path).stat().st_size
        in_child(index.compact)
        assert data_file(tmp_path).stat().st_size < before / 4
        index.add("after", texts.text(-1))
        assert list(reader) == [*range(100), "after"]


def test_compactions_at_once_take_turns(tmp_path):
    with filled(tmp_path) as index, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: (index.delete(number), index.compact()), range(8)))
        assert list(index) == list(range(8, 50))
    require_tidy(tmp_path)
