import json
import os
import shutil
import struct

import pytest

from neardup_db import CorruptionError, Document, Index, LockTimeoutError, ReadOnlyError, check
from neardup_db.engine.format.tables import DOCUMENTS, SIGNATURES
from neardup_db.store.recovery.audit import table_of
from neardup_db.store.recovery.pages import PageFile, Walk
from tests import texts
from tests.concurrency.test_sharing import writer_in_the_way
from tests.crash.support import data_file, forks
from tests.crash.test_kills import killed_at_sync
from tools.stress.workload import audit_here

pytestmark = forks

IDS = [number for number in range(3000) if number % 11]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("original")) as index:
        documents = (Document(n, texts.text(n % 2900, 12), {"n": n}) for n in range(3000))
        index.add_many(documents, "march")
        index.delete_many(range(0, 3000, 11))
        index._database.write(lambda writer: writer.set_note("job", 3))
        return index.path


@pytest.fixture
def path(original, tmp_path, monkeypatch):
    monkeypatch.setattr("neardup_db.engine.upkeep.check.audit_in_child", audit_here)
    return shutil.copytree(original, tmp_path / "index")


def contents(path):
    with Index(path, readonly=True) as index:
        pairs, note = index.pairs(), index._database.read(lambda snapshot: snapshot.note("job"))
        return list(index), [index.get(id) for id in IDS[::50]], set(pairs), pairs.cursor, note


def last_commit(path):
    """Its meta page, every entry, and the size of a page."""
    with PageFile(data_file(path)) as file:
        meta = max(file.meta(slot, raw) for slot, raw in enumerate(file.raw_metas()))
        nodes = [node for leaf in Walk(file).leaves(meta.main) for node in leaf.nodes]
        return meta, nodes, file.page_size


def zero(path, choose):
    """Zero the page that `choose` picks, given the root and every entry."""
    meta, nodes, size = last_commit(path)
    page = choose(meta, nodes)
    with data_file(path).open("r+b") as data:
        data.seek(page * size)
        data.write(bytes(size))


def test_what_a_damaged_leaf_once_held_is_not_taken_for_current(path):
    """LMDB clears neither a removed entry nor its pointer."""
    with Index(path) as index:
        index.add("gone", texts.text(5000))
        old = data_file(path).read_bytes(), last_documents(path)
        index.delete("gone")
        index.add("kept", texts.text(5001))
    content, (key, offset, size, _) = bytearray(data_file(path).read_bytes()), last_documents(path)
    with PageFile(data_file(path)) as file:
        page = offset - offset % file.page_size
    lower, upper = struct.unpack_from("=HH", content, page + 12)
    entry = old[0][old[1].offset - 8 - len(key) : old[1].offset + old[1].size]
    stale = upper - len(entry) - len(entry) % 2
    assert lower + 2 <= stale
    content[page + stale : page + stale + len(entry)] = entry
    struct.pack_into("=H", content, page + lower, stale)
    struct.pack_into("=I", content, offset - 8 - len(key), size + 4096)
    data_file(path).write_bytes(content)
    assert "1 documents come from pages that may be out of date" in str(
        check(path, repair=True).lost
    )


def last_documents(path):
    _, nodes, _ = last_commit(path)
    return [node for node in nodes if table_of(node.key) == DOCUMENTS.number][-1]


def block_of(table):
    return lambda meta, nodes: [n.page for n in nodes if table_of(n.key) == table and n.page][2]


@pytest.mark.parametrize(
    "choose",
    [block_of(16), lambda meta, _: meta.main.root, lambda meta, _: meta.free.root],
    ids=["postings", "root", "free list"],
)
def test_what_can_be_derived_again_costs_nothing(path, original, choose):
    zero(path, choose)
    report = check(path, repair=True)
    assert (report.ok, report.repaired, report.lost) == (True, True, ()) and report.problems
    assert contents(path) == contents(original) and not list(path.glob("damaged-*"))


def test_documents_without_signatures_are_named_and_the_damaged_file_is_kept(path):
    zero(path, block_of(SIGNATURES.number))
    damaged = data_file(path).read_bytes()
    report = check(path, repair=True)
    named = list(map(json.loads, (path / "damaged-1" / "lost-ids.jsonl").read_text().split()))
    with Index(path) as index:
        assert named and sorted([*index, *named]) == IDS and report.documents == len(index)
        index.compact()
    assert report.lost[0].startswith(f"{len(named)} documents") and "damaged-1" in report.lost[-1]
    assert (path / "damaged-1" / "data.mdb").read_bytes() == damaged


def test_lost_rows_are_counted_and_deleted_documents_stay_deleted(path):
    zero(path, block_of(DOCUMENTS.number))
    report = check(path, repair=True)
    assert report.lost[0].startswith(f"{len(IDS) - report.documents} documents are lost")
    assert set(Index(path)) < set(IDS)


def test_a_truncated_file_gives_up_what_is_left_with_a_warning(path):
    os.truncate(data_file(path), data_file(path).stat().st_size * 4 // 5)
    report = check(path, repair=True)
    assert report.ok and "may have been deleted" in " ".join(report.lost)
    named = map(json.loads, (path / "damaged-1" / "lost-ids.jsonl").read_text().split())
    assert {*Index(path), *named} >= set(IDS) and report.documents > len(IDS) / 2


def test_the_settings_outlive_every_copy_in_the_data_file(path, original):
    data_file(path).write_bytes(data_file(path).read_bytes().replace(b"identity", b"idemtity"))
    assert check(path, repair=True).lost == () and contents(path) == contents(original)


def test_the_loss_of_both_meta_pages_is_survived(path):
    with data_file(path).open("r+b") as data:
        data.write(bytes(8192))
    assert "cannot be identified" in " ".join(check(path, repair=True).lost)
    assert set(Index(path)) >= set(IDS)


@pytest.mark.parametrize("text", [None, "", "neardup-db format 1\ngeneration-7\n"])
def test_a_lost_pointer_is_restored(path, original, text):
    (path / "CURRENT").unlink() if text is None else (path / "CURRENT").write_text(text)
    report = check(path, repair=True)
    assert report.ok and report.lost == () and contents(path) == contents(original)


def test_an_unfinished_generation_is_not_taken_for_the_index(path, original):
    with Index(path) as index:
        assert killed_at_sync(1, index.compact)
    (path / "CURRENT").unlink()
    (lost,) = check(path, repair=True).lost
    assert "generation-2 is kept" in lost and contents(path) == contents(original)


def test_a_hopeless_case_is_left_as_it_is(path):
    data_file(path).write_bytes(b"nothing that was here")
    with pytest.raises(CorruptionError, match="cannot be repaired"):
        check(path, repair=True)
    assert data_file(path).read_bytes() == b"nothing that was here"


def test_a_killed_repair_can_be_run_again(path, original):
    zero(path, block_of(16))
    for nth in (0, 2, 4):
        assert killed_at_sync(nth, lambda: check(path, repair=True))
    assert check(path, repair=True).lost == () and contents(path) == contents(original)


def test_repair_waits_for_writers_and_open_handles_follow(path):
    zero(path, block_of(DOCUMENTS.number))
    with Index(path) as index, Index(path, readonly=True) as reader:
        with writer_in_the_way(index), pytest.raises(LockTimeoutError):
            check(path, repair=True, timeout=0.01)
        with pytest.raises(ReadOnlyError):
            reader.check(repair=True)
        assert index.check(repair=True).documents == len(list(reader)) and "uncommitted" in reader
