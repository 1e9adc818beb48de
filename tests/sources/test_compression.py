"""Files of several compressed streams are read whole, or their damage is reported."""

import random

import pytest

from neardup_db.errors import InputError
from tests.sources.support import COMPRESSORS, jsonl, read, save

ROWS = [{"id": n, "text": random.Random(n).randbytes(20).hex()} for n in range(60)]


def streams(suffix):
    return [COMPRESSORS[suffix](jsonl(ROWS[at : at + 20]).encode()) for at in (0, 20, 40)]


@pytest.mark.parametrize("padding", [0, 4, 200_000])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_padding_between_streams_ends_nothing(tmp_path, suffix, padding):
    data = b"".join(stream + bytes(padding) for stream in streams(suffix))
    assert [row.id for row in read(save(tmp_path / f"a.jsonl{suffix}", data))] == list(range(60))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_no_flipped_bit_early_in_a_later_stream_loses_rows_unseen(tmp_path, suffix):
    first, second, third = streams(suffix)
    refused = 0
    for at in range(40):
        damaged = bytearray(second)
        damaged[at] ^= 4
        rejects = []
        rows = read(save(tmp_path / f"a.jsonl{suffix}", first + damaged + third), rejects.append)
        assert len(rows) >= 20 and (rejects or len(rows) == 60)
        refused += bool(rejects)
    assert refused > 10


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_bytes_after_the_last_stream_are_damage(tmp_path, suffix):
    path = save(tmp_path / f"a.jsonl{suffix}", streams(suffix)[0] + jsonl(ROWS).encode())
    with pytest.raises(InputError, match=r"line 21: .* damaged"):
        read(path)
