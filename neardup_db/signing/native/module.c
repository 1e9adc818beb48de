/* The Python binding. `Kernel` in plan.py describes the functions, and twin/ has the same ones in numpy. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "hashing.h"

#include "batch.h"
#include "objects.h"

static bool has_avx2(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
#else
    return false;
#endif
}

typedef struct {
    Plan plan;
    const Pipeline *pipeline;
} Job;

static void read_unicode(const uint32_t *lengths, Unicode *unicode) {
    const uint32_t **tables[] = {
        &unicode->blocks, &unicode->entries, &unicode->changed, &unicode->part_offsets,
        &unicode->parts,  &unicode->firsts,  &unicode->seconds, &unicode->composites,
    };
    const uint32_t *next = lengths + 8;
    for (int i = 0; i < 8; next += lengths[i++]) *tables[i] = next;
    unicode->changed_count = lengths[2];
    unicode->pair_count = lengths[5];
}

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
    if (unicode_size) read_unicode((const uint32_t *)unicode, &plan->unicode);
    job->pipeline = &portable_pipeline;
#ifdef __x86_64__
    if (vectors && has_avx2()) job->pipeline = &avx2_pipeline;
#endif
    return 1;
}

static bool read_document(const Plan *plan, PyObject *item, Document *document) {
    if (PyUnicode_Check(item) && (plan->unit == UNIT_WORD || plan->unit == UNIT_CHAR)) {
        if (PyUnicode_READY(item) < 0) return false;
        document->data = PyUnicode_DATA(item);
        document->length = PyUnicode_GET_LENGTH(item);
        document->character_size = PyUnicode_KIND(item);
        return true;
    }
    if (PyBytes_Check(item) && plan->unit == UNIT_BYTE) {
        document->data = PyBytes_AS_STRING(item);
        document->length = PyBytes_GET_SIZE(item);
        document->character_size = 1;
        return true;
    }
    PyObject *hashes, *weights;
    if (!PyArg_ParseTuple(item, "SS", &hashes, &weights)) return false;
    document->data = PyBytes_AS_STRING(hashes);
    document->length = PyBytes_GET_SIZE(hashes) / 8;
    if (!PyBytes_GET_SIZE(weights)) return true;
    document->weights = (const double *)PyBytes_AS_STRING(weights);
    if (PyBytes_GET_SIZE(weights) == PyBytes_GET_SIZE(hashes)) return true;
    PyErr_SetString(PyExc_ValueError, "the features changed while they were read");
    return false;
}

/* The data and offsets of a Ragged, from the Buffer at `field` in each document. */
static PyObject *join_results(const Document *documents, size_t count, size_t field, bool wanted) {
    if (!wanted) Py_RETURN_NONE;
    PyObject *offsets = PyBytes_FromStringAndSize(NULL, 8 * (count + 1));
    if (!offsets) return NULL;
    int64_t *ends = (int64_t *)PyBytes_AS_STRING(offsets);
    ends[0] = 0;
    for (size_t i = 0; i < count; i++)
        ends[i + 1] = ends[i] + ((const Buffer *)((const char *)(documents + i) + field))->size;
    PyObject *data = PyBytes_FromStringAndSize(NULL, ends[count]);
    for (size_t i = 0; data && i < count; i++) {
        const Buffer *row = (const Buffer *)((const char *)(documents + i) + field);
        if (row->size) memcpy(PyBytes_AS_STRING(data) + ends[i], row->data, row->size);
    }
    return Py_BuildValue("NN", data, offsets);
}

static PyObject *sign(PyObject *Py_UNUSED(module), PyObject *args) {
    Job job;
    PyObject *items, *result = NULL;
    Py_buffer records;
    Py_ssize_t workers;
    /* A tuple of immutable items cannot change while the GIL is released. */
    if (!PyArg_ParseTuple(args, "O&O!w*n", read_job, &job, &PyTuple_Type, &items, &records, &workers))
        return NULL;
    const Plan *plan = &job.plan;
    size_t count = PyTuple_GET_SIZE(items);
    Document *documents = calloc(count + 1, sizeof(Document));
    if (!documents) {
        PyBuffer_Release(&records);
        return PyErr_NoMemory();
    }
    if ((size_t)records.len != count * record_size(plan)) {
        PyErr_SetString(PyExc_ValueError, "one record is needed for each document");
        goto done;
    }
    for (size_t i = 0; i < count; i++) {
        if (!read_document(plan, PyTuple_GET_ITEM(items, i), documents + i)) goto done;
        documents[i].record = (uint8_t *)records.buf + i * record_size(plan);
    }
    sign_batch(job.pipeline, plan, documents, count, workers);
    for (size_t i = 0; i < count; i++)
        if (documents[i].failed) {
            result = PyLong_FromSize_t(i);
            goto done;
        }
    PyObject *features = join_results(documents, count, offsetof(Document, features), plan->exact);
    if (features)
        result = Py_BuildValue("NN", features, join_results(documents, count, offsetof(Document, samples), plan->modulus));
done:
    for (size_t i = 0; i < count; i++) {
        free(documents[i].features.data);
        free(documents[i].samples.data);
    }
    free(documents);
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
        if (i + 12 < count) {
            const char *ahead = (const char *)PyList_GET_ITEM(list, i + 12);
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + 64);
        }
        uint64_t *hash = (uint64_t *)PyBytes_AS_STRING(result) + i;
        if (!hash_feature(&job.plan, PyList_GET_ITEM(list, i), &buffer, hash)) {
            Py_CLEAR(result);
        } else if (PyList_GET_SIZE(list) != count) {
            PyErr_SetString(PyExc_RuntimeError, "the features changed while they were read");
            Py_CLEAR(result);
        }
    }
    free(buffer.data);
    return result;
}

static PyObject *hash_integers(PyObject *Py_UNUSED(module), PyObject *args) {
    Job job;
    Py_buffer numbers;
    int is_signed;
    if (!PyArg_ParseTuple(args, "O&y*p", read_job, &job, &numbers, &is_signed)) return NULL;
    Py_ssize_t count = numbers.len / 8;
    PyObject *result = PyBytes_FromStringAndSize(NULL, 8 * count);
    for (Py_ssize_t i = 0; result && i < count; i++) {
        uint64_t number = load64((const uint8_t *)numbers.buf + 8 * i);
        uint64_t key = job.plan.keys[KEY_INT + (is_signed & number >> 63)];
        ((uint64_t *)PyBytes_AS_STRING(result))[i] = hash_number(number, key);
    }
    PyBuffer_Release(&numbers);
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

static bool score_pairs(const Job *job, const Side *left, const Side *right, double *out, size_t count) {
    /* As in signing, only a job of a millisecond or so is worth releasing the GIL for. */
    PyThreadState *state = NULL;
    size_t pair = 0, work = 0;
    for (Signed a = {0}, b = {0}; pair < count; pair++) {
        if (!read_signed(&job->plan, left, pair, &a) || !read_signed(&job->plan, right, pair, &b)) break;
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
    return PyBool_FromLong(has_avx2());
}

static PyMethodDef methods[] = {
    {"sign", sign, METH_VARARGS, NULL},
    {"hash_features", hash_features, METH_VARARGS, NULL},
    {"hash_integers", hash_integers, METH_VARARGS, NULL},
    {"score", score, METH_VARARGS, NULL},
    {"supports_avx2", supports_avx2, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_methods = methods};

PyMODINIT_FUNC PyInit__kernel(void) { return PyModuleDef_Init(&definition); }
