"""The features of a document and the exact similarity of two, with no index."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import filterfalse
from typing import Any

import numpy as np

from neardup_db.errors import InputError
from neardup_db.settings import UNITS, Settings
from neardup_db.signing.content import (
    SEQUENTIAL,
    Content,
    check_feature,
    read_features,
    read_sequence,
)
from neardup_db.signing.ignoring import ignored_texts, only_seams_left
from neardup_db.signing.signature import Signature
from neardup_db.signing.signer import Signer
from neardup_db.signing.unicode import tokenizer


def jaccard(a: Content, b: Content, /, **settings: Any) -> float:
    """The exact similarity of two documents: shared features over all features.

    With `weighted=True` it is the sum of the lesser weights over the sum of the greater.
    A document with no features resembles nothing, so it scores 0.
    """
    resolved = Settings.create(**settings)
    if not resolved.exact and (isinstance(a, Signature) or isinstance(b, Signature)):
        raise InputError("An exact similarity needs documents, or signatures made with exact=True")
    signer = Signer(replace(resolved, exact=True))
    both = signer.sign([a, b])
    return float(signer.score(both, np.array([0]), both, np.array([1]))[0])


def features(document: Content, /, **settings: Any) -> set[Any] | dict[Any, float]:
    """The set of a document's features; with `weighted=True`, a dict of their weights.

    Word and character shingles are normalized strings, and byte shingles are bytes. An index with
    the same settings takes the result in the document's place, also filtered or with new weights.
    """
    resolved = Settings.create(**settings)
    if isinstance(document, Signature):
        raise InputError("A signature does not hold its features: pass the document")
    ignored = _ignored_shingles(resolved)
    if isinstance(document, SEQUENTIAL):
        found = _shingles(read_sequence(document, resolved), resolved)
        if ignored:
            found = list(found)
            mask = np.fromiter(map(ignored.__contains__, found), bool)
            if only_seams_left(mask, resolved.width, UNITS.index(resolved.unit)):
                found = []
    else:
        given, weights = read_features(document, resolved)
        found = [check_feature(feature, resolved.unit) for feature in given]
        if weights is not None:
            return {f: weight for f, weight in zip(found, weights, strict=True) if f not in ignored}
    counting = filterfalse(ignored.__contains__, found)
    return dict(Counter(counting)) if resolved.weighted else set(counting)


@lru_cache(1)
def _ignored_shingles(settings: Settings) -> frozenset[Any]:
    texts = ignored_texts(settings.ignore, UNITS.index(settings.unit))
    return frozenset(shingle for text in texts for shingle in _shingles(text, settings))


def _shingles(sequence: str | bytes, settings: Settings) -> Iterable[Any]:
    width = settings.width

    def starts(length: int) -> range:
        # Fewer tokens than the width make one shingle.
        return range(max(length - width + 1, min(length, 1)))

    if isinstance(sequence, str):
        cutter = tokenizer(settings.symbols, settings.accents)
        if settings.unit == "word":
            words = cutter.words(sequence)
            return (" ".join(words[start : start + width]) for start in starts(len(words)))
        sequence = cutter.characters(sequence)
    return (sequence[start : start + width] for start in starts(len(sequence)))
