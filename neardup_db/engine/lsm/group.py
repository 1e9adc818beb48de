"""Group commit: the writes that wait at the same time share a transaction, and so a sync.

A waiting thread leaves its write as an errand in the line for the lock. The thread that gets the
lock does the errands right behind it too, in order. Each waiting thread then learns for itself
whether that commit was made, so nothing that befalls the other thread can mislead it. If it was
not made, each does its write alone.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Generic, Self, TypeVar

from neardup_db.engine.lsm.writer import Writer

Result = TypeVar("Result")
Work = Callable[[Writer], Any]


class Joinable(Generic[Result]):
    """A write with a result for each of its rows, which costs less with others of its `kind`."""

    kind: Hashable
    rows: int

    @classmethod
    def together(cls, writer: Writer, works: Sequence[Self]) -> list[Result]:
        """The results of all their rows, as they would be one after another."""
        raise NotImplementedError

    def __call__(self, writer: Writer) -> list[Result]:
        return self.together(writer, [self])


@dataclass(slots=True)
class Errand:
    """A write that another thread may do. Its `result` counts once `receipt` is not empty."""

    work: Work
    #: The path and the header of the index that it is for.
    address: tuple[str, bytes]
    result: Any = None
    receipt: Sequence[None] = ()

    def goes_with(self, other: "Errand") -> bool:
        return self.address == other.address


def do_in_turn(writer: Writer, works: Sequence[Work]) -> list[Any]:
    if len(works) == 1:
        return [works[0](writer)]
    results: list[Any] = []
    for kind, run in groupby(works, lambda work: work.kind if isinstance(work, Joinable) else None):
        alike: list[Any] = list(run)
        if kind is None:
            results += [work(writer) for work in alike]
        else:
            by_row = iter(alike[0].together(writer, alike))
            results += [list(islice(by_row, work.rows)) for work in alike]
    return results
