"""The kinds of table: how each gives its columns, and is remade with other rows or columns."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints
from neardup_db.arrow import Column, is_instance
from neardup_db.errors import InputError


class Frame(ABC):
    """A table of any kind, which is never changed."""

    #: Where each row lies in the columns, if not at its own number.
    places: Ints | None = None

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.data.column_names)

    @abstractmethod
    def column(self, at: int) -> Column: ...

    @abstractmethod
    def with_rows(self, rows: Ints) -> Any:
        """The same kind of table, with only these rows, which are in order."""

    @abstractmethod
    def with_columns(self, columns: dict[str, Any], replaced: Sequence[str]) -> Any:
        """The same kind of table, without the `replaced` columns, and with these at its end."""


def frame_of(data: Any) -> Frame:
    arrow.pyarrow()
    if is_instance(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if is_instance(data, "polars", "DataFrame") or is_instance(data, "polars", "LazyFrame"):
        return _Polars(data)
    if is_instance(data, "datasets", "Dataset"):
        return _Dataset(data)
    return _Arrow(data)


class _Arrow(Frame):
    def __init__(self, data: Any) -> None:
        pa, kind = arrow.pyarrow(), type(data).__name__
        if not isinstance(data, pa.Table | pa.RecordBatch):
            if not arrow.is_columnar(data):
                raise InputError(
                    "dedupe_table takes a pandas or Polars frame, an Arrow table or stream, or a "
                    f"Hugging Face Dataset, not {kind}. For files, use dedupe."
                )
            if not arrow.is_table(data):
                raise InputError(f"dedupe_table takes a table, and this {kind} is one column.")
            data = pa.table(data)
        super().__init__(data)

    def column(self, at: int) -> Column:
        return arrow.column_of(self.data.column(at))

    def with_rows(self, rows: Ints) -> Any:
        columns = [arrow.take(column, rows) for column in self.data.columns]
        return type(self.data).from_arrays(columns, schema=self.data.schema)

    def with_columns(self, columns: dict[str, Any], replaced: Sequence[str]) -> Any:
        table = self.data.drop_columns(list(replaced))
        for name, column in columns.items():
            table = table.append_column(name, column)
        return table


class _Pandas(Frame):
    """The named levels of its index can be read as columns."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*map(str, self.data.columns), *map(str, self._levels))

    @property
    def _levels(self) -> list[Any]:
        taken = {None, *self.data.columns}
        return [name for name in self.data.index.names if name not in taken]

    def column(self, at: int) -> Column:
        if (level := at - self.data.shape[1]) >= 0:
            return arrow.column_of(self.data.index.get_level_values(self._levels[level]))
        return arrow.column_of(self.data.iloc[:, at])

    def with_rows(self, rows: Ints) -> Any:
        # pandas would take from a column of Arrow strings only after copying it whole.
        light, strings = self.data.copy(deep=False), {}
        for at, dtype in enumerate(light.dtypes):
            if getattr(dtype, "storage", None) == "pyarrow" and dtype.type is str:
                strings[at] = dtype.__from_arrow__(arrow.take(self.column(at), rows))
                light.isetitem(at, np.zeros(len(self), bool))
        frame = light.take(rows)
        for at, column in strings.items():
            frame.isetitem(at, column)
        return frame

    def with_columns(self, columns: dict[str, Any], replaced: Sequence[str]) -> Any:
        frame = self.data.drop(columns=list(replaced))
        for name, column in columns.items():
            # numpy's integers have no null, and as floats long ids would lose digits.
            if name == "duplicate_of" and arrow.pyarrow().types.is_integer(column.type):
                nulls = column.is_null().to_numpy(zero_copy_only=False)
                integers = column.fill_null(0).to_numpy().copy()
                frame[name] = sys.modules["pandas"].arrays.IntegerArray(integers, nulls)
            else:
                frame[name] = column.to_pandas().array
        return frame


class _Polars(Frame):
    """A lazy frame is collected, and comes back lazy."""

    def __init__(self, data: Any) -> None:
        self._is_lazy = is_instance(data, "polars", "LazyFrame")
        super().__init__(data.collect() if self._is_lazy else data)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.data.columns)

    def column(self, at: int) -> Column:
        return arrow.column_of(self.data.to_series(at))

    def with_rows(self, rows: Ints) -> Any:
        wanted = np.zeros(len(self), bool)
        wanted[rows] = True
        return self._as_given(self.data.filter(wanted))

    def with_columns(self, columns: dict[str, Any], replaced: Sequence[str]) -> Any:
        added = [sys.modules["polars"].Series(name, column) for name, column in columns.items()]
        return self._as_given(self.data.drop(replaced).with_columns(added))

    def _as_given(self, frame: Any) -> Any:
        return frame.lazy() if self._is_lazy else frame


class _Dataset(Frame):
    def __init__(self, data: Any) -> None:
        super().__init__(data)
        # After select, shuffle or filter. The public ways to read through it slice row by row.
        if data._indices is not None:
            self.places = data._indices.column(0).to_numpy().astype(np.int64)

    def column(self, at: int) -> Column:
        return self.data.data.column(at)

    def with_rows(self, rows: Ints) -> Any:
        return self.data.select(rows, keep_in_memory=True)

    def with_columns(self, columns: dict[str, Any], replaced: Sequence[str]) -> Any:
        dataset = self.data.remove_columns(list(replaced)) if replaced else self.data
        if self.places is not None:
            # `add_column` would do this itself, into a file.
            dataset = dataset.flatten_indices(keep_in_memory=True)
        for name, column in columns.items():
            dataset = dataset.add_column(name, column)
        return dataset
