"""The hash functions on arrays: the twin of native/hashing.h."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Hashes: TypeAlias = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
SHINGLE_BASE = np.uint64(0xD1342543DE82EF95)
LOW_HALF = np.uint64(0xFFFFFFFF)
# Places among the keys. One key for each sample follows from SAMPLES on.
LEFT, RIGHT, TOKEN, STR, BYTES, INT, NEGATIVE, BIG, SAMPLES = range(9)


def mix(x: Hashes) -> Hashes:
    """The SplitMix64 finalizer."""
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def folded_product(a: Hashes, b: Hashes | np.uint64) -> Hashes:
    """The low half of the 128-bit product, xor its high half."""
    a_low, a_high, b_low, b_high = a & LOW_HALF, a >> 32, b & LOW_HALF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    carry = (a_low * b_high + (middle & LOW_HALF)) >> 32
    folded: Hashes = (a * b) ^ (a_high * b_high + (middle >> 32) + carry)
    return folded


def hash_numbers(numbers: Hashes, key: Hashes | np.uint64) -> Hashes:
    return mix(numbers * GOLDEN + key)


def derive_keys(seed: int, samples: int) -> Hashes:
    start = mix(np.array([seed], np.uint64) + GOLDEN)
    keys = hash_numbers(np.arange(1, SAMPLES + samples + 1, dtype=np.uint64), start)
    # No byte of UTF-8 is 0xFF, so no text can cancel these keys and zero a product.
    keys[[LEFT, RIGHT]] |= np.uint64(0xFF << 56)
    return keys


def hash_strings(keys: Hashes, strings: list[bytes]) -> Hashes:
    """Absorb each string in blocks of 16 bytes, the last one padded with zeros."""
    blocks = np.array([(len(string) + 15) // 16 or 1 for string in strings], np.int64)
    padded = (s.ljust(16 * n, b"\0") for s, n in zip(strings, blocks.tolist(), strict=True))
    halves = np.frombuffer(b"".join(padded), "<u8").reshape(-1, 2) ^ keys[[LEFT, RIGHT]]
    firsts = blocks.cumsum() - blocks
    states = np.zeros(len(strings), np.uint64)
    active, done = np.arange(len(strings)), 0
    while len(active) > 8:
        block = halves[firsts[active] + done]
        states[active] += folded_product(block[:, 0], block[:, 1] ^ states[active])
        done += 1
        active = active[blocks[active] > done]
    # For a few long strings, Python's integers are faster than arrays.
    for row in active:
        state = int(states[row])
        for low, high in halves[firsts[row] + done : firsts[row] + blocks[row]].tolist():
            product = low * (high ^ state)
            state = (state + (product ^ product >> 64)) % 2**64
        states[row] = state
    return states
