/* A document to the hashes of its features, in scratch->hashes. Each step returns their number,
 * or -1 if memory ran out. */

/* Word boundaries are listed for this many bytes at a time, to stay in the first cache. */
#define SCAN_BYTES 2048

static ptrdiff_t hash_words(const Spec *spec, Scratch *scratch, const uint8_t *text,
                            size_t length) {
    if (length > UINT32_MAX) return -1;
    const uint64_t keys[] = {spec->keys[KEY_LEFT], spec->keys[KEY_RIGHT]};
    uint32_t edges[SCAN_BYTES + 64], *last = edges;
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
        hash_listed_words(keys, text, edges, words, out + count);
        count += words;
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

static void hash_integers(const uint64_t *keys, uint64_t *numbers, size_t count, bool is_signed) {
    const uint64_t key = keys[KEY_INT], negative_key = keys[KEY_INT + is_signed];
    for (size_t i = 0; i < count; i++)
        numbers[i] = hash_number(numbers[i], (int64_t)numbers[i] < 0 ? negative_key : key);
}

/* Replace token hashes by shingle hashes. Fewer than `width` tokens make one shingle. */
static size_t roll_shingles(uint64_t *hashes, size_t count, size_t width) {
    if (!count) return 0;
    if (width > count) width = count;
    if (hash_windows(hashes, count - width + 1, width)) return count - width + 1;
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
        const uint8_t *data = document->data;
        if (document->is_utf8 && !is_utf8(data, data + document->length)) return -1;
        count = hash_bytes(spec, scratch, data, document->length);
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
