"""What a table says of its rows beside their contents: their ids, and the order for `keep`."""

from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints
from neardup_db.errors import InputError
from neardup_db.jobs.keeping import Keep, Kind
from neardup_db.jobs.table.contents import Contents, values_at
from neardup_db.jobs.table.frames import Frame
from neardup_db.settings import Settings
from neardup_db.sources.fields import id_of


def ids(frame: Frame, path: str, are_needed: bool) -> Any:
    """The ids as one Arrow array. If they are not needed, only their column is looked for."""
    pa, values = arrow.pyarrow(), values_at(frame, path)
    if not are_needed:
        return None
    if isinstance(values, np.ndarray):
        values = _array_of(arrow.values_of(values))
    elif pa.types.is_dictionary(values.type) or pa.types.is_string_view(values.type):
        values = arrow.plain(values)
    if len(nulls := np.flatnonzero(values.is_null(nan_is_null=True))):
        raise InputError(
            f"Row {nulls[0]:,} of the table has no {path!r}. Fill it in, or leave id out to "
            "name rows by their numbers."
        )
    return values


def storable(ids: Any) -> Any:
    """The same ids as integers or strings, which are what an index stores."""
    types = arrow.pyarrow().types
    if types.is_integer(ids.type) or types.is_string(ids.type) or types.is_large_string(ids.type):
        return ids
    return _array_of(arrow.values_of(ids))


def _array_of(values: list[Any]) -> Any:
    pa, names = arrow.pyarrow(), list(map(id_of, values))
    if all(name is None or (type(name) is int and abs(name) < 1 << 63) for name in names):
        return pa.array(names, pa.int64())
    return pa.array([name if name is None else str(name) for name in names], pa.string())


def order(
    frame: Frame, keep: Keep, contents: Contents, settings: Settings
) -> tuple[Ints, list[str]]:
    """The rows from the best down, and any doubt about that order."""
    if keep.field is None:
        is_first = keep.rule == "first"
        return np.arange(len(frame)) if is_first else keep.order(contents.lengths(settings)), []
    values = values_at(frame, keep.field)
    if isinstance(values, np.ndarray):
        rows, kinds = keep.order_coded(arrow.values_of(values), np.arange(len(values)))
    else:
        rows, kinds = _order_of_array(arrow.plain(values), keep)
    return rows, list(filter(None, [keep.doubt(kinds)]))


def _order_of_array(values: Any, keep: Keep) -> tuple[Ints, set[Kind]]:
    pa = arrow.pyarrow()
    if pa.types.is_temporal(values.type) and values.type.bit_width <= 64:
        values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        missing = np.asarray(values.is_null(nan_is_null=True))
        kinds = {Kind.MISSING} if len(values) and missing.all() else set()
        return keep.order(values.fill_null(0).to_numpy(), missing), kinds
    try:
        coded = values.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return keep.order_coded(arrow.values_of(values), np.arange(len(values)))
    return keep.order_coded(arrow.values_of(coded.dictionary), coded.indices.to_numpy())
