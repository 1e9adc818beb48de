/* The steps that differ between instruction sets, and what their versions have in common. */

/* What normalized text has for a separator, and on both sides of a character that stands alone. */
enum { GAP, BREAK };
enum { SEPARATOR, LETTER, MARK, SOLO, KIND = 3, JOINS = 4, EXPANDS = 8 };

#define EMPTY UINT32_MAX
/* Empty samples are filled this many at a time. */
#define LANES 16

INLINE uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

INLINE uint32_t entry_of(const Unicode *unicode, uint32_t code) {
    return unicode->entries[unicode->blocks[code >> 7] + (code & 127)];
}

/* Those of the characters marked in `bits`, one in `stride`, from the first that is more than a
 * separator on. Quotation marks and the like are frequent, and so need not end a block.
 * With no tables, every one does. */
INLINE uint64_t past_separators(const Unicode *unicode, const uint8_t *text, int character_size,
                                uint64_t bits, int stride) {
    for (; unicode && bits; bits &= bits - 1) {
        uint32_t code = character_at(text, character_size, __builtin_ctzll(bits) / stride);
        if ((entry_of(unicode, code) & (KIND | JOINS | EXPANDS)) != SEPARATOR) break;
    }
    return bits;
}

INLINE uint8_t fold_ascii(uint8_t code) {
    uint8_t lower = code | 32;
    return (uint8_t)(lower - 'a') < 26 ? lower : (uint8_t)(code - '0') < 10 ? code : GAP;
}

/* The bits that a hash sets in its word of a Filter. `one` is 1, or a vector of ones. */
#define FILTER_BITS(one, hash)                                                                     \
    (one << (hash >> 8 & 63) | one << (hash >> 14 & 63) | one << (hash >> 20 & 63))

INLINE bool may_hold(Filter filter, uint64_t hash) {
    return !(FILTER_BITS(1ull, hash) & ~filter.words[hash >> filter.shift]);
}

/* For each value of a byte: the places of its set bits, one in each byte, and their number. */
#define PLACE(byte, bit)                                                                           \
    ((uint64_t)((byte) >> bit & 1) * bit << 8 * __builtin_popcount((byte) & ((1 << bit) - 1)))
#define PLACES(b)                                                                                  \
    (PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | PLACE(b, 6) |           \
     PLACE(b, 7))
#define EACH_4(f, n) f(n), f(n + 1), f(n + 2), f(n + 3)
#define EACH_16(f, n) EACH_4(f, n), EACH_4(f, n + 4), EACH_4(f, n + 8), EACH_4(f, n + 12)
#define EACH_64(f, n) EACH_16(f, n), EACH_16(f, n + 16), EACH_16(f, n + 32), EACH_16(f, n + 48)
#define EACH_BYTE(f) EACH_64(f, 0), EACH_64(f, 64), EACH_64(f, 128), EACH_64(f, 192)
static const uint64_t bit_places[256] = {EACH_BYTE(PLACES)};
static const uint8_t bit_counts[256] = {EACH_BYTE(__builtin_popcount)};

#ifdef VECTORS
#include VECTORS
#endif
#include "vectors_plain.h"
