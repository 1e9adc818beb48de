"""One thread that does jobs in order, and takes those that wait at the same time together."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_AT_ONCE = 256


class Gatherer(Generic[Job, Result]):
    """`do` is given a list of jobs, and gives a result or an exception for each.

    While jobs overlap, it lets the next ones gather for `pause` seconds.
    """

    def __init__(
        self, do: Callable[[list[Job]], Sequence[Result | Exception]], pause: float = 0
    ) -> None:
        self._do, self._pause = do, pause
        self._waiting: deque[tuple[Job, Future[Result]]] = deque()
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="neardup-db")

    def submit(self, job: Job) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        self.thread.submit(self._do_waiting)
        return future

    def close(self) -> None:
        """Wait until all jobs are done."""
        self.thread.shutdown()

    def _do_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_AT_ONCE))]
        if not (taken := [each for each in taken if each[1].set_running_or_notify_cancel()]):
            return
        try:
            outcomes = self._do([job for job, _ in taken])
        except Exception as error:
            outcomes = [error] * len(taken)
        for (_, future), outcome in zip(taken, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        if self._pause and len(taken) + len(self._waiting) > 1:
            time.sleep(self._pause)
