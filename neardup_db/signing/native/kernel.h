/* What the Python binding and the builds of the pipeline share.
 * docs/signatures.md specifies every step, and the numpy twin gives the same bits. */
#ifndef NEARDUP_KERNEL_H
#define NEARDUP_KERNEL_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
#error "The kernel needs a 64-bit little-endian target. The numpy twin serves the others."
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Features are numbered in 32 bits, and their 32-bit weights are summed in 64. */
#define MAX_FEATURES ((size_t)1 << 30)
/* A record starts with its digest (8 bytes) and size (4 bytes). */
#define RECORD_HEADER 12
/* The digest in the otherwise empty record of a document whose features are all ignored. */
#define ALL_IGNORED 1
/* Normalized words have so many bytes before and after them, so that looking past is safe. */
#define TEXT_MARGIN 8
#define TEXT_PADDING 128

enum { UNIT_WORD, UNIT_CHAR, UNIT_BYTE, UNIT_FEATURE };
/* Places in Spec.keys. One key for each sample follows from KEY_SAMPLES on. */
enum {
    KEY_LEFT,
    KEY_RIGHT,
    KEY_TOKEN,
    KEY_STR,
    KEY_BYTES,
    KEY_INT,
    KEY_NEGATIVE,
    KEY_BIG,
    KEY_SAMPLES
};

/* The tables that unicode.py describes. */
typedef struct {
    const uint32_t *blocks, *entries, *changed, *part_offsets, *parts;
    const uint32_t *firsts, *seconds, *composites;
    size_t changed_count, pair_count;
} Unicode;

/* The table of ignored hashes that ignoring.py describes. */
typedef struct {
    const uint64_t *hashes;
    const uint32_t *buckets;
    int bits; /* 0 if nothing is ignored. */
} Ignored;

/* A Bloom filter, in which a hash's top bits choose one word. */
typedef struct {
    uint64_t *words;
    int shift;
} Filter;

#define MAX_WIDTH 256

/* The table of the runs of words in a set of items, which runs.py describes. */
typedef struct {
    const uint8_t *text;
    size_t length, first_counted, count, slot_count;
    int width;
    uint32_t *places;
    uint64_t *slots;
    Filter filter, anchor_filter;
    /* For each width of a run, how many of its first words it is looked for by; or else 0. */
    uint16_t anchors[MAX_WIDTH + 1];
    uint64_t powers[MAX_WIDTH + 1];
} Runs;

/* kernel.PASSAGE. */
typedef struct {
    uint32_t start, end, words, words_in_text;
} Passage;

typedef struct Pipeline Pipeline;

typedef struct {
    int unit, width, weighted, exact, modulus, symbols;
    int samples, supershingles, supershingle_bytes, bins, bits, slots;
    const uint64_t *keys;
    Unicode unicode;
    Ignored ignored;
    const Runs *runs;
    const Pipeline *pipeline;
} Spec;

typedef struct {
    void *data;
    size_t size;
} Buffer;

/* One thread's working memory, reused from document to document. It holds only Buffers. */
typedef struct {
    Buffer characters, text, segment, hashes, given_weights, weights, table, slots, sorted;
} Scratch;

typedef struct {
    const void *data; /* Characters, bytes or feature hashes. */
    const double *weights;
    size_t length;
    int character_size; /* 1, 2 or 4, and 0 for feature hashes. */
    bool is_utf8;       /* Its characters of 1 byte are those of UTF-8, yet to be checked. */
    uint8_t *record;
    Buffer features, samples; /* Results, which the caller frees. */
} Document;

typedef struct {
    const uint8_t *record, *features;
    size_t feature_bytes;
} Signed;

/* Work on one document. False if it has too many features, is bad UTF-8, or memory ran out. */
typedef bool Step(const Spec *, Scratch *, Document *);

struct Pipeline {
    Step *sign, *cut_words, *find_runs;
    bool (*index_runs)(const Spec *, Scratch *, Runs *, const int64_t *, size_t, Buffer *);
    double (*score)(const Spec *, const Signed *, const Signed *);
    /* A text's shingles in order, in scratch->hashes. Their number, or -1 if memory ran out. */
    ptrdiff_t (*hash_shingles)(const Spec *, Scratch *, const Document *);
    /* Replace integer features by their hashes. */
    void (*hash_integers)(const uint64_t *keys, uint64_t *numbers, size_t count, bool is_signed);
};

extern const Pipeline portable_pipeline, avx2_pipeline, avx512_pipeline, neon_pipeline;

/* Fastest first. */
#define PIPELINE_NAMES {"avx512", "avx2", "neon", "portable"}

/* NULL unless this processor runs it. */
static inline const Pipeline *pipeline_named(const char *name) {
#ifdef __x86_64__
#define HAS __builtin_cpu_supports
    bool avx2 = HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt");
    bool avx512 = avx2 && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") &&
                  HAS("avx512vbmi") && HAS("avx512vbmi2") && HAS("avx512vpopcntdq");
    if (avx512 && !strcmp(name, "avx512")) return &avx512_pipeline;
    if (avx2 && !strcmp(name, "avx2")) return &avx2_pipeline;
#elif defined(__aarch64__)
    if (!strcmp(name, "neon")) return &neon_pipeline;
#endif
    return strcmp(name, "portable") ? NULL : &portable_pipeline;
}

static inline Unicode read_unicode(const uint32_t *lengths) {
    Unicode unicode = {.changed_count = lengths[2], .pair_count = lengths[5]};
    const uint32_t **tables[] = {
        &unicode.blocks, &unicode.entries, &unicode.changed, &unicode.part_offsets,
        &unicode.parts,  &unicode.firsts,  &unicode.seconds, &unicode.composites,
    };
    const uint32_t *next = lengths + 8;
    for (int i = 0; i < 8; next += lengths[i++]) *tables[i] = next;
    return unicode;
}

INLINE size_t sketch_offset(const Spec *spec) {
    return RECORD_HEADER + (size_t)spec->supershingles * spec->supershingle_bytes;
}

INLINE size_t record_size(const Spec *spec) {
    return sketch_offset(spec) + (size_t)spec->bins * spec->bits / 8;
}

INLINE double size_of(const Signed *document) {
    float size;
    memcpy(&size, document->record + 8, 4);
    return size;
}

INLINE double lesser(double a, double b) { return a < b ? a : b; }
INLINE double greater(double a, double b) { return a > b ? a : b; }

/* Room for `size` bytes, keeping the contents; NULL if there is none. */
static inline void *reserve(Buffer *buffer, size_t size) {
    if (UNLIKELY(size > buffer->size || !buffer->data)) {
#ifdef EXACT_BUFFERS /* Slack would hide an overrun from the sanitizers. */
        size += !size + (size > 65536 ? size / 2 : 0);
#else
        size += size / 2 + 1024;
#endif
        void *data = realloc(buffer->data, size);
        if (!data) return NULL;
        *buffer = (Buffer){data, size};
    }
    return buffer->data;
}

static inline void free_runs(Runs *runs) {
    free(runs->places), free(runs->slots);
    free(runs->filter.words), free(runs->anchor_filter.words);
}

static inline void free_scratch(Scratch *scratch) {
    Buffer *buffers = (Buffer *)scratch;
    for (size_t i = 0; i < sizeof(Scratch) / sizeof(Buffer); i++) free(buffers[i].data);
}

#endif
