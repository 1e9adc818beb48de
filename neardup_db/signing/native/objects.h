/* Hashes of ready-made features, which are Python objects.
 *
 * The readers of containers and `hash_plain` only look at memory: they change no reference count,
 * run no Python code and set no error. So any thread may call them while the thread that owns the
 * objects holds the GIL for it, or has them to itself. They decline whatever is unusual, and
 * `hash_any` takes that. */

/* How many objects ahead of their use they are fetched from memory. */
#define LOOKAHEAD 16

/* UTF-8 with 8 readable bytes before it. CPython's own conversion would keep a copy in the string.
 */
INLINE const uint8_t *utf8_of(PyObject *text, Buffer *buffer, size_t *length) {
    const void *data = PyUnicode_DATA(text);
    size_t count = *length = PyUnicode_GET_LENGTH(text);
    if (PyUnicode_IS_COMPACT_ASCII(text)) return data; /* The object's header precedes it. */
    uint8_t *start = reserve(buffer, 8 + 4 * count);
    if (!start) return NULL;
    memset(start, 0, 8);
    uint8_t *out = start += 8;
    int size = PyUnicode_KIND(text);
    for (size_t i = 0; i < count; i++) out = put_utf8(out, character_at(data, size, i));
    *length = out - start;
    return start;
}

INLINE uint64_t hash_typed(const uint64_t *keys, const uint8_t *data, size_t length, int type) {
    return mix(hash_string(keys, data, length) + length * GOLDEN + keys[type]);
}

/* The hash that a shingle has when it is cut from a text. Words are split at each space. */
static uint64_t hash_word_shingle(const uint64_t *keys, const uint8_t *word, size_t length) {
    uint64_t polynomial = 0;
    for (const uint8_t *end = word + length, *space;; word = space + 1) {
        space = memchr(word, ' ', end - word);
        polynomial =
            polynomial * SHINGLE_BASE + hash_string(keys, word, (space ? space : end) - word);
        if (!space) return finish_shingle(polynomial);
    }
}

static uint64_t hash_symbol_shingle(const uint64_t *keys, const void *data, int size,
                                    size_t length) {
    uint64_t polynomial = 0;
    for (size_t i = 0; i < length; i++)
        polynomial =
            polynomial * SHINGLE_BASE + hash_number(character_at(data, size, i), keys[KEY_TOKEN]);
    return finish_shingle(polynomial);
}

/* Hash a string, bytes or a signed 64-bit integer, if the unit has such features. */
INLINE bool hash_plain(const uint64_t *keys, int unit, PyObject *feature, Buffer *buffer,
                       uint64_t *hash) {
    if (PyUnicode_Check(feature)) {
        if (unit == UNIT_BYTE || !PyUnicode_IS_READY(feature)) return false;
        if (unit == UNIT_CHAR) {
            *hash = hash_symbol_shingle(keys, PyUnicode_DATA(feature), PyUnicode_KIND(feature),
                                        PyUnicode_GET_LENGTH(feature));
            return true;
        }
        size_t length;
        const uint8_t *data = utf8_of(feature, buffer, &length);
        if (!data) return false;
        *hash = unit == UNIT_WORD ? hash_word_shingle(keys, data, length)
                                  : hash_typed(keys, data, length, KEY_STR);
        return true;
    }
    if (PyBytes_Check(feature) && (unit == UNIT_BYTE || unit == UNIT_FEATURE)) {
        const uint8_t *data = (const uint8_t *)PyBytes_AS_STRING(feature);
        size_t length = PyBytes_GET_SIZE(feature);
        *hash = unit == UNIT_BYTE ? hash_symbol_shingle(keys, data, 1, length)
                                  : hash_typed(keys, data, length, KEY_BYTES);
        return true;
    }
    if (!PyLong_Check(feature) || unit != UNIT_FEATURE) return false;
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(feature, &overflow);
    *hash = hash_number(value, keys[value < 0 ? KEY_NEGATIVE : KEY_INT]);
    return !overflow;
}

static bool hash_large_integer(const uint64_t *keys, PyObject *number, uint64_t *hash) {
    *hash = hash_number(PyLong_AsUnsignedLongLong(number), keys[KEY_INT]);
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    PyObject *digits = PyNumber_ToBase(number, 16);
    if (!digits) return false;
    *hash = hash_typed(keys, PyUnicode_DATA(digits), PyUnicode_GET_LENGTH(digits), KEY_BIG);
    Py_DECREF(digits);
    return true;
}

/* Needs the GIL. False, with a Python error set, if the unit has no features of this type. */
static bool hash_any(const Spec *spec, PyObject *feature, Buffer *buffer, uint64_t *hash) {
    if (PyUnicode_Check(feature) && PyUnicode_READY(feature) < 0) return false;
    if (hash_plain(spec->keys, spec->unit, feature, buffer, hash)) return true;
    if (spec->unit != UNIT_FEATURE) {
        PyErr_SetString(PyExc_TypeError, "not a shingle");
        return false;
    }
    Py_INCREF(feature); /* Its __index__ could drop it from the list. */
    PyObject *number = PyNumber_Index(feature);
    Py_DECREF(feature);
    bool done = number && (hash_plain(spec->keys, spec->unit, number, buffer, hash) ||
                           hash_large_integer(spec->keys, number, hash));
    Py_XDECREF(number);
    return done;
}

INLINE void prefetch_object(PyObject *object) {
    __builtin_prefetch(object);
    __builtin_prefetch((void *)((uintptr_t)object + 64));
}

/* `hashes` may be the same memory as `objects`. */
static bool hash_objects(const Spec *spec, PyObject **objects, size_t count, Buffer *buffer,
                         uint64_t *hashes) {
    const uint64_t *keys = spec->keys;
    const int unit = spec->unit;
    for (size_t i = 0; i < count && i < LOOKAHEAD; i++) prefetch_object(objects[i]);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOKAHEAD < count) prefetch_object(objects[i + LOOKAHEAD]);
        uint64_t hash;
        if (!hash_plain(keys, unit, objects[i], buffer, &hash)) return false;
        memcpy(hashes + i, &hash, 8);
    }
    return true;
}

/* `members` needs one place more than the set has members. */
static void list_set(const PySetObject *set, PyObject **members) {
    for (Py_ssize_t i = 0; i <= set->mask; i++) {
        *members = set->table[i].key;
        /* The hash -1 marks a deleted entry. */
        members += (set->table[i].key != NULL) & (set->table[i].hash != -1);
    }
}

/* List the keys whose weights are above 0. Their number, or -1 at a weight that is unusual. */
static ptrdiff_t list_dict(PyObject *dict, PyObject **keys, double *weights) {
    size_t count = 0;
    PyObject *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, keys + count, &value);) {
        int overflow;
        double weight = PyFloat_Check(value) ? PyFloat_AS_DOUBLE(value)
                        : PyLong_CheckExact(value)
                            ? (double)PyLong_AsLongLongAndOverflow(value, &overflow)
                            : -1;
        if (!(weight >= 0 && weight <= DBL_MAX)) return -1;
        weights[count] = weight;
        count += weight > 0;
    }
    return count;
}

/* Point `document` at the hashes of a list, tuple, set or dict of `document->length` features. */
static bool read_container(const Spec *spec, Scratch *scratch, PyObject *container,
                           Document *document) {
    void *hashes = reserve(&scratch->hashes, 8 * (document->length + 1));
    PyObject **objects = hashes;
    if (!(document->data = hashes)) return false;
    if (PyDict_CheckExact(container)) {
        double *weights = reserve(&scratch->given_weights, 8 * document->length);
        ptrdiff_t count = weights ? list_dict(container, objects, weights) : -1;
        if (count < 0) return false;
        document->length = count;
        document->weights = weights;
    } else if (PyAnySet_CheckExact(container)) {
        list_set((PySetObject *)container, objects);
    } else {
        objects = PySequence_Fast_ITEMS(container);
    }
    return hash_objects(spec, objects, document->length, &scratch->text, hashes);
}

INLINE void widen_integers(const Py_buffer *array, int size, bool is_signed,
                           uint64_t *restrict out) {
    const Py_ssize_t count = array->shape[0], stride = array->strides[0];
    if (size == 8 && stride == 8) {
        if (count) memcpy(out, array->buf, 8 * count);
        return;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        uint64_t number = 0;
        memcpy(&number, (const char *)array->buf + i * stride, size);
        if (is_signed) number = (int64_t)(number << (64 - 8 * size)) >> (64 - 8 * size);
        out[i] = number;
    }
}

/* Point `document` at the hashes of an array, if it has one dimension of native integers. */
static bool read_array(const Spec *spec, Scratch *scratch, const Py_buffer *array,
                       Document *document) {
    const char *format = array->format;
    if (array->ndim != 1 || strlen(format) != 1 || !strchr("bBhHiIlLqQ", *format)) return false;
    uint64_t *hashes = reserve(&scratch->hashes, 8 * document->length);
    if (!(document->data = hashes)) return false;
    bool is_signed = *format >= 'a';
    switch (array->itemsize) {
    case 1: widen_integers(array, 1, is_signed, hashes); break;
    case 2: widen_integers(array, 2, is_signed, hashes); break;
    case 4: widen_integers(array, 4, is_signed, hashes); break;
    default: widen_integers(array, 8, is_signed, hashes);
    }
    spec->pipeline->hash_integers(spec->keys, hashes, document->length, is_signed);
    return true;
}
