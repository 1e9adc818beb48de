"""The threads on which an `AsyncIndex` does its work: one that writes, and a few that read."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any, TypeVar

from neardup_db.engine.lsm.group import Joinable, do_in_turn
from neardup_db.errors import InputError
from neardup_db.index import Index

_READERS = 4
_CALLS_PER_COMMIT = 256

Result = TypeVar("Result")
#: Makes one write of the items of some calls. Calls with equal ones are prepared at once.
Prepare = Callable[[Index, list[Any]], Joinable[Any]]


@dataclass(slots=True)
class _Call:
    """A write in the queue. With no `prepare`, its item is a function that needs a turn alone."""

    future: asyncio.Future[Any]
    prepare: Prepare | None
    item: Any
    result: Any = None
    error: BaseException | None = None


class Workers:
    """The threads of one process. They start when needed, and finish their work before it exits.

    They are not the loop's default pool, where a wait for the disk could hold up DNS look-ups.
    """

    def __init__(self, open_index: Callable[[], Index]) -> None:
        self.pid = os.getpid()
        self._open, self._opening = open_index, threading.Lock()
        self.index: Index | None = None
        self._writer = ThreadPoolExecutor(1, "neardup-db writer")
        self._readers = ThreadPoolExecutor(_READERS, "neardup-db reader")
        self._queue: deque[_Call] = deque()
        self._is_called = False

    def read(self, work: Callable[[Index], Result]) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._readers, lambda: work(self._opened()))

    def write(self, prepare: Prepare | None, item: Any) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Call(future, prepare, item))
        if not self._is_called:
            self._is_called = True
            self._writer.submit(self._work_off_queue)
        return future

    def close(self) -> asyncio.Future[None]:
        """After all calls so far, and even if the result is cancelled."""

        def finish() -> None:
            self._readers.shutdown()
            if self.index is not None:
                self.index.close()

        closed = self._writer.submit(finish)
        self._writer.shutdown(wait=False)
        return asyncio.shield(asyncio.wrap_future(closed))

    def _opened(self) -> Index:
        with self._opening:
            if self.index is None:
                self.index = self._open()
            return self.index

    def _work_off_queue(self) -> None:
        self._is_called = False
        while self._queue:
            if calls := self._next_calls():
                self._do(calls)
                for loop, own in groupby(calls, lambda call: call.future.get_loop()):
                    # The loop may have been closed.
                    with suppress(RuntimeError):
                        loop.call_soon_threadsafe(_answer, list(own))

    def _next_calls(self) -> list[_Call]:
        """The next call, or as many as can share a commit."""
        queue, calls = self._queue, [self._queue.popleft()]
        while calls[0].prepare and queue and queue[0].prepare and len(calls) < _CALLS_PER_COMMIT:
            calls.append(queue.popleft())
        return [call for call in calls if not call.future.cancelled()]

    def _do(self, calls: list[_Call]) -> None:
        try:
            index = self._opened()
            if calls[0].prepare is None:
                calls[0].result = calls[0].item(index)
            else:
                runs = (list(run) for _, run in groupby(calls, lambda call: call.prepare))
                works = [work for run in runs for work in _prepared(index, run)]
                _commit(index, works, [call for call in calls if call.error is None])
        except BaseException as error:
            for call in calls:
                call.error = call.error or error


def _prepared(index: Index, run: list[_Call]) -> Iterator[Joinable[Any]]:
    """The writes of these calls. One whose input is bad gets its error instead."""
    assert run[0].prepare is not None
    try:
        yield run[0].prepare(index, [call.item for call in run])
    except Exception as error:
        if len(run) == 1:
            run[0].error = error
            return
    else:
        return
    for call in run:
        yield from _prepared(index, [call])


def _commit(index: Index, works: Sequence[Joinable[Any]], calls: list[_Call]) -> None:
    if not calls:
        return
    try:
        results = index._database.write(partial(do_in_turn, works=works), shared=True)
    except InputError as error:
        if len(calls) == 1:
            calls[0].error = error
            return
    else:
        for call, result in zip(calls, chain.from_iterable(results), strict=True):
            call.result = result
        return
    # Some input shows as bad only beside what is stored.
    for call in calls:
        _commit(index, list(_prepared(index, [call])), [call])


def _answer(calls: list[_Call]) -> None:
    for call in calls:
        if call.future.cancelled():
            continue
        if isinstance(call.error, StopIteration):
            call.future.set_exception(RuntimeError("The call raised StopIteration."))
        elif call.error is not None:
            call.future.set_exception(call.error)
        else:
            call.future.set_result(call.result)
