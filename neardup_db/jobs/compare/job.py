"""Why two documents do or do not match."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neardup_db.errors import InputError
from neardup_db.jobs.compare.diff import Part, diff_bytes, diff_texts
from neardup_db.settings import Settings
from neardup_db.signing import Content, Signature, Signer, features
from neardup_db.signing.content import SEQUENTIAL, read_sequence

# Bytes or characters of each document that are aligned. The scores always cover all of them.
MAX_ALIGNED = 1_000_000


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two documents side by side: `similarity` is exact, and `estimate` is an index's score.

    The index scores a pair only if it is a `candidate`, which has the chance `probability` at this
    similarity. It reports the pair if it is a `match`. `parts` shows where the two differ; if
    `truncated`, only in their first million characters or bytes.
    """

    similarity: float
    estimate: float
    threshold: float
    candidate: bool
    probability: float
    match: bool
    parts: list[Part]
    truncated: bool


def compare(a: Content, b: Content, /, **settings: Any) -> Comparison:
    """Score two documents exactly and as an index with `settings` would, and align them."""
    return compare_with(Settings.create(**settings), a, b)


def compare_with(settings: Settings, a: Content, b: Content) -> Comparison:
    if isinstance(a, Signature) or isinstance(b, Signature):
        raise InputError("A comparison needs the documents themselves, not their signatures.")
    # A page is parsed once.
    a, b = (read_sequence(x, settings) if isinstance(x, SEQUENTIAL) else x for x in (a, b))
    signer = Signer(replace(settings, exact=True))
    both, first, second = signer.sign([a, b]), np.array([0]), np.array([1])
    similarity = float(signer.score(both, first, both, second)[0])
    estimate = float(Signer(settings).score(both, first, both, second)[0])

    layout, records = settings.layout, both.records.view(signer.record.dtype)[:, 0]
    equal = np.equal(*records["supershingles"]).reshape(layout.groups, layout.supershingles)
    candidate = bool(records["size"].all() and (equal.sum(axis=1) >= layout.agree).any())

    truncated = False
    if isinstance(a, str) and isinstance(b, str):
        parts = diff_texts(a[:MAX_ALIGNED], b[:MAX_ALIGNED])
        truncated = max(len(a), len(b)) > MAX_ALIGNED
    elif isinstance(a, bytes) and isinstance(b, bytes):
        parts = diff_bytes(a[:MAX_ALIGNED], b[:MAX_ALIGNED])
        truncated = max(len(a), len(b)) > MAX_ALIGNED
    else:
        parts = list(_diff_features(_weights(a, settings), _weights(b, settings)))
    return Comparison(
        similarity=similarity,
        estimate=estimate,
        threshold=settings.threshold,
        candidate=candidate,
        probability=layout.probability(similarity),
        match=candidate and estimate >= settings.threshold,
        parts=parts,
        truncated=truncated,
    )


def score_text(score: float) -> str:
    """Rounded down, so that no pair seems to reach a threshold that it misses."""
    return f"{math.floor(score * 1000 + 1e-9) / 1000:.3f}"


def _weights(content: Content, settings: Settings) -> dict[Any, float | None]:
    found = features(content, **settings.keywords())
    return dict(found) if isinstance(found, dict) else dict.fromkeys(found)


def _diff_features(a: dict[Any, float | None], b: dict[Any, float | None]) -> Iterator[Part]:
    """Sets have no order: one part lists what is common, and one what is not."""

    def listed(entries: set[tuple[Any, float | None]]) -> str:
        names = (
            f"{name!r}" if weight is None else f"{name!r}: {weight:g}" for name, weight in entries
        )
        return ", ".join(sorted(names))

    if common := listed(a.items() & b.items()):
        yield Part(common, common, same=True)
    if a != b:
        yield Part(listed(a.items() - b.items()), listed(b.items() - a.items()), same=False)
