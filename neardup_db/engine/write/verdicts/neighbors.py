"""The documents of a draft that come near each of its rows: possible originals, and crowds."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from neardup_db.arrays import Ints, Scores, firsts
from neardup_db.engine.format.keys import copy_keys
from neardup_db.engine.format.tables import DOCUMENTS
from neardup_db.engine.format.where import Where
from neardup_db.engine.query.many import best_signatures, similar_signatures
from neardup_db.engine.query.scoring import HIT, Packed, columns, score_candidates
from neardup_db.engine.write.verdicts.crowds import FEWEST, Guard
from neardup_db.engine.write.verdicts.draft import Draft, Version
from neardup_db.engine.write.verdicts.within import pairs_within

_PAIRS_PER_STEP = 1 << 18
# Of a family, only the best so many are listed until a row needs more.
_SHORTLIST = 32


class Neighbors:
    """The scores of the `asked` rows, which are all found at once, before the first is judged.

    Whether a signature has a holder is left until a row asks, since the rows before it decide that.
    Only the rows before `stop` have all their scores: memory has no room for more.
    """

    def __init__(self, draft: Draft, guard: Guard, asked: list[int], hits: Packed | None) -> None:
        self._draft, self._guard, self._asked = draft, guard, asked
        self.stop = len(draft.batch)
        # For a row, (score, home) from the best down. The home of an earlier row is ~row.
        self._scores: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        # For a home, its oldest holders, and whether those are all.
        self._holders: dict[int, tuple[list[Version], bool]] = {}
        # For a row with a shortlist, the other homes and their scores, the best of them first.
        self._unlisted: dict[int, tuple[Ints, Scores]] = {}
        if asked:
            self._compare_with_stored(hits)
        if self._scores:
            self._load_matches(self._scores)

    def compare_rows(self, hopeful: set[int]) -> None:
        """Add each row's scores with those of the `hopeful` rows that come before it."""
        rows = np.array([row for row in self._asked if row < self.stop], np.int64)
        done, later, earlier, scores = pairs_within(
            self._draft.writer.signer,
            self._draft.batch.signatures.take(rows),
            np.array([row in hopeful for row in rows.tolist()], bool),
            self._guard.floor,
        )
        if done < len(rows):
            self.stop = int(rows[done])
        self._add(rows[later].tolist(), scores.tolist(), (~rows[earlier]).tolist())

    def best(
        self, row: int, where: Where | None, but: Version | None = None
    ) -> tuple[Version | None, float]:
        """The row's best match, and among equals the oldest, with its score."""
        best, least = None, self._guard.threshold
        for score, home in self._scores.get(row, ()):
            if score < least:
                break
            holder = self._oldest_holder(home, where, but)
            if holder is not None and (best is None or holder.number < best.number):
                best, least = holder, score
        if row in self._unlisted:
            homes, scores = self._unlisted[row]
            if scores[0] > least or (scores[0] == least and (not best or homes[0] < best.number)):
                self._list_all(row)
                return self.best(row, where, but)
        return best, least

    def crowd(self, row: int, where: Where | None) -> Scores:
        """The row's scores from the guard's floor up, if they may be many. Copies count once."""
        self._list_all(row)
        if len(scores := self._scores[row]) < FEWEST:
            return np.empty(0)
        self._load_holders({home for _, home in scores if home >= 0} - self._holders.keys(), 2)
        held = {home: score for score, home in scores if self._oldest_holder(home, where)}
        draft = self._draft
        by_digest = {draft.digests[~home]: score for home, score in held.items() if home < 0}
        homes = sorted(home for home in held if home >= 0)
        stored = draft.writer.signatures(np.array(homes, np.int64))[1]
        digests = draft.writer.signer.record.digests(stored).tolist()
        by_digest.update(zip(digests, map(held.__getitem__, homes), strict=True))
        return np.array(list(by_digest.values()))

    def _compare_with_stored(self, hits: Packed | None) -> None:
        writer, signatures = self._draft.writer, self._draft.batch.signatures
        if len(signatures) == 1:
            hits = hits or score_candidates(writer, signatures, self._guard.floor)
            if len(hits) > _SHORTLIST * HIT.size:
                self._shortlist(0, *columns(hits))
            elif hits:
                self._scores[0] = sorted((hit[::-1] for hit in HIT.iter_unpack(hits)), reverse=True)
            return
        asked, pairs = np.array(self._asked), 0
        for rows, homes, scores in similar_signatures(
            writer, signatures.take(asked), self._guard.floor
        ):
            starts = firsts(rows).nonzero()[0]
            sizes = np.diff(starts, append=len(rows))
            few = (sizes <= _SHORTLIST).repeat(sizes)
            self._add(asked[rows[few]].tolist(), scores[few].tolist(), homes[few].tolist())
            for start, size in zip(
                starts[sizes > _SHORTLIST], sizes[sizes > _SHORTLIST], strict=True
            ):
                family = start + homes[start : start + size].argsort(kind="stable")
                self._shortlist(int(asked[rows[start]]), homes[family], scores[family])
            if (pairs := pairs + len(rows)) > _PAIRS_PER_STEP:
                self.stop = int(asked[rows[-1]]) + 1
                return

    def _shortlist(self, row: int, homes: Ints, scores: Scores) -> None:
        best = best_signatures(homes, scores, _SHORTLIST + 1)
        rest = np.append(best[-1], np.delete(np.arange(len(homes)), best))
        self._unlisted[row] = homes[rest], scores[rest]
        self._add([row] * _SHORTLIST, scores[best[:-1]].tolist(), homes[best[:-1]].tolist())

    def _list_all(self, row: int) -> None:
        if row in self._unlisted:
            homes, scores = self._unlisted.pop(row)
            self._add([row] * len(homes), scores.tolist(), homes.tolist())
            self._load_matches([row])

    def _load_matches(self, rows: Iterable[int]) -> None:
        least, scores = self._guard.threshold, self._scores
        homes = {
            home for row in rows for score, home in scores[row] if score >= least and home >= 0
        }
        self._load_holders(homes - self._holders.keys(), 2)

    def _add(self, rows: list[int], scores: list[float], homes: list[int]) -> None:
        for row, pair in zip(rows, zip(scores, homes, strict=True), strict=True):
            self._scores[row].append(pair)
        for row in set(rows):
            self._scores[row].sort(reverse=True)

    def _oldest_holder(
        self, home: int, where: Where | None, but: Version | None = None
    ) -> Version | None:
        while True:
            if home >= 0:
                holders, are_all = self._holders[home]
            elif (stored := self._draft.stored.get(~home)) is not None:
                holders, are_all = [stored], True
            else:
                return None
            for holder in holders:
                counts = not holder.deleted and holder is not but
                if counts and (where is None or where.accepts(holder.meta)):
                    return holder
            if are_all:
                return None
            self._load_holders([home], 16 * len(holders))

    def _load_holders(self, homes: Iterable[int], limit: int) -> None:
        if not (wanted := sorted(homes)):
            return
        writer, numbers = self._draft.writer, np.array(wanted)
        if len(wanted) == 1 and not writer.postings_under(copy_keys(numbers), 1):
            # With no copy, the only holder has the home's number. This is a cheaper look-up.
            owners, documents = writer.transaction.find(DOCUMENTS, numbers)
        else:
            owners, documents = writer.holders(numbers, limit)
        holders: list[list[Version]] = [[] for _ in wanted]
        for owner, version in zip(owners.tolist(), self._draft.versions(documents), strict=True):
            holders[owner].append(version)
        for home, versions in zip(wanted, holders, strict=True):
            self._holders[home] = versions[:limit], len(versions) < limit
