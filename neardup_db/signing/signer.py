"""The signer, which turns documents into signatures and scores pairs of them."""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from neardup_db.arrays import Ints, Ragged, Scores
from neardup_db.errors import InputError, UsageError
from neardup_db.layout import whole_number
from neardup_db.settings import Settings
from neardup_db.signing.content import (
    SEQUENTIAL,
    Content,
    at,
    check_feature,
    contiguous,
    declined,
    not_features,
    read_features,
    read_sequence,
)
from neardup_db.signing.error import standard_error
from neardup_db.signing.hashing import Hashes
from neardup_db.signing.ignoring import with_ignored
from neardup_db.signing.kernel import (
    MAX_LENGTH,
    Hashed,
    Item,
    Rows,
    Side,
    Spec,
    kernel_name,
    load_kernel,
)
from neardup_db.signing.record import Record
from neardup_db.signing.signature import Signature, Signatures
from neardup_db.system import cores

_NO_FEATURES = Ragged(np.zeros(0, np.uint8), np.zeros(1, np.int64))


class Signer:
    """What signs and scores under one set of settings. Threads may share it.

    It alone knows what a signature holds: others ask it, or its `record`, for keys and scores.
    """

    def __init__(self, settings: Settings, kernel: str | None = None) -> None:
        kernel = kernel or kernel_name()
        self.settings = settings
        self._kernel = load_kernel(kernel)
        self._spec = Spec.of(settings, kernel)
        if settings.ignore:
            self._spec = with_ignored(self._spec, settings.ignore, kernel)
        self._direct_types = frozenset() if kernel == "numpy" else _direct_types(settings)
        self.record = Record(self._spec.record, settings.layout)

    def __reduce__(self) -> tuple[type[Signer], tuple[Settings]]:
        # The process that unpickles it may have other kernels.
        return Signer, (self.settings,)

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the settings that signatures depend on."""
        import json

        values = json.dumps(self.settings.signing_values(), sort_keys=True)
        return xxhash.xxh3_64_intdigest(values.encode())

    @cached_property
    def native_scorer(self) -> object | None:
        """A capsule with which C code scores records (native/scorer.h).

        It is None on the numpy kernel, and with `exact`, whose scores need more than records.
        """
        return self._kernel.scorer(self._spec)

    def sign(self, contents: Sequence[Content] | Ragged, workers: int | None = None) -> Signatures:
        """One row for each content. An InputError has the `position` of the one at fault.

        A `Ragged` holds texts in UTF-8, as Arrow's large_string does, and is read where it lies.
        """
        if workers is None:
            workers = cores() if len(contents) > 1 else 1
        else:
            workers = whole_number("workers", workers, 1, 2**16)
        if isinstance(contents, Ragged):
            if self.settings.unit == "feature" and len(contents):
                raise at(0, not_features(""))
            return self._run(contiguous(contents), workers)
        try:
            return self._sign(contents, workers, self._direct_types)
        except InputError:
            if not self._direct_types.intersection(map(type, contents)) - {str, bytes}:
                raise
        # The kernel declined a container. Reading each in Python accepts more, or finds the fault.
        return self._sign(contents, workers, frozenset())

    def score(self, left: Signatures, i: Ints, right: Signatures, j: Ints) -> Scores:
        """The similarity of `left[i[k]]` and `right[j[k]]`, for each k.

        It is 1 for equal feature sets and for no others, and 0 if either is empty.
        """
        scores = np.empty(len(i))
        self._kernel.score(self._spec, self._side(left, i), self._side(right, j), scores)
        return scores

    def hash_text(self, text: str) -> Hashes:
        """The hashes of a text's word or character shingles, in order, ignored ones too."""
        return np.frombuffer(self._kernel.hash_text(self._spec, text), np.uint64)

    def error(self, similarity: float, features: float = MAX_LENGTH) -> float:
        """The standard error of `score` at this similarity. It is less with fewer features."""
        return standard_error(self.settings, similarity, features)

    def signature(self, signatures: Signatures, row: int) -> Signature:
        features, samples = signatures.features, signatures.samples
        return Signature(
            self.fingerprint,
            signatures.records[row].tobytes(),
            _present(features)[row].tobytes() if self.settings.exact else b"",
            _present(samples)[row].tobytes() if self.settings.containment else b"",
        )

    def _side(self, side: Signatures, rows: Ints) -> Side:
        features = _present(side.features) if self.settings.exact else _NO_FEATURES
        return np.ascontiguousarray(rows, np.int64), side.records, features.data, features.offsets

    def _sign(self, contents: Sequence[Content], workers: int, direct: Set[type]) -> Signatures:
        items: list[Any] = list(contents)
        if set(map(type, items)) <= direct:
            return self._run(tuple(items), workers)
        given: dict[int, Signature] = {}
        for position, content in enumerate(items):
            if type(content) in direct:
                continue
            try:
                if isinstance(content, Signature):
                    self._check(content)
                    given[position], items[position] = content, Hashed()
                else:
                    items[position] = self._prepare(content)
            except InputError as error:
                raise at(position, error) from None
        signed = self._run(tuple(items), workers)
        return _with_given(signed, given) if given else signed

    def _run(self, items: tuple[Item, ...] | Ragged, workers: int) -> Signatures:
        records = np.empty((len(items), self.record.size), np.uint8)
        result = self._kernel.sign(self._spec, items, records, workers)
        if not isinstance(result, int):
            return Signatures(records, _ragged(result[0]), _ragged(result[1]))
        raise declined(items, result)

    def _prepare(self, content: Any) -> Item:
        if isinstance(content, SEQUENTIAL):
            return read_sequence(content, self.settings)
        features, weights = read_features(content, self.settings)
        try:
            hashes = self._kernel.hash_features(self._spec, features)
        except TypeError:
            for feature in features:
                check_feature(feature, self.settings.unit)
            raise
        return Hashed(hashes, weights.tobytes() if weights else b"")

    def _check(self, signature: Signature) -> None:
        if signature.fingerprint != self.fingerprint:
            raise InputError(
                "The signature was made with other settings than this index has. "
                "Sign the document again with this index"
            )
        settings = self.settings
        if len(signature.record) == self.record.size:
            size = np.frombuffer(signature.record, self.record.dtype)["size"][0]
            if (
                0 <= size < np.inf
                and bool(signature.features) == (settings.exact and size > 0)
                and (settings.containment or not signature.samples)
                and _is_sorted_set(signature.features, settings.weighted)
                and _is_sorted_set(signature.samples, weighted=False)
            ):
                return
        raise InputError("The signature is damaged: its parts do not fit its settings")


def _direct_types(settings: Settings) -> frozenset[type]:
    """The types of content that the C kernel reads by itself."""
    by_unit: dict[str, list[type]] = {"feature": [list, tuple, np.ndarray], "byte": [bytes]}
    weights = [dict] if settings.weighted else []
    return frozenset([*by_unit.get(settings.unit, [str]), set, frozenset, *weights])


def _is_sorted_set(data: bytes, weighted: bool) -> bool:
    if not data:
        return True
    count, extra = divmod(len(data), 16 if weighted else 8)
    if extra:
        return False
    hashes, weights = np.frombuffer(data, "<u8", count), np.frombuffer(data, "<f8")[count:]
    return bool((hashes[:-1] < hashes[1:]).all() and ((weights > 0) & (weights < np.inf)).all())


def _present(part: Ragged | None) -> Ragged:
    if part is None:
        raise UsageError("These signatures were loaded without a part that their settings need")
    return part


def _ragged(rows: Rows) -> Ragged | None:
    return rows and Ragged(np.frombuffer(rows[0], np.uint8), np.frombuffer(rows[1], np.int64))


def _with_given(signed: Signatures, given: dict[int, Signature]) -> Signatures:
    """Put ready signatures in the rows that were left empty for them."""

    def replace(part: Ragged | None, name: str) -> Ragged | None:
        if part is None:
            return None
        rows = enumerate(part.tolist())
        return Ragged.of([getattr(given[i], name) if i in given else row for i, row in rows])

    records = b"".join(signature.record for signature in given.values())
    signed.records[list(given)] = np.frombuffer(records, np.uint8).reshape(len(given), -1)
    features, samples = replace(signed.features, "features"), replace(signed.samples, "samples")
    return Signatures(signed.records, features, samples)
