/* The Python binding. `Kernel` in plan.py describes the functions, and twin/ has the same ones in
 * numpy. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "hashing.h"

#include "objects.h"

#include "batch.h"

typedef struct {
    Plan plan;
    const Pipeline *pipeline;
} Job;

/* Convert a plan.Plan, whose values come from checked settings. */
static int read_job(PyObject *tuple, Job *job) {
    Plan *plan = &job->plan;
    const char *keys, *unicode;
    Py_ssize_t keys_size, unicode_size;
    int vectors;
    if (!PyArg_ParseTuple(tuple, "iippiiiiiiiy#y#p", &plan->unit, &plan->width, &plan->weighted,
                          &plan->exact, &plan->modulus, &plan->samples, &plan->supershingles,
                          &plan->supershingle_bytes, &plan->bins, &plan->bits, &plan->slots, &keys,
                          &keys_size, &unicode, &unicode_size, &vectors))
        return 0;
    plan->keys = (const uint64_t *)keys;
    if (unicode_size) plan->unicode = read_unicode((const uint32_t *)unicode);
    job->pipeline = vectors ? fastest_pipeline() : &portable_pipeline;
    return 1;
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

/* Read a plan.Item. */
static bool read_task(const Plan *plan, PyObject *item, Task *task) {
    Document *document = &task->document;
    if (PyUnicode_Check(item) && (plan->unit == UNIT_WORD || plan->unit == UNIT_CHAR)) {
        if (PyUnicode_READY(item) < 0) return false;
        document->data = PyUnicode_DATA(item);
        document->length = PyUnicode_GET_LENGTH(item);
        document->character_size = PyUnicode_KIND(item);
    } else if (PyBytes_Check(item) && plan->unit == UNIT_BYTE) {
        document->data = PyBytes_AS_STRING(item);
        document->length = PyBytes_GET_SIZE(item);
        document->character_size = 1;
    } else if (PyList_CheckExact(item) || PyTuple_CheckExact(item) || PyAnySet_CheckExact(item) ||
               PyDict_CheckExact(item)) {
        task->container = item;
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
        if (task->array) PyBuffer_Release(task->array);
        free(task->array);
    }
    free(tasks);
}

INLINE const Buffer *result_of(const Task *task, bool samples) {
    return samples ? &task->document.samples : &task->document.features;
}

/* The data and offsets of a Ragged of the features or samples, or None if the plan has none. */
static PyObject *join_results(const Plan *plan, const Task *tasks, size_t count, bool samples) {
    if (!(samples ? plan->modulus : plan->exact)) Py_RETURN_NONE;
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

static PyObject *sign_items(const Job *job, PyObject *items, Task *tasks, const Py_buffer *records,
                            size_t workers) {
    const Plan *plan = &job->plan;
    size_t count = PyTuple_GET_SIZE(items);
    if ((size_t)records->len != count * record_size(plan))
        return PyErr_Format(PyExc_ValueError, "one record is needed for each document");
    for (size_t i = 0; i < count; i++) {
        if (!read_task(plan, PyTuple_GET_ITEM(items, i), tasks + i)) return NULL;
        tasks[i].document.record = (uint8_t *)records->buf + i * record_size(plan);
    }
    run_tasks(job->pipeline, plan, tasks, count, workers);
    for (size_t i = 0; i < count; i++)
        if (!tasks[i].done) return PyLong_FromSize_t(i);
    PyObject *features = join_results(plan, tasks, count, false);
    return features ? Py_BuildValue("NN", features, join_results(plan, tasks, count, true)) : NULL;
}

static PyObject *sign(PyObject *Py_UNUSED(module), PyObject *args) {
    Job job;
    PyObject *items; /* A tuple, which keeps them alive while the GIL is released. */
    Py_buffer records;
    Py_ssize_t workers;
    if (!PyArg_ParseTuple(args, "O&O!w*n", read_job, &job, &PyTuple_Type, &items, &records,
                          &workers))
        return NULL;
    Task *tasks = calloc(PyTuple_GET_SIZE(items) + 1, sizeof(Task));
    PyObject *result = tasks ? sign_items(&job, items, tasks, &records, workers) : PyErr_NoMemory();
    if (tasks) free_tasks(tasks, PyTuple_GET_SIZE(items));
    PyBuffer_Release(&records);
    return result;
}

static PyObject *hash_features(PyObject *Py_UNUSED(module), PyObject *args) {
    Job job;
    PyObject *list;
    if (!PyArg_ParseTuple(args, "O&O!", read_job, &job, &PyList_Type, &list)) return NULL;
    Py_ssize_t count = PyList_GET_SIZE(list);
    PyObject *result = PyBytes_FromStringAndSize(NULL, 8 * count);
    Buffer buffer = {0};
    for (Py_ssize_t i = 0; result && i < count; i++) {
        uint64_t *hash = (uint64_t *)PyBytes_AS_STRING(result) + i;
        if (!hash_any(&job.plan, PyList_GET_ITEM(list, i), &buffer, hash)) {
            Py_CLEAR(result);
        } else if (PyList_GET_SIZE(list) != count) {
            PyErr_SetString(PyExc_RuntimeError, "the features changed while they were read");
            Py_CLEAR(result);
        }
    }
    free(buffer.data);
    return result;
}

/* One side of the pairs to score. */
typedef struct {
    Py_buffer rows, records, features, offsets;
} Side;

INLINE uint64_t row_at(const Side *side, size_t pair) {
    return load64((const uint8_t *)side->rows.buf + 8 * pair);
}

/* False if the row or its features lie outside the arrays. */
INLINE bool read_signed(const Plan *plan, const Side *side, size_t pair, Signed *document) {
    size_t size = record_size(plan), row = row_at(side, pair);
    if (row >> 40 || (row + 1) * size > (size_t)side->records.len) return false;
    document->record = (const uint8_t *)side->records.buf + row * size;
    if (8 * (pair + 8) < (size_t)side->rows.len) {
        uintptr_t ahead = (uintptr_t)side->records.buf + row_at(side, pair + 8) * size;
        for (size_t at = 0; at < 192; at += 64) __builtin_prefetch((void *)(ahead + at));
        __builtin_prefetch((void *)(ahead + size - 1));
    }
    if (!plan->exact) return true;
    if (8 * (row + 2) > (size_t)side->offsets.len) return false;
    const uint8_t *bounds = (const uint8_t *)side->offsets.buf + 8 * row;
    uint64_t start = load64(bounds), end = load64(bounds + 8);
    if (start > end || end > (size_t)side->features.len) return false;
    document->features = (const uint8_t *)side->features.buf + start;
    document->feature_bytes = end - start;
    return true;
}

static bool score_pairs(const Job *job, const Side *left, const Side *right, double *out,
                        size_t count) {
    /* As in signing, only a job of a millisecond or so is worth releasing the GIL for. */
    PyThreadState *state = NULL;
    size_t pair = 0, work = 0;
    for (Signed a = {0}, b = {0}; pair < count; pair++) {
        if (!read_signed(&job->plan, left, pair, &a) || !read_signed(&job->plan, right, pair, &b))
            break;
        work += 128 + a.feature_bytes + b.feature_bytes;
        if (!state && work > 8000000) state = PyEval_SaveThread();
        out[pair] = job->pipeline->score(&job->plan, &a, &b);
    }
    if (state) PyEval_RestoreThread(state);
    return pair == count;
}

static PyObject *score(PyObject *Py_UNUSED(module), PyObject *args) {
    Job job;
    Side sides[2], *a = sides, *b = sides + 1;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O&y*y*y*y*y*y*y*y*w*", read_job, &job, &a->rows, &a->records,
                          &a->features, &a->offsets, &b->rows, &b->records, &b->features,
                          &b->offsets, &out))
        return NULL;
    bool done = a->rows.len == out.len && b->rows.len == out.len &&
                score_pairs(&job, a, b, out.buf, out.len / 8);
    for (Side *side = sides; side < sides + 2; side++) {
        PyBuffer_Release(&side->rows);
        PyBuffer_Release(&side->records);
        PyBuffer_Release(&side->features);
        PyBuffer_Release(&side->offsets);
    }
    PyBuffer_Release(&out);
    if (done) Py_RETURN_NONE;
    PyErr_SetString(PyExc_IndexError, "a pair names a row that is not there");
    return NULL;
}

static PyObject *supports_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(fastest_pipeline() != &portable_pipeline);
}

static PyMethodDef methods[] = {
    {"sign", sign, METH_VARARGS, NULL},
    {"hash_features", hash_features, METH_VARARGS, NULL},
    {"score", score, METH_VARARGS, NULL},
    {"supports_avx2", supports_avx2, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel",
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
