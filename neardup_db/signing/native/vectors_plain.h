/* The steps that vector instructions speed up, in plain C. A vectors_*.h that was included first
 * may have its own version of any, and then defines that name as a macro too. */

/* Fold some leading characters that take one byte each, and return their number. `out` has room
 * for `length` bytes, any of which may be written. */
#ifndef fold_blocks
INLINE size_t fold_blocks(const Unicode *unicode, const uint8_t *text, int character_size,
                          size_t length, uint8_t *out, bool symbols) {
    size_t i = 0;
    for (; !symbols && i + 16 <= length; i += 16) {
        uint32_t all = 0;
        uint8_t bytes[16];
        for (int k = 0; k < 16; k++) all |= character_at(text, character_size, i + k);
        if (all >= 128) break;
        for (int k = 0; k < 16; k++)
            bytes[k] = fold_ascii(character_at(text, character_size, i + k));
        memcpy(out + i, bytes, 16);
    }
    return i;
}
#endif

/* One bit for each of 64 bytes of normalized text: is it part of a word? */
#ifndef word_bits
INLINE uint64_t word_bits(const uint8_t *text) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 8) {
        /* Every byte of a word is '0' or above, so one of its top three bits is set. */
        uint64_t bytes = load64(text + i);
        uint64_t tops = (bytes | bytes << 1 | bytes << 2) & TOP_BITS;
        bits |= (tops * 0x0002040810204081ull >> 56) << i;
    }
    return bits;
}
#endif

/* Append the places of the set bits. Writing up to 32 more past them saves the branches. */
#ifndef put_places
INLINE uint32_t *put_places(uint32_t *out, uint64_t bits, uint32_t base) {
#pragma GCC unroll 8
    for (int shift = 0; shift < 64; shift += 8) {
        uint8_t byte = bits >> shift, places[8];
        memcpy(places, bit_places + byte, 8);
        for (int i = 0; i < 8; i++) out[i] = base + shift + places[i];
        out += bit_counts[byte];
    }
    return out;
}
#endif

/* Hash the words of a normalized text, whose starts and ends are `edges`. */
#ifndef hash_listed_words
INLINE void hash_listed_words(const uint64_t *keys, const uint8_t *text, const uint32_t *edges,
                              size_t count, uint64_t *out) {
    /* For each length up to 16, masks for the bytes of a word in its two halves. */
#define LOW_MASK(n) ((n) >= 8 ? ~0ull : (1ull << 8 * ((n) & 7)) - 1)
#define HIGH_MASK(n) ((n) < 8 ? 0 : LOW_MASK((n) - 8))
    static const uint64_t masks[2][17] = {{EACH_16(LOW_MASK, 0), ~0ull},
                                          {EACH_16(HIGH_MASK, 0), ~0ull}};
    for (size_t i = 0; i < count; i++) {
        const uint8_t *word = text + edges[2 * i];
        uint32_t size = edges[2 * i + 1] - edges[2 * i];
        out[i] = UNLIKELY(size > 16) ? hash_string(keys, word, size)
                                     : absorb(keys, 0, load64(word) & masks[0][size],
                                              load64(word + 8) & masks[1][size]);
    }
}
#endif

/* Replace token hashes by those of `count` shingles, if there is a way faster than rolling. */
#ifndef hash_windows
INLINE bool hash_windows(uint64_t *hashes, size_t count, size_t width) { return false; }
#endif

/* One round of `insert_plain`: move each hash to `kept` or `waiting`, or drop it. */
#ifndef settle
INLINE void settle(uint64_t *table, int bits, uint64_t scramble, const uint64_t *hashes,
                   size_t count, uint64_t **kept, uint64_t **waiting) {
    for (size_t i = 0; i < count; i++) {
        uint64_t key = hashes[i] * scramble;
        table[key >> (64 - bits)] = key << bits | i;
    }
    uint64_t *stay = *kept, *wait = *waiting;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hashes[i], key = hash * scramble;
        uint64_t difference = table[key >> (64 - bits)] ^ (key << bits | i);
        *stay = *wait = hash;
        stay += !difference, wait += difference >= 1ull << bits;
    }
    *kept = stay, *waiting = wait;
}
#endif

/* Replace each of LANES multipliers by its least product with a hash. */
#ifndef least_products
INLINE void least_products(const uint64_t *hashes, size_t count, uint32_t *lanes) {
    uint32_t best[LANES];
    memset(best, 0xFF, sizeof best);
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < LANES; k++) best[k] = least(best[k], lanes[k] * (uint32_t)hashes[i]);
    memcpy(lanes, best, sizeof best);
}
#endif

/* Append the multipliers of those of `count` samples that are empty, and return their number. Up
 * to LANES more may be written. */
#ifndef list_multipliers
INLINE size_t list_multipliers(const uint32_t *samples, const uint64_t *keys, size_t count,
                               uint32_t *out) {
    size_t used = 0;
    for (size_t i = 0; i < count; i++) out[used] = keys[i] | 1, used += samples[i] == EMPTY;
    return used;
}
#endif

/* Put `values` in the empty samples, in order. Up to LANES more may be read. */
#ifndef fill_in_order
INLINE void fill_in_order(uint32_t *samples, size_t count, const uint32_t *values) {
    for (size_t i = 0; i < count; i++) {
        uint32_t is_empty = samples[i] == EMPTY;
        samples[i] &= *values | (is_empty - 1), values += is_empty;
    }
}
#endif

/* Write some of `count` supershingles of the default kind, of 4 samples and 2 bytes, and return
 * their number. */
#ifndef put_fourfold
INLINE int put_fourfold(const uint32_t *samples, const uint64_t *keys, int count, uint8_t *out) {
    return 0;
}
#endif

/* Write bit p of the codes of 32 bins to the 4 bytes at `out + p * plane_bytes`. */
#ifndef put_codes
INLINE void put_codes(const uint32_t *bins, int bits, uint8_t *out, int plane_bytes) {
    uint8_t codes[32];
    for (int k = 0; k < 32; k++) {
        uint32_t hashed = bins[k] * (uint32_t)(GOLDEN >> 32);
        codes[k] = (1 + ((hashed >> 16) * ((1 << bits) - 1) >> 16)) & -(bins[k] != EMPTY);
    }
    for (int plane = 0; plane < bits; plane++)
        for (int k = 0; k < 4; k++) {
            uint64_t lowest = load64(codes + 8 * k) >> plane & 0x0101010101010101ull;
            out[plane * plane_bytes + k] = lowest * GATHER_BITS >> 56;
        }
}
#endif

/* Count the bins that are filled in either sketch, in both, and with equal codes, as 16 bits each
 * of `*counts`, for some leading bytes of each plane. Returns the number of those. */
#ifndef count_bins
INLINE int count_bins(const uint8_t *a, const uint8_t *b, int plane_bytes, int bits,
                      uint64_t *counts) {
    return *counts = 0;
}
#endif

/* A bit for each of up to 64 runs of `width` words, given by their running `sums`: may the filter
 * hold it? */
#ifndef sift
INLINE uint64_t sift(Filter filter, const uint64_t *sums, size_t width, uint64_t power,
                     size_t count) {
    uint64_t bits = 0;
    for (size_t i = count; i--;)
        bits = 2 * bits + may_hold(filter, sums[i + width] - sums[i] * power);
    return bits;
}
#endif

/* Keep the words of a normalized text, and a GAP after each. Returns the length that is left. */
#ifndef close_gaps
INLINE size_t close_gaps(uint8_t *text, size_t length) {
    size_t out = 0;
    for (size_t i = 0, inside = 0; i < length; i++) {
        size_t in_word = text[i] > BREAK;
        text[out] = text[i] & -in_word, out += in_word | inside;
        inside = in_word;
    }
    return out;
}
#endif
