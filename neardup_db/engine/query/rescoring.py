"""Exact scores without stored features, from texts that the caller can fetch again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from neardup_db.errors import InputError
from neardup_db.results import Id, Match, Pair
from neardup_db.signing import Content, Signature, Signatures, Signer

Fetch = Callable[[Id], Content]

_FIRST = np.zeros(1, np.int64)
_REMEMBERED = 256


class Rescorer:
    """A filter that gives candidates their exact scores, and keeps those that pass."""

    def __init__(self, signer: Signer, fetch: Fetch, threshold: float) -> None:
        self._signer = Signer(replace(signer.settings, exact=True))
        self._threshold = threshold
        # Five standard errors of the sketch: what scores lower is not worth fetching.
        self.estimate_threshold = max(0.0, threshold - 5 * signer.error(threshold))
        self._stored = lru_cache(_REMEMBERED)(lambda id: self._sign(fetch(id)))

    def matches(self, query: Content, candidates: list[Match], limit: int | None) -> list[Match]:
        signed = self._sign(query)
        scored = (
            replace(match, similarity=self._score(signed, self._stored(match.id)))
            for match in candidates
        )
        similar = [match for match in scored if match.similarity >= self._threshold]
        return sorted(similar, key=lambda match: -match.similarity)[:limit]

    def pairs(self, candidates: Iterable[Pair]) -> Iterator[Pair]:
        for pair in candidates:
            score = self._score(self._stored(pair.a), self._stored(pair.b))
            if score >= self._threshold:
                yield Pair(pair.a, pair.b, score)

    def _sign(self, content: Content) -> Signatures:
        if isinstance(content, Signature):
            raise InputError("Exact scores through `fetch` need documents, not signatures.")
        return self._signer.sign([content])

    def _score(self, left: Signatures, right: Signatures) -> float:
        return float(self._signer.score(left, _FIRST, right, _FIRST)[0])
