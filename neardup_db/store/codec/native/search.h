/* Finding the rows of many ranges of keys, in many tables. */

/* With more ranges than this, neighbors mostly share a block, and few need a descent. */
enum { FEW_RANGES = 256, BLOCK_BYTES = 4096 };
/* A sieve of a block's keys pays once a key is sought for every so many of its rows. */
enum { ROWS_PER_SOUGHT = 12, SIEVE_BITS = 15 };

/* What shows one block after another to the checksum. A memoryview for each would cost as much as that does. */
typedef struct { PyObject_HEAD Bytes shown; } Window;

static int show(PyObject *window, Py_buffer *view, int flags) {
    Bytes shown = ((Window *)window)->shown;
    return PyBuffer_FillInfo(view, window, (void *)shown.start, shown.size, 1, flags);
}

static PyTypeObject window_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Window",
    .tp_basicsize = sizeof(Window),
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = show},
};

typedef struct {
    Cursor cursor;
    PyObject *checksum;
    Window *window;
    Py_buffer view;
    Block block;
    uint64_t table;
    int width;
    /* A search for any key from `floor` to `block.last` starts in this block; none from `ceiling` on exists. */
    uint64_t floor, ceiling;
    /* What is still to be prefetched of the next block, and where the last such block started. */
    Bytes coming;
    const uint8_t *fetched;
    int has_sieve;
} Search;

/* The processor waits for only so many lines at once, so they are asked for between other work. */
static inline void prefetch_a_third(Search *search) {
    Bytes *coming = &search->coming;
    size_t size = coming->size < BLOCK_BYTES / 3 ? coming->size : BLOCK_BYTES / 3;
    if (!size) return;
    prefetch(*coming, size);
    coming->start += size, coming->size -= size;
}

static int misplaced(void) { return refuse("a search leads to the wrong block"); }

static int load_block(Search *search) {
    PyBuffer_Release(&search->view);
    search->has_sieve = 0;
    if (view_of(&search->cursor, VALUE, &search->view)) return -1;
    Bytes value = {search->view.buf, search->view.len};
    if (value.size < CHECKSUM) return malformed();
    if (value.start != search->fetched) prefetch(value, BLOCK_BYTES);
    prefetch_a_third(search);
    search->window->shown = (Bytes){value.start + CHECKSUM, value.size - CHECKSUM};
    PyObject *sum = PyObject_CallOneArg(search->checksum, (PyObject *)search->window);
    int equal = sum && PyBytes_Check(sum) && PyBytes_GET_SIZE(sum) == CHECKSUM &&
                !memcmp(PyBytes_AS_STRING(sum), value.start, CHECKSUM);
    if (sum && !equal) refuse("a block fails its checksum");
    Py_XDECREF(sum);
    prefetch_a_third(search);
    if (!equal || parse(&search->block, value.start, value.size)) return -1;
    /* A damaged pointer can lead to another block, which has a good checksum of its own. */
    Py_buffer key;
    if (view_of(&search->cursor, KEY, &key)) return -1;
    int fits = key.len >= 16 && load_big_endian(key.buf) == search->block.table &&
               load_big_endian((const uint8_t *)key.buf + 8) == search->block.last;
    PyBuffer_Release(&key);
    return fits ? 0 : misplaced();
}

/* Checks that no block was passed over: see `seek` in the twin. */
static int confirm_gap(Search *search, Position sought, int moved) {
    Cursor *cursor = &search->cursor;
    int state = move(cursor, moved ? PREVIOUS : LAST);
    /* The records come before every block. */
    if (state <= 0) return state ? -1 : misplaced();
    Py_buffer view;
    Position end = {~0ULL, 0};
    if (view_of(cursor, VALUE, &view)) return -1;
    const uint8_t *header = (const uint8_t *)view.buf + CHECKSUM;
    if (view.len >= CHECKSUM + HEADER) end = (Position){load64(header), load64(header + 16)};
    PyBuffer_Release(&view);
    if (!before(end, sought)) {
        if (view_of(cursor, KEY, &view)) return -1;
        int is_record = view.len >= 8 && !load64(view.buf);
        PyBuffer_Release(&view);
        if (!is_record) return misplaced();
    }
    return moved && move(cursor, NEXT) < 0 ? -1 : 0;
}

/* Returns 1 if the cursor is on a block of the table, 0 if it is past its end, or -1. */
static int arrive(Search *search, int moved, uint64_t floor) {
    int found = moved && search->block.table == search->table;
    if (found && search->block.width != search->width) return malformed();
    search->floor = found ? floor : ~0ULL;
    if (!found) search->ceiling = floor;
    return found;
}

static int seek(Search *search, uint64_t low, const Path *known) {
    const Block *block = &search->block;
    if (low >= search->floor && low <= block->last) return 1;
    if (low >= search->ceiling) return 0;
    Position sought = {search->table, low};
    int moved = move_to(&search->cursor, sought, known);
    if (moved < 0 || (moved && load_block(search))) return -1;
    if (moved && before((Position){block->table, block->last}, sought)) return misplaced();
    /* Rows with no payload can share a key, so some with this one could be in the block before. */
    int inside = moved && before((Position){block->table, block->first}, (Position){search->table, low + block->has_payload});
    if (!inside && confirm_gap(search, sought, moved)) return -1;
    return arrive(search, moved, low);
}

static int step(Search *search) {
    const Block *block = &search->block;
    Position end = {search->table, block->last};
    int moved = move(&search->cursor, NEXT);
    if (moved < 0 || (moved && load_block(search))) return -1;
    if (moved && before((Position){block->table, block->first}, end)) return misplaced();
    return arrive(search, moved, end.key + 1);
}

static int put_needles(Growing *out, int64_t needle, int64_t count) {
    int64_t *needles = reserve(out, count * 8);
    if (!needles) return -1;
    for (int64_t i = 0; i < count; i++) needles[i] = needle;
    out->used += count * 8;
    return 0;
}

/* `sieve` has a bit set for each key of the current block, if the search says so. */
typedef struct { const uint64_t *highs; uint64_t each, total; Growing out[PARTS]; uint64_t sieve[1 << SIEVE_BITS >> 6]; } Ranges;

static inline uint64_t sieve_bit(uint64_t key) { return key * 0x9E3779B97F4A7C15ULL >> (64 - SIEVE_BITS); }

static int fill_sieve(const Block *block, uint64_t *sieve) {
    const Block own = *block;
    Walk walk = {0, high_word(&own, 0)};
    memset(sieve, 0, 1 << SIEVE_BITS >> 3);
    int state = walk_here(&own, &walk);
    for (; state > 0; state = walk_on(&own, &walk)) sieve[sieve_bit(walk.key) / 64] |= 1ULL << sieve_bit(walk.key) % 64;
    return state;
}

/* How many of the next ranges are single keys that this block would hold and surely lacks, or -1. */
static int64_t count_absent(Search *search, const uint64_t *lows, int64_t at, int64_t count, Ranges *ranges) {
    const uint64_t floor = search->floor, last = search->block.last, *sieve = ranges->sieve;
    if (!search->has_sieve) {
        int64_t far = at + 16 + search->block.count / ROWS_PER_SOUGHT;
        if (search->block.has_payload || far >= count || lows[far] > last || lows[far] < floor) return 0;
        if (fill_sieve(&search->block, ranges->sieve)) return -1;
        search->has_sieve = 1;
    }
    int64_t i = at;
    while (i < count && lows[i] == ranges->highs[i] && lows[i] >= floor && lows[i] <= last &&
           !(sieve[sieve_bit(lows[i]) / 64] >> sieve_bit(lows[i]) % 64 & 1))
        i++;
    return i - at;
}

static int64_t take_range(Search *search, const uint64_t *lows, int64_t at, int64_t count, void *wanted) {
    Ranges *ranges = wanted;
    uint64_t most = ranges->each, high = ranges->highs[at];
    if ((uint64_t)ranges->out[NEEDLES].used / 8 >= ranges->total) return count - at;
    int64_t absent = count_absent(search, lows, at, count, ranges);
    if (absent) return absent;
    int state = 1;
    while (state > 0) {
        int64_t taken = select_rows(&search->block, lows[at], high, most, ranges->out);
        if (taken < 0 || put_needles(&ranges->out[NEEDLES], at, taken)) return -1;
        if (!(most -= taken) || search->block.last > high) break;
        state = step(search);
    }
    return state < 0 ? -1 : 1;
}

/* Finds the paths to some keys of the table, and starts to fetch their blocks. */
static int scout(const Search *search, const uint64_t *keys, int count, Path *paths) {
    Position sought[MOST_DESCENTS];
    for (int i = 0; i < count; i++) sought[i] = (Position){search->table, keys[i]};
    if (descend(&search->cursor.tree, sought, paths, count)) return -1;
    for (int i = 0; i < count; i++) prefetch_start(&search->cursor.tree, paths + i);
    return 0;
}

/* Called on the block where the rows of `keys[at]` would start. Returns how many keys it has dealt with, or -1. */
typedef int64_t Take(Search *, const uint64_t *keys, int64_t at, int64_t count, void *context);

static int search_table(Search *search, const uint64_t *keys, int64_t count, Take *take, void *context) {
    Path paths[MOST_DESCENTS];
    int scouting = !search->cursor.lmdb && count <= FEW_RANGES;
    search->floor = search->ceiling = ~0ULL;
    expect_keys(&search->cursor.tree, count);
    for (int64_t at = 0, scouted = -MOST_DESCENTS, done; at < count; at += done) {
        if (scouting && at >= scouted + MOST_DESCENTS) {
            scouted = at;
            if (scout(search, keys + at, count - at < MOST_DESCENTS ? count - at : MOST_DESCENTS, paths)) return -1;
        }
        int has_next = scouting && at + 1 < count && at + 1 < scouted + MOST_DESCENTS;
        Bytes next = search->coming = has_next ? block_at(&search->cursor.tree, paths + (at + 1 - scouted)) : (Bytes){0};
        if (next.start == search->fetched) search->coming.size = 0;
        int state = seek(search, keys[at], scouting ? paths + (at - scouted) : NULL);
        done = state > 0 ? take(search, keys, at, count, context) : 1;
        if (state < 0 || done < 0) return -1;
        prefetch_a_third(search);
        search->fetched = next.start;
    }
    return 0;
}

static int search_tables(Search *search, PyObject *tables, const uint64_t *keys, int64_t count, Take *take, void *context) {
    for (Py_ssize_t t = 0; t < PyTuple_GET_SIZE(tables); t++) {
        search->table = PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(tables, t));
        if (PyErr_Occurred() || search_table(search, keys, count, take, context)) return -1;
    }
    return 0;
}

/* Completes a search whose tree has its root, depth and pages. */
static int start_search(Search *search, PyObject *open_cursor, PyObject *map) {
    if (!(search->window = PyObject_New(Window, &window_type))) return -1;
    return open_tree(&search->cursor.tree, map) || (search->cursor.lmdb = PyObject_CallNoArgs(open_cursor)) ? 0 : -1;
}

static void end_search(Search *search) {
    Py_XDECREF(search->window);
    Py_XDECREF(search->cursor.lmdb);
    PyBuffer_Release(&search->view);
}

static PyObject *find(PyObject *module, PyObject *args) {
    Vetted vetted = {0};
    Search search = {.cursor.tree.vetted = &vetted};
    Tree *tree = &search.cursor.tree;
    PyObject *open_cursor, *tables, *map = Py_None;
    Py_buffer lows, highs;
    Py_ssize_t each, total;
    if (!PyArg_ParseTuple(args, "OOO!iy*y*nn|O(KiK)", &open_cursor, &search.checksum, &PyTuple_Type, &tables,
                          &search.width, &lows, &highs, &each, &total, &map, &tree->root, &tree->depth, &tree->pages))
        return NULL;
    Ranges ranges = {highs.buf, each, total};
    Py_ssize_t count = (lows.len < highs.len ? lows.len : highs.len) / 8;
    if (!start_output(ranges.out) && !start_search(&search, open_cursor, map))
        search_tables(&search, tables, lows.buf, count, take_range, &ranges);
    end_search(&search);
    PyBuffer_Release(&lows), PyBuffer_Release(&highs);
    return finish_output(ranges.out, NEEDLES);
}
