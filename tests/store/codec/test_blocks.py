"""The C block codec and its numpy twin, against each other and against plain lists."""

import struct
from contextlib import closing, suppress

import numpy as np
import pytest
from xxhash import xxh3_64_digest as checksum

from neardup_db.store.codec import blocks_numpy
from neardup_db.store.rows import KEY_LIMIT
from neardup_db.store.transaction import ALL, Transaction, pack

SEEDS = range(30)


@pytest.fixture
def native():
    return pytest.importorskip("neardup_db.store.codec._blocks")


@pytest.fixture(params=["_blocks", "blocks_numpy"])
def codec(request):
    return pytest.importorskip(f"neardup_db.store.codec.{request.param}")


def random_rows(chance, width, has_payload):
    """Sorted rows, from all keys equal to all spread out, with columns of any range and sign."""
    count = int(chance.choice([1, 2, 65, 200]))
    span = int(chance.choice([1, 3, count, 1 << 20, 1 << 32, KEY_LIMIT]))
    first = int(chance.choice([0, KEY_LIMIT - span]))
    cells = np.empty((count, width), np.int64)
    cells[:, 0] = np.sort(chance.integers(first, first + span, count))
    # With the key, this column names a block, so it grows.
    cells[:, 1] = chance.integers(1, 1 << chance.integers(1, 40), count).cumsum()
    for column in range(2, width):
        bits = int(chance.choice([0, 1, 7, 33, 55, 56, 57, 63, 64]))
        least = int(chance.integers(-(2**63), 2**63 - 2**bits, endpoint=True))
        cells[:, column] = chance.integers(least, least + 2**bits - 1, count, endpoint=True)
    if not has_payload:
        return cells, None
    lengths = [[0], [9], [0, 1, 30], [3] * 50 + [5000]][chance.integers(4)]
    cells[:, -1] = chance.choice(lengths, count)
    return cells, np.frombuffer(chance.bytes(cells[:, -1].sum()), np.uint8)


def random_shape(chance):
    width = int(chance.choice([2, 2, 3, 9, 16]))
    return width, width > 2 and chance.random() < 0.6


def sealed(packed):
    return [checksum(body) + body for _, body in packed]


@pytest.mark.parametrize("seed", SEEDS)
def test_both_pack_the_same_bytes_and_unpack_the_rows(native, seed):
    chance = np.random.default_rng(seed)
    width, has_payload = random_shape(chance)
    cells, data = random_rows(chance, width, has_payload)
    limit = int(chance.choice([300, 700, 4080]))
    packed = native.pack(17, cells, width, data, limit)
    assert packed == blocks_numpy.pack(17, cells, width, data, limit)
    blocks = sealed(packed)
    expected = cells.tobytes(), data.tobytes() if has_payload else b""
    assert native.unpack(blocks, width) == blocks_numpy.unpack(blocks, width) == expected
    for block in blocks:
        assert len(block) <= limit or len(native.unpack([block], width)[0]) == 8 * width


def test_more_rows_than_a_block_can_count(codec):
    cells = np.zeros((70_000, 2), np.int64)
    cells[:, 0] = np.arange(70_000) // 1000
    blocks = sealed(codec.pack(1, cells, 2, None, 1 << 20))
    assert len(blocks) == 2
    assert codec.unpack(blocks, 2)[0] == cells.tobytes()


def plain_find(tables, lows, highs, each, total):
    needles, cells, payload = [], [], b""
    for rows, data in tables:
        ends = rows[:, -1].cumsum()
        for needle, (low, high) in enumerate(zip(lows, highs, strict=True)):
            if len(needles) >= total:
                break
            for row in np.flatnonzero((low <= rows[:, 0]) & (rows[:, 0] <= high))[:each]:
                needles.append(needle)
                cells.append(rows[row].tobytes())
                if data is not None:
                    payload += data[ends[row] - rows[row, -1] : ends[row]].tobytes()
    return np.array(needles, np.int64).tobytes(), b"".join(cells), payload


@pytest.mark.parametrize("seed", SEEDS)
def test_find_gives_what_a_scan_would(codec, environment, seed):
    chance = np.random.default_rng(seed)
    width, has_payload = random_shape(chance)
    tables = {number: random_rows(chance, width, has_payload) for number in (16, 18, 19)}
    keys = np.concatenate([cells[:, 0] for cells, _ in tables.values()])
    near = chance.choice(keys, 25) + chance.integers(-1, 2, 25)
    lows = np.append(near, [0, KEY_LIMIT - 1]).clip(0, KEY_LIMIT - 1)
    with closing(Transaction(environment, write=True)) as transaction:
        for number, (cells, data) in tables.items():
            transaction._put(pack(number, cells, width, data, 600))
        cursor = transaction._cursor
        for asked, each, total in ((np.sort(lows), ALL, ALL), (lows, 3, ALL), (lows, 70, 40)):
            highs = np.minimum(asked + chance.choice([0, 0, 2, 1 << 30], 27), KEY_LIMIT - 1)
            # Tables 3, 17 and 20 are empty: before, between and after the others.
            numbers = (19, 3, 16, 17, 20, 18)
            found = codec.find(cursor, checksum, numbers, width, asked, highs, each, total)
            stored = [tables[number] for number in numbers if number in tables]
            assert found == plain_find(stored, asked, highs, each, total)


@pytest.mark.parametrize("span", [300, 20_000, KEY_LIMIT])
def test_find_with_many_keys_for_each_block(native, environment, span):
    chance = np.random.default_rng(span)
    cells = np.column_stack((np.sort(chance.integers(0, span, 3000)), np.arange(3000)))
    lows = np.append(chance.integers(0, span, 2000), chance.choice(cells[:, 0], 500))
    with closing(Transaction(environment, write=True)) as transaction:
        transaction._put(pack(16, cells, 2, None, 600))
        for asked in (np.sort(lows), np.sort(lows.reshape(5, -1)).ravel(), lows):
            highs = np.minimum(asked + chance.choice([0, 0, 0, 9], len(lows)), KEY_LIMIT - 1)
            found = native.find(transaction._cursor, checksum, (16,), 2, asked, highs, ALL, ALL)
            assert found == plain_find([(cells, None)], asked, highs, ALL, ALL)


@pytest.mark.parametrize(
    ("rows", "data"),
    [
        ([[2, 0], [1, 0]], None),
        ([[-1, 0]], None),
        ([[KEY_LIMIT, 0]], None),
        ([[1, 3]], b"ab"),
        ([[1, 1]], b"ab"),
        ([[1, 3], [2, -1]], b"ab"),
    ],
)
def test_unsound_rows_are_not_packed(codec, rows, data):
    with pytest.raises(ValueError, match="rows"):
        codec.pack(1, np.array(rows), 2, data, 4080)


def test_malformed_blocks_are_refused(codec):
    def changed(at, form, value):
        return block[:at] + struct.pack(form, value) + block[at + struct.calcsize(form) :]

    cells = np.arange(0, 600, 10).reshape(-1, 3)
    (block,) = sealed(codec.pack(1, cells, 3, None, 4080))
    # The first key, the last key, the count, the keys' low bits, the width and a column's bits.
    fields = (16, "<Q", 999), (24, "<Q", 1 << 56), (32, "<H", 9999), (34, "B", 57), (35, "B", 4)
    malformed = [changed(*field) for field in (*fields, (44, "B", 65))]
    for bad in (*malformed, *(block[:size] for size in range(len(block)))):
        with pytest.raises(ValueError, match="malformed"):
            codec.unpack([bad], 3)


def test_scrambled_blocks_never_take_the_native_codec_out_of_bounds(native, environment):
    """Their checksums are good. Under a sanitizer, this also shows reads that do not crash."""
    chance, outcomes = np.random.default_rng(0), []
    with closing(Transaction(environment, write=True)) as transaction:
        for table in range(1, 1500):
            width, has_payload = random_shape(chance)
            cells, data = random_rows(chance, width, has_payload)
            key, body = native.pack(table, cells, width, data, 400)[0]
            body = bytearray(body)
            body[chance.integers(8, min(len(body), 200))] = chance.integers(256)
            transaction._put([(key, bytes(body))])
            with suppress(ValueError):
                _, payload = native.unpack(sealed([(key, bytes(body))]), width)
                keys, cursor = cells[:, 0].copy(), transaction._cursor
                found = native.find(cursor, checksum, (table,), width, keys, keys, 2, ALL)
                outcomes.append(len(payload) < len(body) and len(found[1]) == width * len(found[0]))
    assert all(outcomes)
    assert 250 < len(outcomes) < 1450


@pytest.mark.parametrize("sizes", [(0, 0), (0, 3), (1, 1), (500, 3), (40, 5000), (700, 600)])
def test_pairs_in_memory_against_lists(codec, sizes):
    chance = np.random.default_rng(sizes)
    one, other = (sorted(chance.integers(300, size=(size, 2)).tolist()) for size in sizes)
    merged = np.empty((sum(sizes), 2), np.int64)
    codec.merge(*(np.array(part, np.int64).reshape(-1, 2) for part in (one, other)), merged)
    pairs = sorted(one + other)
    assert merged.tolist() == pairs

    numbers = codec.distinct_numbers(bytearray(merged.tobytes()))
    assert memoryview(numbers).cast("q").tolist() == sorted({number for _, number in pairs})

    lows = chance.integers(305, size=40)
    highs = lows + chance.choice([0, 3], 40)
    for each in (2, ALL):
        expected = plain_find([(merged, None)], lows, highs, each, ALL)
        assert codec.find_pairs(merged, lows, highs, each) == expected


@pytest.mark.parametrize("width", [1, 24])
def test_unions_against_dicts(codec, width):
    chance = np.random.default_rng(width)
    values = chance.integers(60, size=500)
    starts, sizes = chance.integers(480, size=(30, width)), chance.integers(21, size=(30, width))
    expected = [
        [row, value]
        for row, spans in enumerate(np.dstack((starts, starts + sizes)))
        for value in dict.fromkeys(each for start, stop in spans for each in values[start:stop])
    ]
    out = np.empty((2, sizes.sum()), np.int64)
    count = codec.unions(values, 60, starts, sizes, width, out)
    assert out[:, :count].T.tolist() == expected
    with pytest.raises(IndexError):
        codec.unions(values, 60, starts + 490, sizes, width, out)
