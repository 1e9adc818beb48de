"""The hashes of a document's features."""

import operator
from typing import Any

import numpy as np

from neardup_db.signing import hashing
from neardup_db.signing.hashing import (
    GOLDEN,
    SHINGLE_BASE,
    Hashes,
    folded_product,
    hash_numbers,
    hash_strings,
    mix,
)
from neardup_db.signing.kernel import BYTE, FEATURE, WORD, Spec
from neardup_db.signing.unicode import codes_of, tokenizer


def keys_of(spec: Spec) -> Hashes:
    return np.frombuffer(spec.keys, "<u8")


def hash_shingles(spec: Spec, sequence: str | bytes) -> Hashes:
    """One hash for each run of `width` tokens. Fewer tokens than that make one shingle."""
    if isinstance(sequence, bytes) or spec.unit == BYTE:
        tokens = _hash_symbols(spec, sequence if isinstance(sequence, bytes) else _utf8(sequence))
    elif spec.unit == WORD:
        tokens = _hash_words(spec, tokenizer(spec.symbols, spec.accents).words(sequence))
    else:
        tokens = _hash_symbols(spec, tokenizer(spec.symbols, spec.accents).characters(sequence))
    width = min(spec.width, len(tokens)) or 1
    count = len(tokens) - width + 1
    polynomials = np.zeros(count, np.uint64)
    for first in range(width):
        polynomials = polynomials * SHINGLE_BASE + tokens[first : first + count]
    return folded_product(polynomials, GOLDEN)


def hash_text(spec: Spec, text: str) -> bytes:
    return hash_shingles(spec, text).tobytes()


def hash_features(spec: Spec, features: list[Any]) -> bytes:
    hashes = _hash_typed(spec, features) if spec.unit == FEATURE else _hash_cut(spec, features)
    return hashes.tobytes()


def _hash_words(spec: Spec, words: list[str]) -> Hashes:
    places = {word: place for place, word in enumerate(set(words))}
    distinct = hash_strings(keys_of(spec), [_utf8(word) for word in places])
    return distinct[np.fromiter(map(places.__getitem__, words), np.intp, len(words))]


def _hash_symbols(spec: Spec, symbols: str | bytes) -> Hashes:
    codes = codes_of(symbols) if isinstance(symbols, str) else np.frombuffer(symbols, "u1")
    return hash_numbers(codes.astype(np.uint64), keys_of(spec)[hashing.TOKEN])


def _hash_cut(spec: Spec, shingles: list[Any]) -> Hashes:
    """The hashes that ready-made shingles have when they are cut from a document."""
    if not all(isinstance(shingle, bytes if spec.unit == BYTE else str) for shingle in shingles):
        raise TypeError("not a shingle")
    if spec.unit == WORD:
        shingles = [shingle.split(" ") for shingle in shingles]
        tokens = _hash_words(spec, [word for words in shingles for word in words])
    else:
        tokens = _hash_symbols(spec, (b"" if spec.unit == BYTE else "").join(shingles))
    lengths = np.fromiter(map(len, shingles), np.int64, len(shingles))
    ends = lengths.cumsum()
    later_tokens = ends.repeat(lengths) - 1 - np.arange(len(tokens))
    sums = np.zeros(len(tokens) + 1, np.uint64)
    (tokens * SHINGLE_BASE ** later_tokens.astype(np.uint64)).cumsum(out=sums[1:])
    return folded_product(sums[ends] - sums[ends - lengths], GOLDEN)


def _hash_typed(spec: Spec, features: list[Any]) -> Hashes:
    """A string stands as its hash plus its length, an integer as itself, each under its key."""
    keys = keys_of(spec)
    numbers, types, strings = [], [], {}
    for place, feature in enumerate(features):
        if isinstance(feature, str):
            kind, strings[place] = hashing.STR, _utf8(feature)
        elif isinstance(feature, bytes):
            kind, strings[place] = hashing.BYTES, feature
        elif -(2**63) <= (number := operator.index(feature)) < 2**64:
            kind = hashing.NEGATIVE if number < 0 else hashing.INT
        else:
            kind, strings[place] = hashing.BIG, hex(number).encode()
        numbers.append(len(strings[place]) if place in strings else number % 2**64)
        types.append(kind)
    states = np.array(numbers, np.uint64) * GOLDEN + keys[np.array(types, np.intp)]
    states[np.array(list(strings), np.intp)] += hash_strings(keys, list(strings.values()))
    return mix(states)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
