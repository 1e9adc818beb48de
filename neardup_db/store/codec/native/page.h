/* One page of LMDB's B-trees, checked in full. pages_numpy.py is the twin. */

enum { PAGE_HEADER = 16, NODE_HEADER = 8, BRANCH = 1, LEAF = 2, STORED_APART = 1 };

typedef struct { const uint8_t *start; size_t size; } Bytes;

static inline uint64_t load16(const uint8_t *at) { return at[0] | at[1] << 8; }
static inline uint64_t load64(const uint8_t *at) { return load(at, at + 8); }

static inline int node_count(const uint8_t *page) { return ((int)load16(page + 12) - PAGE_HEADER) / 2; }

static inline uint64_t node_offset(const uint8_t *page, int place) { return load16(page + PAGE_HEADER + 2 * place); }

static inline Bytes key_of(const uint8_t *page, int place) {
    const uint8_t *node = page + node_offset(page, place);
    return (Bytes){node + NODE_HEADER, load16(node + 6)};
}

/* Only the list of free pages has keys of 8 bytes, and they are integers. */
static inline int key_before(Bytes a, Bytes b) {
    if (a.size == 8 && b.size == 8) return load64(a.start) < load64(b.start);
    int order = memcmp(a.start, b.start, a.size < b.size ? a.size : b.size);
    return order ? order < 0 : a.size < b.size;
}

/* Whether the nodes are inside the page, and take just the room that its header gives them. */
static int is_well_formed(const uint8_t *page, uint64_t size, uint64_t number) {
    uint64_t kind = load16(page + 10), lower = load16(page + 12), upper = load16(page + 14), used = 0;
    if (load64(page) != number || (kind != BRANCH && kind != LEAF)) return 0;
    if (lower % 2 || lower <= PAGE_HEADER || lower > upper || upper > size) return 0;
    for (int place = 0, count = node_count(page); place < count; place++) {
        uint64_t at = node_offset(page, place);
        if (at < upper || at > size - NODE_HEADER) return 0;
        uint64_t flags = load16(page + at + 4), length = NODE_HEADER + load16(page + at + 6);
        if (kind == LEAF && flags > STORED_APART) return 0;
        if (kind == LEAF) length += flags ? 8 : (uint32_t)load64(page + at);
        if (at + length > size) return 0;
        used += length + length % 2;
    }
    return used == size - upper;
}

/* For a well-formed page. A branch's first key means nothing. */
static int is_in_order(const uint8_t *page) {
    for (int place = 1 + (load16(page + 10) == BRANCH), count = node_count(page); place < count; place++)
        if (!key_before(key_of(page, place - 1), key_of(page, place))) return 0;
    return 1;
}

static PyObject *read_page(PyObject *module, PyObject *args) {
    const uint8_t *page;
    Py_ssize_t size, number;
    if (!PyArg_ParseTuple(args, "y#n", &page, &size, &number)) return NULL;
    if (size < PAGE_HEADER || !is_well_formed(page, size, number)) Py_RETURN_NONE;
    int kind = load16(page + 10), count = node_count(page);
    uint64_t reach = 0;
    PyObject *keys = PyList_New(count), *links = PyBytes_FromStringAndSize(NULL, 24 * count);
    for (int place = 0; keys && links && place < count; place++) {
        Bytes key = key_of(page, place);
        const uint8_t *node = key.start - NODE_HEADER, *value = key.start + key.size;
        uint64_t link[3] = {number * size + (value - page), (uint32_t)load64(node), 0}, end = 0;
        if (kind == BRANCH) {
            link[0] = link[1] = 0, link[2] = load64(node) << 16 >> 16;
            end = link[2] + 1;
        } else if (load16(node + 4)) {
            /* No file has this many pages, and the offset cannot overflow. */
            uint64_t first = load64(value), beyond = 1ULL << 40;
            link[2] = first < 2 || first > beyond ? beyond : first, link[0] = link[2] * size + PAGE_HEADER;
            end = link[2] + (PAGE_HEADER + link[1] + size - 1) / size;
        }
        reach = end > reach ? end : reach;
        memcpy(PyBytes_AS_STRING(links) + 24 * place, link, 24);
        PyObject *item = PyBytes_FromStringAndSize((const char *)key.start, key.size);
        if (item) PyList_SET_ITEM(keys, place, item);
        else Py_CLEAR(keys);
    }
    PyObject *ordered = is_in_order(page) ? Py_True : Py_False;
    PyObject *result = keys && links ? Py_BuildValue("iOOOK", kind, keys, links, ordered, (unsigned long long)reach) : NULL;
    Py_XDECREF(keys);
    Py_XDECREF(links);
    return result;
}
