"""The search for settings: shingles first, and then each option on the best of those."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from neardup_db.arrays import Mask
from neardup_db.bulk import encode_id
from neardup_db.errors import InputError
from neardup_db.jobs.boilerplate import boilerplate
from neardup_db.jobs.documents import Documents, ids_and_contents, readable
from neardup_db.jobs.plan.model import bytes_per_document
from neardup_db.jobs.tune.counts import ALL_FOLDS, Accuracy, Counts
from neardup_db.jobs.tune.labels import FOLDS, Labels, Truth
from neardup_db.results import Progress
from neardup_db.settings import PRESETS, Settings
from neardup_db.signing import Content

_WIDTHS = {"word": (5, 3, 2, 1, 8), "char": (5, 4, 3, 7), "byte": (5, 4, 8, 16), "feature": (1,)}
_FINALISTS = 2
# An option has to gain this much F1 to be worth having.
_PRICE_OF_AN_OPTION = 0.004
_FEWEST_DUPLICATES = 50


@dataclass(frozen=True, slots=True)
class Candidate:
    """Settings that were tried, at their best threshold, with their `fit` to all the labels."""

    settings: dict[str, Any]
    fit: Accuracy
    bytes_per_document: float

    @property
    def flags(self) -> str:
        """The settings for the command line, where `ignore` is the output of `boilerplate`."""
        return " ".join(_flag(name, value) for name, value in self.settings.items())


@dataclass(frozen=True, slots=True)
class Tuning:
    """The best `settings`, for `Index(path, **settings)`, and what they cost and achieve.

    `precision`, `recall` and `f1` come from labels that had no part in the choice: it is made
    five times, each without a fifth of them. `ranking` has all that was tried, the best first.
    """

    settings: dict[str, Any]
    flags: str
    precision: float
    recall: float
    f1: float
    bytes_per_document: float
    ranking: list[Candidate]
    #: The labelled documents that were used, and the pairs of them that are duplicates.
    documents: int
    duplicates: int
    warnings: list[str]


def tune(
    documents: Documents, labels: Labels, *, progress: Progress | None = None, **settings: Any
) -> Tuning:
    """Find the unit, width, threshold and options whose pairs agree best with `labels`.

    `documents` are as for `add_many`. `labels` maps ids to groups, whose members are duplicates of
    each other and of nothing else; or it holds judged pairs, as `(a, b, is_duplicate)`. Documents
    with no label play no part. Any `settings` that are given stay as they are.
    """
    base = Settings.create(**settings)
    fixed = {name: value for name, value in settings.items() if value is not None}
    fixed = PRESETS.get(fixed.pop("preset", ""), {}) | fixed
    truth = Truth.of(labels)
    contents, present = _labelled(documents, truth, base)
    shingles = list(_shingles(fixed))
    options = list(_options(fixed, contents, base))
    tried: list[Counts] = []

    def measure(variant: dict[str, Any]) -> Counts:
        tried.append(Counts.measure(variant, contents, truth, present))
        if progress is not None:
            progress(min(1, len(tried) / (len(shingles) + _FINALISTS * len(options))))
        return tried[-1]

    def merit(counts: Counts, folds: Mask = ALL_FOLDS) -> float:
        chosen = counts.settings.keys() - fixed.keys() - {"unit", "width"}
        return counts.best(folds)[0] - _PRICE_OF_AN_OPTION * len(chosen)

    duplicates = int(measure(shingles[0]).duplicates.sum())
    _require_both_kinds(truth, present, duplicates)
    finalists = sorted([*tried, *map(measure, shingles[1:])], key=merit, reverse=True)
    for best in finalists[:_FINALISTS]:
        for option in options:
            best = max(best, measure(best.settings | option), key=merit)

    held_out = np.zeros(3)
    for fold in np.eye(FOLDS, dtype=bool):
        winner = max(tried, key=lambda counts: merit(counts, ~fold))
        held_out += winner.found(winner.best(~fold)[1], fold)
    accuracy = Accuracy.of(*held_out)
    id_bytes = sum(map(len, truth.ids)) / len(truth.ids)
    ranking = [_candidate(each, id_bytes) for each in sorted(tried, key=merit, reverse=True)]
    return Tuning(
        settings=ranking[0].settings,
        flags=ranking[0].flags,
        precision=accuracy.precision,
        recall=accuracy.recall,
        f1=accuracy.f1,
        bytes_per_document=ranking[0].bytes_per_document,
        ranking=ranking,
        documents=int(present.sum()),
        duplicates=duplicates,
        warnings=list(_warnings(truth, present, duplicates)),
    )


def _labelled(documents: Documents, truth: Truth, base: Settings) -> tuple[list[Content], Mask]:
    """The content of each labelled id, and which of them were among the documents."""
    places = {id: at for at, id in enumerate(truth.ids)}
    contents: list[Content] = [frozenset()] * len(places)
    present = np.zeros(len(places), bool)
    for id, content in ids_and_contents(documents):
        if (at := places.get(encode_id(id))) is not None:
            if present[at]:
                raise InputError(f"Two documents have the id {id!r}, so its label is unclear.")
            contents[at], present[at] = readable(id, content, base), True
    if not present.any():
        raise InputError("No document has a label. The labels must name the documents' ids.")
    return contents, present


def _shingles(fixed: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for unit in [fixed["unit"]] if "unit" in fixed else ["word", "char"]:
        for width in [fixed["width"]] if "width" in fixed else _WIDTHS[unit]:
            yield {"unit": unit, "width": width} | fixed


def _options(
    fixed: dict[str, Any], contents: list[Content], base: Settings
) -> Iterator[dict[str, Any]]:
    texts = [content for content in contents if isinstance(content, str)]
    can_weigh = base.unit != "feature" and base.sketch_bits > 1
    options: dict[str, Any] = {"weighted": True} if can_weigh else {}
    if base.unit in ("word", "char"):
        options["symbols"] = True
        if not all(map(str.isascii, texts)):
            options["accents"] = False
        if "ignore" not in fixed and (passages := boilerplate(texts)):
            options["ignore"] = [passage.text for passage in passages]
    return ({name: value} for name, value in options.items() if name not in fixed)


def _require_both_kinds(truth: Truth, present: Mask, duplicates: int) -> None:
    if not duplicates:
        raise InputError("The labels have no pair of duplicates among these documents.")
    if all(pairs.duplicate.all() for pairs in truth.judged(present)):
        raise InputError("The labels have no pair that is not a duplicate, so any threshold fits.")


def _candidate(counts: Counts, id_bytes: float) -> Candidate:
    at = counts.best()[1]
    settings = counts.settings | {"threshold": counts.thresholds[at]}
    size = bytes_per_document(Settings.create(**settings), counts.features, id_bytes)
    return Candidate(settings, Accuracy.of(*counts.found(at)), round(size))


def _warnings(truth: Truth, present: Mask, duplicates: int) -> Iterator[str]:
    if missing := len(present) - int(present.sum()):
        example = truth.ids[int(present.argmin())].decode(errors="replace")
        yield f"{missing:,} of the labelled ids are not among the documents, such as {example!r}."
    if duplicates < _FEWEST_DUPLICATES:
        yield f"Only {duplicates} labelled pairs are duplicates, so the figures are rough."


def _flag(name: str, value: Any) -> str:
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    if name == "layout":
        value = f"{value.samples},{value.supershingles},{value.agree},{value.groups}"
    return f"--{flag} {'boilerplate.jsonl' if name == 'ignore' else value}"
