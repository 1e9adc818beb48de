/* A query in one pass: from keys, through postings, to the records that score best where they lie. */
#include "../../../signing/native/scorer.h"

typedef struct { int64_t number; double score; } Hit;

typedef struct {
    const Scorer *scorer;
    const uint8_t *query;
    double least;
    /* With a `most`, hits are cut to the best so many whenever there are twice as many. */
    uint64_t most;
    Growing hits;
} Scoring;

static int best_first(const void *one, const void *other) {
    const Hit *a = one, *b = other;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void keep_best(Scoring *scoring) {
    Hit *hits = (Hit *)PyByteArray_AS_STRING(scoring->hits.bytes);
    uint64_t count = scoring->hits.used / sizeof(Hit);
    if (count <= scoring->most) return;
    qsort(hits, count, sizeof(Hit), best_first);
    scoring->hits.used = scoring->most * sizeof(Hit);
    /* Numbers ascend, so a later one must do better than the worst of these. */
    scoring->least = nextafter(hits[scoring->most - 1].score, 2);
}

static int holds_records(const Block *block, uint64_t size) {
    int fits = block->has_payload && !block->bits[1] && block->base[1] == size && block->count * size <= block->payload_size;
    return fits ? 0 : malformed();
}

static inline int score_row(Scoring *scoring, const Block *block, const Walk *walk, int among_many) {
    const Scorer *scorer = scoring->scorer;
    const uint8_t *record = block->payload + walk->row * scorer->record_size;
    /* The next block is on the next page as a rule, where the processor would not look by itself. */
    if (among_many) prefetch((Bytes){record + BLOCK_BYTES, scorer->record_size}, BLOCK_BYTES);
    double score = scorer->score(scorer, scoring->query, record);
    if (!(score >= scoring->least)) return 0;
    Hit *hit = reserve(&scoring->hits, sizeof(Hit));
    if (!hit) return -1;
    *hit = (Hit){walk->key, score};
    scoring->hits.used += sizeof(Hit);
    if (scoring->hits.used / sizeof(Hit) / 2 > scoring->most) keep_best(scoring);
    return 0;
}

/* Scores the records with some sorted numbers, from the one whose block the search is on. */
static int64_t score_numbers(Search *search, const uint64_t *numbers, int64_t at, int64_t count, void *scoring) {
    Block *block = &search->block;
    Walk walk;
    if (holds_records(block, ((Scoring *)scoring)->scorer->record_size)) return -1;
    int state = walk_from(block, numbers[at], &walk);
    int64_t first = at;
    for (; state > 0 && at < count && numbers[at] <= block->last; at++) {
        while (state > 0 && walk.key < numbers[at]) state = walk_on(block, &walk);
        if (state > 0 && walk.key == numbers[at] && score_row(scoring, block, &walk, count > FEW_RANGES)) return -1;
    }
    return state > 0 ? at - first : malformed();
}

static int score_range(Search *search, uint64_t start, uint64_t stop, Scoring *scoring) {
    Block *block = &search->block;
    Walk walk;
    search->floor = search->ceiling = ~0ULL;
    int state = seek(search, start, NULL);
    for (; state > 0; state = block->last + 1 < stop ? step(search) : 0) {
        if (holds_records(block, scoring->scorer->record_size)) return -1;
        for (state = walk_from(block, start, &walk); state > 0 && walk.key < stop; state = walk_on(block, &walk))
            if (score_row(scoring, block, &walk, 1)) return -1;
        if (state < 0) break;
    }
    return state;
}

/* Finds the rows with a key, from `*row` to before the result, which is -1 for damage. */
static int64_t rows_with(Block *block, uint64_t key, int64_t *row) {
    Walk walk;
    int state = walk_from(block, key, &walk);
    *row = state > 0 ? walk.row : block->count;
    /* Most buckets have one member. */
    if (state > 0 && walk.key == key) state = walk_on(block, &walk);
    if (state > 0 && walk.key == key) state = walk_from(block, key + 1, &walk);
    return state < 0 ? -1 : (int64_t)(state ? walk.row : block->count);
}

/* Passes over postings whose numbers are plainly in the set, as nearly all of a family's are. */
static inline int64_t skip_members(const Candidates *set, const Block *block, int64_t row, int64_t end) {
    const uint8_t *field = block->field[1];
    uint64_t bits = block->bits[1], mask = (1ULL << (bits & 63)) - 1;
    /* The last rows are left to `field_at`, which reads nothing past the block. */
    int64_t whole_words = bits && bits <= 56 ? (block->end - field - 8) * 8 / (int64_t)bits : 0;
    if (end > whole_words) end = whole_words;
    for (uint64_t at = row * bits, word; row < end; row++, at += bits) {
        memcpy(&word, field + (at >> 3), 8);
        uint64_t number = block->base[1] + (word >> (at & 7) & mask);
        if (set->slots[first_slot(set->bits, number)] != number + 1) break;
    }
    return row;
}

/* Adds the numbers of all postings under one key. A large bucket's keys are not even decoded. */
static int64_t gather(Search *search, const uint64_t *keys, int64_t at, int64_t count, void *candidates) {
    int state = 1;
    for (uint64_t key = keys[at]; state > 0; state = search->block.last > key ? 0 : step(search)) {
        int64_t row, end = rows_with(&search->block, key, &row);
        if (end < 0) return -1;
        const Block *block = &search->block;
        for (; (row = skip_members(candidates, block, row, end)) < end; row++) {
            uint64_t number = block->base[1] + field_at(block, 1, row);
            if (number >> 56 ? malformed() : add_candidate(candidates, number)) return -1;
        }
    }
    return state < 0 ? -1 : 1;
}

static int gather_recent(const Py_buffer *pairs, const uint64_t *keys, int64_t count, Candidates *candidates) {
    const Pair *start = pairs->buf, *end = start + pairs->len / sizeof(Pair);
    for (int64_t i = 0; i < count; i++)
        for (const Pair *at = first_from(start, end, (Pair){keys[i], 0}); at < end && at->key == keys[i]; at++)
            if (add_candidate(candidates, at->number)) return -1;
    return 0;
}

static int start_scoring(Scoring *scoring, PyObject *capsule, const Py_buffer *query) {
    scoring->hits.bytes = PyByteArray_FromStringAndSize(NULL, 0), scoring->query = query->buf;
    if (!scoring->hits.bytes || !(scoring->scorer = PyCapsule_GetPointer(capsule, SCORER_CAPSULE))) return -1;
    if ((size_t)query->len == scoring->scorer->record_size && scoring->most) return 0;
    PyErr_SetString(PyExc_TypeError, "a query is one record, and wants at least one hit");
    return -1;
}

static PyObject *finish_scoring(Scoring *scoring) {
    if (!PyErr_Occurred()) keep_best(scoring);
    if (PyErr_Occurred() || PyByteArray_Resize(scoring->hits.bytes, scoring->hits.used)) Py_CLEAR(scoring->hits.bytes);
    return scoring->hits.bytes;
}

static PyObject *score_buckets(PyObject *module, PyObject *args) {
    Vetted vetted = {0};
    Search search = {.width = 2, .cursor.tree.vetted = &vetted};
    Scoring scoring = {0};
    Candidates candidates = {0};
    Tree *tree = &search.cursor.tree;
    PyObject *open_cursor, *map, *scorer, *runs;
    Py_buffer query, keys, recent;
    unsigned long long records, most;
    if (!PyArg_ParseTuple(args, "OOO(KiK)KOy*dKO!y*y*", &open_cursor, &search.checksum, &map, &tree->root, &tree->depth,
                          &tree->pages, &records, &scorer, &query, &scoring.least, &most, &PyTuple_Type, &runs, &recent, &keys))
        return NULL;
    scoring.most = most;
    int failed = start_scoring(&scoring, scorer, &query) || start_search(&search, open_cursor, map) ||
                 grow_candidates(&candidates) || gather_recent(&recent, keys.buf, keys.len / 8, &candidates) ||
                 search_tables(&search, runs, keys.buf, keys.len / 8, gather, &candidates);
    search.table = records;
    if (!failed) search_table(&search, sort_candidates(&candidates), candidates.count, score_numbers, &scoring);
    free(candidates.numbers), free(candidates.slots);
    end_search(&search);
    PyBuffer_Release(&query), PyBuffer_Release(&keys), PyBuffer_Release(&recent);
    return finish_scoring(&scoring);
}

static PyObject *score_all(PyObject *module, PyObject *args) {
    Vetted vetted = {0};
    Search search = {.width = 2, .cursor.tree.vetted = &vetted};
    Scoring scoring = {.most = ~0ULL};
    Tree *tree = &search.cursor.tree;
    PyObject *open_cursor, *map, *scorer;
    Py_buffer query;
    unsigned long long records, start, stop;
    if (!PyArg_ParseTuple(args, "OOO(KiK)KOy*dKK", &open_cursor, &search.checksum, &map, &tree->root, &tree->depth,
                          &tree->pages, &records, &scorer, &query, &scoring.least, &start, &stop))
        return NULL;
    search.table = records;
    if (!start_scoring(&scoring, scorer, &query) && !start_search(&search, open_cursor, map)) {
        set_scanning(tree, 1);
        score_range(&search, start, stop, &scoring);
        set_scanning(tree, 0);
    }
    end_search(&search);
    PyBuffer_Release(&query);
    return finish_scoring(&scoring);
}
