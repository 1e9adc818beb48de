/* Steps of vectors_plain.h, which describes them, with the NEON of 64-bit Arm. */

/* 16 characters as bytes, with the top bit set in those beyond ASCII. */
INLINE uint8x16_t load_narrowed(const void *text, int character_size) {
    if (character_size == 1) return vld1q_u8(text);
    uint16x8_t a, b;
    if (character_size == 2) {
        a = vld1q_u16(text), b = vld1q_u16((const uint16_t *)text + 8);
    } else {
        const uint32_t *codes = text;
        a = vqmovn_high_u32(vqmovn_u32(vld1q_u32(codes)), vld1q_u32(codes + 4));
        b = vqmovn_high_u32(vqmovn_u32(vld1q_u32(codes + 8)), vld1q_u32(codes + 12));
    }
    return vqmovn_high_u16(vqmovn_u16(a), b);
}

INLINE uint8x16_t within(uint8x16_t bytes, uint8_t first, uint8_t count) {
    return vcltq_u8(vsubq_u8(bytes, vdupq_n_u8(first)), vdupq_n_u8(count));
}

/* Four bits for each byte of a comparison. */
INLINE uint64_t nibbles_of(uint8x16_t matches) {
    return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(matches), 4)), 0);
}

/* One bit for each byte of four comparisons. */
INLINE uint64_t bits_of(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d) {
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201ull));
    uint8x16_t sums =
        vpaddq_u8(vpaddq_u8(a & weights, b & weights), vpaddq_u8(c & weights, d & weights));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

#define fold_blocks fold_blocks
INLINE size_t fold_blocks(const Unicode *unicode, const uint8_t *text, int character_size,
                          size_t length, uint8_t *out, bool symbols) {
    if (length < 16) return 0;
    /* The last block overlaps the one before it. */
    for (size_t i = 0;; i = least(i + 16, length - 16)) {
        uint8x16_t bytes = load_narrowed(text + i * character_size, character_size);
        uint8x16_t lower = bytes | 32, kept = within(lower, 'a', 26) | within(bytes, '0', 10);
        vst1q_u8(out + i, lower & kept);
        uint8x16_t stops = within(bytes, 128, 128);
        if (symbols) stops |= within(bytes, '!', 94) & ~kept;
        uint64_t beyond = nibbles_of(stops) & 0x1111111111111111ull;
        if (!symbols)
            beyond = past_separators(unicode, text + i * character_size, character_size, beyond, 4);
        if (beyond) return i + __builtin_ctzll(beyond) / 4;
        if (i + 16 == length) return length;
    }
}

INLINE void put_eight(uint32_t *out, uint8x8_t bytes, uint32x4_t base) {
    uint16x8_t wide = vmovl_u8(bytes);
    vst1q_u32(out, vaddw_u16(base, vget_low_u16(wide)));
    vst1q_u32(out + 4, vaddw_high_u16(base, wide));
}

#define word_bits word_bits
INLINE uint64_t word_bits(const uint8_t *text) {
    uint8x16_t in_word[4];
    for (int k = 0; k < 4; k++) in_word[k] = vcgtq_u8(vld1q_u8(text + 16 * k), vdupq_n_u8(BREAK));
    return bits_of(in_word[0], in_word[1], in_word[2], in_word[3]);
}

#define put_places put_places
INLINE uint32_t *put_places(uint32_t *out, uint64_t bits, uint32_t base) {
    uint32x4_t bases = vdupq_n_u32(base);
#pragma GCC unroll 8
    for (int shift = 0; shift < 64; shift += 8, bases += 8) {
        uint8_t byte = bits >> shift;
        put_eight(out, vld1_u8((const uint8_t *)(bit_places + byte)), bases);
        out += bit_counts[byte];
    }
    return out;
}

#define least_products least_products
INLINE void least_products(const uint64_t *hashes, size_t count, uint32_t *lanes) {
    uint32x4_t multipliers[LANES / 4], best[LANES / 4];
    for (int k = 0; k < LANES / 4; k++)
        multipliers[k] = vld1q_u32(lanes + 4 * k), best[k] = vdupq_n_u32(EMPTY);
    for (size_t i = 0; i < count; i++)
        for (int k = 0; k < LANES / 4; k++)
            best[k] = vminq_u32(best[k], vmulq_n_u32(multipliers[k], hashes[i]));
    for (int k = 0; k < LANES / 4; k++) vst1q_u32(lanes + 4 * k, best[k]);
}

/* The codes of 8 bins. */
INLINE uint8x8_t codes_of(const uint32_t *bins, uint32_t code_count) {
    uint16x4_t halves[2];
    for (int k = 0; k < 2; k++) {
        uint32x4_t values = vld1q_u32(bins + 4 * k);
        uint32x4_t scaled = vmulq_n_u32(vmulq_n_u32(values, GOLDEN >> 32) >> 16, code_count);
        uint32x4_t codes = vbicq_u32(scaled + (1 << 16), vceqq_u32(values, vdupq_n_u32(EMPTY)));
        halves[k] = vshrn_n_u32(codes, 16);
    }
    return vmovn_u16(vcombine_u16(halves[0], halves[1]));
}

#define put_codes put_codes
INLINE void put_codes(const uint32_t *bins, int bits, uint8_t *out, int plane_bytes) {
    const uint32_t code_count = (1 << bits) - 1;
    uint8x16_t a = vcombine_u8(codes_of(bins, code_count), codes_of(bins + 8, code_count));
    uint8x16_t b = vcombine_u8(codes_of(bins + 16, code_count), codes_of(bins + 24, code_count));
    for (int plane = 0; plane < bits; plane++) {
        uint8x16_t bit = vdupq_n_u8(1 << plane), low = vtstq_u8(a, bit), high = vtstq_u8(b, bit);
        uint32_t packed = bits_of(low, high, low, high);
        memcpy(out + plane * plane_bytes, &packed, 4);
    }
}

#define count_bins count_bins
INLINE int count_bins(const uint8_t *a, const uint8_t *b, int plane_bytes, int bits,
                      uint64_t *counts) {
    uint16x8_t either = {0}, both = {0}, equal = {0};
    int at = 0;
    for (; at + 16 <= plane_bytes; at += 16) {
        uint8x16_t in_a = {0}, in_b = {0}, differ = {0};
        for (int plane = 0; plane < bits; plane++) {
            uint8x16_t x = vld1q_u8(a + plane * plane_bytes + at);
            uint8x16_t y = vld1q_u8(b + plane * plane_bytes + at);
            in_a |= x, in_b |= y, differ |= x ^ y;
        }
        either = vpadalq_u8(either, vcntq_u8(in_a | in_b));
        both = vpadalq_u8(both, vcntq_u8(in_a & in_b));
        equal = vpadalq_u8(equal, vcntq_u8(in_a & ~differ));
    }
    *counts =
        vaddvq_u16(either) | (uint64_t)vaddvq_u16(both) << 16 | (uint64_t)vaddvq_u16(equal) << 32;
    return at;
}
