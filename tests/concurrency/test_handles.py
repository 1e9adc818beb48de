"""Handles whose folder changes, whose waits are long, or whose locks are semaphores."""

import ctypes
import os
import shutil
import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import msgpack
import pytest
from click.testing import CliRunner

from neardup_db import Index, IndexNotFoundError, InputError, LockTimeoutError, UsageError, cli
from neardup_db.engine.format import row_codec
from neardup_db.store import environment, lock_file, locks
from tests import texts
from tests.concurrency.test_sharing import writer_in_the_way
from tests.crash.support import filled, forks, in_child, run_script
from tools.stress.workload import require_sound

pytestmark = forks


def test_a_renamed_folder_opens_under_its_new_name_and_the_old_handle_waits_for_it(tmp_path):
    with filled(tmp_path / "old", 3) as old:
        (tmp_path / "old").rename(tmp_path / "new")
        with Index(tmp_path / "new") as new:
            assert new.add("a", texts.text(9))
            new.compact()
        for call in (lambda: len(old), lambda: old.delete(0), old.compact):
            with pytest.raises(IndexNotFoundError, match="moved or deleted"):
                call()
        (tmp_path / "new").rename(tmp_path / "old")
        assert old.delete(0) and list(old) == [1, 2, "a"]


def test_a_transaction_whose_folder_is_replaced_is_undone_and_says_so(tmp_path):
    with filled(tmp_path / "index", 3) as index:
        index.backup(tmp_path / "backup")
        with pytest.raises(UsageError, match="replaced"), index.transaction():
            index.delete(0)
            index.path.rename(tmp_path / "old")
            (tmp_path / "backup").rename(index.path)
        assert list(index) == list(Index(tmp_path / "old")) == [0, 1, 2]


def test_a_compaction_leaves_alone_the_folder_that_replaced_its_own(tmp_path):
    def restore(done):
        if (tmp_path / "backup").exists():
            index.path.rename(tmp_path / "old")
            # As if another process were compacting it.
            ((tmp_path / "backup").rename(index.path) / "generation-2").mkdir()

    with filled(tmp_path / "index", 3) as index:
        index.backup(tmp_path / "backup")
        index.delete(0)
        with pytest.raises(UsageError, match="replaced"):
            index.compact(progress=restore)
        assert list(index) == [0, 1, 2] and (index.path / "generation-2").exists()


def test_a_backup_copied_over_the_folder_is_followed(tmp_path):
    with filled(tmp_path / "index", 3) as index:
        index.backup(tmp_path / "backup")
        index.compact()
        index.delete(0)
        shutil.copytree(tmp_path / "backup", index.path, dirs_exist_ok=True)
        index.add("a", texts.text(9))
    assert list(Index(tmp_path / "index")) == [0, 1, 2, "a"]
    require_sound(tmp_path / "index")


def test_a_transaction_can_decorate_a_function_and_ends_if_it_is_dropped(tmp_path):
    with filled(tmp_path, 3, timeout=0) as index:

        @index.transaction()
        def delete(*ids):
            for id in ids:
                index.delete(id)

        with pytest.raises(InputError):
            delete(0, None)
        delete(1)
        index.transaction().__enter__()
        index.delete(2)
        assert list(Index(tmp_path)) == [0]


def test_threads_get_the_lock_in_the_order_of_their_coming(tmp_path):
    with Index(tmp_path) as index, ThreadPoolExecutor(5) as pool:
        with index.transaction():
            for number in range(5):
                pool.submit(index.add, number, texts.text(number))
                while len(index._database.folder.write_lock.line()) < number + 2:
                    time.sleep(0.001)
        index.add("last", texts.text(9))
        assert list(index) == [*range(5), "last"]


def test_a_long_wait_says_once_what_it_waits_for(tmp_path, monkeypatch, caplog):
    def wait_for(whom):
        caplog.clear()
        with pytest.raises(LockTimeoutError):
            Index(tmp_path, timeout=0.1).delete(0)
        assert caplog.messages == [f"Waiting for another {whom} that is writing to {tmp_path}."]

    monkeypatch.setattr(locks, "_LONG_WAIT", 0.02)
    with filled(tmp_path, 3) as index, ThreadPoolExecutor(1) as pool:
        with writer_in_the_way(index):
            wait_for("thread")
            in_child(lambda: wait_for("process"))
        held = threading.Event()

        def hold():
            with index.transaction():
                held.set()
                while len(caplog.messages) < 2:
                    time.sleep(0.005)

        pool.submit(hold)
        held.wait()
        result = CliRunner().invoke(cli.main, ["compact", str(tmp_path)])
    assert result.exit_code == 0 and result.stderr.count("Waiting for another thread") == 1


def test_maps_shrink_so_that_thousands_of_indexes_fit(tmp_path):
    indexes = [Index(tmp_path / str(number)) for number in range(environment._FEW_FILES + 1)]
    last = indexes[-1]._database._current[0].environment
    assert 2 * 10_000 * last._map_size < 2**46


@pytest.mark.skipif(sys.platform != "linux", reason="on macOS, every test of kills does this")
def test_a_dead_writers_semaphore_is_freed_and_its_commit_shown(tmp_path):
    libc, name = ctypes.CDLL(None), b"/MDBwtest%d" % os.getpid()
    libc.sem_open.restype = ctypes.c_void_p
    taken = ctypes.c_void_p(libc.sem_open(name, os.O_CREAT, 0o600, 0))
    path = tmp_path / "lock.mdb"
    path.write_bytes(struct.pack("=8x32sQ16x64s", b"/MDBrtest", 6, name))
    try:
        assert lock_file.names_semaphores(path)
        for last_commit in (7, 8):
            lock_file.Semaphore(path).recover(last_commit)
            assert struct.unpack_from("=Q", path.read_bytes(), 40) == (7,)
        assert (libc.sem_trywait(taken), libc.sem_trywait(taken)) == (0, -1)
    finally:
        libc.sem_unlink(name)


def test_an_lmdb_without_the_hook_for_forks_fails_at_import():
    script = """
        import importlib, lmdb._envid
        from neardup_db.store import second_open

        lmdb._envid.env_keys = lambda path, subdir: (path,)
        with pytest.raises(ImportError, match="pip install 'lmdb==3.0"):
            importlib.reload(second_open)
    """
    run_script(script)


@pytest.mark.parametrize(("edge", "hours"), [(datetime.max, -5), (datetime.min, 5)])
def test_a_time_beyond_utc_is_refused_but_comes_back_if_it_was_stored(tmp_path, edge, hours):
    moment = edge.replace(tzinfo=timezone(timedelta(hours=hours)))
    with Index(tmp_path) as index:
        for meta in (moment, {moment: 1}, [msgpack.Timestamp(10**15)]):
            with pytest.raises(InputError, match="years 1 to 9999"):
                index.add("a", texts.text(0), meta)
        meta = {"times": [moment, edge.replace(tzinfo=UTC)]}
        index.add("a", texts.text(0), row_codec.EncodedMeta(msgpack.packb(meta, datetime=True)))
        assert index.query(texts.text(0))[0].meta == meta
