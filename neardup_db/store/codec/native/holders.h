/* The end of a query: from scored signatures to the best few documents that hold them. */

enum { MOST_HITS = 64 };

/* A document that may exist, and the number of its signature. */
typedef struct { Hit hit; int64_t home; } Place;

static int add_place(Growing *places, Hit signature, int64_t number) {
    Place *place = reserve(places, sizeof(Place));
    if (!place) return -1;
    *place = (Place){{number, signature.score}, signature.number};
    places->used += sizeof(Place);
    return 0;
}

/* Lists each signature's first document, and its oldest copies in every run and among the `recent`. */
static int list_places(Search *search, PyObject *runs, const Py_buffer *recent, const Hit *hits, int64_t count,
                       uint64_t copies, Ranges *ranges, Growing *places) {
    uint64_t keys[MOST_HITS];
    const Pair *start = recent->buf, *end = start + recent->len / sizeof(Pair);
    for (int64_t i = 0; i < count; i++) {
        keys[i] = copies | (hits[i].number & (copies - 1));
        if (add_place(places, hits[i], hits[i].number)) return -1;
        const Pair *at = first_from(start, end, (Pair){keys[i], 0});
        for (uint64_t left = ranges->each; left && at < end && at->key == keys[i]; left--, at++)
            if (add_place(places, hits[i], at->number)) return -1;
    }
    ranges->highs = keys;
    if (search_tables(search, runs, keys, count, take_range, ranges)) return -1;
    const int64_t *needles = (int64_t *)PyByteArray_AS_STRING(ranges->out[NEEDLES].bytes);
    const Pair *postings = (Pair *)PyByteArray_AS_STRING(ranges->out[CELLS].bytes);
    for (Py_ssize_t i = 0; i < ranges->out[NEEDLES].used / 8; i++)
        if (add_place(places, hits[needles[i]], postings[i].number)) return -1;
    return 0;
}

/* Appends (score, payload, id size) if the document exists. Its first column is how far back its
 * signature is, and its last but one the id's size. */
static int read_place(Search *search, const Place *place, Growing *out, PyObject *found) {
    int64_t number = place->hit.number, state = seek(search, number, NULL);
    out[CELLS].used = out[DATA].used = 0;
    if (state > 0) state = select_rows(&search->block, number, number, 1, out);
    const int64_t *cells = (int64_t *)PyByteArray_AS_STRING(out[CELLS].bytes);
    if (state <= 0 || number - cells[1] != place->home) return state < 0 ? -1 : 0;
    PyObject *row = Py_BuildValue("dy#L", place->hit.score, PyByteArray_AS_STRING(out[DATA].bytes), out[DATA].used,
                                  (long long)cells[search->width - 2]);
    int failed = !row || PyList_Append(found, row);
    Py_XDECREF(row);
    return -failed;
}

/* Gives the first `limit` documents, or None if they are not all among the first `listed` places. */
static PyObject *read_holders(PyObject *module, PyObject *args) {
    Vetted vetted = {0};
    Search search = {.width = 2, .cursor.tree.vetted = &vetted};
    Tree *tree = &search.cursor.tree;
    PyObject *open_cursor, *map, *runs;
    Py_buffer hits, recent;
    unsigned long long documents, copies;
    Py_ssize_t listed, limit;
    int width;
    if (!PyArg_ParseTuple(args, "OOO(KiK)Kiy*nnO!y*K", &open_cursor, &search.checksum, &map, &tree->root, &tree->depth,
                          &tree->pages, &documents, &width, &hits, &listed, &limit, &PyTuple_Type, &runs, &recent, &copies))
        return NULL;
    Ranges ranges = {.each = listed, .total = ~0ULL};
    Growing places = {PyByteArray_FromStringAndSize(NULL, 0), 0};
    PyObject *found = PyList_New(0);
    Py_ssize_t count = hits.len / sizeof(Hit);
    int failed = start_output(ranges.out) || !places.bytes || !found || count > MOST_HITS ||
                 start_search(&search, open_cursor, map) ||
                 list_places(&search, runs, &recent, hits.buf, count, copies, &ranges, &places);
    if (!failed) {
        Place *place = (Place *)PyByteArray_AS_STRING(places.bytes);
        qsort(place, count = places.used / sizeof(Place), sizeof(Place), best_first);
        search.table = documents, search.width = width, search.floor = search.ceiling = ~0ULL;
        for (Py_ssize_t i = 0; !failed && i < count && i < listed && PyList_GET_SIZE(found) < limit; i++)
            failed = read_place(&search, place + i, ranges.out, found);
    }
    if (failed || (count >= listed && PyList_GET_SIZE(found) < limit)) Py_CLEAR(found);
    for (int part = 0; part < PARTS; part++) Py_XDECREF(ranges.out[part].bytes);
    Py_XDECREF(places.bytes);
    end_search(&search);
    PyBuffer_Release(&hits), PyBuffer_Release(&recent);
    return found || PyErr_Occurred() ? found : Py_NewRef(Py_None);
}
