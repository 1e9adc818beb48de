/* Sorted rows of a key and a number, in memory. Neither is negative. */

typedef struct { uint64_t key, number; } Pair;

static inline int pair_before(Pair a, Pair b) {
    return ((__uint128_t)a.key << 64 | a.number) < ((__uint128_t)b.key << 64 | b.number);
}

static inline const Pair *first_from(const Pair *at, const Pair *end, Pair sought) {
    for (size_t left = end - at + 1; left > 1; left -= left / 2)
        at += left / 2 & -(size_t)pair_before(at[left / 2 - 1], sought);
    return at;
}

static void merge_pairs(const Pair *many, size_t many_count, const Pair *few, size_t few_count, Pair *out) {
    const Pair *many_end = many + many_count, *few_end = few + few_count;
    if (few_count < many_count / 32)
        for (; few < few_end; *out++ = *few++) {
            size_t count = first_from(many, many_end, *few) - many;
            memcpy(out, many, count * sizeof(Pair));
            out += count, many += count;
        }
    while (many < many_end && few < few_end) {
        size_t from_few = pair_before(*few, *many);
        /* A branch here would be mispredicted half the time. */
        *out++ = *(const Pair *)((uintptr_t)many ^ (((uintptr_t)many ^ (uintptr_t)few) & -from_few));
        few += from_few, many += 1 - from_few;
    }
    memcpy(out, many, (many_end - many) * sizeof(Pair));
    memcpy(out + (many_end - many), few, (few_end - few) * sizeof(Pair));
}

static PyObject *merge(PyObject *module, PyObject *args) {
    Py_buffer a, b, out;
    if (!PyArg_ParseTuple(args, "y*y*w*", &a, &b, &out)) return NULL;
    const Py_buffer *many = a.len < b.len ? &b : &a, *few = a.len < b.len ? &a : &b;
    int fits = out.len == a.len + b.len;
    if (fits) merge_pairs(many->buf, many->len / sizeof(Pair), few->buf, few->len / sizeof(Pair), out.buf);
    PyBuffer_Release(&a), PyBuffer_Release(&b), PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : PyErr_Format(PyExc_ValueError, "the output has the wrong size");
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static PyObject *distinct_numbers(PyObject *module, PyObject *cells) {
    Py_buffer view;
    if (PyObject_GetBuffer(cells, &view, PyBUF_SIMPLE)) return NULL;
    size_t count = view.len / sizeof(Pair), kept = 0, distinct = 0;
    int64_t *numbers = malloc(8 * count + 8), recent[256];
    memset(recent, 0xFF, sizeof recent);
    /* Most numbers come many times over, and this spares the sort most repeats. */
    for (size_t i = 0; numbers && i < count; i++) {
        int64_t number = numbers[kept] = ((const Pair *)view.buf)[i].number;
        kept += recent[number & 255] != number;
        recent[number & 255] = number;
    }
    PyBuffer_Release(&view);
    if (!numbers) return PyErr_NoMemory();
    qsort(numbers, kept, 8, compare_numbers);
    for (size_t i = 0; i < kept; i++)
        if (!distinct || numbers[i] != numbers[distinct - 1]) numbers[distinct++] = numbers[i];
    PyObject *result = PyBytes_FromStringAndSize((char *)numbers, 8 * distinct);
    free(numbers);
    return result;
}

/* Returns how many pairs it wrote, or -1 if a span, a value or the output is out of bounds. */
static int64_t unite(const Py_buffer *values, const uint64_t *starts, const uint64_t *sizes, size_t count,
                     size_t width, uint64_t *seen_by, size_t bound, const Py_buffer *out) {
    const uint64_t *value = values->buf, length = values->len / 8;
    uint64_t room = out->len / 16, *owners = out->buf, *members = owners + room, used = 0;
    for (size_t span = 0; span < count; span++) {
        uint64_t at = starts[span], size = sizes[span], owner = span / width;
        if (at > length || size > length - at || size > room - used) return -1;
        for (; size--; at++) {
            uint64_t member = value[at];
            if (member >= bound) return -1;
            owners[used] = owner, members[used] = member;
            used += seen_by[member] != owner + 1;
            seen_by[member] = owner + 1;
        }
    }
    return used;
}

static PyObject *unions(PyObject *module, PyObject *args) {
    Py_buffer values, starts, sizes, out;
    Py_ssize_t width, bound;
    if (!PyArg_ParseTuple(args, "y*ny*y*nw*", &values, &bound, &starts, &sizes, &width, &out)) return NULL;
    uint64_t *seen_by = calloc(bound + 1, 8);
    int64_t count = -1;
    if (seen_by && width > 0 && starts.len == sizes.len)
        count = unite(&values, starts.buf, sizes.buf, starts.len / 8, width, seen_by, bound, &out);
    PyBuffer_Release(&values), PyBuffer_Release(&starts), PyBuffer_Release(&sizes), PyBuffer_Release(&out);
    if (!seen_by) return PyErr_NoMemory();
    free(seen_by);
    return count < 0 ? PyErr_Format(PyExc_IndexError, "a span is out of bounds") : PyLong_FromLongLong(count);
}

static PyObject *find_pairs(PyObject *module, PyObject *args) {
    Py_buffer pairs, lows, highs;
    Py_ssize_t each;
    Growing out[PARTS];
    if (!PyArg_ParseTuple(args, "y*y*y*n", &pairs, &lows, &highs, &each)) return NULL;
    const Pair *start = pairs.buf, *end = start + pairs.len / sizeof(Pair);
    const uint64_t *low = lows.buf, *high = highs.buf;
    int failed = start_output(out);
    for (Py_ssize_t i = 0; !failed && i < lows.len / 8 && i < highs.len / 8; i++) {
        const Pair *first = first_from(start, end, (Pair){low[i], 0});
        Py_ssize_t count = 0;
        while (count < each && first + count < end && first[count].key <= high[i]) count++;
        if (!count) continue;
        Pair *cells = reserve(&out[CELLS], count * sizeof(Pair));
        if ((failed = !cells || put_needles(&out[NEEDLES], i, count))) break;
        memcpy(cells, first, count * sizeof(Pair));
        out[CELLS].used += count * sizeof(Pair);
    }
    PyBuffer_Release(&pairs), PyBuffer_Release(&lows), PyBuffer_Release(&highs);
    return finish_output(out, NEEDLES);
}
