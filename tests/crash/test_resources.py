"""Full disks, read-only folders, and limits on files and address space."""

import resource
import shutil
import sys
from pathlib import Path

import pytest

from neardup_db import DiskFullError, Index, LimitError
from tests import texts
from tests.crash.support import (
    data_file,
    filled,
    forks,
    in_child,
    names_in,
    run_script,
    run_with_own_mounts,
)
from tools.stress.workload import require_sound

pytestmark = forks
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")


def test_a_full_disk_is_named_and_the_index_outlives_it(tmp_path):
    script = """
        import subprocess
        from pathlib import Path
        from tools.stress.workload import require_sound, require_tidy

        def fill():
            with pytest.raises(OSError), open(disk / "ballast", "wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(4096))

        disk = Path(sys.argv[1])
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], check=True)
        index = Index(disk / "index")
        index.add_many((n, texts.text(n, 20)) for n in range(500))
        fill()
        with pytest.raises(DiskFullError, match="full"):
            for added in range(500, 10_000):
                index.add(added, texts.text(added, 20))
        with pytest.raises(DiskFullError, match="full") as raised:
            index.add_many((-n, texts.text(-n, 20)) for n in range(1, 2000))
        assert raised.value.committed == 0
        with pytest.raises(DiskFullError, match="needs .* bytes"):
            index.compact()
        with pytest.raises(DiskFullError):
            index.backup(disk / "copy")
        with pytest.raises(DiskFullError):
            Index(disk / "other")
        index.close()
        index = Index(disk / "index")
        assert list(index) == list(range(added)) and index.query(texts.text(7, 20))[0].id == 7
        require_sound(index.path)

        (disk / "ballast").unlink()
        index.add("more", texts.text(-1))
        index.compact()
        assert len(index) == added + 1 and len(Index(disk / "other")) == 0
        require_tidy(index.path)
        index.close()

        # LMDB maps a new lock file without reserving its blocks.
        next(disk.glob("index/*/lock.mdb")).unlink()
        fill()
        with pytest.raises(DiskFullError):
            Index(disk / "index")
    """
    run_with_own_mounts(script, tmp_path)


def test_a_read_only_copy_is_read_and_a_write_names_the_cause(tmp_path):
    with filled(tmp_path / "index", 1000):
        shutil.copytree(tmp_path / "index", tmp_path / "bare", ignore=lambda *_: ["lock.mdb"])
    script = """
        import subprocess, tempfile

        def mount(*options):
            subprocess.run(["mount", *options, folder], check=True)

        folder = sys.argv[1]
        mount("--bind", folder)
        mount("-o", "remount,bind,ro")
        for name in ("bare", "index"):
            for readonly in (True, False):
                index = Index(f"{folder}/{name}", readonly=readonly)
                assert index.query(texts.text(7, 30))[0].id == 7 and len(list(index)) == 1000
                for write in (lambda: index.add("a", "some text"), index.compact):
                    with pytest.raises(ReadOnlyError, match="(?i)read-only"):
                        write()
        assert index.check().ok
        with tempfile.TemporaryDirectory() as elsewhere:
            index.backup(elsewhere)
            assert len(Index(elsewhere)) == 1000
        with pytest.raises(ReadOnlyError):
            Index(f"{folder}/new")
        mount("-o", "remount,bind,rw")
        assert index.add("a", "some text") and "a" in index
    """
    run_with_own_mounts(script, tmp_path)


def test_a_reader_that_cannot_lock_notices_a_writer(tmp_path):
    filled(tmp_path / "index").close()
    (tmp_path / "view").mkdir()
    script = """
        import subprocess
        from tests.crash.support import run_script

        index, view = f"{sys.argv[1]}/index", f"{sys.argv[1]}/view"
        subprocess.run(["mount", "--bind", index, view], check=True)
        subprocess.run(["mount", "-o", "remount,bind,ro", view], check=True)
        reader = Index(view, readonly=True)
        ids = iter(reader)
        next(ids)
        run_script("index = Index(sys.argv[1]); index.delete(1); index.delete(2)", index)
        with pytest.raises(StorageError, match="written to during a read"):
            list(ids)
        assert len(reader) == 48
    """
    run_with_own_mounts(script, tmp_path)


def test_a_file_size_limit_is_named_and_the_index_outlives_it(tmp_path):
    def work():
        index = filled(tmp_path)
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (data_file(tmp_path).stat().st_size + 5000, hard))
        documents = [(f"n{number}", texts.text(number, 20)) for number in range(1000)]
        with pytest.raises(DiskFullError, match="ulimit -f"):
            index.add_many(documents)
        assert len(index) == 50
        require_sound(tmp_path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
        assert index.add_many(documents).added == 1000

    in_child(work)


def limit_address_space(spare):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.RLIM_INFINITY))


@linux_only
def test_the_map_grows_by_itself_under_a_limit_on_address_space(tmp_path):
    script = """
        from tests.crash.test_resources import limit_address_space

        limit_address_space(300 << 20)
        index = Index(sys.argv[1])
        first_map = index._database._current[0].environment._map_size
        for number in range(80):
            index.add(number, texts.text(number), bytes(1 << 20))
        assert index.stats().bytes > first_map
        index.compact()
        assert index.query(texts.text(7))[0].id == 7 and index.check().documents == 80
    """
    run_script(script, tmp_path)


def test_a_small_map_follows_a_file_that_another_process_grew(tmp_path, monkeypatch):
    def grow():
        monkeypatch.undo()
        index.add("large", texts.text(99), bytes(8 << 20))

    monkeypatch.setattr("neardup_db.store.environment._HEADROOM", 1 << 20)
    with filled(tmp_path) as index:
        in_child(grow)
        assert len(index.get("large").meta) == 8 << 20


@linux_only
def test_handles_and_compactions_leak_no_descriptors(tmp_path):
    def cycle():
        with filled(tmp_path, 5) as index:
            index.compact()
            next(iter(index))

    def work():
        cycle()
        before = len(names_in("/proc/self/fd"))
        for _ in range(5):
            cycle()
        assert len(names_in("/proc/self/fd")) <= before

    in_child(work)


@linux_only
def test_a_document_of_100_megabytes_needs_memory_in_proportion(tmp_path):
    script = """
        import resource
        from neardup_db.signing import kernel_name

        size = 100_000_000 if kernel_name() != "numpy" else 10_000_000
        part = texts.text(0, 100_000)
        large = " ".join(part.replace("w", f"p{n}w") for n in range(size // len(part) + 1))[:size]
        index = Index(sys.argv[1])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        index.add("large", large)
        assert [match.id for match in index.query(large[: -size // 50])] == ["large"]
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 600_000
    """
    run_script(script, tmp_path)


def test_ids_metadata_and_transactions_work_up_to_their_limits(tmp_path, monkeypatch):
    with Index(tmp_path) as index:
        id, meta = "i" * 65_536, bytes((16 << 20) - 5)
        assert index.add(id, "some text", meta) and index.get(id).meta == meta
        for too_large in ((id + "i", "text"), ("a", "text", meta + b"!")):
            with pytest.raises(LimitError):
                index.add(*too_large)
        monkeypatch.setattr("neardup_db.engine.lsm.database.MAX_TRANSACTION_BYTES", 1 << 20)
        with pytest.raises(LimitError, match="transaction"), index.transaction():
            index.add("small", "some text")
            index.add("large", "some text", bytes(2 << 20))
        assert list(index) == [id]
    require_sound(tmp_path)
