"""The verdicts on a source's rows, as its writer asks for them: by rising numbers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from neardup_db.results import Id
from neardup_db.sources import Annotations

#: A row's number, `duplicate_of`, `similarity` and `cluster_size`. Lone rows need none.
Mark = Sequence[Any]

_END = 1 << 63


def keeping(left_out: Iterable[int]) -> Callable[[int], bool]:
    """A test of whether a row is kept, given the numbers of those that are not."""
    rest, following = iter(left_out), 0

    def keep(number: int) -> bool:
        nonlocal following
        while following < number:
            following = next(rest, _END)
        return following != number

    return keep


def annotating(marks: Iterable[Mark], integer_ids: bool) -> Annotations:
    rest = iter(marks)
    following: Mark = (0,)

    def of(number: int) -> tuple[Id | None, float | None, int]:
        nonlocal following
        while following[0] < number:
            following = next(rest, (_END,))
        return (
            (following[1], following[2], following[3])
            if following[0] == number
            else (None, None, 1)
        )

    return Annotations(of, integer_ids=integer_ids)


def fits_integer_column(id: Id) -> bool:
    return isinstance(id, int) and -_END <= id < _END
