/* Rows to blocks. */

enum { STRIDE = 32, ROUNDING = 8 };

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
