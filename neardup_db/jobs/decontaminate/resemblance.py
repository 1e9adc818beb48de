"""The matcher for which a row is hit if, as a whole, it resembles an item."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Mask
from neardup_db.bulk import Bulk, Guard
from neardup_db.errors import InputError
from neardup_db.index import Index
from neardup_db.jobs.decontaminate.hits import Contents, Findings, Hit, ReferenceHits, Tally
from neardup_db.jobs.decontaminate.reference import Items, ReferenceFiles, are_common, most_hit
from neardup_db.layout import LOWEST_THRESHOLD, derive_layout
from neardup_db.results import Id, Match
from neardup_db.settings import Settings
from neardup_db.signing import Signature, Signer

# The layout is that of a lower threshold, so that it misses next to nothing at the real one.
_LAYOUT_MARGIN = 0.85


def exact_settings(threshold: float, given: dict[str, Any]) -> Settings:
    """Those of the scratch index that holds the items of reference files."""
    lower = max(threshold * _LAYOUT_MARGIN, LOWEST_THRESHOLD)
    derived = (
        {"layout": derive_layout(min(lower, threshold), True)} if "layout" not in given else {}
    )
    return Settings.create(**given | derived | {"threshold": threshold, "exact": True})


@dataclass(frozen=True)
class Resemblance:
    """A `Matcher` whose keys are items: those of files by number, those of an index by a hash."""

    index: Index
    threshold: float
    #: The name of the user's own index, or else the items that a scratch index holds by number.
    items: Items | str

    @classmethod
    def of_index(cls, index: Index, name: str, threshold: float) -> Resemblance:
        if not len(index):
            raise InputError(f"The index {name} is empty, so every row would pass for clean.")
        index.query_many([], threshold)  # It objects to a threshold that it serves badly.
        return cls(index, threshold, name)

    @classmethod
    def of_files(cls, files: ReferenceFiles, scratch: Index, workers: int) -> Resemblance:
        items, settings = Items(), scratch.settings
        signer = Signer(settings)

        def sign(contents: list[Any]) -> tuple[list[Signature], Mask]:
            signed = signer.sign(contents, workers)
            usable = signer.record.field(signed, "size") > 0
            return [signer.signature(signed, row) for row in usable.nonzero()[0].tolist()], usable

        signatures = (each for part in items.read(files, settings, sign) for each in part)
        scratch.add_many(enumerate(signatures))
        return cls(scratch, settings.threshold, items)

    @property
    def settings(self) -> Settings:
        return self.index.settings

    def match(self, contents: Contents, workers: int) -> tuple[dict[int, Hit], Tally]:
        stored = Bulk(self.index)
        signed, guard = stored.signer.sign(contents, workers), Guard(stored.signer, self.threshold)
        sizes = stored.signer.record.field(signed, "size")
        hits, pairs, tally = {}, [], Tally(empty=int(np.count_nonzero(sizes == 0)))
        for row, near in enumerate(stored.search(signed, guard.floor)):
            if not near or near[0].similarity < self.threshold:
                continue
            bar = guard.bar(np.array([each.similarity for each in near]), float(sizes[row]))
            if matches := [each for each in near if each.similarity >= bar]:
                hits[row] = self._hit(matches[0])
                pairs += [(row, self._key(each.id, tally)) for each in matches]
            else:
                tally.crowded += 1
        rows, keys = np.array(pairs, np.int64).reshape(-1, 2).T
        files = np.zeros_like(keys) if isinstance(self.items, str) else self.items.files_of(keys)
        tally.count(keys, rows, files)
        return hits, tally

    def findings(self, tally: Tally, rows: int) -> Findings:
        (keys, counts), items = tally.rows_by_key(), self.items
        if isinstance(items, str):
            found = tuple(sorted(tally.ids.values(), key=str))
            references = [ReferenceHits(items, len(self.index), tally.rows_by_file[0], found)]
            warnings = []
        else:
            references, warnings = items.hits(keys, tally), items.warnings

        def describe(at: int) -> str:
            key = int(keys[common][at])
            return f"{tally.ids[key]} of {items}" if isinstance(items, str) else items.name(key)

        if (common := are_common(counts, rows)).any():
            warnings.append(
                "These reference items are so common that they may be no leak: "
                f"{most_hit(counts[common], describe)}."
            )
        return Findings(references, warnings, () if isinstance(items, str) else items.notices)

    def _hit(self, match: Match) -> Hit:
        if isinstance(self.items, str):
            return Hit(match.id, self.items, None, match.similarity)
        return Hit(*self.items.place(int(match.id)), match.similarity)

    def _key(self, id: Id, tally: Tally) -> int:
        if not isinstance(self.items, str):
            return int(id)
        tally.ids[key := xxh3_64_intdigest(ascii(id).encode()) >> 1] = id
        return key
