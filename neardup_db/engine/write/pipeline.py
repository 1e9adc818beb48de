"""Bulk calls: cutting a stream into batches, and signing one while the last is being used."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, Generic, TypeVar

from neardup_db.errors import InputError, NearDupError
from neardup_db.results import Document
from neardup_db.settings import Settings
from neardup_db.signing.html.rules1 import Html

MAX_ITEMS = 65536
_MAX_SIZE = 32 << 20
_FIRST_SIZE = 4 << 20
# A slow stream is committed this often, rather than when a batch fills.
_MAX_SECONDS = 2.0
_SIZE_OF_A_FEATURE = 16
_UNKNOWN_SIZE = 4096
_STRIDE = 64

Signed = TypeVar("Signed")


def run_pipeline(
    items: Iterable[Any],
    settings: Settings,
    sign: Callable[[Sequence[Any]], Signed],
    use: Callable[[Signed, bool], None],
    content_of: Callable[[Any], Any] | None = None,
    *,
    join: Callable[[list[Signed]], Signed] = itemgetter(0),
    fewest: Callable[[], int] = lambda: 0,
) -> None:
    """Call `use(sign(batch), more_follows)` for each batch, in order and in this thread.

    Signed batches wait, briefly, to be joined into one of `fewest()` items. If an item is bad or
    the stream fails, all before it is used first, and the error says so.
    """
    done, ready, deadline = 0, 0, time.monotonic() + _MAX_SECONDS
    waiting: list[Signed] = []

    def finish(signing: _Signing[Signed] | None, more_follows: bool) -> None:
        nonlocal done, ready, deadline
        if signing is None:
            return
        signed, count, error = signing.result()
        if signed is not None:
            waiting.append(signed)
            ready += count
        due = error is not None or not more_follows or time.monotonic() > deadline
        if waiting and (due or ready - done >= fewest()):
            signed = join(waiting)
            waiting.clear()
            use(signed, more_follows)
            done, deadline = ready, time.monotonic() + _MAX_SECONDS
        if error is not None:
            raise error

    try:
        pending: _Signing[Signed] | None = None
        for batch, full, failure in _cut(items, settings, content_of or _content_of):
            previous = pending
            if previous is not None:
                previous.wait()
            pending = _Signing(sign, batch, background=full or bool(previous)) if batch else None
            finish(previous, pending is not None)
            if not full:
                previous, pending = pending, None
                finish(previous, False)
            if failure is not None:
                raise failure
    except Exception as error:
        if isinstance(error, NearDupError):
            error.committed = done
        error.add_note(f"The first {done:,} items of the input were dealt with; the rest were not.")
        raise


class _Signing(Generic[Signed]):
    def __init__(
        self, sign: Callable[[Sequence[Any]], Signed], items: list[Any], *, background: bool
    ) -> None:
        self._outcome: tuple[Signed | None, int, BaseException | None] = None, 0, None
        self._thread = None
        if background:
            self._thread = threading.Thread(target=self._run, args=(sign, items), daemon=True)
            try:
                return self._thread.start()
            except RuntimeError:
                self._thread = None
        self._run(sign, items)

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def result(self) -> tuple[Signed | None, int, BaseException | None]:
        self.wait()
        return self._outcome

    def _run(self, sign: Callable[[Sequence[Any]], Signed], items: list[Any]) -> None:
        error: BaseException | None = None
        while items:
            try:
                self._outcome = sign(items), len(items), error
                return
            except Exception as raised:
                error = raised
                items = items[: raised.position or 0] if isinstance(raised, InputError) else []
        self._outcome = None, 0, error


def _content_of(item: Any) -> Any:
    return item[1] if type(item) is tuple or not isinstance(item, Document) else item.content


def _cut(
    items: Iterable[Any], settings: Settings, content_of: Callable[[Any], Any]
) -> Iterator[tuple[list[Any], bool, Exception | None]]:
    """Batches, each with whether it is full, and with the error that ended the stream."""
    # What these settings keep of a document can be several times its size.
    largest = _MAX_SIZE // (8 if settings.exact or settings.containment else 1)
    scale = _SIZE_OF_A_FEATURE if settings.unit == "feature" else 1
    room = min(_FIRST_SIZE, largest) // scale
    batch: list[Any] = []
    clock = time.monotonic
    deadline = clock() + _MAX_SECONDS
    try:
        for stride in _strides(items):
            batch += stride
            room -= _size(stride, content_of)
            if (full := room <= 0 or len(batch) >= MAX_ITEMS) or clock() > deadline:
                yield batch, full, None
                batch, room, deadline = [], largest // scale, clock() + _MAX_SECONDS
    except Exception as error:
        yield batch, False, error
    else:
        yield batch, False, None


def _strides(items: Iterable[Any]) -> Iterator[Sequence[Any]]:
    """A stream's items come singly, since the next may be slow to come, or huge."""
    if type(items) in (list, tuple) and isinstance(items, Sequence):
        return (items[start : start + _STRIDE] for start in range(0, len(items), _STRIDE))
    return zip(items, strict=True)


def _size(items: Sequence[Any], content_of: Callable[[Any], Any]) -> int:
    if len(items) > 1:
        with suppress(TypeError, LookupError):
            return sum(map(len, map(content_of, items)))
        return sum(_size((item,), content_of) for item in items)
    try:
        content = content_of(items[0])
        return len(content.markup if type(content) is Html else content)
    except (TypeError, LookupError):
        return _UNKNOWN_SIZE
