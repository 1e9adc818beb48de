/* A cursor over stored blocks: a path in the tree where that can be read, or else LMDB's own, guarded. */

enum { SET_RANGE, NEXT, PREVIOUS, LAST, KEY, VALUE, METHODS };
static PyObject *cursor_methods[METHODS];

typedef struct {
    PyObject *lmdb; /* NULL if the tree is used. */
    Tree tree;
    Path path;
} Cursor;

/* Like all moves, this returns whether the cursor is on an entry, or -1. */
static int move_lmdb(Cursor *cursor, int method, PyObject *key) {
    PyObject *arguments[] = {cursor->lmdb, key};
    PyObject *moved = PyObject_VectorcallMethod(cursor_methods[method], arguments, key ? 2 : 1, NULL);
    int result = moved ? moved == Py_True : -1;
    Py_XDECREF(moved);
    return result;
}

/* LAST may only follow a `move_to` that found nothing. */
static int move(Cursor *cursor, int method) {
    if (cursor->lmdb) return move_lmdb(cursor, method, NULL);
    return advance(&cursor->tree, &cursor->path, method == NEXT ? 1 : -1);
}

/* To the first entry at or after a position. `known` is its path, if that has been found already. */
static int move_to(Cursor *cursor, Position sought, const Path *known) {
    if (cursor->lmdb) {
        uint8_t bytes[16];
        store_big_endian(bytes, sought.table), store_big_endian(bytes + 8, sought.key);
        PyObject *key = PyBytes_FromStringAndSize((char *)bytes, sizeof bytes);
        int moved = key ? move_lmdb(cursor, SET_RANGE, key) : -1;
        Py_XDECREF(key);
        return moved;
    }
    Path *path = &cursor->path;
    int leaf = cursor->tree.depth - 1;
    if (known) *path = *known;
    else if (descend(&cursor->tree, &sought, path, 1)) return -1;
    return path->place[leaf] < node_count(path->page[leaf]) ? 1 : move(cursor, NEXT);
}

/* The KEY or the VALUE of the entry. The caller releases the view. */
static int view_of(Cursor *cursor, int method, Py_buffer *view) {
    if (cursor->lmdb) {
        PyObject *part = PyObject_CallMethodNoArgs(cursor->lmdb, cursor_methods[method]);
        int failed = !part || PyObject_GetBuffer(part, view, PyBUF_SIMPLE);
        Py_XDECREF(part);
        return -failed;
    }
    Bytes key, value, *part = method == KEY ? &key : &value;
    int leaf = cursor->tree.depth - 1;
    if (!read_entry(&cursor->tree, cursor->path.page[leaf], cursor->path.place[leaf], &key, &value))
        return broken_tree();
    return PyBuffer_FillInfo(view, NULL, (void *)part->start, part->size, 1, PyBUF_SIMPLE);
}

/* A block is rarely in the processor's cache. */
static inline void prefetch(Bytes block, size_t most) {
    for (size_t at = 0; at < block.size && at < most; at += 64) __builtin_prefetch(block.start + at);
}

/* A path's block, or nothing if that is not in its leaf. */
static inline Bytes block_at(const Tree *tree, const Path *path) {
    Bytes key, value;
    int leaf = tree->depth - 1;
    return read_entry(tree, path->page[leaf], path->place[leaf], &key, &value) ? value : (Bytes){0};
}

static inline void prefetch_start(const Tree *tree, const Path *path) {
    Bytes value = block_at(tree, path);
    if (value.start && may_be_cold(tree)) ask_for_page(tree, (value.start - tree->start) / tree->page_size);
    prefetch(value, 64);
}
