"""What given settings would find, and what they would cost, before any index is built."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from neardup_db import arguments
from neardup_db.errors import SettingsError
from neardup_db.jobs.advice import advise
from neardup_db.jobs.documents import Documents
from neardup_db.jobs.plan import model
from neardup_db.jobs.plan.picture import draw
from neardup_db.jobs.plan.trials import Trial, measure, take_sample
from neardup_db.layout import LOWEST_THRESHOLD, whole_number
from neardup_db.settings import Settings
from neardup_db.signing.error import chance_to_pass, standard_error

_TYPICAL_FEATURES = 500
_TYPICAL_ID_BYTES = 10


@dataclass(frozen=True, slots=True)
class Plan:
    """The estimated size of a compacted index, its recall curve, and any `trials` on a sample.

    `features` and `id_bytes` are the means for a document that the estimates assume.
    `sampled` is the number of documents that the trials used, and `advice` is about them.
    """

    settings: Settings
    documents: int
    features: float
    id_bytes: float
    bytes_per_document: float
    bytes: int
    sampled: int
    trials: list[Trial]
    advice: list[str] = field(default_factory=list)

    def candidate(self, similarity: float) -> float:
        """The chance that a pair of this exact similarity is scored at all."""
        return self.settings.layout.probability(similarity)

    def reported(self, similarity: float) -> float:
        """The chance that it is a candidate, and that its score then reaches the threshold."""
        return self.candidate(similarity) * chance_to_pass(self.settings, similarity, self.features)

    def error(self, similarity: float) -> float:
        """The standard error of its score."""
        return standard_error(self.settings, similarity, self.features)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw both curves, in the format of the file's extension. Needs the extra `plot`."""
        title = f"{self.settings.layout}, {self.features:,.0f} features a document"
        draw(path, title, self.settings.threshold, self.candidate, self.reported)


def plan(
    documents: int = 1_000_000,
    sample: Documents | None = None,
    *,
    thresholds: Iterable[float] | None = None,
    sample_size: int = 10_000,
    features: float | None = None,
    id_bytes: float | None = None,
    progress: Callable[[float], None] | None = None,
    **settings: Any,
) -> Plan:
    """Plan an index of so many `documents` with these `settings`.

    The first `sample_size` documents of a `sample`, given as for `add_many`, are indexed at each
    of `thresholds` and checked against exact scores. They also supply `features` and `id_bytes`.
    """
    resolved = Settings.create(**settings)
    documents = whole_number("documents", documents, 1, 10**15)
    for name, value in (("features", features), ("id_bytes", id_bytes)):
        if value is not None and not (isinstance(value, Real) and 1 <= float(value) <= 2**30):
            raise SettingsError(f"{name} must be a number from 1 to {2**30:,}, not {value!r}.")
    trials: list[Trial] = []
    sampled, advice = 0, []
    if sample is not None:
        levels = _levels(resolved, thresholds)
        variants = [Settings.create(**settings | {"threshold": level}) for level in levels]
        size = whole_number("sample_size", sample_size, 2, 10**9)
        taken = take_sample(sample, resolved, size)
        sampled, trials = measure(taken.contents, variants, progress)
        advice = advise([*taken.contents, *taken.empty], resolved)
        features, id_bytes = features or taken.features, id_bytes or taken.id_bytes
    elif thresholds is not None:
        raise SettingsError("Thresholds are tried on a sample of documents: give one as well.")
    features, id_bytes = features or _TYPICAL_FEATURES, id_bytes or _TYPICAL_ID_BYTES
    each = model.bytes_per_document(resolved, features, id_bytes)
    return Plan(
        resolved,
        documents,
        features,
        id_bytes,
        each,
        round(each * documents),
        sampled,
        trials,
        advice,
    )


def _levels(settings: Settings, given: Iterable[float] | None) -> list[float]:
    if given is None:
        own, lowest = settings.threshold, max(settings.lowest_threshold, LOWEST_THRESHOLD)
        around = (round(own + step, 6) for step in (-0.2, -0.1, 0.1))
        return sorted({own, *(level for level in around if lowest <= level <= 1)})
    if not (levels := sorted(set(map(arguments.threshold, given)))):
        raise SettingsError("thresholds is empty. Leave it out to try some around the threshold.")
    return levels
