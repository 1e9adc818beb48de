"""The similar pairs among signatures that share a key: for an index, a batch and a shuffle."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ints, Scores, count_up_to
from neardup_db.signing.signature import Signatures
from neardup_db.signing.signer import Signer

_PAIRS_PER_STEP = 1 << 16


class Buckets(NamedTuple):
    """Signatures in the order of their keys. Member i is row `rows[i]`, in table `tables[i]`."""

    signer: Signer
    signatures: Signatures
    #: For each table, the key of every signature.
    keys: NDArray[Any]
    rows: Ints
    tables: Ints

    def similar(
        self,
        starts: Ints,
        stops: Ints,
        threshold: float,
        score: Callable[[Ints, Ints], Scores] | None = None,
    ) -> Iterator[tuple[Ints, Ints, Scores]]:
        """Each member's row, with those of the members from its start to its stop that match it.

        A pair comes only from the first table in which it collides, so that it comes once. A given
        `score`, like an exact one, is asked only then. A sketch costs less than that test.
        """

        def estimate(left: Ints, right: Ints) -> Scores:
            return self.signer.score(self.signatures, left, self.signatures, right)

        score = score or (estimate if self.signer.settings.exact else None)
        for members, steps in count_up_to(stops - starts, _PAIRS_PER_STEP):
            left, right = self.rows[members], self.rows[starts[members] + steps]
            scores = np.ones(len(left)) if score else estimate(left, right)
            keep, tables = (scores >= threshold).nonzero()[0], self.tables[members]
            for earlier, keys in enumerate(self.keys[: tables.max()]):
                keep = keep[(keys[left[keep]] != keys[right[keep]]) | (tables[keep] <= earlier)]
            left, right = left[keep], right[keep]
            scores = score(left, right) if score else scores[keep]
            if (similar := scores >= threshold).any():
                yield left[similar], right[similar], scores[similar]
