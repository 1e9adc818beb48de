"""The block codec in numpy: the specification of `native/`, and its stand-in.

A block holds sorted rows of integers. The keys (column 0) are Elias-Fano coded, and each other
column is bit-packed from its least value. With a payload, the last column is each row's length.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from neardup_db.arrays import Ints, offsets_of, spans
from neardup_db.store.codec.pages_numpy import read_page as read_page

CHECKSUM_SIZE = 8
HEADER = struct.Struct("<QQQHBB")
_COLUMN_HEADER = struct.Struct("<qB")
_SEEK_KEY = struct.Struct(">QQ")
_MISPLACED = "a search leads to the wrong block"
_HAS_PAYLOAD = 128
_MAX_ROWS = 65535
_LARGEST_KEY = (1 << 56) - 1
_POWERS = np.uint64(1) << np.arange(64, dtype=np.uint64)

# A tree's root page and depth, and the number of the first page that it cannot use.
TreeShape = tuple[int, int, int]


def pack(
    table: int, cells: Ints, width: int, payload: Any, limit: int, /
) -> list[tuple[bytes, bytes]]:
    """Cut rows into blocks of at most `limit` bytes; give each one's LMDB key and body."""
    lengths = cells[:, -1] if payload is not None else np.zeros(len(cells), np.int64)
    offsets, data = offsets_of(lengths), b"" if payload is None else bytes(payload)
    in_order = (np.diff(cells[:, 0], prepend=0, append=_LARGEST_KEY) >= 0).all()
    if not in_order or (lengths < 0).any() or offsets[-1] != len(data):
        raise ValueError("rows are out of order, or do not match their payload")
    blocks, start = [], 0
    while start < len(cells):
        stop = start + _rows_that_fit(cells[start:], lengths[start:], limit)
        rows = cells[start:stop]
        body = _encode(table, rows, payload is not None) + data[offsets[start] : offsets[stop]]
        blocks.append((struct.pack(">Qqq", table, *rows[-1, :2].tolist()), body))
        start = stop
    return blocks


def unpack(blocks: list[Any], width: int, /) -> tuple[bytearray, bytearray]:
    """The cells and the payload of all rows of these blocks."""
    decoded = [_decode(block, width) for block in blocks]
    cells = bytearray().join(rows.tobytes() for rows, _ in decoded)
    return cells, bytearray().join(payload or b"" for _, payload in decoded)


def map_file(descriptor: int, size: int, page_size: int, readahead: bool, /) -> object:
    """What lets the C `find` read LMDB's file directly, or None. The twin has no use for that."""
    return None


def find_record(mapped: object, tree: TreeShape, key: bytes, /) -> bytes | None:
    """The value under a key of the first leaf, if the map shows one. The twin has no map."""
    return None


def vet_way(mapped: object, tree: TreeShape, memory: bytearray, key: bytes, move: int, /) -> bool:
    """`Ways.vet` of guard.py, or False if the map cannot show the tree. The twin has no map."""
    return False


def find(
    open_cursor: Callable[[], Any],
    checksum: Callable[[Any], bytes],
    tables: tuple[int, ...],
    width: int,
    lows: Ints,
    highs: Ints,
    each: int,
    total: int,
    mapped: object = None,
    tree: TreeShape = (0, 0, 0),
    /,
) -> tuple[bytearray, bytearray, bytearray]:
    """For each table and range of keys, its first `each` rows: range numbers, cells and payload.

    No further range is started once there are `total` rows. With `mapped`, the caller vouches
    that a cursor would see just this `tree` of that file.
    """
    needles, cells, data = bytearray(), bytearray(), bytearray()
    cursor = open_cursor()
    for table in tables:
        search = _Search(cursor, checksum, table, width)
        for needle, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
            if len(needles) // 8 >= total:
                break
            for rows, payload in search.between(low, high, each):
                needles += struct.pack("=q", needle) * len(rows)
                cells += rows.tobytes()
                data += payload
    return needles, cells, data


def find_pairs(
    pairs: Ints, lows: Any, highs: Any, each: int, /
) -> tuple[bytearray, bytearray, bytearray]:
    """`find` in a sorted matrix of two columns."""
    keys = pairs[:, 0].copy()
    starts = keys.searchsorted(np.asarray(lows))
    counts = (keys.searchsorted(np.asarray(highs), "right") - starts).clip(0, each)
    needles, cells = np.arange(len(starts)).repeat(counts), pairs[spans(starts, counts)]
    return bytearray(needles.tobytes()), bytearray(cells.tobytes()), bytearray()


def distinct_numbers(cells: bytearray, /) -> bytes:
    """The distinct values, in order, of the second of two columns."""
    return np.unique(np.frombuffer(cells, np.int64)[1::2]).tobytes()


def unions(values: Ints, bound: int, starts: Ints, sizes: Ints, width: int, out: Ints, /) -> int:
    """For each row of `width` spans of `values`, which are below `bound`, the distinct ones.

    Rows' numbers go to `out[0]`, and values, as first met, to `out[1]`. Gives how many.
    """
    owners = np.arange(len(sizes)).repeat(sizes.sum(axis=1))
    members = values[spans(starts.ravel(), sizes.ravel())]
    first = np.sort(np.unique(owners * bound + members, return_index=True)[1])
    out[:, : len(first)] = owners[first], members[first]
    return len(first)


def merge(one: Ints, other: Ints, out: Ints, /) -> None:
    """Fill `out` with the rows of two sorted matrices of two columns, in order."""
    both = np.concatenate((one, other))
    out[:] = both[np.lexsort((both[:, 1], both[:, 0]))]


def seek(cursor: Any, position: bytes) -> bool:
    """Move to the first block at or after an LMDB key, if there is one.

    LMDB's own keys have no checksum, and a damaged one would make a stored row look absent.
    So the blocks on either side must agree, by their own headers, that this is the place.
    """
    sought = _SEEK_KEY.unpack_from(position)
    moved = bool(cursor.set_range(position))
    if moved:
        table, first, last = _place(cursor.value())
        if (table, last) < sought or not _is_under(cursor.key(), table, last):
            raise ValueError(_MISPLACED)
        # Postings can share a key, so some with this one could be in the block before.
        if (table, first) < sought:
            return True
    # The records come before every block.
    if not (cursor.prev() if moved else cursor.last()):
        raise ValueError(_MISPLACED)
    table, _, last = _place(cursor.value())
    # A longer position continues a scan, from just behind a block with this very last key.
    passed = (table, last) > sought or ((table, last) == sought and len(position) == 16)
    if passed and cursor.key()[:8] != bytes(8):
        raise ValueError(_MISPLACED)
    return moved and bool(cursor.next())


def _is_under(key: Any, table: int, last: int) -> bool:
    return len(key) >= _SEEK_KEY.size and _SEEK_KEY.unpack_from(key) == (table, last)


def _place(block: Any) -> tuple[int, ...]:
    if len(block) < CHECKSUM_SIZE + HEADER.size:
        return 1 << 64, 0, 0
    return HEADER.unpack_from(block, CHECKSUM_SIZE)[:3]


class _Search:
    """A search of one table, which keeps the block that it last decoded."""

    def __init__(self, cursor: Any, checksum: Callable[[Any], bytes], table: int, width: int):
        self.cursor, self.checksum, self.table, self.width = cursor, checksum, table, width
        self.starts_here = range(0)

    def between(self, low: int, high: int, most: int) -> Iterator[tuple[Ints, bytes]]:
        found = low in self.starts_here or self._arrive(
            seek(self.cursor, _SEEK_KEY.pack(self.table, low)), low, 0
        )
        while found:
            start, stop = self.keys.searchsorted(np.array([low, high + 1])).tolist()
            stop = min(stop, start + most)
            if stop > start:
                yield self.rows[start:stop], self.payload[self.offsets[start] : self.offsets[stop]]
                most -= stop - start
            last = self.starts_here.stop - 1
            found = most > 0 and last <= high and self._arrive(self.cursor.next(), last + 1, last)

    def _arrive(self, moved: bool, floor: int, least: int) -> bool:
        self.starts_here = range(0)
        if not moved:
            return False
        block = self.cursor.value()
        if self.checksum(block[CHECKSUM_SIZE:]) != block[:CHECKSUM_SIZE]:
            raise ValueError("a block fails its checksum")
        table, first, last = _place(block)
        if (table, first) < (self.table, least) or not _is_under(self.cursor.key(), table, last):
            raise ValueError(_MISPLACED)
        if table != self.table:
            return False
        self.rows, payload = _decode(block, self.width)
        self.keys = self.rows[:, 0].copy()
        self.payload: bytes = payload or b""
        self.offsets: Ints = offsets_of(self.rows[:, -1] * (payload is not None))
        self.starts_here = range(floor, last + 1)
        return True


def _bit_length(values: Ints) -> Ints:
    return _POWERS.searchsorted(values.view(np.uint64), side="right")


def _column_bits(ranges: Ints) -> Ints:
    bits = _bit_length(ranges)
    return np.where(bits > 56, 64, bits)


def _low_bits(ranges: Ints, counts: Ints) -> Ints:
    bits: Ints = np.maximum(_bit_length(ranges) - _bit_length(counts), 0)
    bits -= (ranges >> bits < counts) & (bits > 0)
    return bits


def _rows_that_fit(cells: Ints, lengths: Ints, limit: int) -> int:
    for window in (64, 1024, 8192, _MAX_ROWS):
        rows = cells[:window]
        counts, ranges = np.arange(1, len(rows) + 1), rows[:, 0] - rows[0, 0]
        low = _low_bits(ranges, counts)
        spread = np.maximum.accumulate(rows[:, 1:]) - np.minimum.accumulate(rows[:, 1:])
        sizes = (
            CHECKSUM_SIZE
            + HEADER.size
            + _COLUMN_HEADER.size * spread.shape[1]
            + (counts + (ranges >> low) + 7) // 8
            + (counts * low + 7) // 8
            + ((counts[:, None] * _column_bits(spread) + 7) // 8).sum(axis=1)
            + lengths[:window].cumsum()
        )
        if len(too_large := np.flatnonzero(sizes[1:] > limit)):
            return int(too_large[0]) + 1
        if len(rows) == len(cells):
            break
    return len(rows)


def _encode(table: int, rows: Ints, has_payload: bool) -> bytes:
    count, width = rows.shape
    bases = rows.min(axis=0)
    values = rows - bases
    bits = _column_bits(rows.max(axis=0) - bases).tolist()
    bits[0] = int(_low_bits(values[-1:, 0], np.array([count]))[0])
    positions = (values[:, 0] >> bits[0]) + np.arange(count)
    high = np.zeros(positions[-1] + 1, np.uint8)
    high[positions] = 1
    shape = width | _HAS_PAYLOAD * has_payload
    parts = [HEADER.pack(table, rows[0, 0], rows[-1, 0], count, bits[0], shape)]
    parts += map(_COLUMN_HEADER.pack, bases[1:].tolist(), bits[1:])
    parts.append(np.packbits(high, bitorder="little").tobytes())
    for column, size in enumerate(bits):
        octets = values[:, column].astype("<i8").view(np.uint8).reshape(count, 8)
        digits = np.unpackbits(octets, axis=1, count=size, bitorder="little") if size else high[:0]
        parts.append(np.packbits(digits, bitorder="little").tobytes())
    return b"".join(parts)


def _decode(block: Any, width: int) -> tuple[Ints, bytes | None]:
    start = CHECKSUM_SIZE + HEADER.size
    at = start + _COLUMN_HEADER.size * (width - 1)
    _require_sound(len(block) >= at)
    _, first, last, count, low, shape = HEADER.unpack_from(block, CHECKSUM_SIZE)
    _require_sound(shape & ~_HAS_PAYLOAD == width and low <= 56 and first <= last <= _LARGEST_KEY)
    fields = [(first, low), *_COLUMN_HEADER.iter_unpack(block[start:at])]
    octets = np.frombuffer(bytes(block) + bytes(8), np.uint8)
    words: Ints = np.ndarray(len(block) + 1, "<i8", octets, strides=(1,))
    high_size = (count + ((last - first) >> low) + 7) // 8
    ones = np.flatnonzero(np.unpackbits(octets[at : at + high_size], bitorder="little"))
    at += high_size
    end = at + sum((count * bits + 7) // 8 for _, bits in fields)
    _require_sound(len(ones) == count and end <= len(block) and all(b <= 64 for _, b in fields))
    rows, places = np.empty((count, width), np.int64), np.arange(count)
    for column, (base, bits) in enumerate(fields):
        offsets, mask = places * bits, (1 << bits) - 1 if bits < 64 else -1
        rows[:, column] = (words[at + (offsets >> 3)] >> (offsets & 7) & mask) + base
        at += (count * bits + 7) // 8
    rows[:, 0] += (ones - places) << low
    return rows, bytes(block[at:]) if shape & _HAS_PAYLOAD else None


def _require_sound(condition: bool) -> None:
    if not condition:
        raise ValueError("a block is malformed")
