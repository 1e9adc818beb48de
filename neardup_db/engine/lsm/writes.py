"""A write under way, and the user's transaction, which keeps one open over many calls."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, Protocol, TypeVar

from neardup_db.engine.lsm.writer import Writer
from neardup_db.errors import LimitError, UsageError
from neardup_db.scopes import Scope
from neardup_db.store import faults
from neardup_db.store.generation import Generation
from neardup_db.store.locks import Hold

_UNDONE = "A write in this transaction failed, so all of it is undone."

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(slots=True)
class Write:
    """A writer with its hold on the write lock. It is undone with that, unless committed first."""

    hold: Hold
    generation: Generation
    writer: Writer
    # The inner blocks and calls that began and did not end well. Any one undoes the whole.
    unfinished: int = 0
    # A call was stopped halfway, so the writer is not fit even to be read.
    torn: bool = False

    def whole_writer(self) -> Writer:
        if self.torn:
            raise UsageError(_UNDONE)
        return self.writer

    def join(self, work: Callable[[Writer], Result], most_bytes: int) -> Result:
        """Do `work` as a part of the user's transaction."""
        writer = self.whole_writer()
        self.unfinished += 1
        try:
            result = work(writer)
        except BaseException:
            self.torn = True
            raise
        if writer.transaction.bytes_written > most_bytes:
            raise LimitError(f"A transaction may write at most {most_bytes >> 20} MiB.")
        self.unfinished -= 1
        return result

    def commit(self) -> None:
        if self.unfinished:
            raise UsageError(_UNDONE)
        if not self.hold.is_held:
            raise UsageError("This transaction was begun before a fork.")
        if not self.generation.is_current(to_write=True):
            raise faults.moved(self.hold.lock.index)
        self.hold.lock.require_in_place()
        self.writer.commit()


class ThreadState(threading.local):
    """The transaction that the user has open in this thread."""

    write: Write | None = None

    def open_write(self) -> Write | None:
        """The lock decides, so a write that an interrupt left here is never taken for open."""
        if (write := self.write) is not None and not write.hold.is_held:
            write = self.write = None
        return write


class Writable(Protocol):
    """What a transaction needs of its database."""

    thread: ThreadState

    def lock(self) -> Hold: ...
    def begin(self, hold: Hold) -> Write: ...
    def pay_for_merges(self, writer: Writer) -> None: ...


class UserTransaction(Scope[None]):
    """The block of `Index.transaction`. One inside another is a part of the outer."""

    _hold: Hold | None = None
    _write: Write | None = None

    def __init__(self, database: Writable) -> None:
        self._writable = database

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        """As a decorator, it makes each call a transaction."""

        @wraps(function)
        def whole(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
            with UserTransaction(self._writable):
                return function(*arguments, **options)

        return whole

    def begin(self) -> None:
        database = self._writable
        if (outer := database.thread.open_write()) is not None:
            outer.unfinished += 1
            self._write = outer
            return
        self._hold = hold = database.lock()
        hold.end_with(self.owner)
        self._write = database.thread.write = database.begin(hold.__enter__())

    def finish(self, error: BaseException | None) -> None:
        if error is not None or (write := self._write) is None:
            return
        if self._hold is None:
            write.unfinished -= 1
            return
        write.commit()
        self.release()
        self._writable.pay_for_merges(write.writer)

    def release(self) -> None:
        if self._hold is not None:
            self._hold.end()
            self._writable.thread.open_write()
        self._hold = self._write = None
