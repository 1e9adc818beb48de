"""Taking the text of many pages on every core. The rules are Python, so that takes processes.

They are plain subprocesses. Those of `multiprocessing` would import the user's main module again,
or be forked from a process with threads and locks.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, Self

import msgpack

from neardup_db.layout import whole_number
from neardup_db.settings import Settings
from neardup_db.signing.html import Html
from neardup_db.system import cores

# So much markup takes about as long as a process does to start.
_BYTES_PER_PROCESS = 3 << 19
_BYTES_PER_TASK = 1 << 18
_PIPE_BYTES = 1 << 20
_TEXT = "surrogatepass"
_FIELDS = attrgetter("markup", "charset", "select", "drop")
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def can_start_children() -> bool:
    """In a frozen or embedding program, the executable is that program."""
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    return is_python and not hasattr(sys, "frozen")


class Child:
    """One process. It has a session of its own, so a Ctrl-C that its caller survives spares it."""

    def __init__(self) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        self.process: Any = Popen(
            [sys.executable, "-c", _SERVE, *map(str, sys.path)],
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
            pipesize=_PIPE_BYTES,
        )

    def texts(self, pages: list[Html], rules: tuple[str, int]) -> list[str | None]:
        """None for a page that fails. After an exception, the child is of no more use."""
        _send(self.process.stdin, (rules, list(map(_FIELDS, pages))))
        return list(_receive(self.process.stdout))

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass


class Extractor:
    """The processes of one bulk call. They start with its first large piece, and end with it.

    They only ever save time: a page that fails in one, for any reason, is left to the caller.
    """

    def __init__(self, settings: Settings, workers: int | None) -> None:
        self._rules, self._workers = (settings.html, settings.html_rules), workers
        self._processes: list[Child] = []
        self._lock = threading.Lock()
        self._may_start = can_start_children()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._may_start = False
        for child in self._processes:
            child.close()

    def texts(self, contents: Any) -> Any:
        """The same contents, with pages replaced by their texts. One thread calls it at a time."""
        if not isinstance(contents, list) or len(contents) < 2 or Html not in map(type, contents):
            return contents
        pages = {at: each for at, each in enumerate(contents) if type(each) is Html}
        self._start(sum(len(page.markup) for page in pages.values()) // _BYTES_PER_PROCESS)
        if not self._processes:
            return contents
        from concurrent.futures import ThreadPoolExecutor

        results, tasks = list(contents), iter(list(_tasks(pages)))

        def feed(child: Child) -> None:
            try:
                for places in tasks:
                    texts = child.texts([pages[at] for at in places], self._rules)
                    for at, text in zip(places, texts, strict=True):
                        results[at] = pages[at] if text is None else text
            except Exception:
                # Its next answer could be that to this task.
                child.process.kill()

        with suppress(RuntimeError), ThreadPoolExecutor(len(self._processes)) as threads:
            for child in self._processes:
                threads.submit(feed, child)
        return results

    def _start(self, worthwhile: int) -> None:
        workers = cores() if self._workers is None else self._workers
        wanted = min(whole_number("workers", workers, 1, 2**16), cores(), worthwhile)
        if wanted < 2:
            return
        with self._lock, suppress(OSError):
            while self._may_start and len(self._processes) < wanted:
                self._processes.append(Child())


def _tasks(pages: dict[int, Html]) -> Iterator[list[int]]:
    places, size = [], 0
    for at, page in pages.items():
        places.append(at)
        if (size := size + len(page.markup)) >= _BYTES_PER_TASK:
            yield places
            places, size = [], 0
    yield places


def serve() -> None:
    """Answer tasks until the pipe closes, as it does also if the caller is killed."""
    # A page makes many objects and few cycles.
    gc.set_threshold(200_000)
    while True:
        rules, pages = _receive(sys.stdin.buffer)
        texts: list[str | None] = [None] * len(pages)
        for at, (markup, charset, select, drop) in enumerate(pages):
            with suppress(Exception):
                texts[at] = Html(markup, charset, select=select, drop=drop).text(*rules)
        _send(sys.stdout.buffer, texts)


def _send(pipe: IO[bytes], value: object) -> None:
    data = msgpack.packb(value, unicode_errors=_TEXT)
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> Any:
    if len(size := pipe.read(8)) < 8:
        raise EOFError
    return msgpack.unpackb(pipe.read(int.from_bytes(size)), unicode_errors=_TEXT)
