"""Makes writes of several threads wait together, in a set order, so that they share a commit."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from neardup_db import Index


class Group:
    """Holds the write lock until all `calls` wait for it, each on a thread.

    With `place`, a write of the caller's own is awaited too, before the call with that place.
    """

    def __init__(
        self, index: Index, calls: Sequence[Callable[[], Any]], place: int | None = None
    ) -> None:
        self._index, self._line = index, index._database.folder.write_lock.line()
        self._pool = ThreadPoolExecutor(len(calls) + 1)
        self._caller, self._caller_is_done = threading.get_ident(), False
        self.futures: list[Future[Any]] = []
        ready = threading.Event()
        self._gate = self._pool.submit(self._gather, calls, place, ready)
        ready.wait()

    def finish(self) -> list[Any]:
        """What each call returned or raised."""
        self._caller_is_done = True
        self._gate.result()
        self._pool.shutdown()
        return [future.exception() or future.result() for future in self.futures]

    def _gather(
        self, calls: Sequence[Callable[[], Any]], place: int | None, ready: threading.Event
    ) -> None:
        with self._index.transaction():
            for at, call in enumerate(calls):
                if at == place:
                    ready.set()
                    while not (self._caller_is_done or self._caller in self._waiting()):
                        time.sleep(0.0002)
                before = self._waiting() | {self._caller}
                self.futures.append(future := self._pool.submit(call))
                while not (future.done() or self._waiting() - before):
                    time.sleep(0.0002)
        ready.set()

    def _waiting(self) -> set[int]:
        return {hold._thread for hold in self._line[:]}
