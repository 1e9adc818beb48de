"""The text of pages, extracted in child processes: that needs the GIL as much as a crawl does.

Not `multiprocessing`, which would run a crawler's script again in each child unless it has a guard
for that. A child runs this module, and ends when its input does, so none outlives its parent.
"""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any

import msgpack

from neardup_db.errors import NearDupError
from neardup_db.settings import Settings
from neardup_db.signing.html import Html

# A short crawl is over before a process would have started.
PAGES_BEFORE_STARTING = 16
_PIPE_BYTES = 1 << 20
_TEXT = "surrogatepass"


class Extractors:
    """Up to `workers` children, each fed by a thread."""

    def __init__(self, workers: int) -> None:
        self._threads = ThreadPoolExecutor(max(workers, 1), thread_name_prefix="neardup-db-html")
        self._is_usable = workers > 0 and bool(sys.executable) and not hasattr(sys, "frozen")
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._pages = 0

    def text_of(self, page: Html, settings: Settings) -> Future[str | None] | None:
        """With None, now or later, the caller extracts the page itself, and so meets any error."""
        self._pages += 1
        if not self._is_usable or self._pages <= PAGES_BEFORE_STARTING:
            return None
        job = page.markup, page.charset, page.select, page.drop, settings.html, settings.html_rules
        return self._threads.submit(self._ask, job)

    def close(self) -> None:
        self._threads.shutdown()
        for thread in list(self._children):
            self._end(thread)

    def _ask(self, job: tuple[Any, ...]) -> str | None:
        thread = threading.get_ident()
        try:
            child = self._children.get(thread) or self._children.setdefault(thread, _start())
            assert child.stdin and child.stdout
            _send(child.stdin, job)
            text: str | None = _receive(child.stdout)
        except (OSError, EOFError, ValueError):
            self._is_usable = False
            self._end(thread)
            return None
        return text

    def _end(self, thread: int) -> None:
        if child := self._children.pop(thread, None):
            with suppress(OSError), child:
                child.kill()


def _start() -> subprocess.Popen[bytes]:
    # In a session of its own, it is spared the Ctrl-C after which Scrapy still finishes its items.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ
        | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,
        pipesize=_PIPE_BYTES,
    )


def _send(pipe: IO[bytes], value: Any) -> None:
    data = msgpack.packb(value, unicode_errors=_TEXT)
    pipe.writelines((len(data).to_bytes(8), data))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    size = int.from_bytes(pipe.read(8))
    if not 0 < size < 1 << 32:
        raise EOFError
    return msgpack.unpackb(pipe.read(size), unicode_errors=_TEXT)


def _answer_parent() -> None:
    # The crawler is what sets the pace, so it comes first. A page leaves few cycles to collect.
    os.nice(5)
    gc.set_threshold(200_000)
    with suppress(EOFError, BrokenPipeError):
        while True:
            markup, charset, select, drop, mode, rules = _receive(sys.stdin.buffer)
            text = None
            with suppress(NearDupError):
                text = Html(markup, charset, select=select, drop=drop).text(mode, rules)
            _send(sys.stdout.buffer, text)


if __name__ == "__main__":
    _answer_parent()
