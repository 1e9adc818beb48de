"""How samples are grouped into the keys that find candidates."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any

from neardup_db.errors import SettingsError

MAX_KEYS = 1000
MAX_SAMPLES = 16384
LOWEST_THRESHOLD = 0.2
RECALL = 0.97
EXACT_RECALL = 0.999


@dataclass(frozen=True)
class Layout:
    """How candidates are found: `groups` groups of `supershingles` supershingles of `samples`.

    Two documents become candidates when at least `agree` supershingles of one group are equal.
    Plain banding is `agree=1`. The defaults are 16 bands of 8.
    """

    samples: int = 8
    supershingles: int = 16
    agree: int = 1
    groups: int = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            value = whole_number(
                f"A layout's {field.name}", getattr(self, field.name), 1, MAX_SAMPLES
            )
            object.__setattr__(self, field.name, value)
        if self.agree > self.supershingles:
            raise SettingsError(f"{self}: agree cannot exceed supershingles")
        if self.samples * self.supershingles * self.groups > MAX_SAMPLES:
            raise SettingsError(f"{self} needs more than {MAX_SAMPLES:,} samples in all")
        if self.keys > MAX_KEYS:
            raise SettingsError(f"{self} needs more than {MAX_KEYS:,} keys for each document")

    @cached_property
    def keys(self) -> int:
        """The number of megashingles of a document, and so of inverted tables."""
        return self.groups * math.comb(self.supershingles, self.agree)

    @cached_property
    def combinations(self) -> tuple[tuple[int, ...], ...]:
        """For each table, the places of its supershingles among those of all groups."""
        size = self.supershingles
        return tuple(
            combination
            for first in range(0, self.groups * size, size)
            for combination in itertools.combinations(range(first, first + size), self.agree)
        )

    @property
    def supershingle_bits(self) -> int:
        """The stored width of a supershingle, which gives every key 32 bits or more."""
        return 16 if self.agree >= 2 else 32

    def probability(self, similarity: float) -> float:
        """The chance that two documents of this similarity become candidates."""
        if not 0 <= similarity <= 1:
            raise SettingsError(f"A similarity lies between 0 and 1, not {similarity!r}")
        equal = similarity**self.samples
        in_one_group = math.fsum(
            math.comb(self.supershingles, n) * equal**n * (1 - equal) ** (self.supershingles - n)
            for n in range(self.agree, self.supershingles + 1)
        )
        if in_one_group >= 1:
            return 1.0
        return abs(math.expm1(self.groups * math.log1p(-in_one_group)))


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if lowest <= number <= highest:
            return number
    raise SettingsError(
        f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}"
    )


@lru_cache(maxsize=128)
def derive_layout(threshold: float, exact: bool = False) -> Layout:
    """The cheapest layout that finds 97% of the pairs at the threshold, or 99.9% with `exact`."""
    if threshold < LOWEST_THRESHOLD:
        raise SettingsError(
            f"Layouts are derived for thresholds from {LOWEST_THRESHOLD} to 1. "
            f"For threshold {threshold}, give a layout as well"
        )
    if threshold == 1:
        return Layout(32, 1, 1)

    def cost(layout: Layout) -> float:
        # Counted in keys. Far pairs outnumber near misses, so their chance weighs more.
        far, near = layout.probability(threshold / 2), layout.probability(threshold * 0.8)
        return layout.keys * (1 + layout.samples / 100) + 400 * far + 20 * near

    return min(_sufficient_layouts(threshold, EXACT_RECALL if exact else RECALL), key=cost)


def _sufficient_layouts(threshold: float, recall: float) -> Iterator[Layout]:
    """For each size of supershingle, the layout with the fewest keys that reaches `recall`."""
    banded = threshold < 0.7
    for samples in range(1, 33):
        unit = Layout(samples, 1, 1) if banded else Layout(samples, 3, 2)
        chance = unit.probability(threshold)
        count = 1 if chance >= recall else math.ceil(math.log1p(-recall) / math.log1p(-chance))
        if count * unit.keys > 250:
            return
        yield Layout(samples, count, 1) if banded else Layout(samples, 3, 2, count)
