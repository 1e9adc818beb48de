"""Atomic writes, locks, and other systems by simulation."""

import errno
import os
import subprocess
import sys

import pytest

from neardup_db import system


@pytest.mark.parametrize("name", ["out", "n" * 255])
def test_a_file_is_replaced_only_when_its_successor_is_whole(tmp_path, name):
    path = tmp_path / name
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), system.atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    with system.atomic_write(path) as file:
        file.write(b"new")
        assert path.read_bytes() == b"old"
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"new")


@pytest.mark.parametrize("sync_parent", [True, False])
def test_the_content_is_synced_before_the_rename_and_the_folder_after(
    tmp_path, monkeypatch, sync_parent
):
    path, draft, syncs = tmp_path / "out", tmp_path / "draft", []
    monkeypatch.setattr(os, "fsync", lambda file: syncs.append((os.fstat(file), path.exists())))
    with system.atomic_write(path, draft, sync_parent=sync_parent) as file:
        file.write(b"new")
        assert draft.exists()
    expected = [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
    assert [(status.st_ino, renamed) for status, renamed in syncs] == expected[: 1 + sync_parent]
    assert syncs[0][0].st_size == 3


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    with (tmp_path / "lock").open("w") as one, (tmp_path / "lock").open("w") as other:
        assert system.lock(one.fileno(), wait=True)
        assert not system.lock(other.fileno(), wait=False)
        system.unlock(one.fileno())
        assert system.lock(other.fileno(), wait=False)


@pytest.mark.parametrize(
    ("refusal", "expected"), [(0, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, None)]
)
def test_macos_gets_a_full_sync_where_the_file_system_has_one(
    tmp_path, monkeypatch, refusal, expected
):
    def control(descriptor, command):
        syncs.append({51: "full"}[command])
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    syncs = []
    monkeypatch.setattr(system.fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(system.fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: syncs.append("plain"))
    if expected is None:
        with pytest.raises(OSError, match="Input/output"):
            system.sync_path(tmp_path)
    else:
        system.sync_path(tmp_path)
        assert syncs == expected


@pytest.mark.parametrize(
    ("use", "lines"),
    [
        ("import neardup_db; neardup_db.Index('seen.ndb')", None),
        ("from neardup_db.cli import main; main(['stats', 'seen.ndb'])", 1),
    ],
)
def test_windows_gets_one_clear_message(tmp_path, use, lines):
    as_on_windows = (
        "import os, signal, sys; sys.modules.update(fcntl=None, resource=None, termios=None); "
        "del os.fork, os.register_at_fork, os.pread, signal.SIGPIPE, signal.SIGURG; "
    )
    command = [sys.executable, "-c", as_on_windows + use]
    done = subprocess.run(command, capture_output=True, text=True)
    said = done.stderr.splitlines()
    assert done.returncode == 1 and "not on Windows. Use WSL" in said[-1]
    assert lines in (None, len(said)) and "ModuleNotFoundError" not in done.stderr
    # From Python 3.13 on, a traceback quotes the program.
    assert "fcntl" not in done.stderr.replace(as_on_windows, "")
