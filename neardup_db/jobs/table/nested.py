"""Paths into Arrow's structs and lists, followed for a whole column at once.

They give what `sources.paths` gives row by row. Whatever is not plain text is left to that.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints, offsets_of
from neardup_db.sources.paths import POSITION, SELECTOR, first_step, match_name, unquoted

#: Values in a plain array, and the row that each belongs to.
Found = tuple[Any, Ints]


def enter(path: str, names: tuple[str, ...]) -> tuple[int, str] | None:
    """Which of these names a path starts with, and the rest of the path."""
    for name, rest in (path, ""), first_step(path):
        if (at := match_name(name, names)) is not None:
            return at, rest
    return None


def field(array: Any, path: str) -> tuple[Any, str] | None:
    """The field of an array of structs that a path starts with, and the rest of the path."""
    if not arrow.pyarrow().types.is_struct(array.type):
        return None
    found = enter(path, tuple(each.name for each in array.type))
    return found and (arrow.plain(array.flatten()[found[0]]), found[1])


def texts(paths: Sequence[tuple[Any, str]]) -> Any:
    """For each row, the strings at these paths into these arrays, on a line each. Or else None."""
    pa, count, parts = arrow.pyarrow(), len(paths[0][0]), []
    for column, path in paths:
        if isinstance(column, np.ndarray):
            return None
        if (found := _strings(arrow.plain(column), np.arange(count), path)) is None:
            return None
        parts.append(found)
    strings = pa.concat_arrays([values for values, _ in parts])
    owners = np.concatenate([rows for _, rows in parts])
    filled = pa.compute.binary_length(strings).fill_null(0).to_numpy().nonzero()[0]
    strings = arrow.take(strings, filled[owners[filled].argsort(kind="stable")])
    offsets = offsets_of(np.bincount(owners[filled], minlength=count))
    lines = pa.LargeListArray.from_arrays(offsets, strings)
    return pa.compute.binary_join(lines, pa.scalar("\n", strings.type))


def _strings(array: Any, rows: Ints, path: str) -> Found | None:
    if arrow.is_list(array):
        items, lengths = arrow.items_of(array)
        wanted, rest = _chosen(items, lengths, path)
        if wanted is None:
            return None
        return _strings(arrow.take(items, wanted), rows.repeat(lengths)[wanted], rest)
    if not path:
        return (array, rows) if arrow.pyarrow().types.is_large_string(array.type) else None
    inner = field(array, path)
    return inner and _strings(inner[0], rows, inner[1])


def _chosen(items: Any, lengths: Ints, path: str) -> tuple[Ints | None, str]:
    """The items of some lists that a path leads through, and its rest."""
    if step := POSITION.match(path):
        at, offsets = int(step[1] or step[2]), offsets_of(lengths)
        places = (offsets[1:] if at < 0 else offsets[:-1]) + at
        return places[(at < lengths) & (-lengths <= at)], path[step.end() :]
    if not (step := SELECTOR.match(path)):
        return np.arange(len(items)), path
    pa, keys = arrow.pyarrow(), field(items, step[1].strip())
    if keys is None or keys[1] or not pa.types.is_large_string(keys[0].type):
        return None, path
    equal = pa.compute.equal(keys[0].fill_null("null"), unquoted(step[3]))
    wanted = (np.asarray(equal) == (step[2] == "=")).nonzero()[0]
    # What follows a selector applies to the list of what it chose.
    owners = np.arange(len(lengths)).repeat(lengths)[wanted]
    counts = np.bincount(owners, minlength=len(lengths))
    further, rest = _chosen(arrow.take(items, wanted), counts, path[step.end() :])
    return None if further is None else wanted[further], rest
