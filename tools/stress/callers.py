"""Feeds bulk calls from generators that reuse or clear their objects, and compares with `add`.

python -m tools.stress.callers --trials 500
"""

import random
import tempfile
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import numpy as np

from neardup_db import Document, Index, InputError
from tools.stress import workload

_SIZE = 12
_FEATURES = {"unit": "feature"}
_WEIGHTS = {"unit": "feature", "weighted": True}


def _bytes(numbers: list[int]) -> bytearray:
    return bytearray(" ".join(f"{number:06}" for number in numbers).encode())


# The settings that take each kind of content, and how to make one from numbers.
_KINDS: dict[str, tuple[dict[str, Any], Callable[[list[int]], Any]]] = {
    "str": ({}, lambda numbers: _bytes(numbers).decode()),
    "bytearray": ({}, _bytes),
    "memoryview": ({"unit": "byte"}, lambda numbers: memoryview(_bytes(numbers))),
    "list": (_FEATURES, list),
    "set": (_FEATURES, set),
    "deque": (_FEATURES, deque),
    "array": (_FEATURES, lambda numbers: array("q", numbers)),
    "numpy": (_FEATURES, np.array),
    "dict": (_WEIGHTS, lambda numbers: dict.fromkeys(numbers, 2.0)),
    "Counter": (_WEIGHTS, Counter),
}
_TIMES = [
    moment.replace(tzinfo=zone)
    for moment in (datetime.min, datetime(2024, 2, 29), datetime.max)
    for zone in (UTC, timezone(timedelta(hours=-5)), timezone(timedelta(hours=5)))
]


def _refill(old: Any, new: Any) -> Any:
    """`old`, changed in place to equal `new`, or to be blank if that is None."""
    if old is None or isinstance(old, str):
        return new
    if isinstance(old, np.ndarray | memoryview):
        np.asarray(old)[:] = 0 if new is None else new
    elif isinstance(old, set | dict):
        old.clear()
        old.update(new or ())
    else:
        while old:
            old.pop()
        old.extend(new or ())
    return old


def _reusing(values: list[Any], make: Callable[[Any], Any], clears: bool) -> Iterator[Any]:
    """An object for each value: always the same one, or a new one that is then cleared."""
    last = None
    for value in values:
        last = make(value) if clears else _refill(last, make(value))
        yield last
        if clears:
            _refill(last, None)


def _trial(kind: str, folder: Path, chance: random.Random) -> None:
    (settings, make), clears = _KINDS[kind], chance.random() < 0.5
    values = [chance.sample(range(10**6), 20) for _ in range(_SIZE)]
    shape = chance.choice(("tuple", "list", "Document"))

    def documents() -> Iterator[Any]:
        pair, inner = list[Any](), list[int]()
        meta = {"inner": inner}
        for id, content in enumerate(_reusing(values, make, clears)):
            pair[:], inner[:] = (id, content), [id]
            yield {"tuple": (id, content), "list": pair}.get(shape) or Document(id, content, meta)
        inner.clear()

    with Index(folder / "one", **settings) as one, Index(folder / "many", **settings) as many:
        with one.transaction():
            for id, numbers in enumerate(values):
                one.add(id, make(numbers), {"inner": [id]} if shape == "Document" else None)
        many.add_many(documents())
        assert list(many) == list(one), "add_many stores other ids than add"
        expected = [one.query(make(numbers)) for numbers in values]
        assert [many.query(make(each)) for each in values] == expected, "add_many differs from add"
        found = one.query_many(_reusing(values, make, clears))
        assert found == expected, "query_many differs from query"
        for moment in chance.sample(_TIMES, 2):
            try:
                one.add(0, make(values[0]), meta := chance.choice(([moment], {moment: 0})))
            except InputError:
                continue
            assert one.query(make(values[0]))[0].meta == meta, "metadata does not come back"


def run(trials: int, seed: int, folder: Path | None = None) -> Counter[str]:
    chance, totals = random.Random(seed), Counter[str]()
    for number in range(trials):
        kind = list(_KINDS)[number % len(_KINDS)]
        # Half of the streams are cut, so that a part is signed while the next is made.
        parts = workload.small_parts(items=chance.choice((5, 1000)))
        with tempfile.TemporaryDirectory(dir=folder) as scratch, parts:
            try:
                _trial(kind, Path(scratch), chance)
                totals[kind] += 1
            except Exception as error:
                totals[workload.fault(kind, error)] += 1
    return totals


if __name__ == "__main__":
    workload.command(__doc__, run, trials=500)()
