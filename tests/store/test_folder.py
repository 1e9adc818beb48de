"""Which folders are indexes, and which formats open."""

import pytest

from neardup_db import CorruptionError, FormatError, Index, check
from neardup_db.index_folder import is_index
from neardup_db.store import folder


def index_of_format(path, format):
    with Index(path) as index:
        index.add("a", "the one document that this index holds")
    (path / "CURRENT").write_text(f"neardup-db format {format}\ngeneration-1\n")
    return path


def test_a_new_index_has_the_oldest_format(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "FORMATS", range(1, 4))
    with Index(tmp_path) as index:
        assert index.stats().format == 1
    assert (tmp_path / "CURRENT").read_bytes() == b"neardup-db format 1\ngeneration-1\n"


@pytest.mark.parametrize("format", [1, 2, 3])
def test_an_index_keeps_its_format_through_compaction_and_backup(tmp_path, monkeypatch, format):
    monkeypatch.setattr(folder, "FORMATS", range(1, 4))
    with Index(index_of_format(tmp_path / "index", format)) as index:
        assert index.stats().format == format
        index.compact()
        index.backup(tmp_path / "copy")
    for name in ("index", "copy"):
        with Index(tmp_path / name) as index:
            assert (index.stats().format, list(index)) == (format, ["a"])


@pytest.mark.parametrize(("format", "age"), [(1, "older"), (4, "newer")])
def test_a_format_outside_the_range_is_refused(tmp_path, monkeypatch, format, age):
    index_of_format(tmp_path, format)
    monkeypatch.setattr(folder, "FORMATS", range(2, 4))
    with pytest.raises(FormatError, match=rf"format {format}, which is {age}.*formats 2 to 3"):
        Index(tmp_path)


def test_format_zero_is_damage_that_repair_mends(tmp_path):
    with pytest.raises(CorruptionError, match="CURRENT"):
        Index(index_of_format(tmp_path, 0))
    report = check(tmp_path, repair=True)
    assert (report.ok, report.documents, report.lost) == (True, 1, ())


def test_an_index_is_told_from_other_folders(tmp_path):
    assert not is_index(tmp_path) and not is_index(tmp_path / "absent")
    (tmp_path / "CURRENT").write_text("MANIFEST-000004\n")
    assert not is_index(tmp_path) and not is_index(tmp_path / "CURRENT")
    index = index_of_format(tmp_path / "index", 1)
    assert is_index(index)
    (index / "CURRENT").write_text("")
    assert is_index(index)
    (tmp_path / "CURRENT").write_text("neardup-db format 7\n")
    assert is_index(tmp_path)
