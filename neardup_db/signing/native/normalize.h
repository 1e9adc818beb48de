/* Text to its words: NFKC, case-folded UTF-8, with a GAP for each separator and a BREAK on
 * both sides of each character that stands alone: those of scripts without spaces, and symbols
 * if they count. The tables decide which those are, and whether accents are dropped. */

/* The most bytes that one character is written as: UTF-8 between two BREAKs. */
#define MAX_WRITTEN 6
/* The longest decomposition of one character. */
#define MAX_PARTS 18
/* UTF-8 is decoded about so many characters at a time, to stay in the first cache. */
#define STRETCH 2048
#define NOT_UTF8 UINT32_MAX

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

INLINE bool is_ascii_symbol(uint32_t code) { return code - '!' < 94 && fold_ascii(code) == GAP; }

/* Fold the leading ASCII characters, and maybe other separators, one byte each, and return their
 * number. A symbol that counts takes more, and so ends the run. */
INLINE size_t fold_ascii_run(const Unicode *unicode, const uint8_t *text, int character_size,
                             size_t length, uint8_t *out, bool symbols) {
    size_t i = fold_blocks(unicode, text, character_size, length, out, symbols);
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

/* Append the words of some characters at `out`, and return their end, or NULL if memory ran out.
 * There is always a byte of room for each character still to come, and for `later` more. */
INLINE uint8_t *append_words(const Unicode *unicode, Scratch *scratch, const Document *document,
                             int size, bool symbols, uint8_t *out, size_t later) {
    const uint8_t *text = document->data;
    size_t length = document->length, i = 0;
    while (i < length) {
        size_t run = fold_ascii_run(unicode, text + i * size, size, length - i, out, symbols);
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
                if (count < 0) return NULL;
                if (!(out = extend(&scratch->text, out, MAX_WRITTEN * count + length - i + later)))
                    return NULL;
                const uint32_t *codes = scratch->segment.data;
                for (ptrdiff_t k = 0; k < count; k++)
                    out = put_character(out, codes[k], entry_of(unicode, codes[k]) & KIND);
            } else {
                if (!(out = extend(&scratch->text, out, MAX_WRITTEN + length - i + later)))
                    return NULL;
                out = put_character(out, (code + (entry >> 10)) & 0x3FFFFF, entry & KIND);
            }
            code = next, entry = next_entry;
        } while (code >= 128);
    }
    return out;
}

static uint8_t *append_any(const Spec *spec, Scratch *scratch, const Document *text, uint8_t *out,
                           size_t later) {
    /* A local copy stays in registers, where the byte stores cannot alias it. */
    const Unicode unicode = spec->unicode;
    const int size = text->character_size;
    return spec->symbols ? append_words(&unicode, scratch, text, size, true, out, later)
           : size == 1   ? append_words(&unicode, scratch, text, 1, false, out, later)
           : size == 2   ? append_words(&unicode, scratch, text, 2, false, out, later)
                         : append_words(&unicode, scratch, text, 4, false, out, later);
}

/* The character at `*at`, which moves past it, or NOT_UTF8. */
INLINE uint32_t read_utf8(const uint8_t **at, const uint8_t *end) {
    static const uint32_t least_code[] = {0, 0x80, 0x800, 0x10000};
    uint32_t code = *(*at)++;
    if (code < 0x80) return code;
    int more = 1 + (code >= 0xE0) + (code >= 0xF0);
    if (code < 0xC0 || code > 0xF4 || end - *at < more) return NOT_UTF8;
    code &= 63 >> more;
    for (int k = 0; k < more; k++, ++*at) {
        if (**at >> 6 != 2) return NOT_UTF8;
        code = code << 6 | (**at & 63);
    }
    return code < least_code[more] || code > 0x10FFFF || code - 0xD800 < 0x800 ? NOT_UTF8 : code;
}

static bool is_utf8(const uint8_t *at, const uint8_t *end) {
    while (at < end)
        if (end - at >= 8 && !(load64(at) & TOP_BITS))
            at += 8;
        else if (read_utf8(&at, end) == NOT_UTF8)
            return false;
    return true;
}

/* Decode from `*at` until after `past`, and on to where ASCII takes over, or if the stretch grows
 * long, to any ASCII character. None of those joins the one before it. */
static bool decode_stretch(Scratch *scratch, const uint8_t **at, const uint8_t *past,
                           const uint8_t *end, Document *stretch) {
    const uint8_t *next = *at;
    size_t count = 0;
    for (bool is_long = false, done = false; !done && next < end; is_long = true) {
        uint32_t *codes = reserve(&scratch->characters, 4 * (count + STRETCH));
        if (!codes) return false;
        for (size_t stop = count + STRETCH; count < stop && next < end;) {
            if (*next < 0x80 && next > past &&
                (done = is_long || end - next < 8 || !(load64(next) & TOP_BITS)))
                break;
            if ((codes[count++] = read_utf8(&next, end)) == NOT_UTF8) return false;
        }
    }
    *stretch = (Document){scratch->characters.data, .length = count, .character_size = 4};
    *at = next;
    return true;
}

/* ASCII and lone separators are folded where they lie, and only the rest is decoded. */
static uint8_t *append_utf8(const Spec *spec, Scratch *scratch, const Document *text,
                            uint8_t *out) {
    const uint8_t *at = text->data, *end = at + text->length;
    /* Where the last character starts, if it was written as one byte and may yet be joined. */
    const uint8_t *last = NULL;
    while (out && at < end) {
        size_t run = spec->symbols ? fold_ascii_run(NULL, at, 1, end - at, out, true)
                                   : fold_ascii_run(NULL, at, 1, end - at, out, false);
        at += run, out += run;
        if (at == end) break;
        if (run) last = at - 1;
        const uint8_t *first = at, *next = at;
        uint32_t code = read_utf8(&next, end);
        if (code == NOT_UTF8) return NULL;
        uint32_t entry = entry_of(&spec->unicode, code);
        if ((entry & (KIND | JOINS | EXPANDS)) == SEPARATOR) {
            *out++ = GAP, last = at, at = next;
            continue;
        }
        if (entry & JOINS && last) at = last, out--;
        Document stretch;
        if (!decode_stretch(scratch, &at, first, end, &stretch)) return NULL;
        out = append_any(spec, scratch, &stretch, out, end - at), last = NULL;
    }
    return out;
}

/* Write the words to scratch->text, followed by padding. Their length, or -1 if memory ran out or
 * the text is not the UTF-8 that it should be. */
static ptrdiff_t normalize(const Spec *spec, Scratch *scratch, const Document *document) {
    uint8_t *out = reserve(&scratch->text, TEXT_MARGIN + document->length);
    if (!out) return -1;
    memset(out, GAP, TEXT_MARGIN);
    out = document->is_utf8 ? append_utf8(spec, scratch, document, out + TEXT_MARGIN)
                            : append_any(spec, scratch, document, out + TEXT_MARGIN, 0);
    if (!out || !(out = extend(&scratch->text, out, TEXT_PADDING))) return -1;
    memset(out, GAP, TEXT_PADDING);
    return out - (uint8_t *)scratch->text.data - TEXT_MARGIN;
}
