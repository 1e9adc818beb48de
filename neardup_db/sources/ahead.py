"""Reading ahead on a thread, for work that mostly runs without the GIL."""

from collections.abc import Callable, Generator, Iterator
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

# Enough for the next piece to be ready when the last one is stored.
_BYTES_AHEAD = 32 << 20
# A short file is not worth a thread.
_FIRST_ITEMS = 3

Item = TypeVar("Item")


def read_ahead(
    items: Iterator[Item], size_of: Callable[[Item], int]
) -> Generator[Item, None, None]:
    """The same items, none of them None, and any error in its place. Closing it ends the thread."""
    count = 0
    for count, first in enumerate(islice(items, _FIRST_ITEMS), 1):  # noqa: B007
        yield first
    if count < _FIRST_ITEMS:
        return
    from concurrent.futures import ThreadPoolExecutor

    ready: SimpleQueue[Item | BaseException | None] = SimpleQueue()
    read, limit = 0, _BYTES_AHEAD

    # It returns rather than waits, so a reader that is abandoned cannot keep Python from exiting.
    def fill() -> None:
        nonlocal read
        try:
            while read < limit:
                item = next(items)
                read += size_of(item)
                ready.put(item)
        except BaseException as error:
            ready.put(None if isinstance(error, StopIteration) else error)

    thread = ThreadPoolExecutor(1)
    try:
        try:
            thread.submit(fill)
        except RuntimeError:
            # The process may start no more threads.
            yield from items
            return
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            limit += size_of(item)
            thread.submit(fill)
            yield item
    finally:
        limit = 0
        thread.shutdown(cancel_futures=True)
