/* The hash functions, and the reading of characters that they work on. */
#ifndef NEARDUP_HASHING_H
#define NEARDUP_HASHING_H

#include "kernel.h"

#define GOLDEN 0x9E3779B97F4A7C15ull
#define TOP_BITS 0x8080808080808080ull
/* Multiplying by it gathers the lowest bits of 8 bytes in the top byte. */
#define GATHER_BITS 0x0102040810204080ull
#define SHINGLE_BASE 0xD1342543DE82EF95ull

INLINE uint64_t load64(const void *from) {
    uint64_t value;
    memcpy(&value, from, 8);
    return value;
}

/* The SplitMix64 finalizer, on a number or on a vector of them. */
#define MIX(x)                                                                                     \
    (x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull, x = (x ^ x >> 27) * 0x94D049BB133111EBull,         \
     x ^= x >> 31)

INLINE uint64_t mix(uint64_t x) { return MIX(x); }

INLINE uint64_t folded_product(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

INLINE uint64_t hash_number(uint64_t number, uint64_t key) { return mix(number * GOLDEN + key); }

INLINE uint64_t absorb(const uint64_t *keys, uint64_t state, uint64_t low, uint64_t high) {
    return state + folded_product(low ^ keys[KEY_LEFT], high ^ keys[KEY_RIGHT] ^ state);
}

/* Up to 8 bytes, read backwards from their end so that nothing after them is touched. */
INLINE uint64_t load_ending(const uint8_t *end, size_t count) {
    return load64(end - 8) >> (32 - 4 * count) >> (32 - 4 * count);
}

/* The 8 bytes before `data` must be readable. */
INLINE uint64_t hash_string(const uint64_t *keys, const uint8_t *data, size_t length) {
    uint64_t state = 0;
    for (; length > 16; data += 16, length -= 16)
        state = absorb(keys, state, load64(data), load64(data + 8));
    size_t low = length < 8 ? length : 8;
    return absorb(keys, state, load_ending(data + low, low),
                  load_ending(data + length, length - low));
}

INLINE uint64_t finish_shingle(uint64_t polynomial) { return folded_product(polynomial, GOLDEN); }

INLINE uint32_t character_at(const void *text, int character_size, size_t i) {
    if (character_size == 1) return ((const uint8_t *)text)[i];
    return character_size == 2 ? ((const uint16_t *)text)[i] : ((const uint32_t *)text)[i];
}

/* Surrogates are encoded like any other code point. */
INLINE uint8_t *put_utf8(uint8_t *out, uint32_t code) {
    if (code < 0x80) {
        *out++ = code;
        return out;
    }
    if (code < 0x800) {
        *out++ = 0xC0 | code >> 6;
    } else {
        if (code < 0x10000) {
            *out++ = 0xE0 | code >> 12;
        } else {
            *out++ = 0xF0 | code >> 18;
            *out++ = 0x80 | (code >> 12 & 63);
        }
        *out++ = 0x80 | (code >> 6 & 63);
    }
    *out++ = 0x80 | (code & 63);
    return out;
}

#endif
