/* Finding the runs of words that a text shares with a set of items. runs.py describes the job.
 * Hashes only lead the way: two runs are equal if their bytes are. */

/* An item of this many words or more is first looked for by a few words at its start. */
#define LONG_ANCHOR 3
/* How many runs ahead of their use the slots are fetched from memory. */
#define AHEAD 16

INLINE void put_in_filter(Filter filter, uint64_t hash) {
    filter.words[hash >> filter.shift] |= FILTER_BITS(1ull, hash);
}

static Filter new_filter(size_t count) {
    int bits = bit_length(count / 4 + 256);
    return (Filter){calloc((size_t)1 << bits, 8), 64 - bits};
}

/* Replace each word's hash by the polynomial of the words before it, and append that of all. */
static void accumulate(uint64_t *hashes, size_t count) {
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hashes[i];
        hashes[i] = sum;
        sum = sum * SHINGLE_BASE + hash;
    }
    hashes[count] = sum;
}

INLINE uint64_t hash_run(const Runs *runs, const uint64_t *sums, size_t width) {
    return sums[width] - sums[0] * runs->powers[width];
}

/* A run narrower than the full width is a whole item, and so stands between two BREAKs. */
INLINE bool is_run(const Runs *runs, uint32_t run, const uint8_t *words, size_t size, int width) {
    const uint8_t *ours = runs->text + runs->places[run];
    if (runs->places[run] + size >= runs->length || memcmp(ours, words, size)) return false;
    return width < runs->width ? ours[-1] == BREAK && ours[size] == BREAK : ours[size] <= BREAK;
}

/* A slot holds the low half of a hash above its run's number, which is counted from 1. This gives
 * the first from `at` on that is free or has this half. */
INLINE size_t next_slot(const Runs *runs, size_t at, uint64_t hash) {
    for (;; at++) {
        if (at == runs->slot_count) at = 0;
        if (!runs->slots[at] || runs->slots[at] >> 32 == (uint32_t)hash) return at;
    }
}

INLINE size_t home_slot(const Runs *runs, uint64_t hash) {
    return (hash >> 32) * runs->slot_count >> 32;
}

/* The slot that holds the run of these words, or else the free one that would. */
INLINE uint64_t *slot_of(const Runs *runs, uint64_t hash, const uint8_t *words, size_t size,
                         int width) {
    size_t at = next_slot(runs, home_slot(runs, hash), hash);
    while (runs->slots[at] && !is_run(runs, (uint32_t)runs->slots[at] - 1, words, size, width))
        at = next_slot(runs, at + 1, hash);
    return runs->slots + at;
}

INLINE const uint8_t *next_word(const uint8_t *word) {
    while (*word > BREAK) word++;
    return word + 1;
}

/* Choose an anchor for each width that an item has, and allocate the table. */
static bool lay_out(Runs *runs, const int64_t *lengths, size_t items) {
    size_t count = 0, short_items = 0;
    for (size_t i = 0; i < items; i++) {
        int width = lengths[i] < runs->width ? lengths[i] : runs->width;
        runs->anchors[width] = width;
        count += lengths[i] - width + 1, short_items += width < runs->width;
    }
    runs->powers[0] = 1;
    for (int width = 1, anchor = 0; width <= runs->width; width++) {
        runs->powers[width] = runs->powers[width - 1] * SHINGLE_BASE;
        if (width == LONG_ANCHOR || width == runs->width) anchor = 0;
        if (runs->anchors[width]) runs->anchors[width] = anchor = anchor ? anchor : width;
    }
    runs->slots = calloc(runs->slot_count = count + count / 2 + 1, 8);
    runs->places = malloc(4 * count + 1);
    runs->filter = new_filter(count), runs->anchor_filter = new_filter(4 * short_items);
    return runs->slots && runs->places && runs->filter.words && runs->anchor_filter.words;
}

/* Number the distinct runs of the items, which have so many words each. Wherever a run comes
 * again, `repeats` gets its number and that item's. False if memory ran out. */
static bool index_runs(const Spec *spec, Scratch *scratch, Runs *runs, const int64_t *lengths,
                       size_t items, Buffer *repeats) {
    const uint8_t *first = runs->text + TEXT_MARGIN;
    ptrdiff_t words = hash_words(spec, scratch, first, runs->length - TEXT_MARGIN);
    uint64_t *sums = words < 0 ? NULL : reserve(&scratch->hashes, 8 * (words + 1));
    if (!sums || !lay_out(runs, lengths, items)) return false;
    accumulate(sums, words);
    const uint64_t *last_sum = sums + words;
    size_t repeated = 0;
    for (size_t item = 0; item < items; sums += lengths[item++]) {
        int width = lengths[item] < runs->width ? lengths[item] : runs->width;
        if (width < runs->width)
            put_in_filter(runs->anchor_filter, hash_run(runs, sums, runs->anchors[width]));
        const uint8_t *after = first;
        for (int k = 1; k < width; k++) after = next_word(after);
        for (int64_t at = 0; at + width <= lengths[item]; at++, first = next_word(first)) {
            after = next_word(after);
            if (at + width + AHEAD <= last_sum - sums) {
                uint64_t later = hash_run(runs, sums + at + AHEAD, width);
                __builtin_prefetch(runs->slots + home_slot(runs, later));
                __builtin_prefetch(runs->filter.words + (later >> runs->filter.shift));
            }
            uint64_t hash = hash_run(runs, sums + at, width);
            uint64_t *slot = slot_of(runs, hash, first, after - first - 1, width);
            if (*slot) {
                uint32_t *pairs = reserve(repeats, 8 * (repeated + 1));
                if (!pairs) return false;
                pairs[2 * repeated] = *slot - 1, pairs[2 * repeated++ + 1] = item;
            } else {
                runs->places[runs->count++] = first - runs->text;
                *slot = hash << 32 | runs->count;
                put_in_filter(runs->filter, hash);
            }
        }
        first = after;
    }
    repeats->size = 8 * repeated;
    return true;
}

/* Leave one GAP after each word of a normalized text, and list where each starts, and the end. */
static void close_up(uint8_t *text, size_t length, uint32_t *starts) {
    size_t size = close_gaps(text, length + 1);
    memset(text + size, GAP, 64);
    for (uint64_t at = 0, inside = 0; at < size; at += 64) {
        uint64_t bits = word_bits(text + at);
        starts = put_places(starts, bits & ~(bits << 1 | inside), at);
        inside = bits >> 63;
    }
    *starts = size;
}

/* One text under search. Its `starts` are listed once a hash is found. */
typedef struct {
    uint8_t *text;
    size_t length, words, hits;
    uint32_t *starts;
    size_t covered; /* Where the last passage that was followed ends. */
    Passage longest;
} Search;

static bool read_words(const Spec *spec, Scratch *scratch, const Document *document, Search *row) {
    ptrdiff_t length = normalize(spec, scratch, document);
    if (length < 0) return false;
    *row = (Search){.text = (uint8_t *)scratch->text.data + TEXT_MARGIN, .length = length};
    ptrdiff_t words = hash_words(spec, scratch, row->text, length);
    row->words = words;
    return words >= 0 && reserve(&scratch->hashes, 8 * (words + 1));
}

static bool list_starts(Scratch *scratch, Search *row) {
    if (!(row->starts = reserve(&scratch->table, 4 * (row->words + 64)))) return false;
    close_up(row->text, row->length, row->starts);
    return true;
}

/* The words of a text, each followed by a GAP but the last by a BREAK. The record counts them. */
static bool cut_words(const Spec *spec, Scratch *scratch, Document *document) {
    Search row;
    if (!read_words(spec, scratch, document, &row) || !list_starts(scratch, &row)) return false;
    memcpy(document->record, &row.words, 8);
    size_t size = row.starts[row.words];
    if (!size) return true;
    if (!(document->features.data = malloc(size))) return false;
    row.text[size - 1] = BREAK;
    memcpy(document->features.data, row.text, document->features.size = size);
    return true;
}

/* Follow a shared run both ways for as long as the words agree, and keep the longest passage. */
static void follow(const Runs *runs, Search *row, uint32_t run, size_t start, size_t end) {
    const uint8_t *ours = row->text + start, *theirs = runs->text + runs->places[run];
    ptrdiff_t from = 0, to = end - start, last = row->starts[row->words] - 1 - start;
    while (from > -(ptrdiff_t)start && ours[from - 1] == theirs[from - 1]) from--;
    while (ours[from - 1] > BREAK || theirs[from - 1] > BREAK) from++;
    while (to < last && ours[to] == theirs[to]) to++;
    while (ours[to] > BREAK || theirs[to] > BREAK) to--;
    uint32_t words = 1;
    for (ptrdiff_t i = from; i < to; i++) words += ours[i] == GAP;
    row->covered = start + to;
    if (words > row->longest.words) {
        row->longest.start = runs->places[run] + from, row->longest.end = runs->places[run] + to;
        row->longest.words = words;
    }
}

/* Note the run of `width` words from word `at`, if an item has it. False if memory ran out. */
static bool try_run(const Runs *runs, Scratch *scratch, Search *row, size_t at, int width) {
    uint64_t hash = hash_run(runs, (uint64_t *)scratch->hashes.data + at, width);
    if (!may_hold(runs->filter, hash) || !runs->slots[next_slot(runs, home_slot(runs, hash), hash)])
        return true;
    if (!row->starts && !list_starts(scratch, row)) return false;
    size_t start = row->starts[at], end = row->starts[at + width] - 1;
    uint32_t number = *slot_of(runs, hash, row->text + start, end - start, width);
    if (!number || runs->places[number - 1] < runs->first_counted) return true;
    uint32_t *hits = reserve(&scratch->sorted, 4 * (row->hits + 1));
    if (!hits) return false;
    hits[row->hits++] = number - 1;
    if (end > row->covered) follow(runs, row, number - 1, start, end);
    return true;
}

/* The numbers of the runs in a text, as its features, and a Passage as its record. */
static bool find_runs(const Spec *spec, Scratch *scratch, Document *document) {
    const Runs *runs = spec->runs;
    Search row;
    if (!read_words(spec, scratch, document, &row)) return false;
    const uint64_t *sums = scratch->hashes.data;
    accumulate(scratch->hashes.data, row.words);
    for (size_t anchor = runs->width; anchor; anchor--) {
        if (runs->anchors[anchor] != anchor || anchor > row.words) continue;
        const Filter filter = anchor < (size_t)runs->width ? runs->anchor_filter : runs->filter;
        const uint64_t power = runs->powers[anchor];
        row.covered = 0;
        for (size_t first = 0, count = row.words - anchor + 1; first < count; first += 64) {
            uint64_t suspects = sift(filter, sums + first, anchor, power, least(count - first, 64));
            for (; suspects; suspects &= suspects - 1) {
                size_t at = first + __builtin_ctzll(suspects);
                for (int width = anchor; width <= runs->width && at + width <= row.words; width++)
                    if (runs->anchors[width] == anchor && !try_run(runs, scratch, &row, at, width))
                        return false;
            }
        }
    }
    row.longest.words_in_text = row.words;
    memcpy(document->record, &row.longest, sizeof(Passage));
    if (!row.hits) return true;
    if (!(document->features.data = malloc(4 * row.hits))) return false;
    memcpy(document->features.data, scratch->sorted.data, document->features.size = 4 * row.hits);
    return true;
}
