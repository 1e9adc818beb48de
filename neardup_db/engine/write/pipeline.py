"""Bulk calls: cutting a stream into pieces, and signing one while the last is being used."""

import _thread
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, Generic, TypeVar

from neardup_db.columns import Columns
from neardup_db.errors import InputError, NearDupError
from neardup_db.results import Document
from neardup_db.settings import Settings
from neardup_db.signing.html import Html

MAX_ITEMS = 65536
MAX_SIZE = 32 << 20
_FIRST_SIZE = 4 << 20
# A slow stream is committed this often, rather than when a piece fills.
MAX_SECONDS = 2.0
_SIZE_OF_A_FEATURE = 16
_UNKNOWN_SIZE = 4096
_STRIDE = 64
_SECOND = itemgetter(1)

Signed = TypeVar("Signed")
Piece = TypeVar("Piece", list[Any], Columns)


def signed_ahead(
    pieces: Iterable[tuple[Piece, bool]], sign: Callable[[Piece], Signed]
) -> Iterator[tuple[Signed, bool]]:
    """Each of `cut`'s pieces, signed, with whether more follow at once.

    A full piece is signed on a thread, while the last is used and the next is read. If an item is
    bad or the stream fails, all before it is given first.
    """
    pending: _Signing[Signed] | None = None
    try:
        for items, full in pieces:
            previous, pending = pending, None
            if previous is not None:
                previous.wait()
            current = _Signing(sign, items, background=full or previous is not None)
            if previous is not None:
                yield from previous.results(more_follows=True)
            if full:
                pending = current
            else:
                yield from current.results(more_follows=False)
    except Exception:
        if pending is not None:
            yield from pending.results(more_follows=False)
        raise
    if pending is not None:
        yield from pending.results(more_follows=False)


def note_committed(error: Exception, count: int) -> None:
    if isinstance(error, NearDupError):
        error.committed = count
    error.add_note(f"The first {count:,} items of the input were dealt with; the rest were not.")


class _Signing(Generic[Signed]):
    """The signing of one piece, or of as much of it as comes before a bad item."""

    def __init__(self, sign: Callable[[Piece], Signed], items: Piece, *, background: bool) -> None:
        self._signed: list[Signed] = []
        self._error: BaseException | None = None
        self._running = _thread.allocate_lock()
        self._running.acquire()
        if background:
            # `Thread.start` can turn an interrupt into another error, and leave the thread stuck.
            with suppress(RuntimeError):
                _thread.start_new_thread(self._run, (sign, items))
                return
        self._run(sign, items)

    def wait(self) -> None:
        with self._running:
            pass

    def results(self, *, more_follows: bool) -> Iterator[tuple[Signed, bool]]:
        self.wait()
        if self._signed:
            yield self._signed.pop(), more_follows and self._error is None
        if self._error is not None:
            raise self._error

    def _run(self, sign: Callable[[Piece], Signed], items: Piece) -> None:
        try:
            while items and not self._signed:
                try:
                    self._signed.append(sign(items))
                except BaseException as error:
                    self._error = error
                    items = items[: (error.position or 0) if isinstance(error, InputError) else 0]
        finally:
            self._running.release()


def _content_of(item: Any) -> Any:
    return item[1] if type(item) is tuple or not isinstance(item, Document) else item.content


def piece_size(settings: Settings) -> int:
    """How many bytes of content a full piece has."""
    # What these settings keep of a document can be several times its size.
    return MAX_SIZE // (8 if settings.exact or settings.containment else 1)


def cut(
    items: Iterable[Any],
    settings: Settings,
    content_of: Callable[[Any], Any] = _content_of,
    size: int | None = None,
    rows_in: Callable[[Any], int] | None = None,
) -> Iterator[tuple[list[Any], bool]]:
    """A stream in pieces, each with whether it is full. What precedes a failure is given first.

    With `size`, a piece has about so many bytes, and is the same however slowly the items come.
    `rows_in` counts the documents of an item, where that may be a block of them.
    """
    largest = size or piece_size(settings)
    scale = _SIZE_OF_A_FEATURE if settings.unit == "feature" else 1
    room = (size or min(_FIRST_SIZE, largest)) // scale
    piece: list[Any] = []
    rows = 0
    clock, seconds = time.monotonic, math.inf if size else MAX_SECONDS
    deadline = clock() + seconds
    try:
        for stride in _strides(items):
            piece += stride
            room -= _size(stride, content_of)
            rows += sum(map(rows_in, stride)) if rows_in else len(stride)
            if (full := room <= 0 or rows >= MAX_ITEMS) or clock() > deadline:
                yield piece, full
                piece, rows, room, deadline = [], 0, largest // scale, clock() + seconds
    except Exception:
        if piece:
            yield piece, False
        raise
    if piece:
        yield piece, False


def _strides(items: Iterable[Any]) -> Iterator[Sequence[Any]]:
    """A stream's items come singly, since the next may be slow to come, or huge."""
    if type(items) in (list, tuple) and isinstance(items, Sequence):
        return (items[start : start + _STRIDE] for start in range(0, len(items), _STRIDE))
    return zip(items, strict=True)


def _size(items: Sequence[Any], content_of: Callable[[Any], Any]) -> int:
    if len(items) > 1:
        if content_of is _content_of:
            # Most are pairs, which this measures with no Python step for each.
            with suppress(TypeError, LookupError):
                return sum(map(len, map(_SECOND, items)))
        with suppress(TypeError, LookupError):
            return sum(map(len, map(content_of, items)))
        return sum(_size((item,), content_of) for item in items)
    try:
        content = content_of(items[0])
        return len(content.markup if type(content) is Html else content)
    except (TypeError, LookupError):
        return _UNKNOWN_SIZE
