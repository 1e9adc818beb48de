"""The sampling of a set of features into its record: digest, size, supershingles and sketch."""

import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from neardup_db.arrays import Ragged, firsts, spans
from neardup_db.errors import InputError
from neardup_db.signing import hashing
from neardup_db.signing.content import read_row
from neardup_db.signing.hashing import (
    GOLDEN,
    LOW_HALF,
    SHINGLE_BASE,
    Hashes,
    folded_product,
    hash_numbers,
    mix,
)
from neardup_db.signing.ignoring import only_seams_left
from neardup_db.signing.kernel import ALL_IGNORED, MAX_LENGTH, Bytes, Item, Rows, Spec
from neardup_db.signing.twin.parity import parities
from neardup_db.signing.twin.shingles import hash_shingles, keys_of

Values: TypeAlias = NDArray[np.uint32]
Weights: TypeAlias = NDArray[np.float64]

EMPTY = np.uint32(0xFFFFFFFF)
DART_BITS = 27
DART_ROUNDS = 28
SIZE_RANGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def sign(
    spec: Spec, items: tuple[Item, ...] | Ragged, records: Bytes, workers: int
) -> tuple[Rows, Rows] | int:
    """One document at a time, whatever `workers` says: the work holds the GIL."""
    records[:] = 0
    rows = records.view(spec.record)[:, 0]
    features, samples = [], []
    for place in range(len(items)):
        try:
            item = read_row(items, place) if isinstance(items, Ragged) else items[place]
            hashes, weights, had_features = _collect(spec, item)
        except (InputError, MemoryError):
            return place
        if len(hashes):
            rows[place] = _record(spec, hashes, weights)
        elif had_features:
            rows["digest"][place] = ALL_IGNORED
        if spec.exact:
            features.append(hashes.astype("<u8").tobytes() + weights.astype("<f8").tobytes())
        if spec.modulus:
            samples.append(hashes[(hashes & LOW_HALF) % spec.modulus == 0].astype("<u8").tobytes())
    return _joined(features) if spec.exact else None, _joined(samples) if spec.modulus else None


def _joined(rows: list[bytes]) -> Rows:
    ragged = Ragged.of(rows)
    return ragged.data.tobytes(), ragged.offsets.tobytes()


def _collect(spec: Spec, item: Item) -> tuple[Hashes, Weights, bool]:
    """The distinct hashes that count, in order; their summed weights, if the spec is weighted; and
    whether the item has any features, counting or not."""
    if isinstance(item, tuple):
        hashes, given = np.frombuffer(item.hashes, np.uint64), np.frombuffer(item.weights)
    else:
        hashes, given = hash_shingles(spec, item), np.zeros(0)
    if len(hashes) > MAX_LENGTH:
        raise MemoryError
    had_features = len(hashes) > 0
    if spec.ignored:
        table = np.frombuffer(spec.ignored, "<u8")
        ignored = table.take(table.searchsorted(hashes), mode="clip") == hashes
        if not isinstance(item, tuple) and only_seams_left(ignored, spec.width, spec.unit):
            ignored[:] = True
        hashes, given = hashes[~ignored], given[~ignored] if len(given) else given
    if not spec.weighted:
        hashes = np.sort(hashes)
        return hashes[firsts(hashes)], given, had_features
    hashes, places = np.unique(hashes, return_inverse=True)
    weights = np.bincount(places, given if len(given) else None).astype(np.float64)
    return hashes, np.minimum(weights, sys.float_info.max), had_features


def _record(spec: Spec, hashes: Hashes, weights: Weights) -> tuple[Any, ...]:
    keys = keys_of(spec)[hashing.SAMPLES :] | 1
    slots = np.full(spec.slots, EMPTY)
    if spec.weighted:
        size = _throw_darts(slots, hashes, weights)
        samples, sketch = slots[: len(keys)], _sketch(slots[: spec.bins], spec.bits)
        terms = mix(hashes ^ mix(weights.view(np.uint64)))
    else:
        size, terms, values = len(hashes), hashes, hashes.astype(np.uint32)
        _offer(slots, hashes, values)
        # With no slots to spare, samples would split the set and stray from the layout's curve.
        samples = _fold(slots, min(spec.slots, 2 * len(keys) + 64))[: len(keys)]
        if spec.bits == 1:
            sketch = parities(hashes, spec.bins)
        else:
            sketch = _sketch(_fold(slots, spec.bins), spec.bits)
        empty = samples == EMPTY
        samples[empty] = _least_products(values, keys[empty].astype(np.uint32))
    digest = mix(terms.sum(keepdims=True) + np.uint64(len(hashes)))[0]
    products = (samples.astype(np.uint64) + 1) * keys
    supershingles = mix(products.reshape(spec.supershingles, spec.samples).sum(axis=1))
    return (
        digest,
        min(max(size, SIZE_RANGE[0]), SIZE_RANGE[1]),
        supershingles.astype(f"<u{spec.supershingle_bytes}"),
        sketch,
    )


def _offer(slots: Values, hashes: Hashes, values: Values) -> None:
    np.minimum.at(slots, ((hashes >> 32) * len(slots) >> 32).astype(np.intp), values)


def _fold(slots: Values, count: int) -> Values:
    """The least of the slots whose numbers are equal modulo `count`."""
    padded = np.concatenate([slots, np.full(-len(slots) % count, EMPTY)])
    folded: Values = padded.reshape(-1, count).min(axis=0)
    return folded


def _least_products(values: Values, multipliers: Values) -> Values:
    least = np.full(len(multipliers), EMPTY)
    for first in range(0, len(values) if len(multipliers) else 0, 1024):
        least = np.minimum(least, np.outer(multipliers, values[first : first + 1024]).min(axis=1))
    return least


def _throw_darts(slots: Values, hashes: Hashes, weights: Weights) -> float:
    """Fill every slot, with darts in proportion to the weights, and return the total weight."""
    scale = 32 - math.frexp(weights.max())[1]
    with np.errstate(under="ignore", over="ignore"):
        shares = np.ldexp(weights, scale).astype(np.uint64)
        total = int(shares.sum())
        size = float(np.ldexp(float(total), -scale))
    for round_number in range(DART_ROUNDS):
        if not (slots == EMPTY).any():
            break
        shift = total.bit_length() - round_number
        level = hash_numbers(np.array([(shift - scale) % 2**64], np.uint64), SHINGLE_BASE)
        starts = folded_product(hashes ^ level, GOLDEN)
        counts = ((shares + (starts >> 64 - shift)) >> shift).astype(np.int64)
        numbers = spans(np.ones_like(counts), counts).astype(np.uint64)
        states = starts.repeat(counts) + numbers * GOLDEN
        darts = folded_product(states, states ^ SHINGLE_BASE)
        _offer(slots, darts, (darts % 2**DART_BITS | round_number << DART_BITS).astype(np.uint32))
    slots %= np.uint32(2**DART_BITS)
    return size


def _sketch(bins: Values, bits: int) -> Bytes:
    hashed = bins * np.uint32(GOLDEN >> 32)
    codes = np.where(bins == EMPTY, 0, 1 + ((hashed >> 16) * (2**bits - 1) >> 16))
    planes = codes >> np.arange(bits)[:, None] & 1
    return np.packbits(planes.astype(np.uint8), bitorder="little")
