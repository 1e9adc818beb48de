/* The Python binding. `Kernel` in kernel.py describes its functions; twin/ has them in numpy. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "hashing.h"

#include "objects.h"

#include "batch.h"
#include "scorer.h"

/* Convert a kernel.Spec, whose values come from checked settings. */
static int read_spec(PyObject *tuple, Spec *spec) {
    const char *kernel, *keys, *unicode, *ignored, *buckets;
    Py_ssize_t keys_size, unicode_size, ignored_size, buckets_size;
    int accents;
    if (!PyArg_ParseTuple(tuple, "iippiiiiiiiy#y#sppy#y#", &spec->unit, &spec->width,
                          &spec->weighted, &spec->exact, &spec->modulus, &spec->samples,
                          &spec->supershingles, &spec->supershingle_bytes, &spec->bins, &spec->bits,
                          &spec->slots, &keys, &keys_size, &unicode, &unicode_size, &kernel,
                          &spec->symbols, &accents, &ignored, &ignored_size, &buckets,
                          &buckets_size))
        return 0;
    spec->ignored = (Ignored){(const uint64_t *)ignored, (const uint32_t *)buckets,
                              ignored_size ? __builtin_ctzll(buckets_size / 8 - 1) : 0};
    spec->keys = (const uint64_t *)keys;
    if (unicode_size) spec->unicode = read_unicode((const uint32_t *)unicode);
    if ((spec->pipeline = pipeline_named(kernel))) return 1;
    PyErr_Format(PyExc_ValueError, "this processor cannot run the kernel %s", kernel);
    return 0;
}

static bool read_hashed(PyObject *pair, Document *document) {
    PyObject *hashes, *weights;
    if (!PyArg_ParseTuple(pair, "SS", &hashes, &weights)) return false;
    document->data = PyBytes_AS_STRING(hashes);
    document->length = PyBytes_GET_SIZE(hashes) / 8;
    if (!PyBytes_GET_SIZE(weights)) return true;
    document->weights = (const double *)PyBytes_AS_STRING(weights);
    if (PyBytes_GET_SIZE(weights) == PyBytes_GET_SIZE(hashes)) return true;
    PyErr_SetString(PyExc_RuntimeError, "the features changed while they were read");
    return false;
}

/* A reference to the container as it will stay while it is signed. With no GIL to keep other
 * threads from changing it, that takes a copy, which CPython makes under the container's lock. */
static PyObject *hold_still(PyObject *container) {
#ifdef Py_GIL_DISABLED
    if (PyList_CheckExact(container)) return PyList_AsTuple(container);
    if (PyDict_CheckExact(container)) return PyDict_Copy(container);
    if (PySet_CheckExact(container)) return PySet_New(container);
#endif
    return Py_NewRef(container);
}

/* Read a kernel.Item. */
static bool read_task(const Spec *spec, PyObject *item, Task *task) {
    Document *document = &task->document;
    if (PyUnicode_Check(item) && (spec->unit == UNIT_WORD || spec->unit == UNIT_CHAR)) {
        if (PyUnicode_READY(item) < 0) return false;
        document->data = PyUnicode_DATA(item);
        document->length = PyUnicode_GET_LENGTH(item);
        document->character_size = PyUnicode_KIND(item);
    } else if (PyBytes_Check(item) && spec->unit == UNIT_BYTE) {
        document->data = PyBytes_AS_STRING(item);
        document->length = PyBytes_GET_SIZE(item);
        document->character_size = 1;
    } else if (PyList_CheckExact(item) || PyTuple_CheckExact(item) || PyAnySet_CheckExact(item) ||
               PyDict_CheckExact(item)) {
        if (!(task->container = hold_still(item))) return false;
    } else if (PyTuple_Check(item)) {
        return read_hashed(item, document);
    } else {
        if (!(task->array = calloc(1, sizeof(Py_buffer)))) return PyErr_NoMemory();
        /* An array that has no buffer, of dates say, is declined like one of no dimension. */
        if (PyObject_GetBuffer(item, task->array, PyBUF_RECORDS_RO) < 0)
            PyErr_Clear();
        else if (task->array->ndim)
            document->length = task->array->shape[0];
        if (!task->array->obj) task->array->ndim = 0;
    }
    return true;
}

static void free_tasks(Task *tasks, size_t count) {
    for (Task *task = tasks; task < tasks + count; task++) {
        free(task->document.features.data);
        free(task->document.samples.data);
        Py_XDECREF(task->container);
        if (task->array) PyBuffer_Release(task->array);
        free(task->array);
    }
    free(tasks);
}

INLINE const Buffer *result_of(const Task *task, bool samples) {
    return samples ? &task->document.samples : &task->document.features;
}

/* The data and offsets of a Ragged of the features or samples, or None if they are not `wanted`. */
static PyObject *join_results(const Task *tasks, size_t count, bool samples, bool wanted) {
    if (!wanted) Py_RETURN_NONE;
    PyObject *offsets = PyBytes_FromStringAndSize(NULL, 8 * (count + 1));
    if (!offsets) return NULL;
    int64_t *ends = (int64_t *)PyBytes_AS_STRING(offsets);
    ends[0] = 0;
    for (size_t i = 0; i < count; i++) ends[i + 1] = ends[i] + result_of(tasks + i, samples)->size;
    PyObject *data = PyBytes_FromStringAndSize(NULL, ends[count]);
    for (size_t i = 0; data && i < count; i++) {
        const Buffer *row = result_of(tasks + i, samples);
        if (row->size) memcpy(PyBytes_AS_STRING(data) + ends[i], row->data, row->size);
    }
    return Py_BuildValue("NN", data, offsets);
}

static bool get_array(PyObject *ragged, const char *name, Py_buffer *view) {
    PyObject *array = PyObject_GetAttrString(ragged, name);
    bool found = array && PyObject_GetBuffer(array, view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(array);
    return found;
}

/* The bytes of one row of a Ragged. NULL if the row or its bytes lie outside the arrays. */
INLINE const uint8_t *row_of(const Py_buffer *data, const Py_buffer *offsets, size_t row,
                             size_t *length) {
    if (8 * (row + 2) > (size_t)offsets->len) return NULL;
    const uint8_t *bounds = (const uint8_t *)offsets->buf + 8 * row;
    uint64_t start = load64(bounds), end = load64(bounds + 8);
    if (start > end || end > (size_t)data->len) return NULL;
    *length = end - start;
    return (const uint8_t *)data->buf + start;
}

static PyObject *results_of(const Spec *spec, Step *step, const Task *tasks, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!tasks[i].done) return PyLong_FromSize_t(i);
    if (step != spec->pipeline->sign) return join_results(tasks, count, false, true);
    PyObject *features = join_results(tasks, count, false, spec->exact);
    if (!features) return NULL;
    return Py_BuildValue("NN", features, join_results(tasks, count, true, spec->modulus));
}

/* Take `step` on each of `items`, with a record of `size` bytes for each, and release `records`.
 * The items are a Ragged, or a tuple, which keeps them alive while the GIL is released. */
static PyObject *for_each(const Spec *spec, Step *step, PyObject *items, Py_buffer *records,
                          size_t size, size_t workers) {
    Py_buffer data = {0}, offsets = {0};
    size_t count = records->len / size;
    Task *tasks = calloc(count + 1, sizeof(Task));
    bool is_utf8 = !PyTuple_Check(items), read = tasks || PyErr_NoMemory();
    if (read && is_utf8)
        read = get_array(items, "data", &data) && get_array(items, "offsets", &offsets);
    for (size_t i = 0; read && i < count; i++) {
        Document *document = &tasks[i].document;
        document->record = (uint8_t *)records->buf + i * size;
        if ((document->is_utf8 = is_utf8)) {
            /* A row with bad offsets keeps this length, and so is declined. */
            document->length = MAX_FEATURES + 1, document->character_size = 1;
            document->data = row_of(&data, &offsets, i, &document->length);
        } else {
            PyObject *item = PyTuple_GetItem(items, i);
            read = item && read_task(spec, item, tasks + i);
            if (read && step != spec->pipeline->sign && !document->character_size)
                read = PyErr_Format(PyExc_TypeError, "not a text");
        }
    }
    if (read) run_tasks(spec, step, tasks, count, workers);
    PyObject *result = read ? results_of(spec, step, tasks, count) : NULL;
    if (tasks) free_tasks(tasks, count);
    PyBuffer_Release(records);
    PyBuffer_Release(&data);
    PyBuffer_Release(&offsets);
    return result;
}

static PyObject *sign(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *items;
    Py_buffer records;
    Py_ssize_t workers;
    if (!PyArg_ParseTuple(args, "O&Ow*n", read_spec, &spec, &items, &records, &workers))
        return NULL;
    return for_each(&spec, spec.pipeline->sign, items, &records, record_size(&spec), workers);
}

static PyObject *cut_words(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *texts;
    Py_buffer records;
    Py_ssize_t workers;
    if (!PyArg_ParseTuple(args, "O&Ow*n", read_spec, &spec, &texts, &records, &workers))
        return NULL;
    return for_each(&spec, spec.pipeline->cut_words, texts, &records, 8, workers);
}

#define RUNS_CAPSULE "neardup_db.runs"

/* A capsule's context is the object that its contents point into. */
static void free_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    void *contents = PyCapsule_GetPointer(capsule, name);
    if (!strcmp(name, RUNS_CAPSULE)) free_runs(contents);
    free(contents);
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

/* A capsule of `size` zeroed bytes, which keeps `owner` alive. */
static PyObject *new_capsule(const char *name, size_t size, PyObject *owner) {
    void *contents = calloc(1, size);
    PyObject *capsule = contents ? PyCapsule_New(contents, name, free_capsule) : PyErr_NoMemory();
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    else
        free(contents);
    return capsule;
}

static PyObject *index_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *text, *result = NULL;
    Py_buffer lengths;
    Py_ssize_t first_counted;
    if (!PyArg_ParseTuple(args, "O&Sy*n", read_spec, &spec, &text, &lengths, &first_counted))
        return NULL;
    PyObject *table = new_capsule(RUNS_CAPSULE, sizeof(Runs), text);
    if (table) {
        Runs *runs = PyCapsule_GetPointer(table, RUNS_CAPSULE);
        *runs = (Runs){(uint8_t *)PyBytes_AS_STRING(text), PyBytes_GET_SIZE(text) - TEXT_PADDING,
                       first_counted, .width = spec.width};
        Scratch scratch = {0};
        Buffer repeats = {0};
        PyThreadState *state = PyEval_SaveThread();
        bool done = spec.pipeline->index_runs(&spec, &scratch, runs, lengths.buf, lengths.len / 8,
                                              &repeats);
        free_scratch(&scratch);
        PyEval_RestoreThread(state);
        result = done ? Py_BuildValue("Oy#y#", table, runs->places, 4 * runs->count,
                                      repeats.data ? repeats.data : "", repeats.size)
                      : PyErr_NoMemory();
        free(repeats.data);
        Py_DECREF(table);
    }
    PyBuffer_Release(&lengths);
    return result;
}

static int read_runs(PyObject *table, const Runs **runs) {
    return (*runs = PyCapsule_GetPointer(table, RUNS_CAPSULE)) != NULL;
}

static PyObject *find_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *texts;
    Py_buffer records;
    Py_ssize_t workers;
    if (!PyArg_ParseTuple(args, "O&Ow*nO&", read_spec, &spec, &texts, &records, &workers, read_runs,
                          &spec.runs))
        return NULL;
    return for_each(&spec, spec.pipeline->find_runs, texts, &records, sizeof(Passage), workers);
}

static PyObject *hash_features(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "O&O!", read_spec, &spec, &PyList_Type, &list)) return NULL;
    Py_ssize_t count = PyList_GET_SIZE(list);
    PyObject *result = PyBytes_FromStringAndSize(NULL, 8 * count);
    Buffer buffer = {0};
    for (Py_ssize_t i = 0; result && i < count; i++) {
        uint64_t *hash = (uint64_t *)PyBytes_AS_STRING(result) + i;
        if (!hash_any(&spec, PyList_GET_ITEM(list, i), &buffer, hash)) {
            Py_CLEAR(result);
        } else if (PyList_GET_SIZE(list) != count) {
            PyErr_SetString(PyExc_RuntimeError, "the features changed while they were read");
            Py_CLEAR(result);
        }
    }
    free(buffer.data);
    return result;
}

static PyObject *hash_text(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    PyObject *text;
    Task task = {0};
    if (!PyArg_ParseTuple(args, "O&U", read_spec, &spec, &text)) return NULL;
    if (spec.unit != UNIT_WORD && spec.unit != UNIT_CHAR)
        return PyErr_Format(PyExc_TypeError, "not a unit of text");
    if (!read_task(&spec, text, &task)) return NULL;
    Scratch scratch = {0};
    ptrdiff_t count = spec.pipeline->hash_shingles(&spec, &scratch, &task.document);
    PyObject *result =
        count < 0 ? PyErr_NoMemory() : PyBytes_FromStringAndSize(scratch.hashes.data, 8 * count);
    free_scratch(&scratch);
    return result;
}

/* One side of the pairs to score. */
typedef struct {
    Py_buffer rows, records, features, offsets;
} Side;

/* Convert a kernel.Side; or with no tuple, release it, as PyArg_ParseTuple does on a failure. */
static int read_side(PyObject *tuple, Side *side) {
    Py_buffer *views[] = {&side->rows, &side->records, &side->features, &side->offsets};
    for (int i = 0; !tuple && i < 4; i++) PyBuffer_Release(views[i]);
    bool ok = tuple && PyArg_ParseTuple(tuple, "y*y*y*y*", views[0], views[1], views[2], views[3]);
    return ok ? Py_CLEANUP_SUPPORTED : 0;
}

INLINE uint64_t row_at(const Side *side, size_t pair) {
    return load64((const uint8_t *)side->rows.buf + 8 * pair);
}

/* False if the row or its features lie outside the arrays. */
INLINE bool read_signed(const Spec *spec, const Side *side, size_t pair, Signed *document) {
    size_t size = record_size(spec), row = row_at(side, pair);
    if (row >> 40 || (row + 1) * size > (size_t)side->records.len) return false;
    document->record = (const uint8_t *)side->records.buf + row * size;
    if (8 * (pair + 8) < (size_t)side->rows.len) {
        uintptr_t ahead = (uintptr_t)side->records.buf + row_at(side, pair + 8) * size;
        for (size_t at = 0; at < 192; at += 64) __builtin_prefetch((void *)(ahead + at));
        __builtin_prefetch((void *)(ahead + size - 1));
    }
    if (!spec->exact) return true;
    document->features = row_of(&side->features, &side->offsets, row, &document->feature_bytes);
    return document->features != NULL;
}

static bool score_pairs(const Spec *spec, const Side *left, const Side *right, double *out,
                        size_t count) {
    /* As in signing, only a job of a millisecond or so is worth releasing the GIL for. */
    PyThreadState *state = NULL;
    size_t pair = 0, work = 0;
    for (Signed a = {0}, b = {0}; pair < count; pair++) {
        if (!read_signed(spec, left, pair, &a) || !read_signed(spec, right, pair, &b)) break;
        work += 128 + a.feature_bytes + b.feature_bytes;
        if (!state && work > 8000000) state = PyEval_SaveThread();
        out[pair] = spec->pipeline->score(spec, &a, &b);
    }
    if (state) PyEval_RestoreThread(state);
    return pair == count;
}

static PyObject *score(PyObject *Py_UNUSED(module), PyObject *args) {
    Spec spec;
    Side left, right, *a = &left, *b = &right;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O&O&O&w*", read_spec, &spec, read_side, a, read_side, b, &out))
        return NULL;
    bool done = a->rows.len == out.len && b->rows.len == out.len &&
                score_pairs(&spec, a, b, out.buf, out.len / 8);
    read_side(NULL, a);
    read_side(NULL, b);
    PyBuffer_Release(&out);
    if (done) Py_RETURN_NONE;
    PyErr_SetString(PyExc_IndexError, "a pair names a row that is not there");
    return NULL;
}

typedef struct {
    Scorer scorer;
    Spec spec;
} SpecScorer;

static double score_records(const Scorer *scorer, const uint8_t *a, const uint8_t *b) {
    const Spec *spec = &((const SpecScorer *)scorer)->spec;
    return spec->pipeline->score(spec, &(Signed){.record = a}, &(Signed){.record = b});
}

static PyObject *scorer(PyObject *Py_UNUSED(module), PyObject *tuple) {
    Spec spec;
    if (!read_spec(tuple, &spec)) return NULL;
    if (spec.exact) Py_RETURN_NONE;
    PyObject *capsule = new_capsule(SCORER_CAPSULE, sizeof(SpecScorer), tuple);
    if (capsule)
        *(SpecScorer *)PyCapsule_GetPointer(capsule, SCORER_CAPSULE) =
            (SpecScorer){{record_size(&spec), score_records}, spec};
    return capsule;
}

static PyObject *kernels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    const char *names[] = PIPELINE_NAMES;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < sizeof names / sizeof *names; i++) {
        if (!pipeline_named(names[i])) continue;
        PyObject *name = PyUnicode_FromString(names[i]);
        if (!name || PyList_Append(list, name) < 0) Py_CLEAR(list);
        Py_XDECREF(name);
    }
    return list;
}

static PyMethodDef methods[] = {
    {"sign", sign, METH_VARARGS, NULL},
    {"hash_features", hash_features, METH_VARARGS, NULL},
    {"hash_text", hash_text, METH_VARARGS, NULL},
    {"score", score, METH_VARARGS, NULL},
    {"scorer", scorer, METH_O, NULL},
    {"cut_words", cut_words, METH_VARARGS, NULL},
    {"index_runs", index_runs, METH_VARARGS, NULL},
    {"find_runs", find_runs, METH_VARARGS, NULL},
    {"kernels", kernels, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel",
                                        .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
