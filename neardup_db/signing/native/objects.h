/* Hashes of ready-made features, which are Python objects and so need the GIL. */

/* UTF-8 with 8 readable bytes before it. CPython's own conversion would keep a copy in the string. */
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

static bool hash_integer(const uint64_t *keys, PyObject *number, uint64_t *hash) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow) {
        *hash = hash_number(value, keys[value < 0 ? KEY_NEGATIVE : KEY_INT]);
        return true;
    }
    *hash = hash_number(PyLong_AsUnsignedLongLong(number), keys[KEY_INT]);
    if (!PyErr_Occurred()) return true;
    PyErr_Clear();
    PyObject *digits = PyNumber_ToBase(number, 16);
    if (!digits) return false;
    *hash = hash_typed(keys, PyUnicode_DATA(digits), PyUnicode_GET_LENGTH(digits), KEY_BIG);
    Py_DECREF(digits);
    return true;
}

/* The hash that a shingle has when it is cut from a text. Words are split at each space. */
static uint64_t hash_word_shingle(const uint64_t *keys, const uint8_t *word, size_t length) {
    uint64_t polynomial = 0;
    for (const uint8_t *end = word + length, *space;; word = space + 1) {
        space = memchr(word, ' ', end - word);
        polynomial = polynomial * SHINGLE_BASE + hash_string(keys, word, (space ? space : end) - word);
        if (!space) return finish_shingle(polynomial);
    }
}

static uint64_t hash_symbol_shingle(const uint64_t *keys, const void *data, int size, size_t length) {
    uint64_t polynomial = 0;
    for (size_t i = 0; i < length; i++)
        polynomial = polynomial * SHINGLE_BASE + hash_number(character_at(data, size, i), keys[KEY_TOKEN]);
    return finish_shingle(polynomial);
}

/* False, with a Python error set, if the unit has no features of this type. */
INLINE bool hash_feature(const Plan *plan, PyObject *feature, Buffer *buffer, uint64_t *hash) {
    const uint64_t *keys = plan->keys;
    if (PyUnicode_Check(feature) && plan->unit != UNIT_BYTE) {
        if (PyUnicode_READY(feature) < 0) return false;
        if (plan->unit == UNIT_CHAR) {
            *hash = hash_symbol_shingle(keys, PyUnicode_DATA(feature), PyUnicode_KIND(feature),
                                        PyUnicode_GET_LENGTH(feature));
            return true;
        }
        size_t length;
        const uint8_t *data = utf8_of(feature, buffer, &length);
        if (!data) return PyErr_NoMemory();
        *hash = plan->unit == UNIT_WORD ? hash_word_shingle(keys, data, length)
                                        : hash_typed(keys, data, length, KEY_STR);
        return true;
    }
    if (PyBytes_Check(feature) && (plan->unit == UNIT_BYTE || plan->unit == UNIT_FEATURE)) {
        const uint8_t *data = (const uint8_t *)PyBytes_AS_STRING(feature);
        size_t length = PyBytes_GET_SIZE(feature);
        *hash = plan->unit == UNIT_BYTE ? hash_symbol_shingle(keys, data, 1, length)
                                        : hash_typed(keys, data, length, KEY_BYTES);
        return true;
    }
    if (plan->unit != UNIT_FEATURE) {
        PyErr_SetString(PyExc_TypeError, "not a shingle");
        return false;
    }
    if (PyLong_Check(feature)) return hash_integer(keys, feature, hash);
    Py_INCREF(feature); /* Its __index__ could drop it from the list. */
    PyObject *number = PyNumber_Index(feature);
    Py_DECREF(feature);
    bool done = number && hash_integer(keys, number, hash);
    Py_XDECREF(number);
    return done;
}
