/* Vets the pages that LMDB may touch in a move at a key. `Ways`, in store/guard.py, is the twin. */

enum { TO_FIND, TO_STEP, TO_STEP_BACK, TO_PUT, TO_DELETE };
enum { OVERFLOW_PAGE = 4 };

/* The path that LMDB takes for a key. Its place in the leaf may be one past the last node. */
static int follow(Tree *tree, Path *path, Bytes key) {
    for (int level = 0; level < tree->depth; level++) {
        int in_branch = level < tree->depth - 1;
        if (enter(tree, path, level) || vet_page(tree, path->page[level], in_branch)) return -1;
        int low = in_branch, high = node_count(path->page[level]);
        while (low < high) {
            int middle = (low + high) / 2;
            Bytes found = key_of(path->page[level], middle);
            if (in_branch ? key_before(key, found) : !key_before(found, key)) high = middle;
            else low = middle + 1;
        }
        path->place[level] = low - in_branch;
    }
    return vet(tree, path);
}

/* Vets the way to the first or last entry below a path's page, and to the entry beyond that. */
static int vet_beyond(Tree *tree, Path path, int top, int by) {
    for (int level = top; level < tree->depth; level++) {
        if (enter(tree, &path, level)) return -1;
        path.place[level] = by < 0 ? 0 : node_count(path.page[level]) - 1;
    }
    return advance(tree, &path, by) < 0 ? -1 : 0;
}

/* A page that gets too empty takes from a neighbor, and so on up the tree. */
static int vet_neighbors(Tree *tree, Path path) {
    for (int level = 1; level < tree->depth; level++)
        if (vet_beyond(tree, path, level, -1) || vet_beyond(tree, path, level, 1)) return -1;
    return 0;
}

/* Deletes can join one thin leaf after another to this one, until it is a quarter full. */
static int vet_joinable(Tree *tree, Path path, int by) {
    for (size_t joined = 0, leaf = tree->depth - 1; 4 * joined < tree->page_size;) {
        path.place[leaf] = by < 0 ? 0 : node_count(path.page[leaf]) - 1;
        int moved = advance(tree, &path, by);
        if (moved <= 0) return moved;
        if (vet_neighbors(tree, path)) return -1;
        joined += tree->page_size - load16(path.page[leaf] + 14);
    }
    return 0;
}

static int vet_value(const Tree *tree, const uint8_t *leaf, int place, Bytes wanted) {
    Bytes key, value;
    if (!read_entry(tree, leaf, place, &key, &value) || key_before(wanted, key)) return 0;
    if (!load16(key.start - NODE_HEADER + 4)) return 0;
    const uint8_t *first = value.start - PAGE_HEADER;
    int sound = load64(first) == load64(key.start + key.size) && load16(first + 10) == OVERFLOW_PAGE &&
                load64(first + 8) >> 32 == (value.size + PAGE_HEADER - 1) / tree->page_size + 1;
    return sound ? 0 : broken_tree();
}

static PyObject *vet_way(PyObject *module, PyObject *args) {
    Tree tree = {0};
    Path path;
    PyObject *map, *memory;
    const uint8_t *key;
    Py_ssize_t size;
    int move;
    if (!PyArg_ParseTuple(args, "O(KiK)Yy#i", &map, &tree.root, &tree.depth, &tree.pages, &memory, &key, &size, &move))
        return NULL;
    if (!open_tree(&tree, map) || (size_t)PyByteArray_GET_SIZE(memory) < sizeof(Vetted)) Py_RETURN_FALSE;
    tree.vetted = (Vetted *)PyByteArray_AS_STRING(memory);
    if (follow(&tree, &path, (Bytes){key, size})) return NULL;
    int leaf = tree.depth - 1, place = path.place[leaf], failed = 0;
    if (move == TO_STEP && place >= node_count(path.page[leaf]) - 1) failed = vet_beyond(&tree, path, leaf, 1);
    if (move == TO_STEP_BACK && !place) failed = vet_beyond(&tree, path, leaf, -1);
    if (move >= TO_PUT) failed = vet_value(&tree, path.page[leaf], place, (Bytes){key, size});
    if (move == TO_DELETE && !failed)
        failed = vet_neighbors(&tree, path) || vet_joinable(&tree, path, -1) || vet_joinable(&tree, path, 1);
    if (failed) return NULL;
    Py_RETURN_TRUE;
}
