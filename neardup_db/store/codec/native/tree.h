/* LMDB's B-tree, read in a map of our own. Unlike LMDB's cursors this keeps the GIL, overlaps the
 * cache misses of many searches, and checks every bound. */
#include <sys/mman.h>

enum { DEEPEST = 8, REMEMBERED = 256 };

/* The numbers of some pages that have been checked in full. */
typedef struct { uint64_t page[REMEMBERED]; } Vetted;

/* The first searches read only the pages that they need, and the very first ask for them all at once.
 * After many keys more are likely to come, and reading ahead warms a cold file faster. */
enum { KEYS_WHILE_COLD = 256, KEYS_BEFORE_READAHEAD = 4096 };

typedef struct {
    const uint8_t *start;
    size_t size, page_size, keys_sought;
    int may_read_ahead, reads_ahead;
} Map;

typedef struct {
    Map *map;
    const uint8_t *start;
    unsigned long long page_size, pages, root;
    int depth;
    Vetted *vetted;
} Tree;

/* The page, and the place among its nodes, at each level. */
typedef struct { const uint8_t *page[DEEPEST]; int place[DEEPEST]; } Path;

static void unmap(PyObject *capsule) {
    Map *map = PyCapsule_GetPointer(capsule, "map");
    munmap((void *)map->start, map->size);
    free(map);
}

static PyObject *map_file(PyObject *module, PyObject *args) {
    int descriptor, readahead;
    Py_ssize_t size, page_size;
    if (!PyArg_ParseTuple(args, "innp", &descriptor, &size, &page_size, &readahead)) return NULL;
    Map *map = malloc(sizeof *map);
    void *start = map ? mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (start == MAP_FAILED) {
        free(map);
        Py_RETURN_NONE;
    }
    madvise(start, size, MADV_RANDOM);
    *map = (Map){start, size, page_size, 0, readahead, 0};
    return PyCapsule_New(map, "map", unmap);
}

/* Completes a tree that has its root, depth and pages. False if the map cannot show it. */
static int open_tree(Tree *tree, PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, "map")) return 0;
    Map *map = tree->map = PyCapsule_GetPointer(capsule, "map");
    tree->start = map->start, tree->page_size = map->page_size;
    return tree->depth > 0 && tree->depth <= DEEPEST && tree->pages <= map->size / map->page_size;
}

static void expect_keys(const Tree *tree, size_t count) {
    Map *map = tree->map;
    if (!map || (map->keys_sought += count) < KEYS_BEFORE_READAHEAD || !map->may_read_ahead || map->reads_ahead) return;
    map->reads_ahead = 1;
    madvise((void *)map->start, map->size, MADV_NORMAL);
}

static inline int may_be_cold(const Tree *tree) { return tree->map->keys_sought < KEYS_WHILE_COLD; }

/* Starts to read a page from the disk, if it is not in memory. */
static void ask_for_page(const Tree *tree, uint64_t number) {
    if (number < tree->pages) madvise((void *)(tree->start + number * tree->page_size), tree->page_size, MADV_WILLNEED);
}

/* A scan always reads ahead. */
static void set_scanning(const Tree *tree, int scanning) {
    const Map *map = tree->map;
    if (map && !map->reads_ahead) madvise((void *)map->start, map->size, scanning ? MADV_NORMAL : MADV_RANDOM);
}

static int broken_tree(void) { return refuse("a page of the tree is malformed"); }

/* Whatever the page says, a node's header is inside it. */
static inline const uint8_t *node_at(const Tree *tree, const uint8_t *page, int place) {
    uint64_t offset = node_offset(page, place), last = tree->page_size - NODE_HEADER;
    return page + (offset < last ? offset : last);
}

/* The page of a level, as the level above names it. */
static inline uint64_t page_number(const Tree *tree, const Path *path, int level) {
    return level ? load64(node_at(tree, path->page[level - 1], path->place[level - 1])) << 16 >> 16 : tree->root;
}

static inline int enter(const Tree *tree, Path *path, int level) {
    uint64_t number = page_number(tree, path, level);
    if (number >= tree->pages) return broken_tree();
    const uint8_t *page = path->page[level] = tree->start + number * tree->page_size;
    int sound = load64(page) == number && load16(page + 10) == (level == tree->depth - 1 ? LEAF : BRANCH) &&
                node_count(page) > 0 && load16(page + 12) <= tree->page_size;
    return sound ? 0 : broken_tree();
}

typedef struct { uint64_t table, key; } Position;

static inline int before(Position a, Position b) {
    return (a.table < b.table) | ((a.table == b.table) & (a.key < b.key));
}

static inline int node_before(const Tree *tree, const uint8_t *page, int place, Position sought) {
    const uint8_t *key = node_at(tree, page, place) + NODE_HEADER, *last = page + tree->page_size - 8;
    /* Only a record's key is shorter than 16 bytes, and its table alone decides. */
    const uint8_t *table = key < last ? key : last, *row = key + 8 < last ? key + 8 : last;
    return before((Position){load_big_endian(table), load_big_endian(row)}, sought);
}

enum { MOST_DESCENTS = 32 };

/* Finds each position's place in its leaf, which may be one past the last node. The searches take
 * turns and do not branch, so that none waits for another's memory. */
static int descend(const Tree *tree, const Position *sought, Path *paths, int count) {
    for (int level = 0; level < tree->depth; level++) {
        int left[MOST_DESCENTS], most = 0, in_leaf = level == tree->depth - 1;
        for (int i = 0; level && i < count && may_be_cold(tree); i++) ask_for_page(tree, page_number(tree, paths + i, level));
        for (int i = 0; i < count; i++) {
            if (enter(tree, paths + i, level)) return -1;
            /* We want the last node before the position. A branch's first, with no key, always is. */
            paths[i].place[level] = -in_leaf;
            left[i] = node_count(paths[i].page[level]) + in_leaf;
            most = left[i] > most ? left[i] : most;
        }
        for (; most > 1; most -= most / 2)
            for (int i = 0; i < count; i++) {
                int half = left[i] / 2, *place = paths[i].place + level;
                *place += half & -node_before(tree, paths[i].page[level], *place + half, sought[i]);
                left[i] -= half;
            }
        for (int i = 0; i < count; i++) paths[i].place[level] += in_leaf;
    }
    return 0;
}

/* False if the leaf has no such entry, or one that is out of bounds. */
static inline int read_entry(const Tree *tree, const uint8_t *leaf, int place, Bytes *key, Bytes *value) {
    if (place >= node_count(leaf)) return 0;
    const uint8_t *node = node_at(tree, leaf, place);
    uint64_t room = leaf + tree->page_size - node - NODE_HEADER;
    *key = (Bytes){node + NODE_HEADER, load16(node + 6)};
    if (key->size > room) return 0;
    *value = (Bytes){key->start + key->size, (uint32_t)load64(node)};
    room -= key->size;
    if (load16(node + 4) & STORED_APART) {
        uint64_t number = room >= 8 ? load64(value->start) : tree->pages;
        if (number >= tree->pages) return 0;
        value->start = tree->start + number * tree->page_size + PAGE_HEADER;
        room = (tree->pages - number) * tree->page_size - PAGE_HEADER;
    }
    return value->size <= room;
}

static int vet_page(Tree *tree, const uint8_t *page, int in_branch) {
    uint64_t number = load64(page), *known = tree->vetted->page + number % REMEMBERED;
    if (*known == number && number) return 0;
    if (!is_well_formed(page, tree->page_size, number) || !is_in_order(page) || node_count(page) <= in_branch)
        return broken_tree();
    Bytes key, value;
    for (int place = 0; !in_branch && place < node_count(page); place++)
        if (!read_entry(tree, page, place, &key, &value)) return broken_tree();
    *known = number;
    return 0;
}

/* Checks a path's pages in full. A search that ends in the right block needs no such proof, but
 * that two entries are neighbors, with none hidden between them, rests on the pages alone. */
static int vet(Tree *tree, const Path *path) {
    Bytes low = {0}, high = {0};
    for (int level = 0; level < tree->depth; level++) {
        const uint8_t *page = path->page[level];
        int count = node_count(page), place = path->place[level], in_branch = level < tree->depth - 1;
        if (vet_page(tree, page, in_branch)) return -1;
        if (low.start && key_before(key_of(page, in_branch), low)) return broken_tree();
        if (high.start && !key_before(key_of(page, count - 1), high)) return broken_tree();
        if (in_branch && place) low = key_of(page, place);
        if (in_branch && place + 1 < count) high = key_of(page, place + 1);
    }
    return 0;
}

/* Moves a path by one entry, forward or back. Returns 0, and leaves it alone, if there is none. */
static int advance(Tree *tree, Path *path, int by) {
    if (vet(tree, path)) return -1;
    int level = tree->depth - 1;
    while ((unsigned)(path->place[level] + by) >= (unsigned)node_count(path->page[level]))
        if (!level--) return 0;
    for (path->place[level] += by; ++level < tree->depth;) {
        if (enter(tree, path, level)) return -1;
        path->place[level] = by > 0 ? 0 : node_count(path->page[level]) - 1;
    }
    return vet(tree, path) ? -1 : 1;
}

static PyObject *find_record(PyObject *module, PyObject *args) {
    Tree tree = {0};
    Path path = {0};
    PyObject *map;
    const char *wanted;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O(KiK)y#", &map, &tree.root, &tree.depth, &tree.pages, &wanted, &size)) return NULL;
    if (!open_tree(&tree, map)) Py_RETURN_NONE;
    for (int level = 0; level < tree.depth; level++)
        if (enter(&tree, &path, level)) return NULL;
    Bytes key, value;
    for (int place = 0; read_entry(&tree, path.page[tree.depth - 1], place, &key, &value); place++)
        if (key.size == (size_t)size && !memcmp(key.start, wanted, size))
            return PyBytes_FromStringAndSize((const char *)value.start, value.size);
    Py_RETURN_NONE;
}
