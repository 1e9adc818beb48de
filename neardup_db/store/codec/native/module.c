/* Packs sorted rows into blocks, unpacks them, and searches them. blocks_numpy.py is the twin. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_SIZE_T__ != 8
#error "big-endian and 32-bit machines use the numpy twin"
#endif

#include "block.h"
#include "packing.h"
#include "unpacking.h"
#include "page.h"
#include "tree.h"
#include "ways.h"
#include "cursor.h"
#include "search.h"
#include "pairs.h"
#include "candidates.h"
#include "similar.h"
#include "holders.h"

static PyMethodDef methods[] = {
    {"pack", pack, METH_VARARGS, NULL},
    {"unpack", unpack, METH_VARARGS, NULL},
    {"map_file", map_file, METH_VARARGS, NULL},
    {"find", find, METH_VARARGS, NULL},
    {"score_buckets", score_buckets, METH_VARARGS, NULL},
    {"score_all", score_all, METH_VARARGS, NULL},
    {"read_holders", read_holders, METH_VARARGS, NULL},
    {"find_record", find_record, METH_VARARGS, NULL},
    {"vet_way", vet_way, METH_VARARGS, NULL},
    {"read_page", read_page, METH_VARARGS, NULL},
    {"find_pairs", find_pairs, METH_VARARGS, NULL},
    {"merge", merge, METH_VARARGS, NULL},
    {"distinct_numbers", distinct_numbers, METH_O, NULL},
    {"unions", unions, METH_VARARGS, NULL},
    {NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_blocks", NULL, -1, methods};

PyMODINIT_FUNC PyInit__blocks(void) {
    const char *names[METHODS] = {"set_range", "next", "prev", "last", "key", "value"};
    for (int method = 0; method < METHODS; method++)
        if (!(cursor_methods[method] = PyUnicode_InternFromString(names[method]))) return NULL;
#ifdef __x86_64__
    has_popcnt = __builtin_cpu_supports("popcnt");
#endif
    return PyType_Ready(&window_type) ? NULL : PyModule_Create(&definition);
}
