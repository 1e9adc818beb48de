"""What counts as a document under given settings, and why anything else does not."""

from __future__ import annotations

import math
import operator
import reprlib
from array import array
from collections.abc import Collection, Iterable, Mapping, Set
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ragged
from neardup_db.errors import InputError, LimitError
from neardup_db.settings import Settings
from neardup_db.signing.html import Html, extract
from neardup_db.signing.kernel import MAX_LENGTH
from neardup_db.signing.signature import Signature

Content: TypeAlias = (
    str | bytes | Html | Signature | Mapping[Any, float] | Collection[Any] | NDArray[Any]
)
"""A text, bytes, a page, features, features with weights, or the signature of one of those."""

SEQUENTIAL = (str, bytes, bytearray, memoryview, Html)
"""The types that are cut into shingles."""

LENGTH_LIMIT = f"A document may have at most {MAX_LENGTH:,} characters, bytes or features"


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise LimitError(f"{LENGTH_LIMIT}, not {length:,}")


def not_features(content: object) -> InputError:
    return InputError(
        f"With unit='feature' a document is a collection of features, such as a set or list, "
        f"not {type(content).__name__}"
    )


def read_sequence(content: Any, settings: Settings) -> str | bytes:
    """The text to cut into shingles, or the bytes for unit "byte"."""
    if settings.unit == "feature":
        raise not_features(content)
    if isinstance(content, Html):
        content = extract(content, settings)
    check_length(len(content))
    if isinstance(content, str):
        return content.encode("utf-8", "surrogatepass") if settings.unit == "byte" else content
    return bytes(content) if settings.unit == "byte" else _from_utf8(content)


def read_row(texts: Ragged, row: int) -> str:
    """One text of a batch in UTF-8. The limit of length counts its bytes."""
    start, end = texts.offsets[row : row + 2].tolist()
    if not 0 <= start <= end <= len(texts.data):
        raise InputError(f"Offsets {start:,} to {end:,} are no part of {len(texts.data):,} bytes")
    check_length(end - start)
    return _from_utf8(texts[row])


def contiguous(texts: Ragged) -> Ragged:
    data = np.ascontiguousarray(texts.data, np.uint8)
    return Ragged(data, np.ascontiguousarray(texts.offsets, np.int64))


def at(position: int, error: InputError) -> InputError:
    vars(error)["position"] = position
    return error


def declined(items: object, position: int) -> InputError:
    """Why a kernel declined an item. It tells only which."""
    try:
        if isinstance(items, Ragged):
            read_row(items, position)
    except InputError as error:
        return at(position, error)
    return at(position, LimitError(f"{LENGTH_LIMIT}, and must fit in memory"))


def _from_utf8(data: Any) -> str:
    try:
        return str(bytes(data), "utf-8")
    except UnicodeDecodeError as error:
        raise InputError(
            f"The document is bytes that are not UTF-8 (at byte {error.start:,}). "
            f"Decode it first, or use unit='byte' for binary data"
        ) from None


def read_features(content: Any, settings: Settings) -> tuple[list[Any], array[float] | None]:
    """Ready-made features, and their weights if it has any. Those of weight 0 are left out."""
    if isinstance(content, Mapping):
        if not settings.weighted:
            raise InputError(
                "The document is a mapping, whose weights need weighted=True. "
                "To use its keys alone, pass set(document)"
            )
        check_length(len(content))
        return _read_weights(content)
    if settings.unit != "feature" and not isinstance(content, Set):
        raise InputError(
            f"With unit={settings.unit!r} a document is a str, bytes, Html, or a set of shingles "
            f"from features(), not {type(content).__name__}"
            + (". Other collections need unit='feature'" if isinstance(content, Iterable) else "")
        )
    if isinstance(content, np.ndarray):
        if content.ndim != 1 or (content.dtype.kind in "bmM" and len(content)):
            raise InputError(
                f"An array of features has one dimension of integers or strings, not shape "
                f"{content.shape} of {content.dtype}. For a mask, pass numpy.flatnonzero(mask)"
            )
        check_length(len(content))
        return content.tolist(), None
    # An iterator would be empty when a document is read a second time.
    if not isinstance(content, Collection):
        raise not_features(content)
    check_length(len(content))
    return list(content), None


def _read_weights(content: Mapping[Any, Any]) -> tuple[list[Any], array[float]]:
    features = list(content)
    try:
        weights = array("d", list(content.values()))
    except (TypeError, ValueError, OverflowError):
        weights = array("d", [math.nan])
    # A NaN or an infinity shows in the sum. Both tests run at C speed.
    if min(weights, default=1) > 0 and sum(weights) < math.inf:
        return features, weights
    weights = array("d", [_weight(feature, value) for feature, value in content.items()])
    return list(compress(features, weights)), array("d", filter(None, weights))


def _weight(feature: object, value: Any) -> float:
    try:
        if math.isfinite(value) and value >= 0:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"The weight of {_brief(feature)} must be a finite number that is not negative, "
        f"not {_brief(value)}"
    )


def check_feature(feature: Any, unit: str) -> str | bytes | int:
    """The feature as one of the three types that features have."""
    if isinstance(feature, str) and unit != "byte":
        return feature
    if isinstance(feature, bytes) and unit in ("byte", "feature"):
        return feature
    if unit != "feature":
        raise InputError(
            f"With unit={unit!r} a shingle is {'bytes' if unit == 'byte' else 'a str'}, "
            f"not {_brief(feature)}. Other features need unit='feature'"
        )
    try:
        return operator.index(feature)
    except TypeError:
        hint = ". For measurements, see neighborhood()" if isinstance(feature, float) else ""
        raise InputError(
            f"A feature is a str, bytes or an integer, "
            f"not the {type(feature).__name__} {_brief(feature)}{hint}"
        ) from None


def _brief(value: object) -> str:
    # Python refuses to print integers of thousands of digits.
    if isinstance(value, int) and value.bit_length() > 1024:
        return f"an integer of {value.bit_length():,} bits"
    return reprlib.repr(value)
