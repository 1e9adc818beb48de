/* Blocks to rows. */

enum { ROWS_AT_ONCE = 16 };

static int malformed(void) { return refuse("a block is malformed"); }

static int parse(Block *block, const uint8_t *start, size_t length) {
    if (length < CHECKSUM + HEADER) return malformed();
    const uint8_t *at = start + CHECKSUM;
    block->end = start + length;
    block->count = block->resume_at = block->resume_row = 0;
    memcpy(&block->table, at, 8), memcpy(&block->first, at + 8, 8);
    memcpy(&block->last, at + 16, 8), memcpy(&block->count, at + 24, 2);
    block->bits[0] = at[26], block->width = at[27] & ~PAYLOAD, block->has_payload = at[27] >= PAYLOAD;
    at += HEADER;
    if (block->width < 2 || block->width > MAX_WIDTH || block->bits[0] > 56 || block->last >> 56 ||
        block->first > block->last || block->end - at < COLUMN_HEADER * (block->width - 1))
        return malformed();
    block->high_bits = block->count + ((block->last - block->first) >> block->bits[0]);
    uint64_t size = bytes_for(block->high_bits) + bytes_for(block->count * block->bits[0]);
    for (int c = 1; c < block->width; c++, at += COLUMN_HEADER) {
        memcpy(&block->base[c], at, 8), block->bits[c] = at[8];
        if (at[8] > 64) return malformed();
        size += bytes_for(block->count * at[8]);
    }
    if (size > (uint64_t)(block->end - at)) return malformed();
    block->high = at, at += bytes_for(block->high_bits);
    for (int field = 0; field < block->width; field++)
        block->field[field] = at, at += bytes_for(block->count * block->bits[field]);
    block->payload = at, block->payload_size = block->end - at;
    return 0;
}

typedef struct { PyObject *bytes; Py_ssize_t used; } Growing;

static void *reserve(Growing *buffer, Py_ssize_t more) {
    Py_ssize_t needed = buffer->used + more;
    if (needed > PyByteArray_GET_SIZE(buffer->bytes) && PyByteArray_Resize(buffer->bytes, needed + needed / 2 + 256))
        return NULL;
    return PyByteArray_AS_STRING(buffer->bytes) + buffer->used;
}

enum { NEEDLES, CELLS, DATA, PARTS };

static int start_output(Growing *out) {
    for (int part = 0; part < PARTS; part++) out[part] = (Growing){PyByteArray_FromStringAndSize(NULL, 0), 0};
    return out[NEEDLES].bytes && out[CELLS].bytes && out[DATA].bytes ? 0 : -1;
}

static PyObject *finish_output(Growing *out, int first_part) {
    PyObject *result = PyErr_Occurred() ? NULL : PyTuple_New(PARTS - first_part);
    for (int part = first_part; result && part < PARTS; part++) {
        if (PyByteArray_Resize(out[part].bytes, out[part].used)) Py_CLEAR(result);
        else PyTuple_SET_ITEM(result, part - first_part, Py_NewRef(out[part].bytes));
    }
    for (int part = 0; part < PARTS; part++) Py_XDECREF(out[part].bytes);
    return result;
}

static int copy_payload(const Block *block, uint64_t from_row, uint64_t rows, Growing *out) {
    int lengths = block->width - 1;
    uint64_t start = from_row * block->base[lengths], size = rows * block->base[lengths];
    if (block->bits[lengths]) {
        for (uint64_t row = 0; row < from_row; row++) start += field_at(block, lengths, row);
        for (uint64_t row = 0; row < rows; row++) size += field_at(block, lengths, from_row + row);
    }
    if (start > block->payload_size || size > block->payload_size - start) return malformed();
    uint8_t *data = reserve(out, size);
    if (!data) return -1;
    memcpy(data, block->payload + start, size);
    out->used += size;
    return 0;
}

/* A place among a block's rows. `word` has the high bits from `at` on, but those of earlier rows. */
typedef struct { uint64_t at, word, row, key; } Walk;

/* Reads the row's key. Like the moves below, it returns whether there is such a row, or -1. */
static inline int walk_here(const Block *block, Walk *walk) {
    while (!walk->word) {
        if ((walk->at += 64) >= block->high_bits) return 0;
        walk->word = high_word(block, walk->at);
    }
    if (walk->row >= block->count) return malformed();
    uint64_t high_part = walk->at + __builtin_ctzll(walk->word) - walk->row;
    walk->key = block->first + (high_part << block->bits[0] | field_at(block, 0, walk->row));
    return 1;
}

static inline int walk_on(const Block *block, Walk *walk) {
    walk->word &= walk->word - 1, walk->row++;
    return walk_here(block, walk);
}

/* To the first row with a key of `low` or more. */
static inline int walk_from(Block *block, uint64_t low, Walk *walk) {
    if (low > block->last) return 0;
    /* A row's bit stands after as many zeros as its key's high part: skip whole words of them. */
    uint64_t zeros = low > block->first ? (low - block->first) >> block->bits[0] : 0, at = 0, row = 0;
    if (block->resume_at - block->resume_row < zeros) at = block->resume_at, row = block->resume_row;
    for (; at + 64 < block->high_bits; at += 64) {
        uint64_t ones = count_ones(high_word(block, at));
        if (at + 64 - row - ones >= zeros) break;
        row += ones;
    }
    block->resume_at = at, block->resume_row = row;
    for (int half = 32; half >= 8 && at + 64 < block->high_bits; half /= 2) {
        uint64_t ones = count_ones(high_word(block, at) & ((1ULL << half) - 1));
        uint64_t passed = -(uint64_t)(at + half - row - ones < zeros);
        at += half & passed, row += ones & passed;
    }
    uint64_t word = high_word(block, at);
    while (word && at + __builtin_ctzll(word) - row < zeros) word &= word - 1, row++;
    *walk = (Walk){at, word, row, 0};
    int state = walk_here(block, walk);
    while (state > 0 && walk->key < low) state = walk_on(block, walk);
    return state;
}

/* Appends up to `most` rows with keys from `low` to `high`, and returns how many, or -1. */
static int64_t select_rows(Block *block, uint64_t low, uint64_t high, uint64_t most, Growing *out) {
    if (high < block->first) return 0;
    Walk walk = {0};
    int state = walk_from(block, low, &walk), width = block->width;
    uint64_t first_row = walk.row, taken = 0;
    for (int64_t *cell = NULL; state > 0 && walk.key <= high && taken < most; state = walk_on(block, &walk)) {
        if (!(taken % ROWS_AT_ONCE) && !(cell = reserve(&out[CELLS], ROWS_AT_ONCE * width * 8))) return -1;
        out[CELLS].used += width * 8;
        *cell++ = walk.key, taken++;
        for (int c = 1; c < width; c++) *cell++ = block->base[c] + field_at(block, c, walk.row);
    }
    if (state < 0 || (taken && block->has_payload && copy_payload(block, first_row, taken, &out[DATA]))) return -1;
    return taken;
}

/* Postings come out by the million, so their blocks get a loop without a search's checks. */
static int unpack_postings(const Block *block, Growing *out) {
    const Block own = *block;
    int64_t *cell = reserve(out, own.count * 16);
    uint64_t row = 0;
    if (!cell) return -1;
    for (uint64_t at = 0; at < own.high_bits; at += 64)
        for (uint64_t word = high_word(&own, at); word; word &= word - 1, row++) {
            if (row >= own.count) return malformed();
            *cell++ = own.first + ((at + __builtin_ctzll(word) - row) << own.bits[0] | field_at(&own, 0, row));
            *cell++ = own.base[1] + field_at(&own, 1, row);
        }
    out->used += row * 16;
    return 0;
}

static PyObject *unpack(PyObject *module, PyObject *args) {
    PyObject *blocks;
    int width;
    Growing out[PARTS];
    if (!PyArg_ParseTuple(args, "O!i", &PyList_Type, &blocks, &width)) return NULL;
    int failed = start_output(out);
    for (Py_ssize_t i = 0; !failed && i < PyList_GET_SIZE(blocks); i++) {
        Block block;
        Py_buffer view;
        if (PyObject_GetBuffer(PyList_GET_ITEM(blocks, i), &view, PyBUF_SIMPLE)) break;
        failed = parse(&block, view.buf, view.len) || (block.width != width && malformed()) ||
                 (width == 2 && !block.has_payload ? unpack_postings(&block, &out[CELLS])
                                                   : select_rows(&block, 0, ~0ULL, MAX_ROWS, out)) < 0;
        PyBuffer_Release(&view);
    }
    return finish_output(out, CELLS);
}
