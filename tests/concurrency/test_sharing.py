"""Threads, processes and handles on one index."""

import multiprocessing
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from neardup_db import Index, LockTimeoutError, UsageError
from tests import texts
from tests.crash.support import filled, forks, in_child
from tools.stress.workload import fork, require_sound, small_parts, wait

pytestmark = forks


def on_threads(work, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


@contextmanager
def writer_in_the_way(index):
    began, may_end = threading.Event(), threading.Event()

    def hold():
        with index.transaction():
            index.add("uncommitted", texts.text(7, 30))
            began.set()
            may_end.wait(60)

    with ThreadPoolExecutor(1) as pool:
        holding = pool.submit(hold)
        assert began.wait(60)
        try:
            yield
        finally:
            may_end.set()
        holding.result()


def race(index, racer, barrier):
    """How many of ten texts this racer was the first to bring."""
    statuses = Counter()
    for number in range(10):
        barrier.wait(60)
        statuses[index.add_if_new(f"{racer}/{number}", texts.text(number)).status] += 1
    assert statuses.keys() <= {"new", "duplicate"}
    return statuses["new"]


@pytest.mark.parametrize("own_handles", [False, True])
def test_of_eight_racing_threads_exactly_one_is_new(tmp_path, own_handles):
    shared, barrier = None if own_handles else Index(tmp_path), threading.Barrier(8)
    wins = on_threads(lambda me: race(Index(tmp_path) if own_handles else shared, me, barrier), 8)
    assert sum(wins) == 10
    assert sorted(id[2:] for id in Index(tmp_path)) == list("0123456789")


def test_of_eight_racing_processes_one_creates_and_exactly_one_is_new(tmp_path):
    barrier = multiprocessing.get_context("fork").Barrier(8)

    def racer(me):
        barrier.wait(60)
        return 100 + race(Index(tmp_path / "new"), me, barrier)

    pids = [fork(lambda me=me: racer(me)) for me in range(8)]
    assert sum(wait(pid) - 100 for pid in pids) == 10
    assert sorted(id[2:] for id in Index(tmp_path / "new")) == list("0123456789")


def test_readers_see_only_whole_transactions_while_threads_and_processes_write(tmp_path):
    def write(name):
        for step in range(25):
            with index.transaction():
                index.delete_many([f"{name} {step - 1} a", f"{name} {step - 1} b"])
                for half in "ab":
                    index.add(f"{name} {step} {half}", texts.text(f"{name} {step}"))
            if step % 10 == 5:
                index.compact()

    def read():
        while not done.is_set():
            halves = Counter(id[:-2] for id in index)
            assert set(halves.values()) <= {2} and len(halves) <= 4
            assert all(pair.a[:-2] == pair.b[:-2] for pair in index.pairs())

    done = threading.Event()
    with small_parts(), Index(tmp_path) as index, ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            pids = [fork(lambda name=name: write(name)) for name in ("x", "y")]
            on_threads(write, 2)
            assert [wait(pid) for pid in pids] == [0, 0]
        finally:
            done.set()
        for reader in readers:
            reader.result()
        assert sorted(index) == [f"{name} 24 {half}" for name in "01xy" for half in "ab"]
    require_sound(tmp_path)


def test_handles_in_one_process_are_independent(tmp_path):
    first = filled(tmp_path / "index")
    (tmp_path / "link").symlink_to("index")
    with Index(tmp_path / "link") as second:
        second.delete(0)
        ids = iter(first)
        first.close()
        second.compact()
        assert len(second) == 49 and list(ids) == list(range(1, 50))
    with pytest.raises(UsageError, match="closed"):
        len(first)


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_handle_can_be_sent_to_another_process(tmp_path, method):
    context = multiprocessing.get_context(method)
    with filled(tmp_path) as index, ProcessPoolExecutor(1, context) as pool:
        assert pool.submit(index.add, "sent", texts.text(99)).result()
        assert pool.submit(index.query, texts.text(7, 30)).result()[0].id == 7
        assert "sent" in index


def test_readers_and_opens_do_not_wait_for_a_writer(tmp_path):
    def read():
        for readonly in (True, False):
            with Index(tmp_path, readonly=readonly, timeout=0) as other:
                assert [match.id for match in other.query(texts.text(7, 30))] == [7]

    with filled(tmp_path) as index:
        with writer_in_the_way(index):
            read()
            in_child(read)
            assert len(index) == index.check().documents == 50
        assert len(index) == 51


def test_a_writer_can_give_up_waiting(tmp_path):
    def give_up():
        for write in (lambda: index.add("a", "text"), lambda: index.delete(1), index.compact):
            with pytest.raises(LockTimeoutError, match=r"0\.02 seconds"):
                write()

    with filled(tmp_path, timeout=0.02) as index:
        with writer_in_the_way(index):
            give_up()
            in_child(give_up)
        assert index.add("a", "text") and 1 in index


def test_a_thread_is_told_that_it_would_wait_for_itself(tmp_path):
    with filled(tmp_path) as index, Index(tmp_path) as other, index.transaction():
        for write in (lambda: other.add("a", "text"), other.compact, index.compact):
            with pytest.raises(UsageError):
                write()


def test_pairs_keeps_its_snapshot_while_its_own_loop_deletes_and_compacts(tmp_path):
    with small_parts(), Index(tmp_path) as index:
        index.add_many((number, texts.text(number // 2)) for number in range(200))
        found = []
        for pair in index.pairs():
            if not found:
                index.delete_many(range(100, 200))
                index.compact()
            index.delete(pair.b)
            found.append((pair.a, pair.b))
        assert sorted(found) == [(number, number + 1) for number in range(0, 200, 2)]
        assert list(index) == list(range(0, 100, 2))
