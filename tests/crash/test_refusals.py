"""What an ordinary open or read refuses."""

import os
import struct

import pytest

from neardup_db import CorruptionError, FormatError, Index, UsageError, check
from neardup_db.store.recovery.pages import PageFile
from tests import texts
from tests.crash.support import data_file, filled, names_in
from tools.stress.workload import require_sound

# Where a meta page keeps the root of the tree, and the commit's number.
ROOT, COMMIT = 128, 144


def set_in_meta(path, field, change, *, newer=True):
    with PageFile(data_file(path)) as file:
        metas = [file.meta(slot, raw) for slot, raw in enumerate(file.raw_metas())]
        place = metas.index(max(metas) if newer else min(metas)) * file.page_size + field
    with data_file(path).open("r+b") as data:
        data.seek(place)
        data.write(struct.pack("=Q", change(*sorted(metas))))


@pytest.mark.parametrize("name", ["notes.txt", "data.mdb", "CURRENT"])
def test_a_foreign_folder_is_refused_and_untouched(tmp_path, name):
    (tmp_path / name).write_text("MANIFEST-000004\n")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(FormatError, match="neardup-db index"):
            Index(target)
    assert names_in(tmp_path) == [name]


def test_a_newer_format_is_refused_even_by_repair(tmp_path):
    filled(tmp_path).close()
    (tmp_path / "CURRENT").write_text("neardup-db format 3\nsomething else\n")
    for attempt in (Index, lambda path: check(path, repair=True)):
        with pytest.raises(FormatError, match=r"format 3.*Upgrade"):
            attempt(tmp_path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(tmp_path, share):
    filled(tmp_path, 1000).close()
    os.truncate(data_file(tmp_path), int(data_file(tmp_path).stat().st_size * share))
    with pytest.raises(CorruptionError, match="truncated"):
        Index(tmp_path)


@pytest.mark.parametrize("name", ["CURRENT", "generation-1/data.mdb"])
def test_a_missing_file_never_gives_an_empty_index(tmp_path, name):
    filled(tmp_path).close()
    (tmp_path / name).unlink()
    with pytest.raises(CorruptionError, match="missing"):
        Index(tmp_path)


def test_a_value_that_fails_its_checksum_is_not_used(tmp_path):
    with Index(tmp_path) as index:
        index.add("a", texts.text(0), "the price is 100")
    data = data_file(tmp_path)
    data.write_bytes(data.read_bytes().replace(b"is 100", b"is 900"))
    with Index(tmp_path) as index:
        for read in (lambda: index.get("a"), lambda: index.query(texts.text(0)), index.compact):
            with pytest.raises(CorruptionError, match="checksum"):
                read()


@pytest.mark.parametrize(
    ("field", "change", "newer"),
    [
        (COMMIT, lambda older, newer: newer.commit - 2, True),
        (COMMIT, lambda older, newer: 0, True),
        (COMMIT, lambda older, newer: older.commit + 2, False),
        (ROOT, lambda older, newer: older.main.root, True),
    ],
)
def test_a_damaged_meta_page_cannot_undo_a_commit_in_silence(tmp_path, field, change, newer):
    with filled(tmp_path) as index:
        index.add("last", texts.text(99))
    set_in_meta(tmp_path, field, change, newer=newer)
    with pytest.raises(CorruptionError, match=r"commit|listed as free"):
        Index(tmp_path)
    assert check(tmp_path, repair=True).lost == ()
    assert list(Index(tmp_path)) == [*range(50), "last"]


def test_a_damaged_pointer_does_not_get_the_data_removed(tmp_path):
    with filled(tmp_path) as index:
        (tmp_path / "CURRENT").write_text("neardup-db format 1\ngeneration-3\n")
        with pytest.raises(CorruptionError):
            index.compact()
        assert (tmp_path / "generation-1" / "data.mdb").exists()


def test_files_that_a_user_put_in_the_folder_stay(tmp_path):
    with filled(tmp_path) as index:
        (tmp_path / "generation-1.bak").mkdir()
        index.compact()
    assert (tmp_path / "generation-1.bak").exists()
    require_sound(tmp_path)


def test_a_handle_does_not_follow_to_an_unrelated_index(tmp_path):
    with filled(tmp_path / "index") as index:
        (tmp_path / "index").rename(tmp_path / "moved")
        Index(tmp_path / "index").close()
        with pytest.raises(UsageError, match="replaced"):
            index.add("a", "some text")
