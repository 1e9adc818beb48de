"""Labelled pairs of documents, from groups or from judged pairs, each in one of a few folds."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from neardup_db.arrays import Ints, Mask, count_up_to
from neardup_db.bulk import encode_id
from neardup_db.errors import InputError
from neardup_db.results import Id
from neardup_db.signing.hashing import mix

Labels = Mapping[Id, Hashable] | Iterable[tuple[Id, Id, bool]]

FOLDS = 5
#: All pairs of grouped documents are scored, so past this many, whole groups are left out.
MAX_GROUPED = 4000
_PAIRS_PER_STEP = 1 << 18


class Judged(NamedTuple):
    """Pairs of documents by their places, and whether each is a duplicate."""

    left: Ints
    right: Ints
    duplicate: Mask


@dataclass
class Truth:
    """What the labels say of the documents `ids`: their `groups`, or else some judged `pairs`."""

    ids: list[bytes]
    groups: Ints
    pairs: Judged | None = None

    @classmethod
    def of(cls, labels: Labels) -> "Truth":
        return _of_groups(labels) if isinstance(labels, Mapping) else _of_pairs(labels)

    def judged(self, present: Mask) -> Iterator[Judged]:
        """The labelled pairs of the documents that are `present`, some at a time."""
        if self.pairs is not None:
            left, right, duplicate = self.pairs
            both = present[left] & present[right]
            yield Judged(left[both], right[both], duplicate[both])
            return
        places = present.nonzero()[0]
        for later, earlier in count_up_to(np.arange(len(places)), _PAIRS_PER_STEP):
            left, right = places[earlier], places[later]
            yield Judged(left, right, self.groups[left] == self.groups[right])

    def folds(self, left: Ints, right: Ints) -> Ints:
        """All pairs within a group, or between the same two, are one label and share a fold."""
        one, other = (mix(self.groups[side].view(np.uint64)) for side in (left, right))
        return (mix(one + other) % np.uint64(FOLDS)).view(np.int64)


def _of_groups(labels: Mapping[Id, Hashable]) -> Truth:
    members: dict[Hashable, list[bytes]] = {}
    for id, group in labels.items():
        if not isinstance(group, Hashable):
            raise InputError(f"The label of {id!r} is a {type(group).__name__}, not one value.")
        # A missing value, which is NaN in a table, puts a document in no group.
        if group is not None and group == group:
            members.setdefault(group, []).append(encode_id(id))
    ids: list[bytes] = []
    groups: list[int] = []
    # Hashes make the choice, and the folds, the same in any order of the input.
    for key, names in sorted((_hash(min(each)), each) for each in members.values()):
        taken = names[: MAX_GROUPED // 4]
        if len(ids) + len(taken) <= MAX_GROUPED:
            ids, groups = ids + taken, groups + [key] * len(taken)
    return Truth(ids, np.array(groups, np.int64))


def _of_pairs(labels: Iterable[Any]) -> Truth:
    places: dict[bytes, int] = {}
    verdicts: dict[tuple[int, ...], bool] = {}
    for label in labels:
        if not (isinstance(label, tuple | list) and len(label) == 3 and label[2] in (True, False)):
            raise InputError(
                f"Labels are a mapping of ids to groups, or (a, b, is_duplicate), not {label!r}."
            )
        pair = tuple(sorted(places.setdefault(encode_id(id), len(places)) for id in label[:2]))
        if pair[0] != pair[1] and verdicts.setdefault(pair, bool(label[2])) != label[2]:
            raise InputError(f"The pair {label[0]!r} and {label[1]!r} is labelled both ways.")
    left, right = np.array(list(verdicts), np.int64).reshape(-1, 2).T
    pairs = Judged(left, right, np.array(list(verdicts.values()), bool))
    return Truth(list(places), np.array(list(map(_hash, places)), np.int64), pairs)


def _hash(id: bytes) -> int:
    return xxh3_64_intdigest(id) >> 1
