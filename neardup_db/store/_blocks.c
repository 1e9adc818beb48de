/* Packs sorted rows into blocks, unpacks them, and searches them through a cursor.
 * blocks_numpy.py is the twin, and docs/format.md has the layout. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "big-endian machines use the numpy twin"
#endif

enum { CHECKSUM = 8, HEADER = 28, COLUMN_HEADER = 9, MAX_WIDTH = 16, MAX_ROWS = 65535, PAYLOAD = 128 };
enum { STRIDE = 32, ROUNDING = 8, ROWS_AT_ONCE = 16 };

typedef struct {
    uint64_t table, first, last, count, high_bits, payload_size;
    int width, has_payload;
    /* Field 0 holds the keys' low bits, the others a column each. */
    uint64_t base[MAX_WIDTH];
    int bits[MAX_WIDTH];
    const uint8_t *high, *field[MAX_WIDTH], *payload, *end;
    /* Where the last search stood in the high bits: sorted searches go on from there. */
    uint64_t resume_at, resume_row;
} Block;

static inline int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

static int has_popcnt;

/* Without -mpopcnt the builtin is a slow library call. */
static inline uint64_t count_ones(uint64_t word) {
#ifdef __x86_64__
    if (has_popcnt) {
        __asm__("popcnt %0, %0" : "+r"(word) : : "cc");
        return word;
    }
#endif
    return __builtin_popcountll(word);
}

/* One 8-byte load must cover a value at any bit offset. */
static inline int column_bits(uint64_t range) { return range >> 56 ? 64 : bit_length(range); }

static inline int low_bits(uint64_t range, uint64_t count) {
    int bits = bit_length(range) - bit_length(count);
    return bits <= 0 ? 0 : bits - (range >> bits < count);
}

static inline uint64_t bytes_for(uint64_t bits) { return (bits + 7) >> 3; }

static inline uint64_t load(const uint8_t *at, const uint8_t *end) {
    uint64_t word = 0;
    if (end - at >= 8) memcpy(&word, at, 8);
    else memcpy(&word, at, (size_t)(end - at));
    return word;
}

static inline uint64_t field_at(const Block *block, int field, uint64_t row) {
    int bits = block->bits[field];
    uint64_t at = row * bits, word = load(block->field[field] + (at >> 3), block->end) >> (at & 7);
    return bits == 64 ? word : word & ((1ULL << bits) - 1);
}

/* The 64 high bits from `at`, a multiple of 8. */
static inline uint64_t high_word(const Block *block, uint64_t at) {
    uint64_t word = load(block->high + (at >> 3), block->end), left = block->high_bits - at;
    return left >= 64 ? word : word & ((1ULL << left) - 1);
}

static void store_big_endian(uint8_t *at, uint64_t value) {
    value = __builtin_bswap64(value);
    memcpy(at, &value, 8);
}

/* ---- Packing ---- */

typedef struct { int64_t least[MAX_WIDTH], most[MAX_WIDTH]; uint64_t count, payload, size; } Extent;

/* Takes `more` rows into the extent if the block then has at most `limit` bytes. */
static inline __attribute__((always_inline)) int
grow(Extent *extent, const int64_t *cells, int width, int has_payload, uint64_t more, uint64_t limit) {
    int64_t least[MAX_WIDTH], most[MAX_WIDTH];
    uint64_t count = extent->count + more, payload = extent->payload;
    for (int c = 1; c < width; c++) least[c] = extent->least[c], most[c] = extent->most[c];
    for (const int64_t *row = cells + extent->count * width; row < cells + count * width; row += width) {
        for (int c = 1; c < width; c++) {
            least[c] = row[c] < least[c] ? row[c] : least[c];
            most[c] = row[c] > most[c] ? row[c] : most[c];
        }
        payload += has_payload ? row[width - 1] : 0;
    }
    uint64_t range = cells[(count - 1) * width] - cells[0];
    int low = low_bits(range, count);
    uint64_t size = CHECKSUM + HEADER + COLUMN_HEADER * (width - 1) + payload +
                    bytes_for(count + (range >> low)) + bytes_for(count * low);
    for (int c = 1; c < width; c++) size += bytes_for(count * column_bits((uint64_t)most[c] - least[c]));
    if (size > limit) return 0;
    for (int c = 1; c < width; c++) extent->least[c] = least[c], extent->most[c] = most[c];
    extent->count = count, extent->payload = payload, extent->size = size;
    return 1;
}

/* Fills in the block that takes as many of the rows as fit, and returns its body's size. */
static inline __attribute__((always_inline)) uint64_t
plan(Block *block, const int64_t *cells, int width, uint64_t rows, uint64_t limit) {
    Extent extent;
    const int64_t *least = extent.least, *most = extent.most;
    for (int c = 1; c < width; c++) extent.least[c] = extent.most[c] = cells[c];
    extent.count = extent.payload = extent.size = 0;
    if (rows > MAX_ROWS) rows = MAX_ROWS;
    grow(&extent, cells, width, block->has_payload, 1, ~0ULL);
    /* Only rounding can make a block of more rows smaller, so strides are safe well below the limit. */
    uint64_t safe = limit > ROUNDING ? limit - ROUNDING : 0;
    while (extent.count + STRIDE <= rows && grow(&extent, cells, width, block->has_payload, STRIDE, safe)) {}
    while (extent.count < rows && grow(&extent, cells, width, block->has_payload, 1, limit)) {}
    uint64_t count = extent.count, payload = extent.payload, size = extent.size;
    block->count = count, block->payload_size = payload;
    block->base[0] = block->first = cells[0], block->last = cells[(count - 1) * width];
    block->bits[0] = low_bits(block->last - block->first, count);
    block->high_bits = count + ((block->last - block->first) >> block->bits[0]);
    for (int c = 1; c < width; c++)
        block->base[c] = least[c], block->bits[c] = column_bits((uint64_t)most[c] - least[c]);
    return size - CHECKSUM;
}

static uint8_t *write_field(uint8_t *out, const Block *block, const int64_t *cells, int field) {
    int bits = block->bits[field], used = 0, width = block->width;
    uint64_t mask = bits == 64 ? ~0ULL : (1ULL << bits) - 1, word = 0, base = block->base[field];
    for (uint64_t row = 0, count = bits ? block->count : 0; row < count; row++) {
        uint64_t value = (cells[row * width + field] - base) & mask;
        word |= value << used;
        if ((used += bits) >= 64) {
            memcpy(out, &word, 8);
            out += 8, used -= 64;
            word = used ? value >> (bits - used) : 0;
        }
    }
    memcpy(out, &word, bytes_for(used));
    return out + bytes_for(used);
}

static void write_block(uint8_t *out, const Block *block, const int64_t *cells, const uint8_t *payload) {
    memcpy(out, &block->table, 8), memcpy(out + 8, &block->first, 8);
    memcpy(out + 16, &block->last, 8), memcpy(out + 24, &block->count, 2);
    out[26] = block->bits[0], out[27] = block->width | (block->has_payload ? PAYLOAD : 0);
    out += HEADER;
    for (int c = 1; c < block->width; c++, out += COLUMN_HEADER)
        memcpy(out, &block->base[c], 8), out[8] = block->bits[c];
    memset(out, 0, bytes_for(block->high_bits));
    const uint64_t count = block->count, first = block->first, width = block->width, shift = block->bits[0];
    for (uint64_t row = 0; row < count; row++) {
        uint64_t at = row + ((cells[row * width] - first) >> shift);
        out[at >> 3] |= 1 << (at & 7);
    }
    out += bytes_for(block->high_bits);
    for (int field = 0; field < block->width; field++) out = write_field(out, block, cells, field);
    if (block->payload_size) memcpy(out, payload, block->payload_size);
}

static int rows_are_sound(const int64_t *cells, int width, uint64_t rows, const Py_buffer *payload) {
    int64_t previous = 0, left = payload->len;
    for (const int64_t *row = cells; row < cells + rows * width; row += width) {
        if (row[0] < previous) return 0;
        previous = row[0];
        if (payload->obj && (row[width - 1] < 0 || (left -= row[width - 1]) < 0)) return 0;
    }
    return !left && !(previous >> 56);
}

static PyObject *pack(PyObject *module, PyObject *args) {
    Block block;
    Py_buffer matrix, payload = {0};
    PyObject *payload_object, *blocks = NULL;
    Py_ssize_t table, limit;
    if (!PyArg_ParseTuple(args, "ny*iOn", &table, &matrix, &block.width, &payload_object, &limit)) return NULL;
    block.table = table, block.has_payload = payload_object != Py_None;
    if (block.has_payload && PyObject_GetBuffer(payload_object, &payload, PyBUF_SIMPLE)) goto done;
    int width = block.width;
    const int64_t *cells = matrix.buf;
    const uint8_t *data = payload.buf;
    uint64_t rows = width > 1 ? matrix.len / 8 / width : 0;
    if (width < 2 || width > MAX_WIDTH || !rows_are_sound(cells, width, rows, &payload)) {
        PyErr_SetString(PyExc_ValueError, "rows are out of order, or do not match their payload");
        goto done;
    }
    for (blocks = PyList_New(0); blocks && rows; rows -= block.count, cells += block.count * width) {
        /* Postings are most rows, and a constant width unrolls their loops. */
        uint64_t size = width == 2 ? plan(&block, cells, 2, rows, limit) : plan(&block, cells, width, rows, limit);
        uint8_t key[24];
        store_big_endian(key, block.table), store_big_endian(key + 8, block.last);
        store_big_endian(key + 16, cells[(block.count - 1) * width + 1]);
        PyObject *body = PyBytes_FromStringAndSize(NULL, size);
        if (body) write_block((uint8_t *)PyBytes_AS_STRING(body), &block, cells, data);
        PyObject *item = body ? Py_BuildValue("y#N", key, (Py_ssize_t)sizeof key, body) : NULL;
        if (!item || PyList_Append(blocks, item)) Py_CLEAR(blocks);
        Py_XDECREF(item);
        if (block.payload_size) data += block.payload_size;
    }
done:
    PyBuffer_Release(&matrix), PyBuffer_Release(&payload);
    return blocks;
}

/* ---- Reading ---- */

static int malformed(void) {
    PyErr_SetString(PyExc_ValueError, "a block is malformed");
    return -1;
}

static int parse(Block *block, const Py_buffer *view) {
    if (view->len < CHECKSUM + HEADER) return malformed();
    const uint8_t *at = (const uint8_t *)view->buf + CHECKSUM;
    block->end = (const uint8_t *)view->buf + view->len;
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

/* Appends up to `most` rows with keys from `low` to `high`, and returns how many, or -1. */
static int64_t select_rows(Block *block, uint64_t low, uint64_t high, uint64_t most, Growing *out) {
    if (high < block->first || low > block->last) return 0;
    int shift = block->bits[0], width = block->width;
    /* A row's bit stands after as many zeros as its key's high part: skip whole words of them. */
    uint64_t zeros = low > block->first ? (low - block->first) >> shift : 0, at = 0, row = 0, taken = 0;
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
    int64_t *cell = NULL;
    for (; at < block->high_bits; at += 64)
        for (uint64_t word = high_word(block, at); word; word &= word - 1, row++) {
            uint64_t high_part = at + __builtin_ctzll(word) - row;
            if (high_part < zeros) continue;
            if (row >= block->count) return malformed();
            uint64_t key = block->first + (high_part << shift | field_at(block, 0, row));
            if (key < low) continue;
            if (key > high || taken == most) goto done;
            if (!(taken % ROWS_AT_ONCE) && !(cell = reserve(&out[CELLS], ROWS_AT_ONCE * width * 8))) return -1;
            out[CELLS].used += width * 8;
            *cell++ = key, taken++;
            for (int c = 1; c < width; c++) *cell++ = block->base[c] + field_at(block, c, row);
        }
done:
    if (taken && block->has_payload && copy_payload(block, row - taken, taken, &out[DATA])) return -1;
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
        failed = parse(&block, &view) || (block.width != width && malformed()) ||
                 (width == 2 && !block.has_payload ? unpack_postings(&block, &out[CELLS])
                                                   : select_rows(&block, 0, ~0ULL, MAX_ROWS, out)) < 0;
        PyBuffer_Release(&view);
    }
    return finish_output(out, CELLS);
}

/* ---- Searching ---- */

enum { SET_RANGE, NEXT, PREVIOUS, LAST, KEY, VALUE, METHODS };
static PyObject *cursor_methods[METHODS];

typedef struct {
    PyObject *cursor, *checksum;
    Py_buffer view;
    Block block;
    uint64_t table;
    int width;
    /* A search for any key from `floor` to `block.last` starts in this block; none from `ceiling` on exists. */
    uint64_t floor, ceiling;
} Search;

static int misplaced(void) {
    PyErr_SetString(PyExc_ValueError, "a search leads to the wrong block");
    return -1;
}

/* Returns whether the cursor moved to an entry, or -1. */
static int move(Search *search, int method, PyObject *key) {
    PyObject *arguments[] = {search->cursor, key};
    PyObject *moved = PyObject_VectorcallMethod(cursor_methods[method], arguments, key ? 2 : 1, NULL);
    int result = moved ? moved == Py_True : -1;
    Py_XDECREF(moved);
    return result;
}

static int view_of(Search *search, int method, Py_buffer *view) {
    PyObject *part = PyObject_CallMethodNoArgs(search->cursor, cursor_methods[method]);
    int failed = !part || PyObject_GetBuffer(part, view, PyBUF_SIMPLE);
    Py_XDECREF(part);
    return -failed;
}

static int load_block(Search *search) {
    Py_buffer *view = &search->view;
    PyBuffer_Release(view);
    if (view_of(search, VALUE, view)) return -1;
    if (view->len < CHECKSUM) return malformed();
    /* The block is rarely in the processor's cache: ask for all of it at once. */
    for (Py_ssize_t at = 0; at < view->len && at < 4096; at += 64) __builtin_prefetch((char *)view->buf + at);
    PyObject *body = PyMemoryView_FromMemory((char *)view->buf + CHECKSUM, view->len - CHECKSUM, PyBUF_READ);
    PyObject *sum = body ? PyObject_CallOneArg(search->checksum, body) : NULL;
    int equal = sum && PyBytes_Check(sum) && PyBytes_GET_SIZE(sum) == CHECKSUM &&
                !memcmp(PyBytes_AS_STRING(sum), view->buf, CHECKSUM);
    if (sum && !equal) PyErr_SetString(PyExc_ValueError, "a block fails its checksum");
    Py_XDECREF(body);
    Py_XDECREF(sum);
    return equal ? parse(&search->block, view) : -1;
}

static inline int before(uint64_t table, uint64_t key, uint64_t other_table, uint64_t other_key) {
    return table < other_table || (table == other_table && key < other_key);
}

/* Checks that no block was passed over: see `seek` in the twin. */
static int confirm_gap(Search *search, uint64_t low, int moved) {
    int state = move(search, moved ? PREVIOUS : LAST, NULL);
    if (state > 0) {
        Py_buffer view;
        uint64_t table = ~0ULL, last = 0;
        if (view_of(search, VALUE, &view)) return -1;
        if (view.len >= CHECKSUM + HEADER)
            memcpy(&table, (char *)view.buf + CHECKSUM, 8), memcpy(&last, (char *)view.buf + CHECKSUM + 16, 8);
        PyBuffer_Release(&view);
        if (!before(table, last, search->table, low)) {
            if (view_of(search, KEY, &view)) return -1;
            int is_record = view.len >= 8 && !load(view.buf, (uint8_t *)view.buf + 8);
            PyBuffer_Release(&view);
            if (!is_record) return misplaced();
        }
    }
    return state < 0 || (moved && move(search, NEXT, NULL) < 0) ? -1 : 0;
}

/* Returns 1 if the cursor is on a block of the table, 0 if it is past its end, or -1. */
static int arrive(Search *search, int moved, uint64_t floor) {
    int found = moved && search->block.table == search->table;
    if (found && search->block.width != search->width) return malformed();
    search->floor = found ? floor : ~0ULL;
    if (!found) search->ceiling = floor;
    return found;
}

static int seek(Search *search, uint64_t low) {
    const Block *block = &search->block;
    if (low >= search->floor && low <= block->last) return 1;
    if (low >= search->ceiling) return 0;
    uint8_t bytes[16];
    store_big_endian(bytes, search->table), store_big_endian(bytes + 8, low);
    PyObject *key = PyBytes_FromStringAndSize((char *)bytes, sizeof bytes);
    int moved = key ? move(search, SET_RANGE, key) : -1;
    Py_XDECREF(key);
    if (moved < 0 || (moved && load_block(search))) return -1;
    if (moved && before(block->table, block->last, search->table, low)) return misplaced();
    if ((!moved || before(search->table, low, block->table, block->first)) && confirm_gap(search, low, moved))
        return -1;
    return arrive(search, moved, low);
}

static int step(Search *search) {
    uint64_t last = search->block.last;
    int moved = move(search, NEXT, NULL);
    if (moved < 0 || (moved && load_block(search))) return -1;
    if (moved && before(search->block.table, search->block.first, search->table, last)) return misplaced();
    return arrive(search, moved, last + 1);
}

static int find_range(Search *search, int64_t needle, uint64_t low, uint64_t high, uint64_t most, Growing *out) {
    int state = seek(search, low);
    while (state > 0) {
        int64_t taken = select_rows(&search->block, low, high, most, out);
        int64_t *needles = taken < 0 ? NULL : reserve(&out[NEEDLES], taken * 8);
        if (!needles) return -1;
        for (int64_t i = 0; i < taken; i++) needles[i] = needle;
        out[NEEDLES].used += taken * 8;
        if (!(most -= taken) || search->block.last > high) break;
        state = step(search);
    }
    return state < 0 ? -1 : 0;
}

static PyObject *find(PyObject *module, PyObject *args) {
    Search search = {0};
    PyObject *tables;
    Py_buffer lows, highs;
    Py_ssize_t each, total;
    Growing out[PARTS];
    if (!PyArg_ParseTuple(args, "OOO!iy*y*nn", &search.cursor, &search.checksum, &PyTuple_Type, &tables,
                          &search.width, &lows, &highs, &each, &total))
        return NULL;
    int failed = start_output(out);
    const uint64_t *low = lows.buf, *high = highs.buf;
    Py_ssize_t count = (lows.len < highs.len ? lows.len : highs.len) / 8;
    for (Py_ssize_t t = 0; !failed && t < PyTuple_GET_SIZE(tables); t++) {
        search.table = PyLong_AsUnsignedLongLong(PyTuple_GET_ITEM(tables, t));
        search.floor = search.ceiling = ~0ULL;
        failed = PyErr_Occurred() != NULL;
        for (Py_ssize_t i = 0; !failed && i < count && out[NEEDLES].used / 8 < total; i++)
            failed = find_range(&search, i, low[i], high[i], each, out);
    }
    PyBuffer_Release(&search.view), PyBuffer_Release(&lows), PyBuffer_Release(&highs);
    return finish_output(out, NEEDLES);
}

static PyMethodDef methods[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {"find", find, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_blocks", NULL, -1, methods};

PyMODINIT_FUNC PyInit__blocks(void) {
    const char *names[METHODS] = {"set_range", "next", "prev", "last", "key", "value"};
    for (int method = 0; method < METHODS; method++)
        if (!(cursor_methods[method] = PyUnicode_InternFromString(names[method]))) return NULL;
#ifdef __x86_64__
    has_popcnt = __builtin_cpu_supports("popcnt");
#endif
    return PyModule_Create(&definition);
}
