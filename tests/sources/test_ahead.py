"""Reading ahead changes when items are made, and nothing else."""

import subprocess
import sys
import threading
from itertools import count, islice

import pytest

from neardup_db.sources import Reader, ahead, find_sources, streams
from neardup_db.sources.ahead import read_ahead
from tests.sources.support import jsonl, save

HALF = ahead._BYTES_AHEAD // 2


@pytest.mark.parametrize("size", [0, 1, HALF, 9 * HALF])
@pytest.mark.parametrize("length", [0, 2, 3, 4, 50])
def test_items_and_then_the_error_come_in_order(length, size):
    def failing():
        yield from range(length)
        raise OSError("the disk is gone")

    assert list(read_ahead(iter(range(length)), lambda item: size)) == list(range(length))
    seen = []
    with pytest.raises(OSError, match="gone"):
        seen.extend(read_ahead(failing(), lambda item: size))
    assert seen == list(range(length))


def test_it_holds_few_large_items_and_leaves_no_thread():
    before, endless = set(threading.enumerate()), count()
    items = read_ahead(endless, lambda item: HALF)
    assert list(islice(items, 10)) == list(range(10))
    items.close()
    assert next(endless) <= 12
    assert set(threading.enumerate()) <= before


def test_it_works_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(read_ahead(iter(range(9)), int)) == list(range(9))


def test_an_abandoned_reader_lets_python_exit():
    program = (
        "from itertools import count, islice; from neardup_db.sources.ahead import read_ahead\n"
        "items = read_ahead(count(), lambda item: 1 << 20); print(sum(islice(items, 5)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60) == b"10\n"


def test_progress_is_told_on_the_callers_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK", 4000)
    path = save(tmp_path / "rows.jsonl", jsonl([{"text": "word " * 50}] * 2000))
    told = []
    reader = Reader(
        find_sources(path), on_progress=lambda n: told.append((threading.get_ident(), n))
    )
    list(reader.blocks())
    threads, positions = zip(*told, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert list(positions) == sorted(set(positions))
    assert positions[-1] == path.stat().st_size
