"""The contents of a table's rows, by the rules that `dedupe` has for the fields of a file."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints, Ragged
from neardup_db.arrow import Column
from neardup_db.bulk import pipeline
from neardup_db.columns import Columns
from neardup_db.errors import InputError
from neardup_db.jobs.table import nested
from neardup_db.jobs.table.frames import Frame
from neardup_db.settings import Settings
from neardup_db.signing import Signatures, Signer
from neardup_db.signing.html import Html, extract
from neardup_db.sources.fields import content_of, no_such_field
from neardup_db.sources.model import ReadOptions
from neardup_db.sources.paths import MISSING, look_up


class Contents:
    """The contents at some paths of a table. Only the rows that are asked for are read."""

    def __init__(self, frame: Frame, paths: Sequence[str], unit: str) -> None:
        self._frame, self._unit = frame, unit
        self._options = ReadOptions(text_fields=tuple(paths)).for_unit(unit)
        self._roots = [root_of(frame, path) for path in paths]
        #: About how many bytes each row's content has, once it has been read.
        self.sizes = np.zeros(len(frame), np.int64)
        self._columns = {frame.names[at]: frame.column(at) for at, _ in self._roots}

    def sign_all(self, signer: Signer, workers: int | None) -> Signatures:
        """The signature of every row. One piece is read while the last is signed."""

        def sign(piece: Columns) -> Signatures | InputError:
            assert piece.rows is not None
            self.sizes[piece.rows] = arrow.sizes_of(piece.contents)
            try:
                return signer.sign(piece.contents, workers)
            except InputError as error:
                return at_row(error, piece.rows)

        pieces = ((Columns(rows, part, rows=rows), True) for rows, part in self._pieces())
        parts = [signer.sign([])]
        for signed, _ in pipeline.signed_ahead(pieces, sign):
            if isinstance(signed, InputError):
                raise signed
            parts.append(signed)
        signatures = Signatures.concatenate(parts)
        return signatures if self._frame.places is None else signatures.take(self._order.argsort())

    def sign(self, signer: Signer, rows: Ints, workers: int | None) -> tuple[Signatures, Ints]:
        """The signatures of a few rows, and the place of each row among them."""
        order = self._places(rows).argsort(kind="stable")
        return signer.sign(self._read(rows[order]), workers), order.argsort()

    def lengths(self, settings: Settings) -> Ints:
        """How many characters, bytes or features each row has."""
        lengths = np.zeros(len(self._frame), np.int64)
        for rows, part in self._pieces():
            if isinstance(part, Ragged):
                lengths[rows] = part.lengths if self._unit == "byte" else arrow.characters(part)
            else:
                lengths[rows] = [len(extract(c, settings) if type(c) is Html else c) for c in part]
        return lengths

    def texts(self, rows: Ints) -> list[Any]:
        """The contents of a few rows, as Python's objects."""
        part = self._read(rows[self._places(rows).argsort()]) if len(rows) else []
        if not isinstance(part, Ragged):
            return part
        return [text.decode(errors="replace") for text in part.tolist()]

    @cached_property
    def _order(self) -> Ints:
        """The rows in the order in which they lie, which is the fastest to read."""
        return self._places(np.arange(len(self._frame))).argsort(kind="stable")

    def _places(self, rows: Ints) -> Ints:
        return rows if self._frame.places is None else self._frame.places[rows]

    def _pieces(self) -> Iterator[tuple[Ints, Ragged | list[Any]]]:
        pieces = arrow.in_pieces(len(self._order), lambda part: self._read(self._order[part]))
        return ((self._order[part], contents) for part, contents in pieces)

    def _read(self, rows: Ints) -> Ragged | list[Any]:
        places = self._places(rows)
        parts = {name: arrow.take(column, places) for name, column in self._columns.items()}
        found = [(parts[self._frame.names[at]], rest) for at, rest in self._roots]
        (first, rest), *others = found
        if isinstance(first, np.ndarray):
            if not others and not rest and self._options.content == "text":
                values = first.tolist()
                if set(map(type, values)) == {str}:
                    return list(values)
        elif not others and not rest and _is_ready(first := arrow.plain(first), self._unit):
            return arrow.contents_of(first, self._unit)
        if self._unit != "feature" and (texts := nested.texts(found)) is not None:
            return arrow.ragged(texts)
        return self._row_by_row(parts, rows)

    def _row_by_row(self, parts: dict[str, Any], rows: Ints) -> list[Any]:
        """For Python's objects, and the Arrow types that are no text."""
        contents: list[Any] = []
        try:
            for values in zip(*map(arrow.values_of, parts.values()), strict=True):
                if len(values) == 1 and isinstance(values[0], Html | set | frozenset):
                    contents.append(values[0])
                else:
                    fields = dict(zip(parts, values, strict=True))
                    contents.append(content_of(fields, self._options))
        except InputError as error:
            error.position = len(contents)
            raise at_row(error, rows) from None
        return contents


def _is_ready(array: Any, unit: str) -> bool:
    """Whether the signer takes this plain array as it is."""
    types = arrow.pyarrow().types
    if unit == "feature":
        return arrow.is_list(array) and types.is_integer(array.type.value_type)
    return bool(
        types.is_large_string(array.type) or (unit == "byte" and types.is_large_binary(array.type))
    )


def root_of(frame: Frame, path: str) -> tuple[int, str]:
    """The column in which a path starts, and the rest of the path."""
    if (found := nested.enter(path, frame.names)) is None:
        raise no_such_field(path, frame.names)
    return found


def values_at(frame: Frame, path: str) -> Column:
    """The value of each row at a path, for its id or its rank: an Arrow array, or objects."""
    at, rest = root_of(frame, path)
    column = frame.column(at)
    column = column if isinstance(column, np.ndarray) else arrow.joined(column)
    while rest and not isinstance(column, np.ndarray) and (inner := nested.field(column, rest)):
        column, rest = inner
    if rest:
        found = [look_up({frame.names[at]: value}, path) for value in arrow.values_of(column)]
        if found and all(value is MISSING for value in found):
            raise no_such_field(path, frame.names)
        column = np.fromiter(map(_single, found), object)
    return column if frame.places is None else arrow.take(column, frame.places)


def _single(value: Any) -> Any:
    """A path that selects list items gives a list, even of one."""
    if isinstance(value, list) and len(value) < 2:
        return value[0] if value else None
    return None if value is MISSING else value


def at_row(error: InputError, rows: Ints) -> InputError:
    """The error of one of these rows, which names it."""
    if error.position is None:
        return error
    row = int(rows[error.position])
    named = type(error)(f"Row {row:,} of the table: {error}")
    named.position = row
    return named
