"""Columns of Arrow, pandas and Polars, read where they lie. pyarrow is loaded on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Ragged, firsts, offsets_of
from neardup_db.extras import require

#: A chunked Arrow array, or a numpy array of the Python objects that a frame holds already.
Column: TypeAlias = Any
Contents = TypeVar("Contents", bound=Ragged | list[Any])

_FIRST_ROWS = 256
_MOST_ROWS = 65536
_PIECE_BYTES = 16 << 20
_SIZE_OF_AN_OBJECT = 4096


def pyarrow() -> Any:
    require("pyarrow.compute", "parquet", "A table or column")
    return sys.modules["pyarrow"]


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, which imports nothing: whoever has such a value has loaded its module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_columnar(value: object) -> bool:
    kind = type(value)
    return (
        hasattr(kind, "__arrow_c_stream__")
        or hasattr(kind, "__arrow_c_array__")
        or is_instance(value, "pandas", "Series")
    )


def is_table(columnar: Any) -> bool:
    """Whether it has columns, or is one. That is told without using up a stream."""
    series = is_instance(columnar, "pandas", "Series") or is_instance(columnar, "polars", "Series")
    return not series and not isinstance(columnar, pyarrow().Array | pyarrow().ChunkedArray)


def column_of(values: Any) -> Column:
    """A series, an index of pandas, or anything that exports Arrow arrays."""
    pa = pyarrow()
    if is_instance(values, "pandas", "Series") or is_instance(values, "pandas", "Index"):
        # Arrow would copy strings that are objects, and refuse or alter mixed ones.
        if values.dtype == object or getattr(values.dtype, "storage", None) == "python":
            return np.asarray(values.array, object)
        try:
            values = pa.array(values.array, from_pandas=True)
        except (pa.ArrowException, TypeError, ValueError):
            return values.to_numpy(object)
    elif is_instance(values, "polars", "Series"):
        if str(values.dtype) == "Object":
            return values.to_numpy()
        # Older versions export dates and categories rightly only from a frame.
        values = pa.table(values.to_frame()).column(0)
    if isinstance(values, pa.ChunkedArray):
        return values
    is_stream = hasattr(values, "__arrow_c_stream__")
    return pa.chunked_array(values if is_stream else [pa.array(values)])


def take(column: Any, rows: Ints) -> Any:
    """These rows of an array or a column. Sorted rows cost least, and a run of them no copy."""
    if isinstance(column, np.ndarray):
        return column[rows]
    pa = pyarrow()
    if not len(rows) or (np.diff(rows) == 1).all():
        return column.slice(rows[0] if len(rows) else 0, len(rows))
    if isinstance(column, pa.ChunkedArray):
        # Arrow's own take first joins the chunks, which copies the whole column.
        chunks = column.chunks
        starts = offsets_of(np.fromiter(map(len, chunks), np.int64))
        owners = starts.searchsorted(rows, "right") - 1
        runs = pairwise([*firsts(owners).nonzero()[0].tolist(), len(rows)])
        parts = [take(chunks[owners[a]], rows[a:b] - starts[owners[a]]) for a, b in runs]
        return pa.chunked_array(parts, column.type)
    if _is_view(column):
        return _take_views(column, rows)
    try:
        return column.take(rows)
    except pa.ArrowNotImplementedError:
        # Arrow has no take for runs, or for what holds views.
        begins = firsts(rows - np.arange(len(rows))).nonzero()[0]
        lengths = np.diff(begins, append=len(rows))
        return pa.concat_arrays(list(map(column.slice, rows[begins].tolist(), lengths.tolist())))


def _is_view(array: Any) -> bool:
    types = pyarrow().types
    return bool(types.is_string_view(array.type) or types.is_binary_view(array.type))


def _take_views(array: Any, rows: Ints) -> Any:
    """The views are 16 bytes each, and what they point to is shared."""
    pa, (_, views, *data) = pyarrow(), array.buffers()
    taken = np.frombuffer(views, "V16", array.offset + len(array))[array.offset + rows]
    valid = array.is_valid().take(rows).buffers()[1] if array.null_count else None
    return pa.Array.from_buffers(array.type, len(rows), [valid, pa.py_buffer(taken), *data])


def joined(array: Any) -> Any:
    """One array, with no chunks."""
    if not isinstance(array, pyarrow().ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def plain(array: Any) -> Any:
    """One array with the same values, and no chunks, dictionary or runs. Strings are large."""
    pa = pyarrow()
    if isinstance(array, pa.ChunkedArray):
        if _is_view(array):
            return plain(joined(array))
        parts = list(map(plain, array.chunks or [pa.nulls(0, array.type)]))
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        return plain(pa.compute.run_end_decode(array))
    if types.is_null(kind) or types.is_string(kind) or types.is_string_view(kind):
        return array.cast(pa.large_string())
    if types.is_binary(kind) or types.is_binary_view(kind) or types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    return array


def is_list(array: Any) -> bool:
    return hasattr(array, "flatten") and hasattr(array, "value_lengths") and not is_map(array)


def is_map(array: Any) -> bool:
    return bool(pyarrow().types.is_map(array.type))


def items_of(lists: Any) -> tuple[Any, Ints]:
    """The items of an array of lists as a plain array, and how many each list has."""
    lengths = pyarrow().compute.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    return plain(lists.flatten()), lengths


def ragged(array: Any) -> Ragged:
    """A plain array of strings or bytes. A null is empty."""
    if not len(array):
        return Ragged.of([])
    _, offsets, data = (array := array.fill_null("") if array.null_count else array).buffers()
    whole = Ragged(np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64))
    return whole.slice(array.offset, array.offset + len(array))


def characters(texts: Ragged) -> Ints:
    """How many each of these texts has."""
    pa = pyarrow()
    buffers = [None, pa.py_buffer(texts.offsets), pa.py_buffer(texts.data)]
    strings = pa.Array.from_buffers(pa.large_string(), len(texts), buffers)
    return np.asarray(pa.compute.utf8_length(strings))


def values_of(part: Any) -> list[Any]:
    """Python's own values for a part of a column, with None for each kind of null."""
    if not isinstance(part, np.ndarray):
        return list(part.to_pylist(maps_as_pydicts="lossy"))
    return [value if type(value) is str else _own(value) for value in part.tolist()]


def contents_of(part: Any, unit: str) -> Ragged | list[Any]:
    """A part of a column, as the signer takes it. A null is an empty document."""
    if not isinstance(part, np.ndarray):
        types, part = pyarrow().types, plain(part)
        is_text = types.is_large_string(part.type) or types.is_large_binary(part.type)
        if is_text and unit != "feature":
            # The kernel reads a `Ragged` as UTF-8, which binary data is not.
            is_binary = unit == "byte" and types.is_large_binary(part.type)
            return ragged(part).tolist() if is_binary else ragged(part)
        if is_list(part):
            items, lengths = items_of(part)
            if types.is_integer(items.type) and not items.null_count:
                numbers = items.to_numpy()
                return [numbers[a:b] for a, b in pairwise(offsets_of(lengths).tolist())]
    empty = [] if unit == "feature" else ""
    return [empty if value is None else value for value in values_of(part)]


def ids_of(part: Any) -> Ragged | NDArray[Any] | list[Any]:
    """A part of a column, as `Columns` takes ids. What is no id is passed on, to be refused."""
    if not isinstance(part, np.ndarray) and not (part := plain(part)).null_count:
        if pyarrow().types.is_large_string(part.type):
            return ragged(part)
        if pyarrow().types.is_integer(part.type):
            return np.asarray(part)
    return values_of(part)


def in_pieces(
    count: int, read: Callable[[Ints], Contents], size: int = _PIECE_BYTES
) -> Iterator[tuple[Ints, Contents]]:
    """The places from 0 to `count` with their contents, in pieces of about `size` bytes."""
    start, step = 0, _FIRST_ROWS
    while start < count:
        places = np.arange(start, min(start + step, count))
        contents = read(places)
        yield places, contents
        fitting = size * step // max(int(sizes_of(contents).sum()), 1)
        start, step = start + step, max(1, min(fitting, 16 * step, _MOST_ROWS))


def sizes_of(contents: Ragged | Sequence[Any]) -> Ints:
    """About how many bytes each content has."""
    if isinstance(contents, Ragged):
        return contents.lengths
    return np.fromiter(map(_size, contents), np.int64, len(contents))


def _size(content: Any) -> int:
    if isinstance(content := getattr(content, "markup", content), str | bytes):
        return len(content)
    return 32 * len(content) if hasattr(content, "__len__") else _SIZE_OF_AN_OBJECT


def _own(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(value if set(map(type, value)) <= {str, int} else map(_own, value))
    if type(value) is dict:
        return {name: _own(each) for name, each in value.items()}
    pandas = sys.modules.get("pandas")
    is_null = pandas is not None and (value is pandas.NA or value is pandas.NaT)
    return None if is_null or (isinstance(value, float) and value != value) else value
