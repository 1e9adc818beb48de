"""Making many results at once."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

from neardup_db.scopes import scoped

Result = TypeVar("Result")


@scoped
def collector_paused() -> Iterator[None]:
    """The collector would go over a growing list of results again and again, for nothing."""
    collecting = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if collecting:
            gc.enable()


def build(kind: type[Result], count: int, *columns: Iterable[Any]) -> list[Result]:
    """`list(map(kind, *columns))` for a frozen dataclass with slots, at a third of the cost."""
    with collector_paused():
        results = list(map(object.__new__, repeat(kind, count)))
    for name, column in zip(vars(kind)["__slots__"], columns, strict=True):
        deque(map(getattr(kind, name).__set__, results, column), 0)
    return results
