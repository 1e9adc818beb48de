"""The rows that are shuffled: Arrow tables, to and from the package's arrays."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ragged
from neardup_db.extras import require
from neardup_db.signing import Signatures

Frame: TypeAlias = Any
Keys = NDArray[np.uint64]


@cache
def arrow() -> Any:
    return require("pyarrow", "dask", "A shuffle")


def table_of(**columns: NDArray[Any] | Ragged | None) -> Frame:
    """A matrix of bytes or a Ragged becomes a binary column, and None no column."""
    return arrow().table({name: _array(each) for name, each in columns.items() if each is not None})


def with_key(table: Frame, keys: Keys) -> Frame:
    """The first column, "key", says where a shuffle sends each row."""
    return table.set_column(0, "key", _array(keys))


def numbers(table: Frame, name: str) -> NDArray[Any]:
    values: NDArray[Any] = table[name].to_numpy()
    return values


def ragged(table: Frame, name: str) -> Ragged:
    array = _whole(table[name])
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return Ragged(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0])


def matrix(table: Frame, name: str) -> NDArray[np.uint8]:
    array = _whole(table[name])
    width, data = array.type.byte_width, array.buffers()[1] or b""
    return np.frombuffer(data, np.uint8, width * len(array), width * array.offset).reshape(
        -1, width
    )


def joined(left: Frame, right: Frame) -> Frame:
    """The columns of both, side by side."""
    return arrow().table([*left.columns, *right.columns], [*left.column_names, *right.column_names])


def signatures_in(table: Frame) -> Signatures:
    features = ragged(table, "features") if "features" in table.column_names else None
    return Signatures(matrix(table, "record"), features)


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _array(values: NDArray[Any] | Ragged) -> Any:
    pa = arrow()
    if isinstance(values, Ragged):
        kind, buffers = pa.large_binary(), [values.offsets, values.data]
    elif values.ndim == 2:
        kind, buffers = pa.binary(values.shape[1]), [values]
    else:
        kind, buffers = pa.from_numpy_dtype(values.dtype), [values]
    wrapped = [pa.py_buffer(np.ascontiguousarray(each).reshape(-1)) for each in buffers]
    return pa.Array.from_buffers(kind, len(values), [None, *wrapped])
