"""Documents in columns, which go from a reader's buffers to the kernel as they lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from neardup_db.arrays import Ints, Ragged
from neardup_db.results import Id


@dataclass(slots=True)
class Columns:
    """Documents of one source. Row i of each column is one, and a `Ragged` is in UTF-8."""

    ids: Ragged | NDArray[Any] | Sequence[Id]
    contents: Ragged | Sequence[Any]
    source: str | None = None
    #: Their row numbers in the source.
    rows: Ints | None = None
    metas: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.contents)

    def __getitem__(self, part: slice) -> Columns:
        start, stop, _ = part.indices(len(self))

        def cut(column: Any) -> Any:
            if isinstance(column, Ragged):
                return column.slice(start, stop)
            return None if column is None else column[start:stop]

        ids, contents, rows, metas = map(cut, (self.ids, self.contents, self.rows, self.metas))
        return Columns(ids, contents, self.source, rows, metas)
