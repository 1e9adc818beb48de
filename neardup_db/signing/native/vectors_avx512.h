/* Steps of vectors_plain.h, which describes them, with AVX-512. Masks take the place of tails. */

/* Operators act on eight unsigned lanes. */
typedef uint64_t Lanes __attribute__((vector_size(64)));

#define ITSELF(n) (n)
static const uint8_t byte_numbers[64] = {EACH_64(ITSELF, 0)};

INLINE __m512i load512(const void *from) { return _mm512_loadu_si512(from); }

/* A mask of the first `count` lanes, of up to 64. */
INLINE uint64_t first_lanes(size_t count) { return _bzhi_u64(-1, count < 64 ? count : 64); }

INLINE Lanes low_products(Lanes a, Lanes b) {
    return (Lanes)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

INLINE Lanes folded_products(Lanes a, Lanes b) {
    Lanes low = low_products(a, b), first = low_products(a >> 32, b) + (low >> 32);
    Lanes second = low_products(a, b >> 32) + (first & UINT32_MAX);
    Lanes high = low_products(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
    return (second << 32 | (low & UINT32_MAX)) ^ high;
}

INLINE uint64_t within(__m512i bytes, char first, int count) {
    __m512i shifted = _mm512_sub_epi8(bytes, _mm512_set1_epi8(first));
    return _mm512_cmplt_epu8_mask(shifted, _mm512_set1_epi8(count));
}

/* 32 characters of 2 or 4 bytes, each held to 16 bits. */
INLINE __m512i load_halved(const uint8_t *text, int character_size, uint32_t mask) {
    if (character_size == 2) return _mm512_maskz_loadu_epi16(mask, text);
    __m512i packed = _mm512_packus_epi32(_mm512_maskz_loadu_epi32(mask, text),
                                         _mm512_maskz_loadu_epi32(mask >> 16, text + 64));
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
}

#define fold_blocks fold_blocks
INLINE size_t fold_blocks(const Unicode *unicode, const uint8_t *text, int character_size,
                          size_t length, uint8_t *out, bool symbols) {
    for (size_t i = 0; i < length; i += 64, text += 64 * character_size) {
        uint64_t mask = first_lanes(length - i);
        __m512i bytes;
        for (int k = 0; k < character_size; k++) __builtin_prefetch(text + 2048 + 64 * k);
        if (character_size == 1) {
            bytes = _mm512_maskz_loadu_epi8(mask, text);
        } else {
            __m512i most = _mm512_set1_epi16(255);
            __m512i a = load_halved(text, character_size, mask);
            __m512i b = load_halved(text + 32 * character_size, character_size, mask >> 32);
            bytes = _mm512_packus_epi16(_mm512_min_epu16(a, most), _mm512_min_epu16(b, most));
            bytes = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), bytes);
        }
        __m512i lower = bytes | _mm512_set1_epi8(32);
        uint64_t kept = within(lower, 'a', 26) | within(bytes, '0', 10);
        _mm512_mask_storeu_epi8(out + i, mask, _mm512_maskz_mov_epi8(kept, lower));
        uint64_t beyond = _mm512_movepi8_mask(bytes);
        if (symbols)
            beyond |= within(bytes, '!', 94) & ~kept;
        else
            beyond = past_separators(unicode, text, character_size, beyond, 1);
        if (beyond) return i + __builtin_ctzll(beyond);
    }
    return length;
}

#define word_bits word_bits
INLINE uint64_t word_bits(const uint8_t *text) {
    return _mm512_cmpgt_epu8_mask(load512(text), _mm512_set1_epi8(BREAK));
}

INLINE void put_sixteen(uint32_t *out, __m128i places, uint32_t base) {
    __m512i wide = _mm512_cvtepu8_epi32(places);
    _mm512_storeu_si512(out, _mm512_add_epi32(wide, _mm512_set1_epi32(base)));
}

#define put_places put_places
INLINE uint32_t *put_places(uint32_t *out, uint64_t bits, uint32_t base) {
    __m512i places = _mm512_maskz_compress_epi8(bits, load512(byte_numbers));
    int count = __builtin_popcountll(bits);
    put_sixteen(out, _mm512_castsi512_si128(places), base);
    put_sixteen(out + 16, _mm512_extracti32x4_epi32(places, 1), base);
    if (UNLIKELY(count > 32)) {
        put_sixteen(out + 32, _mm512_extracti32x4_epi32(places, 2), base);
        put_sixteen(out + 48, _mm512_extracti32x4_epi32(places, 3), base);
    }
    return out + count;
}

/* Eight words at a time are picked out of the 128 bytes from the start of the first. */
#define hash_listed_words hash_listed_words
INLINE void hash_listed_words(const uint64_t *keys, const uint8_t *text, const uint32_t *edges,
                              size_t count, uint64_t *out) {
    const __m512i numbers = load512(byte_numbers), eight = _mm512_set1_epi8(8);
    const __m512i low_steps = numbers & _mm512_set1_epi8(7), high_steps = low_steps | eight;
    const __m512i lowest_bytes = numbers & eight;
    for (size_t i = 0; i < count; i += 8, edges += 16) {
        __mmask8 mask = first_lanes(count - i);
        __m512i both = _mm512_maskz_loadu_epi64(mask, edges);
        Lanes starts = (Lanes)_mm512_sub_epi32(both, _mm512_set1_epi32(edges[0]));
        Lanes ends = starts >> 32, sizes = ends - (starts & UINT32_MAX);
        __m512i first = load512(text + edges[0]), second = load512(text + edges[0] + 64);
        __m512i at = _mm512_shuffle_epi8((__m512i)starts, lowest_bytes);
        __m512i size = _mm512_shuffle_epi8((__m512i)sizes, lowest_bytes);
        Lanes low = (Lanes)_mm512_maskz_permutex2var_epi8(
            _mm512_cmplt_epu8_mask(low_steps, size), first, _mm512_add_epi8(at, low_steps), second);
        Lanes high =
            (Lanes)_mm512_maskz_permutex2var_epi8(_mm512_cmplt_epu8_mask(high_steps, size), first,
                                                  _mm512_add_epi8(at, high_steps), second);
        Lanes hashes = folded_products(low ^ keys[KEY_LEFT], high ^ keys[KEY_RIGHT]);
        _mm512_mask_storeu_epi64(out + i, mask, (__m512i)hashes);
        uint32_t unfit = _mm512_mask_cmpgt_epu64_mask(mask, (__m512i)sizes, _mm512_set1_epi64(16)) |
                         _mm512_mask_cmpgt_epu64_mask(mask, (__m512i)ends, _mm512_set1_epi64(128));
        for (; UNLIKELY(unfit); unfit &= unfit - 1) {
            int k = __builtin_ctz(unfit);
            out[i + k] = hash_string(keys, text + edges[2 * k], edges[2 * k + 1] - edges[2 * k]);
        }
    }
}

INLINE void hash_sized_windows(uint64_t *hashes, size_t count, size_t width) {
    for (size_t i = 0; i < count; i += 8) {
        __mmask8 mask = first_lanes(count - i);
        Lanes sum = (Lanes)_mm512_maskz_loadu_epi64(mask, hashes + i + width - 1);
        uint64_t power = 1;
        for (size_t k = width - 1; k--;)
            sum += (Lanes)_mm512_maskz_loadu_epi64(mask, hashes + i + k) * (power *= SHINGLE_BASE);
        Lanes folded = folded_products(sum, (Lanes)_mm512_set1_epi64(GOLDEN));
        _mm512_mask_storeu_epi64(hashes + i, mask, (__m512i)folded);
    }
}

#define hash_windows hash_windows
INLINE bool hash_windows(uint64_t *hashes, size_t count, size_t width) {
    if (width == 5)
        hash_sized_windows(hashes, count, 5);
    else if (width <= 8)
        hash_sized_windows(hashes, count, width);
    return width <= 8;
}

#define settle settle
INLINE void settle(uint64_t *table, int bits, uint64_t scramble, const uint64_t *hashes,
                   size_t count, uint64_t **kept, uint64_t **waiting) {
    const Lanes first_places = {0, 1, 2, 3, 4, 5, 6, 7};
    Lanes places = first_places;
    for (size_t i = 0; i < count; i += 8, places += 8) {
        __mmask8 mask = first_lanes(count - i);
        Lanes keys = (Lanes)_mm512_maskz_loadu_epi64(mask, hashes + i) * scramble;
        _mm512_mask_i64scatter_epi64(table, mask, (__m512i)(keys >> (64 - bits)),
                                     (__m512i)(keys << bits | places), 8);
    }
    uint64_t *stay = *kept, *wait = *waiting;
    places = first_places;
    for (size_t i = 0; i < count; i += 8, places += 8) {
        __mmask8 mask = first_lanes(count - i);
        __m512i own = _mm512_maskz_loadu_epi64(mask, hashes + i);
        Lanes keys = (Lanes)own * scramble;
        __m512i found =
            _mm512_mask_i64gather_epi64(own, mask, (__m512i)(keys >> (64 - bits)), table, 8);
        __m512i difference = found ^ (__m512i)(keys << bits | places);
        __mmask8 stays = _mm512_mask_testn_epi64_mask(mask, difference, difference);
        __mmask8 waits =
            _mm512_mask_test_epi64_mask(mask, difference, _mm512_set1_epi64(~0ull << bits));
        _mm512_mask_storeu_epi64(stay, mask, _mm512_maskz_compress_epi64(stays, own));
        _mm512_mask_storeu_epi64(wait, mask, _mm512_maskz_compress_epi64(waits, own));
        stay += __builtin_popcount(stays), wait += __builtin_popcount(waits);
    }
    *kept = stay, *waiting = wait;
}

#define least_products least_products
INLINE void least_products(const uint64_t *hashes, size_t count, uint32_t *lanes) {
    __m512i multipliers = load512(lanes), even = _mm512_set1_epi32(-1), odd = even;
    for (size_t i = 0; i < count; i += 2) {
        __m512i first = _mm512_set1_epi32((uint32_t)hashes[i]);
        __m512i second = _mm512_set1_epi32((uint32_t)hashes[i + (i + 1 < count)]);
        even = _mm512_min_epu32(even, _mm512_mullo_epi32(first, multipliers));
        odd = _mm512_min_epu32(odd, _mm512_mullo_epi32(second, multipliers));
    }
    _mm512_storeu_si512(lanes, _mm512_min_epu32(even, odd));
}

INLINE __mmask16 empty_among(const uint32_t *samples, size_t count) {
    __m512i values = _mm512_maskz_loadu_epi32(first_lanes(count), samples);
    return _mm512_cmpeq_epi32_mask(values, _mm512_set1_epi32(-1));
}

#define list_multipliers list_multipliers
INLINE size_t list_multipliers(const uint32_t *samples, const uint64_t *keys, size_t count,
                               uint32_t *out) {
    const __m512i evens =
        _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    size_t used = 0;
    for (size_t i = 0; i < count; i += 16) {
        __mmask16 empty = empty_among(samples + i, count - i);
        __m512i low = _mm512_permutex2var_epi32(_mm512_maskz_loadu_epi64(empty, keys + i), evens,
                                                _mm512_maskz_loadu_epi64(empty >> 8, keys + i + 8));
        _mm512_storeu_si512(out + used,
                            _mm512_maskz_compress_epi32(empty, low | _mm512_set1_epi32(1)));
        used += __builtin_popcount(empty);
    }
    return used;
}

#define fill_in_order fill_in_order
INLINE void fill_in_order(uint32_t *samples, size_t count, const uint32_t *values) {
    for (size_t i = 0; i < count; i += 16) {
        __mmask16 empty = empty_among(samples + i, count - i);
        __m512i spread = _mm512_maskz_expand_epi32(empty, load512(values));
        _mm512_mask_storeu_epi32(samples + i, empty, spread);
        values += __builtin_popcount(empty);
    }
}

/* The sums of neighboring lanes, those of `a` first. */
INLINE Lanes pair_sums(Lanes a, Lanes b) {
    const __m512i evens = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
    return (Lanes)_mm512_permutex2var_epi64((__m512i)a, evens, (__m512i)b) +
           (Lanes)_mm512_permutex2var_epi64((__m512i)a, evens + 1, (__m512i)b);
}

#define put_fourfold put_fourfold
INLINE int put_fourfold(const uint32_t *samples, const uint64_t *keys, int count, uint8_t *out) {
    for (int done = 0; done + 8 <= count; done += 8, out += 16) {
        Lanes terms[4];
        for (int k = 0; k < 4; k++, samples += 8, keys += 8) {
            Lanes wide = (Lanes)_mm512_cvtepu32_epi64(_mm256_loadu_si256((const void *)samples));
            terms[k] = (wide + 1) * ((Lanes)load512(keys) | 1);
        }
        Lanes sums = pair_sums(pair_sums(terms[0], terms[1]), pair_sums(terms[2], terms[3]));
        MIX(sums);
        _mm_storeu_si128((void *)out, _mm512_cvtepi64_epi16((__m512i)sums));
    }
    return count & ~7;
}

#define put_codes put_codes
INLINE void put_codes(const uint32_t *bins, int bits, uint8_t *out, int plane_bytes) {
    const __m512i odds =
        _mm512_set_epi16(63, 61, 59, 57, 55, 53, 51, 49, 47, 45, 43, 41, 39, 37, 35, 33, 31, 29, 27,
                         25, 23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1);
    const __m512i a = load512(bins), b = load512(bins + 16), empty = _mm512_set1_epi32(-1);
    const __m512i golden = _mm512_set1_epi32(GOLDEN >> 32);
    __m512i tops = _mm512_permutex2var_epi16(_mm512_mullo_epi32(a, golden), odds,
                                             _mm512_mullo_epi32(b, golden));
    __mmask32 filled =
        _mm512_kunpackw(_mm512_cmpneq_epi32_mask(b, empty), _mm512_cmpneq_epi32_mask(a, empty));
    __m512i codes = _mm512_mulhi_epu16(tops, _mm512_set1_epi16((1 << bits) - 1));
    codes = _mm512_maskz_sub_epi16(filled, codes, empty);
    for (int plane = 0; plane < bits; plane++) {
        uint32_t packed = _mm512_test_epi16_mask(codes, _mm512_set1_epi16(1 << plane));
        memcpy(out + plane * plane_bytes, &packed, 4);
    }
}

#define count_bins count_bins
INLINE int count_bins(const uint8_t *a, const uint8_t *b, int plane_bytes, int bits,
                      uint64_t *counts) {
    __m512i lanes = {0};
    for (int at = 0; at < plane_bytes; at += 64) {
        __mmask8 mask = first_lanes((plane_bytes - at) / 8);
        __m512i in_a = {0}, in_b = {0}, differ = {0};
        for (int plane = 0; plane < bits; plane++) {
            __m512i x = _mm512_maskz_loadu_epi64(mask, a + plane * plane_bytes + at);
            __m512i y = _mm512_maskz_loadu_epi64(mask, b + plane * plane_bytes + at);
            in_a |= x, in_b |= y, differ |= x ^ y;
        }
        lanes += _mm512_popcnt_epi64(in_a | in_b) | _mm512_popcnt_epi64(in_a & in_b) << 16 |
                 _mm512_popcnt_epi64(in_a & ~differ) << 32;
    }
    *counts = _mm512_reduce_add_epi64(lanes);
    return plane_bytes;
}

#define sift sift
INLINE uint64_t sift(Filter filter, const uint64_t *sums, size_t width, uint64_t power,
                     size_t count) {
    const Lanes ones = (Lanes)_mm512_set1_epi64(1);
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i += 8) {
        __mmask8 mask = first_lanes(count - i);
        Lanes hashes = (Lanes)_mm512_maskz_loadu_epi64(mask, sums + i + width) -
                       (Lanes)_mm512_maskz_loadu_epi64(mask, sums + i) * power;
        __m512i words = _mm512_i64gather_epi64((__m512i)(hashes >> filter.shift), filter.words, 8);
        __m512i wanted = (__m512i)FILTER_BITS(ones, hashes);
        bits |= (uint64_t)_mm512_mask_testn_epi64_mask(mask, wanted, ~words) << i;
    }
    return bits;
}

#define close_gaps close_gaps
INLINE size_t close_gaps(uint8_t *text, size_t length) {
    size_t out = 0;
    for (uint64_t i = 0, inside = 0; i < length; i += 64) {
        uint64_t bits = word_bits(text + i), kept = bits | bits << 1 | inside;
        __m512i bytes = _mm512_maskz_mov_epi8(bits, load512(text + i));
        _mm512_storeu_si512(text + out, _mm512_maskz_compress_epi8(kept, bytes));
        out += __builtin_popcountll(kept), inside = bits >> 63;
    }
    return out;
}
