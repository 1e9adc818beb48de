"""Atomic writes and locks."""

import os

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
