"""The connection to a Dask scheduler, and running tasks through it."""

import asyncio
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from neardup_db.errors import NearDupError, SettingsError
from neardup_db.extras import require

Result = TypeVar("Result")

_CLIENT_LOG = logging.getLogger("distributed.client")


class Cluster:
    """A connected Dask client, with the few ways in which jobs use it."""

    def __init__(self, dask: Any, client: Any) -> None:
        self._dask, self.client = dask, client

    def threads(self) -> int:
        """How many tasks can run at once. Workers may come and go."""
        return max(1, sum(self.client.nthreads().values()))

    def submit(self, task: Callable[..., Any], *arguments: Any, **placement: Any) -> Any:
        return self.client.submit(task, *arguments, pure=False, **placement)

    def completions(self) -> Any:
        """An iterator of the futures that are added to it, as they finish."""
        return self._dask.as_completed(loop=self.client.loop)

    def run(
        self,
        task: Callable[[Any], Result],
        inputs: Iterable[Any],
        on_result: Callable[[Result], object] | None = None,
    ) -> list[Result]:
        """`task` of each input, in order. Inputs are drawn only as the workers need them."""
        numbered, finished = enumerate(inputs), self.completions()
        places: dict[Any, int] = {}
        results: dict[int, Result] = {}
        window = 4 * self.threads()
        try:
            while True:
                for place, item in islice(numbered, max(0, window - len(places))):
                    places[future := self.submit(task, item)] = place
                    finished.add(future)
                if not places:
                    return [results[place] for place in range(len(results))]
                future = next(finished)
                results[places.pop(future)] = result = future.result()
                if on_result is not None:
                    on_result(result)
                if len(results) % window == 0:
                    window = 4 * self.threads()
        finally:
            for future in places:
                future.release()


@contextmanager
def connect(scheduler: Any) -> Iterator[Cluster]:
    """`scheduler` is an address, or a Client, which is left open."""
    dask = require("distributed", "dask", "Work on a Dask cluster")
    with ExitStack() as stack:
        if isinstance(scheduler, dask.Client):
            client = scheduler
            if client.asynchronous or client.status != "running":
                raise SettingsError("The Dask Client must be open, and not asynchronous.")
        elif isinstance(scheduler, str) and scheduler.strip():
            try:
                # A Client that is given a malformed address takes a minute to give up.
                dask.comm.get_address_host_port(scheduler)
                _CLIENT_LOG.addFilter(_is_news)
                stack.callback(_CLIENT_LOG.removeFilter, _is_news)
                client = stack.enter_context(dask.Client(scheduler, set_as_default=False))
            except (ValueError, NotImplementedError) as error:
                raise SettingsError(
                    f"{scheduler!r} is not a scheduler's address: {error}"
                ) from None
            except OSError as error:
                raise NearDupError(f"Cannot reach a Dask scheduler at {scheduler}.") from error
        else:
            raise SettingsError(
                "scheduler must be a dask.distributed Client, or an address such as "
                f"'tcp://127.0.0.1:8786', not {scheduler!r}."
            )
        try:
            if not client.nthreads():
                warnings.warn("The Dask scheduler has no workers yet. Waiting.", stacklevel=1)
            yield Cluster(dask, client)
        except dask.KilledWorker as error:
            raise NearDupError(
                f"One task killed each worker that tried it. Are they short of memory? ({error})"
            ) from error
        except (CancelledError, dask.comm.CommClosedError, dask.client.ClosedClientError) as error:
            raise NearDupError("The Dask scheduler was lost, or cancelled the job.") from error


def _is_news(record: logging.LogRecord) -> bool:
    """Closing a Client that is trying to reconnect logs a traceback, which explains nothing."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
