/* A document to the hashes of its features, in scratch->hashes. Each step returns their number,
 * or -1 if memory ran out. */

/* Word boundaries are listed for this many bytes at a time, to stay in the first cache. */
#define SCAN_BYTES 2048

/* One bit for each of 64 bytes: is it part of a word? */
INLINE uint64_t word_bits(const uint8_t *text) {
    uint64_t bits = 0;
#ifdef USE_AVX2
    for (int i = 0; i < 64; i += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + i));
        __m256i raised = _mm256_adds_epu8(bytes, _mm256_set1_epi8(127 - BREAK));
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(raised) << i;
    }
#else
    for (int i = 0; i < 64; i += 8) {
        /* Every byte of a word is '0' or above, so one of its top three bits is set. */
        uint64_t bytes = load64(text + i);
        uint64_t tops = (bytes | bytes << 1 | bytes << 2) & TOP_BITS;
        bits |= (tops * 0x0002040810204081ull >> 56) << i;
    }
#endif
    return bits;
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

/* Append the places of the set bits. Writing up to 8 more past them saves every branch. */
INLINE uint32_t *put_places(uint32_t *out, uint64_t bits, uint32_t base) {
#ifdef USE_AVX2
    __m256i bases = _mm256_set1_epi32(base);
#endif
#pragma GCC unroll 8
    for (int shift = 0; shift < 64; shift += 8) {
        uint8_t byte = bits >> shift;
#ifdef USE_AVX2
        __m256i places =
            _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(bit_places + byte)));
        _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(places, bases));
        bases = _mm256_add_epi32(bases, _mm256_set1_epi32(8));
#else
        uint8_t places[8];
        memcpy(places, bit_places + byte, 8);
        for (int i = 0; i < 8; i++) out[i] = base + shift + places[i];
#endif
        out += bit_counts[byte];
    }
    return out;
}

/* For each length up to 16, masks for the bytes of a word in its two halves. */
#define LOW_MASK(n) ((n) >= 8 ? ~0ull : (1ull << 8 * ((n) & 7)) - 1)
#define HIGH_MASK(n) ((n) < 8 ? 0 : LOW_MASK((n) - 8))
static const uint64_t word_masks[2][17] = {{EACH_16(LOW_MASK, 0), ~0ull},
                                           {EACH_16(HIGH_MASK, 0), ~0ull}};

static ptrdiff_t hash_words(const Spec *spec, Scratch *scratch, const uint8_t *text,
                            size_t length) {
    if (length > UINT32_MAX) return -1;
    const uint64_t keys[] = {spec->keys[KEY_LEFT], spec->keys[KEY_RIGHT]};
    uint32_t edges[SCAN_BYTES + 16], *last = edges;
    size_t count = 0;
    uint64_t inside = 0;
    for (size_t at = 0; at <= length;) {
        for (size_t stop = at + SCAN_BYTES; at < stop && at <= length; at += 64) {
            uint64_t bits = word_bits(text + at);
            last = put_places(last, bits ^ (bits << 1 | inside), at);
            inside = bits >> 63;
        }
        size_t words = (last - edges) / 2;
        uint64_t *out = reserve(&scratch->hashes, 8 * (count + words));
        if (!out) return -1;
        out += count, count += words;
        for (size_t i = 0; i < words; i++) {
            const uint8_t *word = text + edges[2 * i];
            uint32_t size = edges[2 * i + 1] - edges[2 * i];
            out[i] = UNLIKELY(size > 16) ? hash_string(keys, word, size)
                                         : absorb(keys, 0, load64(word) & word_masks[0][size],
                                                  load64(word + 8) & word_masks[1][size]);
        }
        /* A word that is still open keeps its start. */
        if (inside) edges[0] = last[-1];
        last = edges + inside;
    }
    return count;
}

/* The character at `*at` in normalized text, which moves past it. */
INLINE uint32_t next_character(const uint8_t *text, size_t *at) {
    uint32_t code = text[(*at)++];
    if (code >= 0x80) {
        int more = 1 + (code >= 0xE0) + (code >= 0xF0);
        for (code &= 63 >> more; more--;) code = code << 6 | (text[(*at)++] & 63);
    }
    return code;
}

/* The characters of the words, with one space wherever separators stood between two. */
static ptrdiff_t hash_characters(const Spec *spec, Scratch *scratch, const uint8_t *text,
                                 size_t length) {
    uint64_t *out = reserve(&scratch->hashes, 8 * length), key = spec->keys[KEY_TOKEN];
    if (!out) return -1;
    size_t count = 0;
    bool after_gap = true;
    for (size_t i = 0; i < length;) {
        uint32_t code = next_character(text, &i);
        if (code == BREAK) continue;
        bool gap = code == GAP;
        out[count] = hash_number(code | gap * ' ', key);
        count += !(gap & after_gap);
        after_gap = gap;
    }
    return count - (count && after_gap);
}

/* With symbols, a space stands only between two words that would otherwise run together. */
static ptrdiff_t hash_packed_characters(const Spec *spec, Scratch *scratch, const uint8_t *text,
                                        size_t length) {
    uint64_t *out = reserve(&scratch->hashes, 8 * length), key = spec->keys[KEY_TOKEN];
    if (!out) return -1;
    size_t count = 0;
    bool after_gap = false, after_run = false;
    for (size_t i = 0; i < length;) {
        uint32_t code = next_character(text, &i);
        if (code > BREAK) {
            if (after_gap && after_run && (entry_of(&spec->unicode, code) & KIND) == LETTER)
                out[count++] = hash_number(' ', key);
            out[count++] = hash_number(code, key);
        }
        after_gap = code == GAP;
        if (!after_gap) after_run = code != BREAK;
    }
    return count;
}

static ptrdiff_t hash_bytes(const Spec *spec, Scratch *scratch, const uint8_t *data,
                            size_t length) {
    uint64_t *out = reserve(&scratch->hashes, 8 * length), key = spec->keys[KEY_TOKEN];
    if (!out) return -1;
    for (size_t i = 0; i < length; i++) out[i] = hash_number(data[i], key);
    return length;
}

/* Replace token hashes by shingle hashes. Fewer than `width` tokens make one shingle. */
static size_t roll_shingles(uint64_t *hashes, size_t count, size_t width) {
    if (!count) return 0;
    if (width > count) width = count;
    uint64_t polynomial = 0, power = 1;
    for (size_t i = 0; i < width; i++) {
        polynomial = polynomial * SHINGLE_BASE + hashes[i];
        power *= SHINGLE_BASE;
    }
    for (size_t i = 0; i < count - width; i++) {
        uint64_t change = hashes[i + width] - hashes[i] * power;
        __asm__("" : "+r"(change)); /* Keeps the subtraction off the loop's critical path. */
        hashes[i] = finish_shingle(polynomial);
        polynomial = polynomial * SHINGLE_BASE + change;
    }
    hashes[count - width] = finish_shingle(polynomial);
    return count - width + 1;
}

static ptrdiff_t hash_shingles(const Spec *spec, Scratch *scratch, const Document *document) {
    ptrdiff_t count;
    if (spec->unit == UNIT_BYTE) {
        count = hash_bytes(spec, scratch, document->data, document->length);
    } else {
        ptrdiff_t length = normalize(spec, scratch, document);
        if (length < 0) return -1;
        const uint8_t *text = (uint8_t *)scratch->text.data + TEXT_MARGIN;
        count = spec->unit == UNIT_WORD ? hash_words(spec, scratch, text, length)
                : spec->symbols         ? hash_packed_characters(spec, scratch, text, length)
                                        : hash_characters(spec, scratch, text, length);
    }
    return count < 0 ? -1 : (ptrdiff_t)roll_shingles(scratch->hashes.data, count, spec->width);
}
