/* Steps of vectors_plain.h, which describes them, with AVX2. */

INLINE __m256i load256(const void *from) { return _mm256_loadu_si256(from); }

/* 32 characters as bytes, with the top bit set in those beyond ASCII. */
INLINE __m256i load_narrowed(const void *text, int character_size) {
    const __m256i *from = text;
    __m256i a = load256(from), most = _mm256_set1_epi16(255);
    if (character_size == 1) return a;
    __m256i b = load256(from + 1);
    if (character_size == 4) {
        a = _mm256_packus_epi32(a, b);
        b = _mm256_packus_epi32(load256(from + 2), load256(from + 3));
    }
    __m256i bytes = _mm256_packus_epi16(_mm256_min_epu16(a, most), _mm256_min_epu16(b, most));
    if (character_size == 2) return _mm256_permute4x64_epi64(bytes, 0xD8);
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE __m256i within(__m256i bytes, char first, int count) {
    __m256i shifted = _mm256_add_epi8(bytes, _mm256_set1_epi8(128 - first));
    return _mm256_cmpgt_epi8(_mm256_set1_epi8(count - 128), shifted);
}

#define fold_blocks fold_blocks
INLINE size_t fold_blocks(const Unicode *unicode, const uint8_t *text, int character_size,
                          size_t length, uint8_t *out, bool symbols) {
    if (length < 32) return 0;
    /* The last block overlaps the one before it. */
    for (size_t i = 0;; i = least(i + 32, length - 32)) {
        __m256i bytes = load_narrowed(text + i * character_size, character_size);
        __m256i lower = _mm256_or_si256(bytes, _mm256_set1_epi8(32));
        __m256i kept = _mm256_or_si256(within(lower, 'a', 26), within(bytes, '0', 10));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_and_si256(lower, kept));
        uint32_t beyond = _mm256_movemask_epi8(bytes);
        if (symbols)
            beyond |= _mm256_movemask_epi8(_mm256_andnot_si256(kept, within(bytes, '!', 94)));
        else
            beyond = past_separators(unicode, text + i * character_size, character_size, beyond, 1);
        if (beyond) return i + __builtin_ctz(beyond);
        if (i + 32 == length) return length;
    }
}

#define word_bits word_bits
INLINE uint64_t word_bits(const uint8_t *text) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; i += 32) {
        __m256i raised = _mm256_adds_epu8(load256(text + i), _mm256_set1_epi8(127 - BREAK));
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(raised) << i;
    }
    return bits;
}

/* The places of a byte's set bits. */
INLINE __m256i places_of(uint8_t byte) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(bit_places + byte)));
}

#define put_places put_places
INLINE uint32_t *put_places(uint32_t *out, uint64_t bits, uint32_t base) {
    __m256i bases = _mm256_set1_epi32(base);
#pragma GCC unroll 8
    for (int shift = 0; shift < 64; shift += 8) {
        uint8_t byte = bits >> shift;
        _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(places_of(byte), bases));
        bases = _mm256_add_epi32(bases, _mm256_set1_epi32(8));
        out += bit_counts[byte];
    }
    return out;
}

#define least_products least_products
INLINE void least_products(const uint64_t *hashes, size_t count, uint32_t *lanes) {
    __m256i *vectors = (__m256i *)lanes, low = _mm256_set1_epi32(-1), high = low;
    __m256i first = load256(vectors), second = load256(vectors + 1);
    for (size_t i = 0; i < count; i++) {
        __m256i value = _mm256_set1_epi32((uint32_t)hashes[i]);
        low = _mm256_min_epu32(low, _mm256_mullo_epi32(value, first));
        high = _mm256_min_epu32(high, _mm256_mullo_epi32(value, second));
    }
    _mm256_storeu_si256(vectors, low);
    _mm256_storeu_si256(vectors + 1, high);
}

#define put_codes put_codes
INLINE void put_codes(const uint32_t *bins, int bits, uint8_t *out, int plane_bytes) {
    __m256i codes[4], code_count = _mm256_set1_epi32((1 << bits) - 1);
    for (int k = 0; k < 4; k++) {
        __m256i values = load256(bins + 8 * k);
        __m256i hashed = _mm256_mullo_epi32(values, _mm256_set1_epi32(GOLDEN >> 32));
        __m256i code = _mm256_mulhi_epu16(_mm256_srli_epi32(hashed, 16), code_count);
        __m256i empty = _mm256_cmpeq_epi32(values, _mm256_set1_epi32(-1));
        codes[k] = _mm256_andnot_si256(empty, _mm256_add_epi32(code, _mm256_set1_epi32(1)));
    }
    __m256i bytes = load_narrowed(codes, 4);
    for (int plane = 0; plane < bits; plane++) {
        uint32_t packed = _mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7 - plane));
        memcpy(out + plane * plane_bytes, &packed, 4);
    }
}

/* The set bits of each 64-bit lane. */
INLINE __m256i count_bits(__m256i bits) {
    __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i nibble = _mm256_set1_epi8(15);
    __m256i low = _mm256_shuffle_epi8(counts, bits & nibble);
    __m256i high = _mm256_shuffle_epi8(counts, _mm256_srli_epi16(bits, 4) & nibble);
    return _mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

#define count_bins count_bins
INLINE int count_bins(const uint8_t *a, const uint8_t *b, int plane_bytes, int bits,
                      uint64_t *counts) {
    __m256i lanes = {0};
    int at = 0;
    for (; at + 32 <= plane_bytes; at += 32) {
        __m256i in_a = {0}, in_b = {0}, differ = {0};
        for (int plane = 0; plane < bits; plane++) {
            __m256i x = load256(a + plane * plane_bytes + at);
            __m256i y = load256(b + plane * plane_bytes + at);
            in_a |= x, in_b |= y, differ |= x ^ y;
        }
        lanes += count_bits(in_a | in_b) | count_bits(in_a & in_b) << 16 |
                 count_bits(in_a & ~differ) << 32;
    }
    *counts = lanes[0] + lanes[1] + lanes[2] + lanes[3];
    return at;
}
