"""Verdicts with no index, on rows whose contents are all at hand, so that every drop is exact."""

from collections.abc import Callable

import numpy as np

from neardup_db.arrays import Ints, Mask, Scores, firsts, offsets_of, ranks, repeated, sort_pairs
from neardup_db.engine.write.verdicts.crowds import FEWEST, Guard
from neardup_db.engine.write.verdicts.length import too_short
from neardup_db.engine.write.verdicts.near import Near
from neardup_db.engine.write.verdicts.step import NO_ORIGINAL, ROW, Step
from neardup_db.signing import Signatures, Signer
from neardup_db.store.codec.blocks import unions

#: The exact similarity of each row with the one beside it.
ExactScores = Callable[[Ints, Ints], Scores]

_ROWS_PER_STEP = 4096
_CANDIDATES_PER_STEP = 1 << 21


def confirmed_originals(
    signer: Signer, rows: Signatures, exact: ExactScores
) -> tuple[Ints, Scores]:
    """Each row's original, which is an earlier row that is kept or else -1, and their similarity.

    1. Of identical rows only the first is judged, and only if it shares a key with another row.
    2. Steps give the verdicts as they do for an index. But sketches only pick the candidates, and
       exact scores decide, so no guard against crowds is needed.
    3. The later ones of identical rows go the way of the first, or are dropped for it.
    """
    originals, scores = np.full(len(rows), NO_ORIGINAL), np.zeros(len(rows))
    judged = (signer.record.has_features(rows) & ~too_short(signer, rows)).nonzero()[0]
    leaders = judged[_first_identical(signer, rows, judged)]
    kept = _Kept(signer, rows, judged[leaders == judged])
    guard = _NoGuard(signer, signer.settings.threshold)
    done, count = np.zeros(len(kept.rows), bool), _ROWS_PER_STEP
    start = 0
    while len(places := start + (~done[start : start + count]).nonzero()[0]):
        asked = kept.rows[places]
        confirm = _Confirming(exact, asked, guard.threshold)
        near = confirm.stored(kept.near(places, guard.floor))
        step = Step(signer, guard, rows.take(asked), near, rescore=confirm.within)
        settled = step.judged.nonzero()[0]
        found = step.originals[settled]
        found[found >= ROW] = asked[found[found >= ROW] - ROW]
        originals[asked[settled]], scores[asked[settled]] = found, step.scores[settled]
        kept.add(places[settled[found == NO_ORIGINAL]])
        done[places[settled]] = True
        count = min(2 * len(settled), _ROWS_PER_STEP)
        start += int(np.append(done[start:], False).argmin())

    copies, leaders = judged[leaders != judged], leaders[leaders != judged]
    is_kept = originals[leaders] == NO_ORIGINAL
    originals[copies] = np.where(is_kept, leaders, originals[leaders])
    scores[copies] = np.where(is_kept, 1, scores[leaders])
    return originals, scores


def _first_identical(signer: Signer, rows: Signatures, among: Ints) -> Ints:
    digests = signer.record.digests(rows)[among]
    _, first, group = np.unique(digests, return_index=True, return_inverse=True)
    leaders: Ints = first[group]
    # Among billions of pairs, two digests may be equal by chance.
    for start in range(0, len(among), _ROWS_PER_STEP):
        part = np.arange(start, min(start + _ROWS_PER_STEP, len(among)))
        part = part[leaders[part] != part]
        differ = part[(rows.records[among[part]] != rows.records[among[leaders[part]]]).any(axis=1)]
        leaders[differ] = differ
    return leaders


class _NoGuard(Guard):
    """The guard for exact scores, which decide alone. `floor` is for the estimates before them."""

    def __init__(self, signer: Signer, threshold: float) -> None:
        super().__init__(signer, threshold)
        self.ceiling = threshold


class _Kept:
    """The rows kept so far, in buckets whose room is set aside beforehand.

    `rows` are those that share a key with another. Its methods take places in that list.
    """

    def __init__(self, signer: Signer, signatures: Signatures, rows: Ints) -> None:
        self._signer, self._signatures = signer, signatures
        keys = np.empty((signer.record.tables, len(rows)), np.uint32)
        for start in range(0, len(rows), _ROWS_PER_STEP):
            part = slice(start, start + _ROWS_PER_STEP)
            keys[:, part] = signer.record.hashes_by_table(signatures.take(rows[part]))
        # Each key gives way to its bucket's number. Bucket 0 is for lone keys, and stays empty.
        rooms, count = [np.zeros(1, np.int64)], 1
        for table in keys:
            pairs = sort_pairs(table.astype(np.int64), np.arange(len(rows)))
            pairs = pairs[repeated(pairs[:, 0])]
            buckets = firsts(pairs[:, 0]).cumsum() - 1
            table[:] = 0
            table[pairs[:, 1]] = count + buckets
            rooms.append(np.bincount(buckets))
            count += len(rooms[-1])
        sharing = keys.any(axis=0)
        self.rows, self._buckets = rows[sharing], keys.T[sharing]
        self._starts = offsets_of(np.concatenate(rooms))
        self._sizes, self._members = np.zeros(count, np.int64), np.zeros(self._starts[-1], np.int64)

    def add(self, places: Ints) -> None:
        buckets = self._buckets[places]
        owners = places[buckets.nonzero()[0]]
        buckets, owners = sort_pairs(buckets[buckets > 0].astype(np.int64), owners).T
        self._members[self._starts[buckets] + self._sizes[buckets] + ranks(buckets)] = owners
        np.add.at(self._sizes, buckets, 1)

    def near(self, places: Ints, least: float) -> Near:
        """As `Near.find`. A kept row's number is its place among all rows."""
        buckets = self._buckets[places]
        sizes = self._sizes[buckets]
        totals = sizes.sum(axis=1).cumsum()
        done = max(int(totals.searchsorted(_CANDIDATES_PER_STEP, "right")), 1)
        starts, pairs = self._starts[buckets[:done]], np.empty((2, totals[done - 1]), np.int64)
        count = unions(self._members, len(self.rows), starts, sizes[:done], sizes.shape[1], pairs)
        asked, numbers = pairs[0, :count], self.rows[pairs[1, :count]]
        both = self._signatures
        scores = self._signer.score(both, self.rows[places[asked]], both, numbers)
        return Near(done, asked, numbers, scores).take((scores >= least).nonzero()[0])


class _Confirming:
    """What turns the estimates of one step into exact matches, with few exact comparisons."""

    def __init__(self, exact: ExactScores, rows: Ints, threshold: float) -> None:
        self._exact, self._rows, self._threshold = exact, rows, threshold

    def stored(self, near: Near) -> Near:
        near = near.take(_likeliest(near.rows, near.scores))
        near.scores = self._exact(self._rows[near.rows], near.numbers)
        return near.take((near.scores >= self._threshold).nonzero()[0])

    def within(self, later: Ints, earlier: Ints, estimates: Scores) -> tuple[Ints, Ints, Scores]:
        """Only pairs whose earlier row is kept matter, and the estimates guess which those are.

        That spares a family of near-copies the comparison of each with each. Where a guess proves
        wrong, more pairs matter, and are scored in the next round.
        """
        scores, known = np.zeros(len(later)), np.zeros(len(later), bool)
        matches = estimates >= self._threshold
        while len(later):
            pairs = _kept(len(self._rows), later[matches], earlier[matches])[earlier].nonzero()[0]
            pairs = pairs[_likeliest(later[pairs], estimates[pairs])]
            if not len(pairs := pairs[~known[pairs]]):
                break
            scores[pairs] = self._exact(self._rows[later[pairs]], self._rows[earlier[pairs]])
            known[pairs], matches = True, scores >= self._threshold
        return later[matches], earlier[matches], scores[matches]


def _kept(count: int, later: Ints, earlier: Ints) -> Mask:
    """Which rows match no earlier one that is kept. Each pass settles a link of every chain."""
    kept, before = np.ones(count, bool), None
    while before is None or (kept != before).any():
        kept, before = np.ones(count, bool), kept
        kept[later[before[earlier]]] = False
    return kept


def _likeliest(rows: Ints, estimates: Scores) -> Ints:
    """The places of these pairs, which are sorted by row. Of a crowd, only the best are in."""
    if ranks(rows).max(initial=0) < FEWEST:
        return np.arange(len(rows))
    best = (rows - estimates / 2).argsort(kind="stable")
    return np.sort(best[ranks(rows) < FEWEST])
