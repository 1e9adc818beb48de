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
        uint64_t tops = (bytes | bytes << 1 | bytes << 2) & 0x8080808080808080ull;
        bits |= (tops * 0x0002040810204081ull >> 56) << i;
    }
#endif
    return bits;
}

INLINE int lowest_bit(uint64_t bits) {
#ifdef USE_AVX2
    return _tzcnt_u64(bits);
#else
    return __builtin_ctzll(bits | 1ull << 63);
#endif
}

/* Append the places of the set bits. Writing past them saves a mispredicted branch. */
INLINE size_t *put_places(size_t *out, uint64_t bits, size_t base) {
    size_t *end = out + __builtin_popcountll(bits);
#pragma GCC unroll 24
    for (int i = 0; i < 24; i++, bits &= bits - 1) {
        size_t place = base + lowest_bit(bits);
        __asm__("" : "+r"(place)); /* Gathering these into vectors would be slower. */
        out[i] = place;
    }
    for (out += 24; bits; bits &= bits - 1) *out++ = base + lowest_bit(bits);
    return end;
}

static ptrdiff_t hash_words(const Plan *plan, Scratch *scratch, const uint8_t *text, size_t length) {
    static const uint64_t masks[4] = {~0ull, ~0ull, 0, 0};
    const uint64_t keys[] = {plan->keys[KEY_LEFT], plan->keys[KEY_RIGHT]};
    size_t edges[SCAN_BYTES + 32], *last = edges, count = 0;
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
            size_t size = edges[2 * i + 1] - edges[2 * i];
            if (UNLIKELY(size > 16)) {
                out[i] = hash_string(keys, word, size);
                continue;
            }
            const uint8_t *mask = (const uint8_t *)masks + 16 - size;
            out[i] = absorb(keys, 0, load64(word) & load64(mask), load64(word + 8) & load64(mask + 8));
        }
        if (inside) edges[0] = last[-1];
        last = edges + inside;
    }
    return count;
}

/* The characters of the words, with one space wherever separators stood between two. */
static ptrdiff_t hash_characters(const Plan *plan, Scratch *scratch, const uint8_t *text,
                                 size_t length) {
    uint64_t *out = reserve(&scratch->hashes, 8 * length), key = plan->keys[KEY_TOKEN];
    if (!out) return -1;
    size_t count = 0;
    bool after_gap = true;
    for (size_t i = 0; i < length;) {
        uint32_t code = text[i++];
        if (code == BREAK) continue;
        if (code >= 0x80) {
            int more = 1 + (code >= 0xE0) + (code >= 0xF0);
            for (code &= 63 >> more; more--;) code = code << 6 | (text[i++] & 63);
        }
        bool gap = code == GAP;
        out[count] = hash_number(code | gap * ' ', key);
        count += !(gap & after_gap);
        after_gap = gap;
    }
    return count - (count && after_gap);
}

static ptrdiff_t hash_bytes(const Plan *plan, Scratch *scratch, const uint8_t *data, size_t length) {
    uint64_t *out = reserve(&scratch->hashes, 8 * length), key = plan->keys[KEY_TOKEN];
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

static ptrdiff_t hash_shingles(const Plan *plan, Scratch *scratch, const Document *document) {
    ptrdiff_t count;
    if (plan->unit == UNIT_BYTE) {
        count = hash_bytes(plan, scratch, document->data, document->length);
    } else {
        ptrdiff_t length = normalize(plan, scratch, document);
        if (length < 0) return -1;
        const uint8_t *text = (uint8_t *)scratch->text.data + TEXT_MARGIN;
        count = (plan->unit == UNIT_WORD ? hash_words : hash_characters)(plan, scratch, text, length);
    }
    return count < 0 ? -1 : (ptrdiff_t)roll_shingles(scratch->hashes.data, count, plan->width);
}
