/* Lifts the texts out of JSON Lines into one buffer, so that none becomes a Python object.
 *
 * It reads only the one string. The rest of each line is copied for a JSON parser to judge, and at
 * any line that is out of the ordinary it stops, and leaves that line to the parser whole. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t byte;
typedef int8_t lanes __attribute__((vector_size(16)));

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "big-endian machines read row by row"
#endif

/* Where the next bytes of the texts and of the rest go. Neither grows faster than the input. */
typedef struct {
    byte *text, *rest;
} Output;

/* The value of four hexadecimal digits, or -1. */
static int32_t hexadecimal(const byte *at, const byte *end) {
    int32_t value = 0;
    if (end - at < 4) return -1;
    for (int i = 0; i < 4; i++) {
        int digit = at[i] - '0', letter = (at[i] | 32) - 'a';
        if (digit >= 0 && digit < 10) value = value << 4 | digit;
        else if (letter >= 0 && letter < 6) value = value << 4 | (letter + 10);
        else return -1;
    }
    return value;
}

static byte *put_character(byte *out, int32_t code) {
    static const byte leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = leads[more] | code >> 6 * more;
    while (more--) *out++ = 0x80 | (code >> 6 * more & 0x3F);
    return out;
}

/* The length of the valid UTF-8 sequence that starts with a byte beyond ASCII, or 0. */
static int sequence_length(const byte *at, const byte *end) {
    int length = at[0] < 0xC2 ? 0 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : at[0] < 0xF5 ? 4 : 0;
    if (!length || end - at < length) return 0;
    for (int i = 1; i < length; i++)
        if ((at[i] & 0xC0) != 0x80) return 0;
    bool is_overlong = (at[0] == 0xE0 && at[1] < 0xA0) || (at[0] == 0xF0 && at[1] < 0x90);
    bool is_no_character = (at[0] == 0xED && at[1] > 0x9F) || (at[0] == 0xF4 && at[1] > 0x8F);
    return is_overlong || is_no_character ? 0 : length;
}

/* Copies bytes up to a quote, a backslash or one beyond ASCII, and returns how many. */
static inline size_t copy_plain(const byte *from, const byte *end, byte *out) {
    const byte *at = from;
    for (; end - at >= 16; at += 16, out += 16) {
        lanes some, stops;
        uint64_t halves[2];
        memcpy(&some, at, 16);
        memcpy(out, &some, 16);
        stops = (some == '"') | (some == '\\') | (some < 0);
        memcpy(halves, &stops, 16);
        if (halves[0]) return at - from + __builtin_ctzll(halves[0]) / 8;
        if (halves[1]) return at - from + 8 + __builtin_ctzll(halves[1]) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && *at < 0x80) *out++ = *at++;
    return at - from;
}

/* Decodes a string from after its opening quote. Returns what follows it, or NULL. */
static const byte *decode_string(const byte *at, const byte *end, byte **text) {
    static const byte escaped[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                      ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    byte *out = *text;
    for (;;) {
        size_t count = copy_plain(at, end, out);
        at += count, out += count;
        if (end - at < 2) return NULL;
        if (*at == '"') break;
        if (*at != '\\') {
            while (at < end && *at >= 0x80) {
                int length = sequence_length(at, end);
                if (!length) return NULL;
                while (length--) *out++ = *at++;
            }
        } else if (escaped[at[1]]) {
            *out++ = escaped[at[1]], at += 2;
        } else {
            int32_t code = at[1] == 'u' ? hexadecimal(at + 2, end) : -1;
            if (code < 0 || (code >= 0xDC00 && code < 0xE000)) return NULL;
            at += 6;
            if (code >= 0xD800 && code < 0xDC00) {
                bool has_second = end - at >= 6 && at[0] == '\\' && at[1] == 'u';
                int32_t low = has_second ? hexadecimal(at + 2, end) : -1;
                if (low < 0xDC00 || low >= 0xE000) return NULL;
                code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00), at += 6;
            }
            out = put_character(out, code);
        }
    }
    *text = out;
    return at + 1;
}

/* The closing quote of the string that opens at `at`, or NULL. */
static const byte *closing_quote(const byte *at, const byte *end) {
    while ((at = memchr(at + 1, '"', end - at - 1))) {
        const byte *before = at;
        while (before[-1] == '\\') before--;
        if ((at - before) % 2 == 0) break;
    }
    return at;
}

static const byte *past_blanks(const byte *at, const byte *end) {
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r')) at++;
    return at;
}

/* Lifts the text from a line that is one object, with `key` once and a string or null under it. */
static bool lift_line(const byte *line, const byte *end, Py_buffer *key, int deepest, Output *out) {
    const byte *at = line, *value = NULL, *after_value = NULL;
    byte *text = out->text;
    int depth = 0;
    if (*at != '{') return false;
    do {
        if (*at != '"') {
            depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
            if (depth > deepest) return false;
            at++;
            continue;
        }
        const byte *name = at + 1, *quote = closing_quote(at, end);
        if (!quote) return false;
        at = past_blanks(quote + 1, end);
        if (depth > 1 || at == end || *at != ':') continue;
        /* A key with an escape could be ours, spelt otherwise. */
        if (memchr(name, '\\', quote - name)) return false;
        if (quote - name != key->len || memcmp(name, key->buf, key->len)) continue;
        if (value || (value = past_blanks(at + 1, end)) == end) return false;
        if (*value == '"') at = decode_string(value + 1, end, &text);
        else at = end - value > 4 && !memcmp(value, "null", 4) ? value + 4 : NULL;
        if (!(after_value = at)) return false;
    } while (depth && at < end);
    if (depth || !value || past_blanks(at, end) != end) return false;
    byte *rest = out->rest;
    memcpy(rest, line, value - line), rest += value - line;
    memcpy(rest, "\"\"", 2), rest += 2;
    memcpy(rest, after_value, at - after_value), rest += at - after_value;
    *rest++ = ',';
    *out = (Output){text, rest};
    return true;
}

/* lift(data, key, deepest, texts, rests, table) -> (rows, lines read, bytes read, bytes of rests)
 *
 * `texts` and `rests` need as much room as `data`. Each rest ends in a comma. `table` gets two
 * int64 for each row, as far as it has room: the end of its text, and its line from 1. */
static PyObject *lift(PyObject *module, PyObject *arguments) {
    Py_buffer data, key, texts, rests, table;
    int deepest;
    if (!PyArg_ParseTuple(arguments, "y*y*iw*w*w*", &data, &key, &deepest, &texts, &rests, &table))
        return NULL;
    const byte *at = data.buf, *stop = at + data.len, *end;
    Output out = {texts.buf, rests.buf};
    Py_ssize_t rows = 0, room = texts.len < data.len || rests.len < data.len ? 0 : table.len / 16;
    Py_ssize_t lines = 0;
    Py_BEGIN_ALLOW_THREADS
    for (; rows < room && (end = memchr(at, '\n', stop - at)); lines++) {
        const byte *start = past_blanks(at, end);
        if (start != end) {
            if (!lift_line(start, end, &key, deepest, &out)) break;
            int64_t entry[2] = {out.text - (byte *)texts.buf, lines + 1};
            memcpy((byte *)table.buf + 16 * rows++, entry, 16);
        }
        at = end + 1;
    }
    Py_END_ALLOW_THREADS
    PyObject *result =
        Py_BuildValue("nnnn", rows, lines, at - (byte *)data.buf, out.rest - (byte *)rests.buf);
    Py_buffer *buffers[] = {&data, &key, &texts, &rests, &table};
    for (int i = 0; i < 5; i++) PyBuffer_Release(buffers[i]);
    return result;
}

static PyMethodDef methods[] = {{"lift", lift, METH_VARARGS, NULL}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_json_texts", NULL, -1, methods};

PyMODINIT_FUNC PyInit__json_texts(void) { return PyModule_Create(&definition); }
