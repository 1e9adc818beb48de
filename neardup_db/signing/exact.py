"""The features of a document and the exact similarity of two, with no index."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from neardup_db.errors import InputError
from neardup_db.settings import Settings
from neardup_db.signing import unicode
from neardup_db.signing.content import (
    SEQUENTIAL,
    Content,
    check_feature,
    read_features,
    read_sequence,
)
from neardup_db.signing.signature import Signature
from neardup_db.signing.signer import Signer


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
    if isinstance(document, SEQUENTIAL):
        found = _shingles(read_sequence(document, resolved), resolved)
    else:
        given, weights = read_features(document, resolved)
        found = [check_feature(feature, resolved.unit) for feature in given]
        if weights is not None:
            return dict(zip(found, weights, strict=True))
    return dict(Counter(found)) if resolved.weighted else set(found)


def _shingles(sequence: str | bytes, settings: Settings) -> Iterable[Any]:
    width = settings.width

    def starts(length: int) -> range:
        # Fewer tokens than the width make one shingle.
        return range(max(length - width + 1, min(length, 1)))

    if isinstance(sequence, str):
        if settings.unit == "word":
            words = unicode.words(sequence)
            return (" ".join(words[start : start + width]) for start in starts(len(words)))
        sequence = unicode.characters(sequence)
    return (sequence[start : start + width] for start in starts(len(sequence)))
