"""Kills and interruptions at chosen moments, which random ones rarely meet."""

import os
import random
import signal
import struct
import sys
from itertools import islice

import pytest

from neardup_db import Index, IndexNotFoundError
from neardup_db.store import folder
from neardup_db.store.transaction import Transaction
from tests import texts
from tests.crash.support import filled, forks, in_child, names_in
from tools.stress import workload
from tools.stress.workload import fork, require_sound, require_tidy, wait

pytestmark = forks


def killed_at_sync(nth, work):
    """Whether `work` got as far as its nth sync of a file or folder, and died there."""

    def doomed():
        remaining = iter(range(nth, -1, -1))
        folder.sync_path = lambda path: next(remaining) or os.kill(os.getpid(), signal.SIGKILL)
        work()

    status = wait(fork(doomed))
    assert status in (0, -signal.SIGKILL)
    return status != 0


def test_a_creation_killed_at_any_step_leaves_an_empty_index_or_none(tmp_path):
    nth, outcomes = 0, set()
    while killed_at_sync(nth, lambda nth=nth: Index(tmp_path / str(nth)).close()):
        try:
            outcomes.add(len(Index(tmp_path / str(nth), create=False)))
        except IndexNotFoundError:
            outcomes.add(None)
        with filled(tmp_path / str(nth), 2) as index:
            assert list(index) == [0, 1]
        require_tidy(tmp_path / str(nth))
        nth += 1
    assert outcomes == {None, 0}


def test_a_compaction_killed_at_any_step_loses_nothing(tmp_path):
    with filled(tmp_path) as index:
        nth = 0
        while killed_at_sync(nth, index.compact):
            assert index.delete(nth)
            nth += 1
            assert not index._database.read(lambda snapshot: snapshot.manifest.logs_changes)
            assert list(Index(tmp_path)) == list(range(nth, 50))
            require_tidy(tmp_path)
            require_sound(tmp_path)
    assert nth >= 5


def test_a_killed_writer_frees_its_lock_though_its_child_lives(tmp_path):
    stays, ends = os.pipe()

    def die_writing():
        os.close(ends)
        with index.transaction():
            index.add("unfinished", texts.text(99))
            fork(lambda: len(os.read(stays, 1)))
            os.kill(os.getpid(), signal.SIGKILL)

    with filled(tmp_path, timeout=20) as index:
        assert wait(fork(die_writing)) == -signal.SIGKILL
        index.add("next", texts.text(98))
        assert "next" in index and "unfinished" not in index
    os.close(stays), os.close(ends)


def test_killed_readers_do_not_make_the_file_grow(tmp_path):
    def die_reading():
        ids = iter(index)
        next(ids)
        os.kill(os.getpid(), signal.SIGKILL)

    with filled(tmp_path) as index:
        assert wait(fork(die_reading)) == -signal.SIGKILL
        with Index(tmp_path) as writer:
            writer._database._current[0].environment._next_reader_check = 0
            for _ in range(150):
                writer.add(0, texts.text(0, 30))
        assert index.stats().bytes < 200_000


def test_an_open_reveals_a_commit_whose_writer_died_before_announcing_it(tmp_path):
    def die_after_committing():
        index.add("late", texts.text(99))
        environment = index._database._current[0].environment
        held = Transaction(environment, write=True)
        # This is the state that such a death leaves: the mutex held, and the old number shown.
        with (environment.folder / "lock.mdb").open("r+b") as locks:
            shown = struct.pack("=Q", environment.last_commit())
            locks.seek(locks.read(64).index(shown))
            locks.write(struct.pack("=Q", environment.last_commit() - 1))
            locks.flush()
            os.kill(os.getpid(), held and signal.SIGKILL)

    with filled(tmp_path) as index:
        assert wait(fork(die_after_committing)) == -signal.SIGKILL
        assert "late" not in index
        assert "late" in Index(tmp_path)


@pytest.mark.parametrize("job", ["compact", "check", "backup"])
def test_ctrl_c_in_upkeep_leaves_nothing_behind(tmp_path, job):
    def interrupt(done):
        raise KeyboardInterrupt

    with filled(tmp_path / "index", timeout=0) as index:
        with pytest.raises(KeyboardInterrupt):
            getattr(index, job)(*[tmp_path / "copy"] * (job == "backup"), progress=interrupt)
        assert names_in(tmp_path) == ["index"]
        require_tidy(index.path)
        index.add("next", texts.text(98))
        index.compact()
        assert len(index) == 51


def test_a_handle_outlives_ctrl_c_at_any_moment(tmp_path):
    def work():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        # Python swallows an interrupt that lands in a finalizer, and would print it.
        sys.unraisablehook = lambda unraisable: None
        chance, state, interrupts = random.Random(0), {}, 0
        with workload.small_parts(), Index(tmp_path, timeout=5) as index:
            for operation in islice(workload.operations("", 0), 200):
                try:
                    signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 0.004))
                    operation.perform(index)
                    signal.setitimer(signal.ITIMER_REAL, 0)
                except KeyboardInterrupt:
                    interrupts += 1
                outcomes, state = operation.outcomes(state), workload.stored(index, "")
                assert state in outcomes
        assert interrupts

    in_child(work)
    require_sound(tmp_path)
