"""Damage to the tree, met through LMDB's cursors: with the C guard, and with its twin."""

import random
import struct
from contextlib import closing, suppress

import numpy as np
import pytest

from neardup_db import CorruptionError, Index, check
from neardup_db.store.codec import blocks, pages_numpy
from neardup_db.store.environment import DATA_FILE, Environment
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.transaction import Transaction
from tests import texts
from tests.crash.support import data_file, filled, forks, in_child
from tools.stress.damages import Anatomy, Damage

pytestmark = forks

TABLE = RowTable(1, 2, has_payload=True)
KEYS = np.arange(0, 900, 2)


def rows_of(keys):
    return Rows.of_matrix(keys, np.repeat(keys.astype(np.uint8)[:, None], 1000, axis=1))


@pytest.fixture
def deep(tmp_path):
    """Three levels, and a list of free pages with two."""
    (folder := tmp_path / "generation-1").mkdir()
    environment = Environment.share(folder, create=True)

    def commit(keys):
        with closing(Transaction(environment, write=True)) as transaction:
            transaction.set_record(b"first", b"")
            for key in keys:
                transaction.append(TABLE, rows_of(np.array([key])))
            transaction.commit()

    commit(KEYS[:-90])
    with closing(Transaction(environment)):
        for key in KEYS[-90:]:
            commit([key])
    environment.release()
    anatomy = Anatomy(tmp_path)
    assert anatomy.depths == (3, 2) or anatomy.page_size > 4096
    return anatomy


def empty_and_refill(transaction):
    for start in range(0, len(KEYS), 150):
        transaction.remove(TABLE, KEYS[start + 20 : start + 130])
    transaction.replace(TABLE, rows_of(KEYS[::50] + 1))
    found = transaction.find(TABLE, KEYS)[1].keys.tolist()
    return found, transaction.read(TABLE).cells.tolist()


@pytest.mark.parametrize("has_map", [True, False])
def test_damage_under_an_open_file_is_refused_or_changes_nothing(deep, tmp_path, has_map):
    """The file has passed its first checks by then, so only the guard stands before LMDB."""

    def outcome(work, write):
        with suppress(CorruptionError), closing(Transaction(environment, write=write)) as begun:
            return work(begun)

    def trials():
        nonlocal environment
        environment, refused = Environment.share(tmp_path / "generation-1"), 0
        environment.mapped = environment.mapped if has_map else None
        works = (lambda each: each.read(TABLE).cells.tolist(), False), (empty_and_refill, True)
        truth = [outcome(*work) for work in works]
        assert truth[0] == [[key, 1000] for key in KEYS]
        for seed in range(50):
            damage = deep.damage(random.Random(seed))
            if damage.offset >= 0 and damage.content is not None:
                damage.apply(tmp_path)
                found = [outcome(*work) for work in works]
                assert all(each in (None, right) for each, right in zip(found, truth, strict=True))
                refused += None in found
                sound = deep.content[damage.offset : damage.offset + len(damage.content)]
                damage._replace(content=sound).apply(tmp_path)
        assert refused > 15

    environment = None
    in_child(trials)


@pytest.mark.parametrize("has_map", [True, False])
def test_deletes_that_join_one_thin_leaf_after_another(tmp_path, has_map):
    (folder := tmp_path / "generation-1").mkdir()
    names = [b"%03d" % number for number in range(150)]

    def commit(change):
        with closing(Transaction(environment, write=True)) as transaction:
            change(transaction)
            transaction.commit()

    def trials():
        nonlocal environment
        environment = Environment.share(folder, create=True)
        environment.mapped = environment.mapped if has_map else None
        # LMDB joins no leaves when their values shrink.
        for size in (environment.file.page_size // 8, 1):
            commit(lambda each, size=size: each._put([(name, bytes(size)) for name in names]))
        anatomy, refused = Anatomy(tmp_path), 0
        for start in anatomy.pages["leaf"]:
            zeros = Damage("", "", anatomy.file, start, bytes(anatomy.page_size))
            zeros.apply(tmp_path)
            with closing(Transaction(environment, write=True)) as transaction:
                try:
                    transaction._delete(names[70:80])
                except CorruptionError:
                    refused += 1
            zeros._replace(content=anatomy.content[start:][: anatomy.page_size]).apply(tmp_path)
        assert 4 < refused < len(anatomy.pages["leaf"])

    environment = None
    in_child(trials)


def test_both_read_a_page_alike(deep):
    chance, size, refused = random.Random(0), deep.page_size, 0
    for _ in range(1500):
        start = chance.choice(deep.pages[chance.choice(("leaf", "branch", "free list"))])
        page = bytearray(deep.content[start : start + size])
        page[chance.choice(deep.fields[start]) - start] ^= 1 << chance.randrange(8)
        found = pages_numpy.read_page(bytes(page), start // size)
        assert blocks.read_page(bytes(page), start // size) == found
        refused += found is None
    assert 500 < refused < 1400


def overwrite(path, offset, content):
    with data_file(path).open("r+b") as file:
        file.seek(offset)
        file.write(content)


def test_no_write_goes_over_a_page_in_use_that_is_listed_as_free(tmp_path):
    with filled(tmp_path, 200) as index:
        index.add("more", texts.text(-1, 30))
    anatomy = Anatomy(tmp_path)
    (leaf,), content = anatomy.pages["free list"], anatomy.content
    node = leaf + struct.unpack_from("=H", content, leaf + 16)[0]
    # The first page of a record is its highest, so a higher one keeps the order.
    in_use = max(anatomy.pages["overflow"]) // anatomy.page_size
    overwrite(tmp_path, node + 24, struct.pack("=Q", in_use))
    before = data_file(tmp_path).read_bytes()
    with Index(tmp_path) as index, pytest.raises(CorruptionError, match="listed as free"):
        index.add("new", texts.text(-2, 30))
    assert data_file(tmp_path).read_bytes() == before
    report = check(tmp_path, repair=True)
    assert (report.documents, report.lost) == (201, ())


def test_a_leaf_that_hides_its_last_entry_is_not_believed(deep, tmp_path):
    leaf = deep.pages["leaf"][20]
    (lower,) = struct.unpack_from("=H", deep.content, leaf + 12)
    overwrite(tmp_path, leaf + 12, struct.pack("=H", lower - 2))
    environment = Environment.share(tmp_path / "generation-1")
    with closing(Transaction(environment)) as transaction, pytest.raises(CorruptionError):
        transaction.find(TABLE, KEYS)
    environment.release()


@pytest.mark.parametrize("size", [0, 20_000])
def test_a_file_cut_short_under_an_open_handle(tmp_path, size):
    def cut():
        index = filled(tmp_path, 200)
        with data_file(tmp_path).open("r+b") as file:
            file.truncate(size)
        for call in (index.stats, lambda: index.add(1, texts.text(1)), index.compact):
            with pytest.raises(CorruptionError, match="truncated"):
                call()

    in_child(cut)


def empty_file(page_size):
    """The two meta pages that LMDB begins a file with, on a machine with such pages."""
    trees = struct.pack("=IH34xQ40xQ", page_size, 8, 2**64 - 1, 2**64 - 1)
    meta = struct.pack("=IIQQ", 0xBEEFC0DE, 1, 0, 1 << 20) + trees + struct.pack("=QQ", 1, 0)
    pages = (struct.pack("=Q2xH4x", number, 8) + meta for number in (0, 1))
    return b"".join(page.ljust(page_size, b"\0") for page in pages)


def test_a_document_takes_the_same_room_on_pages_of_any_size(tmp_path, monkeypatch):
    def share(folder, *, create=False, **more):
        if create:
            (folder / DATA_FILE).write_bytes(empty_file(page_size))
        return original(folder, create=create, **more)

    original, sizes = Environment.share, {}
    monkeypatch.setattr(Environment, "share", share)
    documents = [(n, f"{n} is the number of this document, {n * n}") for n in range(20_000)]
    for page_size in (4096, 16384, 32768):
        with Index(path := tmp_path / str(page_size)) as index:
            index.add_many(documents)
            index.delete_many(range(0, 900, 3))
            index.compact()
            assert index.query(documents[77][1])[0].id == 77
        anatomy = Anatomy(path)
        assert anatomy.page_size == page_size
        in_use = sum(len(anatomy.pages[role]) for role in ("branch", "leaf", "overflow"))
        sizes[page_size] = in_use * page_size
    assert check(path).ok
    assert max(sizes.values()) < 1.04 * sizes[4096]
