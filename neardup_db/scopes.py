"""Context managers that clean up even if an interrupt stops `__enter__` or `__exit__` itself.

A signal handler can raise at the start of any Python function, before its first `try`. Finalizers
are no help then: the exception's traceback keeps the manager alive for as long as it is handled.
But a `with` statement alone holds the `__exit__` that it looked up, and drops it however it ends.
So a scope hands out a new one each time, and cleans up when that dies.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")


class _Exit:
    """The `__exit__` of a scope. A `with` statement looks it up just before it enters."""

    def __get__(self, scope: Scope[Any] | None, kind: type[Scope[Any]]) -> Callable[..., None]:
        if scope is None:
            return kind._exit
        method = scope._bind(kind._exit, scope)
        if not scope._entered:
            scope.end_with(method)
        return method


class Scope(Generic[Value]):
    """A context manager for one use, whose `release` is repeated if it is cut short."""

    _entered = False
    _owner: weakref.ref[Any] | None = None
    # A scope may end as Python shuts down, when the modules' names are gone.
    _bind, _is_finalizing = staticmethod(partial), staticmethod(sys.is_finalizing)

    def begin(self) -> Value:
        raise NotImplementedError

    def finish(self, error: BaseException | None) -> None:
        """Act on how the block ended. An interrupt can skip this."""

    def release(self) -> None:
        """Give back what `begin` took. Either may have been stopped at any point before."""
        raise NotImplementedError

    def end(self, owner: object = None) -> None:
        if self._entered and not self._is_finalizing():
            self.release()
        self._owner = None

    def end_with(self, owner: object) -> None:
        """End when `owner` is dropped, at the latest."""
        self._owner = weakref.ref(owner, self.end)

    @property
    def owner(self) -> object:
        """What keeps this scope open: its `with` statement, or itself if entered by a call."""
        return self if self._owner is None else self._owner()

    def __enter__(self) -> Value:
        try:
            self._entered = True
            return self.begin()
        except BaseException:
            self.end()
            raise

    def _exit(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if not self._is_finalizing():
                self.finish(error)
        finally:
            self.end()

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        __exit__ = _Exit()


class Closing(Scope[Value]):
    """Opens something on entry, and calls its `close`, which must bear being repeated."""

    _opened: Any = None

    def __init__(self, open: Callable[..., Value], *arguments: Any, **options: Any) -> None:
        self._open = partial(open, *arguments, **options)

    def begin(self) -> Value:
        self._opened = opened = self._open()
        return opened

    def release(self) -> None:
        if self._opened is not None:
            self._opened.close()
            self._opened = None


class _Generated(Scope[Value]):
    def __init__(self, generator: Generator[Value]) -> None:
        self._generator, self._manager = generator, contextmanager(lambda: generator)()

    def begin(self) -> Value:
        return self._manager.__enter__()

    def finish(self, error: BaseException | None) -> None:
        if error is None:
            self._manager.__exit__(None, None, None)
        else:
            self._manager.__exit__(type(error), error, error.__traceback__)

    def release(self) -> None:
        self._generator.close()


def scoped(function: Callable[Arguments, Iterator[Value]]) -> Callable[Arguments, Scope[Value]]:
    """Like `contextmanager`, but the generator is never left suspended, to clean up too late."""

    @wraps(function)
    def scope(*arguments: Arguments.args, **options: Arguments.kwargs) -> Scope[Value]:
        return _Generated(cast("Generator[Value]", function(*arguments, **options)))

    return scope
