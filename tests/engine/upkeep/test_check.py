"""Each kind of disagreement between tables is written with good checksums, and must be found."""

import numpy as np
import pytest

from neardup_db import (
    CheckReport,
    CorruptionError,
    Document,
    Index,
    IndexNotFoundError,
    StorageError,
    check,
)
from neardup_db.engine.format import liveness, tables
from neardup_db.store.rows import Rows
from tests import texts
from tests.crash.support import data_file, filled, forks
from tools.stress import workload

pytestmark = forks


def numbers(*values):
    return np.array(values, np.int64)


def rewrite_postings(change):
    def damage(writer):
        table = tables.postings_table(writer.manifest.tables[0])
        cells = writer.transaction.read(table).cells
        writer.transaction.drop_through(table)
        writer.transaction.append(table, Rows(change(cells)))

    return damage


def swap_two_numbers(cells):
    cells[[3, 4], 1] = cells[[4, 3], 1]
    return cells


def remove(table, key=5):
    return lambda writer: writer.transaction.remove(table, numbers(key))


def set_counter(name, value):
    return lambda writer: setattr(writer.manifest, name, value)


def mark(bit, *, alive):
    return lambda writer: liveness.mark(writer.transaction, numbers(bit), alive=alive)


def remove_labels(writer):
    writer.transaction.remove(tables.LABELS, writer.transaction.read(tables.LABELS).keys)


def add_a_stray_table(writer):
    writer.transaction.append(tables.postings_table(900), Rows(numbers(1, 1).reshape(1, 2)))


DISAGREEMENTS = {
    "do not match the stored documents": rewrite_postings(swap_two_numbers),
    "postings in table": rewrite_postings(lambda cells: cells[1:]),
    "outside its run": rewrite_postings(lambda cells: cells + numbers(0, 1000)),
    "have no signature": remove(tables.SIGNATURES),
    "feature hashes": remove(tables.FEATURES),
    "row of table 4 is missing": remove(tables.SAMPLES),
    "documents, not": remove(tables.DOCUMENTS),
    "row of table 6 is missing": remove_labels,
    "out of range": set_counter("next_number", 20),
    "not marked as live": mark(10, alive=False),
    "does not exist is marked": mark(14, alive=True),
    "belongs to no run": add_a_stray_table,
}


@pytest.mark.parametrize("problem", DISAGREEMENTS)
def test_tables_that_disagree_are_found_and_repaired(tmp_path, monkeypatch, problem):
    def damage(writer):
        DISAGREEMENTS[problem](writer)
        writer.changed = True

    monkeypatch.setattr("neardup_db.engine.upkeep.check.audit_in_child", workload.audit_here)
    with Index(tmp_path, exact=True, containment=True) as index:
        index.add_many((Document(n, texts.text(n, 40)) for n in range(30)), "label")
        index.compact()
        index.delete(7)
        assert index.check() == CheckReport(ok=True, documents=29)
        index._database.write(damage)
        report = index.check()
        assert not report.ok and problem in " ".join(report.problems)
        report = index.check(repair=True)
        assert report.ok and report.repaired and report.documents >= 28
        assert report.lost or len(index) == 29
        assert index.query(texts.text(9, 40))[0].id == 9


@pytest.mark.parametrize("table", [tables.DOCUMENTS, tables.SIGNATURES])
def test_a_copy_is_not_made_from_tables_that_lack_rows(tmp_path, table):
    with filled(tmp_path / "index") as index:
        index.compact()
        index._database.write(lambda writer: (remove(table)(writer), writer.skip_to(0)))
        for copy in (index.compact, lambda: index.backup(tmp_path / "copy")):
            with pytest.raises(CorruptionError, match="49 rows in place of 50"):
                copy()


def test_a_busy_index_is_sound(tmp_path):
    def write():
        for operation in workload.operations("", 0):
            if (tmp_path / "stop").exists():
                return
            operation.perform(index)

    with workload.small_parts(), Index(tmp_path / "index") as index:
        pid, shares = workload.fork(write), []
        try:
            assert index.check(repair=True, progress=shares.append).problems == ()
            for _ in range(30):
                workload.require_sound(index.path)
        finally:
            (tmp_path / "stop").touch()
            assert workload.wait(pid) == 0
    assert shares == sorted(shares) and shares[0] >= 0 and shares[-1] == 1


def test_every_damaged_page_is_listed(tmp_path):
    filled(tmp_path, 2000).close()
    content = bytearray(data_file(tmp_path).read_bytes())
    for page in (20, 40):
        content[page * 4096 + 1000] ^= 1
    data_file(tmp_path).write_bytes(content)
    report = check(tmp_path)
    assert (report.ok, report.repaired, report.documents) == (False, False, 2000)
    assert ["fails its checksum" in problem for problem in report.problems] == [True, True]
    assert data_file(tmp_path).read_bytes() == content


def test_a_missing_index_is_an_error_and_is_not_created(tmp_path):
    with pytest.raises(IndexNotFoundError):
        check(tmp_path / "missing", repair=True)
    assert not (tmp_path / "missing").exists()


def test_a_crash_is_damage_but_another_death_is_no_verdict(tmp_path, monkeypatch):
    die = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    monkeypatch.setattr("neardup_db.engine.upkeep.check._CHILD", die + "os.abort()")
    assert check(tmp_path).problems == ("reading it crashes LMDB (SIGABRT)",)
    monkeypatch.setattr("neardup_db.engine.upkeep.check._CHILD", die + "os.kill(os.getpid(), 9)")
    with pytest.raises(StorageError, match="cut short"):
        check(tmp_path, repair=True)
