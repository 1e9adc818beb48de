"""The connection to a Dask scheduler, and running tasks through it."""

import asyncio
import errno
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from neardup_db.errors import DiskFullError, NearDupError, SettingsError, StorageError
from neardup_db.extras import require

Result = TypeVar("Result")

_CLIENT_LOG = logging.getLogger("distributed.client")
_LOST = "The Dask scheduler was lost, or cancelled the job."


class MissingFileError(StorageError):
    """A file that one machine wrote is not there for another."""


class Cluster:
    """A connected Dask client, with the few ways in which jobs use it."""

    def __init__(self, dask: Any, client: Any) -> None:
        self._dask, self.client = dask, client

    def threads(self) -> int:
        """How many tasks can run at once. Workers may come and go."""
        try:
            return max(1, sum(self.client.nthreads().values()))
        except OSError as error:
            raise NearDupError(_LOST) from error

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
        return list(self.each(task, inputs, on_result))

    def each(
        self,
        task: Callable[..., Result],
        inputs: Iterable[Any],
        on_result: Callable[[Result], object] | None = None,
        shared: Any = None,
    ) -> Iterator[Result]:
        """`task` of each input, in order. Inputs are drawn only as the workers need them.

        The value of the future `shared` is a second argument, which goes to each worker once.
        """
        more = () if shared is None else (shared,)
        numbered, finished = enumerate(inputs), self.completions()
        places: dict[Any, int] = {}
        early: dict[int, Result] = {}
        window, given = 4 * self.threads(), 0
        try:
            while True:
                for place, item in islice(numbered, max(0, window - len(places))):
                    places[future := self.submit(task, item, *more)] = place
                    finished.add(future)
                if not places:
                    return
                future = next(finished)
                early[places.pop(future)] = result = future.result()
                if on_result is not None:
                    on_result(result)
                if (given + len(early)) % window == 0:
                    window = 4 * self.threads()
                while given in early:
                    yield early.pop(given)
                    given += 1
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
            raise NearDupError(_LOST) from error


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except NearDupError:
        raise
    except FileNotFoundError as error:
        raise MissingFileError(
            f"A file or folder is missing ({error}). The job's output and work folders must be "
            "URLs, or be shared by this machine and every worker."
        ) from error
    except OSError as error:
        if type(error).__module__.startswith("distributed."):
            raise NearDupError(_LOST) from error
        kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
        raise kind(f"The job cannot read or write its files: {error}") from error


def worker_folder() -> str:
    """On a worker: a local folder for scratch files, which Dask clears even after a kill."""
    return str(require("distributed", "dask", "A task").get_worker().local_directory)


def _is_news(record: logging.LogRecord) -> bool:
    """Closing a Client that is trying to reconnect logs a traceback, which explains nothing."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
