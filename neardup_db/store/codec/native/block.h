/* A block of sorted rows, and the bit fields that it is made of. docs/format.md has the layout. */

enum { CHECKSUM = 8, HEADER = 28, COLUMN_HEADER = 9, MAX_WIDTH = 16, MAX_ROWS = 65535, PAYLOAD = 128 };

typedef struct {
    uint64_t table, first, last, count, high_bits, payload_size;
    int width, has_payload;
    /* Field 0 holds the keys' low bits, the others a column each. */
    uint64_t base[MAX_WIDTH];
    int bits[MAX_WIDTH];
    const uint8_t *high, *field[MAX_WIDTH], *payload, *end;
    /* Where the last search stood in the high bits: sorted searches go on from there. */
    uint64_t resume_at, resume_row;
} Block;

static inline int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static int has_popcnt;

/* Without -mpopcnt the builtin is a slow library call. */
static inline uint64_t count_ones(uint64_t word) {
#ifdef __x86_64__
    if (has_popcnt) {
        __asm__("popcnt %0, %0" : "+r"(word) : : "cc");
        return word;
    }
#endif
    return __builtin_popcountll(word);
}

/* One 8-byte load must cover a value at any bit offset. */
static inline int column_bits(uint64_t range) { return range >> 56 ? 64 : bit_length(range); }

static inline int low_bits(uint64_t range, uint64_t count) {
    int bits = bit_length(range) - bit_length(count);
    return bits <= 0 ? 0 : bits - (range >> bits < count);
}

static inline uint64_t bytes_for(uint64_t bits) { return (bits + 7) >> 3; }

static inline uint64_t load(const uint8_t *at, const uint8_t *end) {
    uint64_t word = 0;
    if (end - at >= 8) memcpy(&word, at, 8);
    else memcpy(&word, at, (size_t)(end - at));
    return word;
}

static inline uint64_t field_at(const Block *block, int field, uint64_t row) {
    int bits = block->bits[field];
    uint64_t at = row * bits, word = load(block->field[field] + (at >> 3), block->end) >> (at & 7);
    return bits == 64 ? word : word & ((1ULL << bits) - 1);
}

/* The 64 high bits from `at`, a multiple of 8. */
static inline uint64_t high_word(const Block *block, uint64_t at) {
    uint64_t word = load(block->high + (at >> 3), block->end), left = block->high_bits - at;
    return left >= 64 ? word : word & ((1ULL << left) - 1);
}

static inline uint64_t load_big_endian(const uint8_t *at) { return __builtin_bswap64(load(at, at + 8)); }

static void store_big_endian(uint8_t *at, uint64_t value) {
    value = __builtin_bswap64(value);
    memcpy(at, &value, 8);
}

static int refuse(const char *damage) {
    PyErr_SetString(PyExc_ValueError, damage);
    return -1;
}
