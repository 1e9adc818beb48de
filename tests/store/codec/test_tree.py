"""The C reader of LMDB's tree, against LMDB's own cursors and against a damaged file."""

import mmap
from contextlib import closing, suppress

import numpy as np
import pytest
from xxhash import xxh3_64_digest as checksum

from neardup_db.store.environment import DATA_FILE
from neardup_db.store.recovery.pages import PageFile
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.transaction import ALL, Transaction

native = pytest.importorskip("neardup_db.store.codec._blocks")

# Tables 3, 17 and 20 are empty: before, between and after the others.
TABLES = (19, 3, 16, 17, 20, 18)
SPAN = 1 << 20


@pytest.fixture
def filled(environment):
    """Three levels, with blocks both inside leaves and on pages of their own."""
    chance = np.random.default_rng(0)
    with closing(Transaction(environment, write=True)) as transaction:
        for table, limit, count in ((16, 300, 400_000), (18, 4080, 50_000), (19, 300, 5)):
            cells = np.column_stack((np.sort(chance.integers(SPAN, size=count)), np.arange(count)))
            transaction._put(native.pack(table, cells, 2, None, limit))
        transaction.commit()
    assert environment._raw.stat()["depth"] >= 2 + (mmap.PAGESIZE == 4096)
    return environment


def mapped_file(path):
    with path.open("rb") as file, PageFile(path) as pages:
        return native.map_file(file.fileno(), path.stat().st_size, pages.page_size, True)


def find(cursor, lows, reach, *mapped):
    return native.find(cursor, checksum, TABLES, 2, lows, lows + reach, 50, ALL, *mapped)


@pytest.mark.parametrize("count", [1, 24, 33, 256, 5000])
@pytest.mark.parametrize("reach", [0, 700])
def test_the_map_gives_what_a_cursor_does(filled, tmp_path, count, reach):
    mapped, chance = mapped_file(tmp_path / DATA_FILE), np.random.default_rng(count)
    with closing(Transaction(filled)) as transaction:
        for _ in range(20):
            lows = chance.integers(-2000, SPAN + 2000, count).clip(0)
            expected = find(transaction._raw.cursor, lows, reach)
            # With no cursor to fall back on, only the map can answer.
            assert find(None, lows, reach, mapped, transaction._tree) == expected


def test_a_snapshot_keeps_its_answers_through_later_commits(environment):
    table, keys = RowTable(16, 2, False), np.array([1])

    def value(transaction):
        return transaction.find(table, keys)[1].cells[:, 1].tolist()

    readers = []
    for number in range(5):
        with closing(Transaction(environment, write=True)) as transaction:
            assert value(transaction) == [number - 1] * (number > 0)
            transaction.replace(table, Rows(np.array([[1, number]])))
            assert value(transaction) == [number]
            transaction.commit()
        readers.append(Transaction(environment))
        assert list(map(value, readers)) == [[each] for each in range(number + 1)]
    for reader in readers:
        reader.close()


def test_a_damaged_tree_is_refused_or_gives_the_right_answer(filled, tmp_path):
    """Under a sanitizer, this also shows reads that do not crash."""
    chance, copy = np.random.default_rng(1), tmp_path / "copy"
    lows = chance.integers(SPAN, size=200)
    with closing(Transaction(filled)) as transaction:
        tree, expected = transaction._tree, find(transaction._raw.cursor, lows, 0)
    copy.write_bytes((tmp_path / DATA_FILE).read_bytes())
    with PageFile(copy) as file:
        size, kinds = file.page_size, [file.kind(number)[0] for number in range(len(file))]
    branches, leaves = (np.flatnonzero(np.array(kinds) == kind) for kind in (1, 2))
    mapped, pages = mapped_file(copy), np.memmap(copy, np.uint8, "r+").reshape(-1, size)
    outcomes = []
    for trial in range(600):
        page = pages[chance.choice(branches if trial % 2 else leaves)]
        sound = page.copy()
        start = chance.integers(chance.choice([16, 200, size]))
        part = page[start : start + chance.choice([1, 2, 64, size])]
        part[:] = chance.integers(chance.choice([1, 256]), size=len(part))
        with suppress(ValueError):
            outcomes.append(find(None, lows, 0, mapped, tree) == expected)
        page[:] = sound
    assert all(outcomes)
    assert 50 < len(outcomes) < 550
