/* Text to its words: NFKC, case-folded UTF-8, with a GAP for each separator and a BREAK on
 * both sides of each character that stands alone: those of scripts without spaces, and symbols
 * if they count. The tables decide which those are, and whether accents are dropped. */

enum { GAP, BREAK };
enum { SEPARATOR, LETTER, MARK, SOLO, KIND = 3, JOINS = 4, EXPANDS = 8 };

/* The most bytes that one character is written as: UTF-8 between two BREAKs. */
#define MAX_WRITTEN 6
/* The longest decomposition of one character. */
#define MAX_PARTS 18

INLINE uint32_t entry_of(const Unicode *unicode, uint32_t code) {
    return unicode->entries[unicode->blocks[code >> 7] + (code & 127)];
}

INLINE uint32_t mark_rank(const Unicode *unicode, uint32_t code) {
    return entry_of(unicode, code) >> 4 & 63;
}

INLINE uint8_t *put_character(uint8_t *out, uint32_t code, int kind) {
    if (kind == LETTER) return put_utf8(out, code);
    if (kind == SOLO) {
        *out = BREAK;
        out = put_utf8(out + (out[-1] > BREAK), code);
        *out++ = BREAK;
    } else if (kind == SEPARATOR) {
        *out++ = GAP;
    } else if (out[-1] == BREAK) {
        out = put_utf8(out - 1, code);
        *out++ = BREAK;
    } else if (out[-1] != GAP) {
        out = put_utf8(out, code);
    }
    return out;
}

static size_t lower_bound(const uint32_t *sorted, size_t count, uint32_t value) {
    const uint32_t *at = sorted;
    for (; count > 1; count -= count / 2) at += at[count / 2 - 1] < value ? count / 2 : 0;
    return at - sorted + (*at < value);
}

static size_t decompose(const Unicode *unicode, uint32_t code, uint32_t *out) {
    size_t at = lower_bound(unicode->changed, unicode->changed_count, code);
    if (at == unicode->changed_count || unicode->changed[at] != code) {
        *out = code;
        return 1;
    }
    size_t count = unicode->part_offsets[at + 1] - unicode->part_offsets[at];
    memcpy(out, unicode->parts + unicode->part_offsets[at], 4 * count);
    return count;
}

/* A counting sort of each run of marks, since a run may be of any length. */
static void order_marks(const Unicode *unicode, uint32_t *codes, size_t count, uint32_t *spare) {
    for (size_t start = 0, end; start < count; start = end + 1) {
        bool ordered = true;
        uint32_t rank, previous = 0;
        for (end = start; end < count && (rank = mark_rank(unicode, codes[end])); end++) {
            ordered &= previous <= rank;
            previous = rank;
        }
        if (ordered) continue;
        size_t places[65] = {0};
        for (size_t i = start; i < end; i++) places[mark_rank(unicode, codes[i]) + 1]++;
        for (int i = 1; i < 65; i++) places[i] += places[i - 1];
        for (size_t i = start; i < end; i++)
            spare[places[mark_rank(unicode, codes[i])]++] = codes[i];
        memcpy(codes + start, spare, 4 * (end - start));
    }
}

/* The character that two compose to, or 0. Hangul composes by arithmetic. */
static uint32_t composite(const Unicode *unicode, uint32_t first, uint32_t second) {
    if (first - 0x1100 < 19 && second - 0x1161 < 21)
        return 0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28;
    if (first - 0xAC00 < 11172 && (first - 0xAC00) % 28 == 0 && second - 0x11A8 < 27)
        return first + second - 0x11A7;
    size_t at = lower_bound(unicode->firsts, unicode->pair_count, first);
    for (; at < unicode->pair_count && unicode->firsts[at] == first; at++)
        if (unicode->seconds[at] == second) return unicode->composites[at];
    return 0;
}

static size_t compose(const Unicode *unicode, uint32_t *codes, size_t count) {
    size_t kept = 0;
    uint32_t *starter = NULL, previous_rank = 0;
    for (size_t i = 0; i < count; i++) {
        /* The iota subscript folds to a letter, so it waits until the marks are in order. */
        uint32_t code = codes[i] == 0x345 ? 0x3B9 : codes[i], rank = mark_rank(unicode, code), both;
        if (starter && (!previous_rank || previous_rank < rank) &&
            (both = composite(unicode, *starter, code))) {
            *starter = both;
            continue;
        }
        if (!rank) starter = codes + kept;
        previous_rank = rank;
        codes[kept++] = code;
    }
    return kept;
}

/* Normalize characters `start` to `end` together, into scratch->segment. -1 if memory ran out. */
static ptrdiff_t normalize_segment(const Unicode *unicode, Scratch *scratch, const Document *text,
                                   size_t start, size_t end) {
    size_t count = 0;
    uint32_t *codes = NULL;
    for (size_t i = start; i < end; i++) {
        if (!(codes = reserve(&scratch->segment, 2 * 4 * (count + MAX_PARTS)))) return -1;
        count +=
            decompose(unicode, character_at(text->data, text->character_size, i), codes + count);
    }
    order_marks(unicode, codes, count, codes + count);
    return compose(unicode, codes, count);
}

INLINE uint8_t fold_ascii(uint8_t code) {
    uint8_t lower = code | 32;
    return (uint8_t)(lower - 'a') < 26 ? lower : (uint8_t)(code - '0') < 10 ? code : GAP;
}

INLINE bool is_ascii_symbol(uint32_t code) { return code - '!' < 94 && fold_ascii(code) == GAP; }

#ifdef USE_AVX2
/* 32 characters as bytes, with the top bit set in those beyond ASCII. */
INLINE __m256i load_narrowed(const void *text, int character_size) {
    const __m256i *from = text;
    __m256i a = _mm256_loadu_si256(from), most = _mm256_set1_epi16(255);
    if (character_size == 1) return a;
    __m256i b = _mm256_loadu_si256(from + 1);
    if (character_size == 4) {
        a = _mm256_packus_epi32(a, b);
        b = _mm256_packus_epi32(_mm256_loadu_si256(from + 2), _mm256_loadu_si256(from + 3));
    }
    __m256i bytes = _mm256_packus_epi16(_mm256_min_epu16(a, most), _mm256_min_epu16(b, most));
    if (character_size == 2) return _mm256_permute4x64_epi64(bytes, 0xD8);
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE __m256i within(__m256i bytes, char first, int count) {
    __m256i shifted = _mm256_add_epi8(bytes, _mm256_set1_epi8(128 - first));
    return _mm256_cmpgt_epi8(_mm256_set1_epi8(count - 128), shifted);
}
#endif

/* Fold the leading ASCII characters, one byte each, and return their number. A symbol that counts
 * takes more, and so ends the run. */
INLINE size_t fold_ascii_run(const uint8_t *text, int character_size, size_t length, uint8_t *out,
                             bool symbols) {
    size_t i = 0;
#ifdef USE_AVX2
    for (; i + 32 <= length; i += 32) {
        __m256i bytes = load_narrowed(text + i * character_size, character_size);
        __m256i lower = _mm256_or_si256(bytes, _mm256_set1_epi8(32));
        __m256i kept = _mm256_or_si256(within(lower, 'a', 26), within(bytes, '0', 10));
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_and_si256(lower, kept));
        uint32_t beyond = _mm256_movemask_epi8(bytes);
        if (symbols)
            beyond |= _mm256_movemask_epi8(_mm256_andnot_si256(kept, within(bytes, '!', 94)));
        if (beyond) return i + __builtin_ctz(beyond);
    }
#else
    for (; !symbols && i + 16 <= length; i += 16) {
        uint32_t all = 0;
        uint8_t bytes[16];
        for (int k = 0; k < 16; k++) all |= character_at(text, character_size, i + k);
        if (all >= 128) break;
        for (int k = 0; k < 16; k++)
            bytes[k] = fold_ascii(character_at(text, character_size, i + k));
        memcpy(out + i, bytes, 16);
    }
#endif
    for (uint32_t code; i < length && (code = character_at(text, character_size, i)) < 128; i++) {
        if (symbols && is_ascii_symbol(code)) break;
        out[i] = fold_ascii(code);
    }
    return i;
}

/* Make room for `more` bytes after `out`, and return where `out` is then. */
INLINE uint8_t *extend(Buffer *buffer, uint8_t *out, size_t more) {
    size_t used = out - (uint8_t *)buffer->data;
    uint8_t *data = reserve(buffer, used + more);
    return data ? data + used : NULL;
}

INLINE ptrdiff_t normalize_sized(const Unicode *unicode, Scratch *scratch, const Document *document,
                                 int size, bool symbols) {
    const uint8_t *text = document->data;
    size_t length = document->length, i = 0;
    uint8_t *out = reserve(&scratch->text, TEXT_MARGIN + length);
    if (!out) return -1;
    memset(out, GAP, TEXT_MARGIN);
    out += TEXT_MARGIN;
    /* There is always a byte of room for each character still to come. */
    while (i < length) {
        size_t run = fold_ascii_run(text + i * size, size, length - i, out, symbols);
        i += run, out += run;
        if (i == length) break;
        uint32_t code = character_at(text, size, i), entry = entry_of(unicode, code);
        if (run && entry & JOINS) {
            i--, out--;
            entry = entry_of(unicode, code = character_at(text, size, i));
        }
        do {
            size_t start = i++;
            uint32_t next = i < length ? character_at(text, size, i) : 0;
            uint32_t next_entry = entry_of(unicode, next);
            if (UNLIKELY(entry & EXPANDS || next_entry & JOINS)) {
                while (next_entry & JOINS) {
                    next = ++i < length ? character_at(text, size, i) : 0;
                    next_entry = entry_of(unicode, next);
                }
                ptrdiff_t count = normalize_segment(unicode, scratch, document, start, i);
                if (count < 0) return -1;
                if (!(out = extend(&scratch->text, out, MAX_WRITTEN * count + length - i)))
                    return -1;
                const uint32_t *codes = scratch->segment.data;
                for (ptrdiff_t k = 0; k < count; k++)
                    out = put_character(out, codes[k], entry_of(unicode, codes[k]) & KIND);
            } else {
                if (!(out = extend(&scratch->text, out, MAX_WRITTEN + length - i))) return -1;
                out = put_character(out, (code + (entry >> 10)) & 0x3FFFFF, entry & KIND);
            }
            code = next, entry = next_entry;
        } while (code >= 128);
    }
    if (!(out = extend(&scratch->text, out, TEXT_PADDING))) return -1;
    memset(out, GAP, TEXT_PADDING);
    return out - (uint8_t *)scratch->text.data - TEXT_MARGIN;
}

static __attribute__((noinline)) ptrdiff_t
normalize_with_symbols(const Spec *spec, Scratch *scratch, const Document *document) {
    const Unicode unicode = spec->unicode;
    return normalize_sized(&unicode, scratch, document, document->character_size, true);
}

/* Write the words to scratch->text, followed by padding. Their length, or -1 if memory ran out. */
static ptrdiff_t normalize(const Spec *spec, Scratch *scratch, const Document *document) {
    /* A local copy stays in registers, where the byte stores cannot alias it. */
    const Unicode unicode = spec->unicode;
    if (spec->symbols) return normalize_with_symbols(spec, scratch, document);
    switch (document->character_size) {
    case 1: return normalize_sized(&unicode, scratch, document, 1, false);
    case 2: return normalize_sized(&unicode, scratch, document, 2, false);
    default: return normalize_sized(&unicode, scratch, document, 4, false);
    }
}
