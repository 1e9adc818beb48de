"""Own copies: the stored documents that are the rows of a run, as an earlier run stored them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neardup_db.arrays import NONE, Ints, Mask
from neardup_db.engine.format import row_codec as codec
from neardup_db.engine.format.batch import Batch
from neardup_db.engine.format.tables import BATCH, SOURCE
from neardup_db.results import Id

_ALIAS = re.compile(r"(.*)#reused-([is])[0-9a-f]{14}", re.DOTALL)


class Original(NamedTuple):
    """The oldest stored document that a row matches. Batch and source are label keys."""

    number: int
    stored_id: Id
    similarity: float
    batch: int
    source: int

    @property
    def id(self) -> Id:
        """The id that it has in its file."""
        alias = _ALIAS.fullmatch(self.stored_id) if isinstance(self.stored_id, str) else None
        if alias is None:
            return self.stored_id
        return int(alias[1]) if alias[2] == "i" else alias[1]


@dataclass
class OwnCopies:
    """What tells a row's own copy from an original. Sources are named by their place in a run."""

    label: str | None
    #: For a source that has not changed since, the batch label that it was first run under.
    earlier_labels: dict[int, str | None]
    #: Ties the documents in a range of numbers to rows of this run, unless they already are.
    claim: Callable[[int, int], bool]
    #: Ranges of numbers, as sorted starts and stops by turns, of documents that no output has.
    void: Ints = field(default_factory=lambda: NONE)

    def counts(self, numbers: Ints) -> Mask:
        """Which of these stored documents a row may be dropped for."""
        return np.asarray(self.void.searchsorted(numbers, "right") % 2 == 0)

    def own_copies(
        self, batch: Batch, sources: Ints, has_id: Ints, matches: dict[int, Original]
    ) -> set[int]:
        """The rows whose match is the row itself, as an earlier run over its file stored it."""
        own = set()
        labels = batch.documents.cells[:, BATCH : SOURCE + 1].tolist() if matches else []
        ids = batch.given_ids() if matches else []
        for row, match in matches.items():
            batch_key, source_key = labels[row]
            if (
                match.source == source_key
                # A made id changes when a line above it is removed.
                and (str(match.id) == str(ids[row]) or (not has_id[row] and match.similarity == 1))
                and (
                    match.batch == batch_key
                    or match.batch == _key(self.earlier_labels.get(sources[row], self.label))
                )
                and self.claim(match.number, match.number + 1)
            ):
                own.add(row)
        return own


def alias(id: Id, digest: int) -> str:
    return f"{id}#reused-{'s' if isinstance(id, str) else 'i'}{digest % (1 << 56):014x}"


def _key(label: str | None) -> int:
    return 0 if label is None else codec.label_key(codec.encode_label(label))
