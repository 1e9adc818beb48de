"""What became of a table's rows, and the columns in which `annotate` tells it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neardup_db import arrow
from neardup_db.arrays import Ints, Scores
from neardup_db.results import Id
from neardup_db.sources.annotations import COLUMNS

KEPT = -1


@dataclass
class Verdicts:
    """Each row's original, and their similarity.

    An original is a row of the table, or `KEPT`. Those from the table's length on are documents
    that were stored earlier, and `earlier` has their ids.
    """

    originals: Ints
    scores: Scores
    earlier: list[Id] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def all_kept(cls, count: int) -> Verdicts:
        return cls(np.full(count, KEPT), np.zeros(count))

    @property
    def kept(self) -> Ints:
        return np.flatnonzero(self.originals == KEPT)

    def annotations(self, ids: Any) -> dict[str, Any]:
        """Arrow arrays by name, for rows that have the Arrow array `ids`."""
        pa, is_kept = arrow.pyarrow(), self.originals == KEPT
        groups = np.where(is_kept, np.arange(len(is_kept)), self.originals)
        sizes = np.bincount(groups, minlength=len(is_kept) + len(self.earlier))
        sizes[len(is_kept) :] += 1
        names = self._with_earlier(ids).take(pa.array(self.originals, mask=is_kept))
        columns = names, pa.array(self.scores, mask=is_kept), pa.array(sizes[groups])
        return dict(zip(COLUMNS, columns, strict=True))

    def _with_earlier(self, ids: Any) -> Any:
        """The rows' ids, and then the earlier ones: in the same type, or else all as text."""
        pa = arrow.pyarrow()
        if not self.earlier:
            return ids
        if not pa.types.is_integer(ids.type) or all(type(id) is int for id in self.earlier):
            with suppress(pa.ArrowException, OverflowError):
                return pa.concat_arrays([ids, pa.array(self.earlier, ids.type)])
        return pa.array(list(map(str, [*arrow.values_of(ids), *self.earlier])), pa.string())
