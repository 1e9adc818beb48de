"""A fork at an awkward moment harms neither side."""

import gc
import os

import pytest

from neardup_db import Index, UsageError
from tests import texts
from tests.crash.support import filled, forks, in_child, run_script
from tools.stress.workload import fork, require_sound, wait

pytestmark = forks


def churn(index):
    """Enough commits to reuse every page that no snapshot holds."""
    for number in range(0, 600, 20):
        index.delete_many(range(number, number + 20))
        index.add(f"new {number}", texts.text(-number - 1), bytes(20_000))


def test_both_sides_use_an_inherited_handle(tmp_path):
    def use():
        assert index.delete(0)
        in_child(lambda: not index.delete(1))
        index.compact()
        index.close()

    with filled(tmp_path) as index:
        in_child(use)
        assert index.delete(2) and list(index) == list(range(3, 50))


@pytest.mark.parametrize("begun_before", [True, False])
def test_a_child_that_lets_go_of_everything_leaves_its_parents_snapshot(tmp_path, begun_before):
    def let_go():
        nonlocal pairs
        os.read(waits, 1)
        assert index.add("child", texts.text("child"))
        pairs = None
        index.close()
        gc.collect()

    waits, signals = os.pipe()
    with Index(tmp_path) as index:
        index.add_many((number, texts.text(number // 2)) for number in range(600))
        pairs = index.pairs() if begun_before else None
        pid = fork(let_go)
        pairs = pairs if begun_before else index.pairs()
        os.write(signals, b"!")
        assert wait(pid) == 0
        churn(index)
        assert sorted(pair.a for pair in pairs) == list(range(0, 600, 2))
    os.close(waits), os.close(signals)


def test_a_child_cannot_go_on_with_its_parents_iterator(tmp_path, monkeypatch):
    def go_on():
        with pytest.raises(UsageError, match="fork"):
            list(ids)

    monkeypatch.setattr("neardup_db.engine.lsm.snapshot._BYTES_PER_SLICE", 1)
    with filled(tmp_path, 2000) as index:
        ids = iter(index)
        next(ids)
        in_child(go_on)
        assert list(ids) == list(range(1, 2000))


def test_a_child_that_exits_normally_inside_a_loop_or_a_transaction(tmp_path):
    script = """
        from tests.concurrency.test_fork import churn

        def fork_and_exit(work):
            if not (pid := os.fork()):
                work()
                sys.exit(0)
            assert os.waitpid(pid, 0)[1] == 0

        index = Index(sys.argv[1])
        index.add_many((number, texts.text(number // 2)) for number in range(600))
        ids = iter(index)
        for count, pair in enumerate(index.pairs(), 1):
            if count == 1:
                fork_and_exit(lambda: index.add("child", texts.text("child")))
                churn(index)
        assert count == 300 and list(ids) == list(range(600))

        with index.transaction():
            index.add("first", texts.text("first"))
            fork_and_exit(lambda: "first" in index and sys.exit(1))
            index.add("second", texts.text("second"))
        assert list(index)[-2:] == ["first", "second"] and "child" in index
    """
    run_script(script, tmp_path)
    require_sound(tmp_path)


def test_a_child_forked_inside_a_transaction_writes_after_it(tmp_path):
    with filled(tmp_path) as index:
        with index.transaction():
            index.add("parent", texts.text("parent"))
            pid = fork(lambda: not index.add("child", texts.text("child")))
            index.delete(0)
        assert wait(pid) == 0
        assert list(index) == [*range(1, 50), "parent", "child"]
    require_sound(tmp_path)
