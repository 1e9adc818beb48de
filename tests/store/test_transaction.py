"""A transaction's tables, against a dict and a list."""

import random
from contextlib import closing

import numpy as np
import pytest

from neardup_db import CorruptionError, UsageError
from neardup_db.store import transaction as transactions
from neardup_db.store.codec import blocks_numpy
from neardup_db.store.rows import Rows, RowTable
from neardup_db.store.transaction import Transaction

TABLES = RowTable(1, 3, has_payload=True), RowTable(2, 3, has_payload=True)
POSTINGS = RowTable(16, 2, has_payload=False)


@pytest.fixture(params=["installed", "numpy"])
def transaction(request, environment, monkeypatch):
    monkeypatch.setattr(transactions, "BLOCK_SIZE", 200)
    if request.param == "numpy":
        for name in ("find", "pack", "unpack"):
            monkeypatch.setattr(transactions, name, getattr(blocks_numpy, name))
    with closing(Transaction(environment, write=True)) as begun:
        yield begun


def rows_of(entries):
    cells = [(key, value, len(data)) for key, (value, data) in entries.items()]
    payload = b"".join(data for _, data in entries.values())
    return Rows(np.array(cells, np.int64).reshape(-1, 3), np.frombuffer(payload, np.uint8))


def items_of(rows):
    cells = zip(rows.cells.tolist(), rows.payload.tolist(), strict=True)
    return [(key, (value, data)) for (key, value, _), data in cells]


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_agree_with_a_dict(transaction, seed):
    chance, models = random.Random(seed), {table: {} for table in TABLES}
    for _ in range(80):
        table = chance.choice(TABLES)
        model = models[table]
        keys = sorted(chance.sample(range(300), chance.choice([1, 1, 5, 60])))
        if chance.random() < 0.55:
            sizes = chance.choices([0, 8, 30, 400], [3, 9, 3, 1], k=len(keys))
            values = [(chance.randrange(-99, 99), chance.randbytes(size)) for size in sizes]
            new = dict(zip(keys, values, strict=True))
            transaction.replace(table, rows_of(new))
            model |= new
        else:
            transaction.remove(table, np.array(keys))
            for key in keys:
                model.pop(key, None)

        start, stop = sorted(chance.sample(range(310), 2))
        parts = transaction.scan(table, start, stop, chance.choice([1, 1000]))
        scanned = [item for rows in parts for item in items_of(rows)]
        assert scanned == [item for item in sorted(model.items()) if start <= item[0] < stop]
        asked = chance.choices(range(310), k=10)
        places, found = transaction.find(table, np.array(asked))
        assert items_of(found) == [(key, model[key]) for key in asked if key in model]
        assert found.keys.tolist() == [asked[place] for place in places]
    for table, model in models.items():
        assert items_of(transaction.read(table)) == sorted(model.items())


def test_postings_are_dropped_from_the_front_even_inside_one_key(transaction):
    chance = random.Random(0)
    left = sorted([chance.choice([1, 5, 5, 5, 900]), chance.getrandbits(40)] for _ in range(600))
    transaction.append(POSTINGS, Rows(np.array(left)))
    while left:
        count = min(chance.choice([1, 30, 100]), len(left))
        transaction.drop_through(POSTINGS, *left[count - 1])
        del left[:count]
        assert transaction.read(POSTINGS).cells.tolist() == left


def test_a_block_that_fails_its_checksum_is_not_used(transaction):
    transaction.append(TABLES[0], rows_of({1: (0, b"payload")}))
    cursor = transaction._raw.cursor()
    cursor.last()
    cursor.put(bytes(cursor.key()), bytes(cursor.value()).replace(b"payload", b"paylord"))
    with pytest.raises(CorruptionError, match="checksum"):
        transaction.read(TABLES[0])
    with pytest.raises(CorruptionError, match="checksum"):
        transaction.find(TABLES[0], np.array([1]))


def test_a_snapshot_stays_as_it_began_and_ends_for_good(environment, transaction):
    with closing(Transaction(environment)) as before:
        transaction.append(TABLES[0], rows_of({1: (2, b"three")}))
        transaction.commit()
        assert len(before.read(TABLES[0])) == 0
    with closing(Transaction(environment)) as after:
        rows = after.read(TABLES[0])
    assert items_of(rows) == [(1, (2, b"three"))]
    with pytest.raises(UsageError, match="ended"):
        after.read(TABLES[0])
