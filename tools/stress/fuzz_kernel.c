/* A libFuzzer target, which fuzz_kernel.py builds and runs. The first 8 bytes of an input choose
 * the settings, and the rest is a document. All pipelines must agree on it. */
#include <assert.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>

#include "../../neardup_db/signing/native/hashing.h"

#define CHOICES 8

static uint32_t tables[4][1 << 18];
static uint64_t keys[KEY_SAMPLES + 1024];

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    for (int i = 0; i < 4; i++) {
        FILE *file = fopen((char[]){'0' + i, 0}, "rb");
        assert(file && fread(tables[i], 1, sizeof tables[i], file) && feof(file));
        fclose(file);
    }
    assert(setlocale(LC_CTYPE, "C.UTF-8"));
    for (size_t i = 0; i < sizeof keys / 8; i++) keys[i] = mix(i + 1);
    return 0;
}

static Spec choose_spec(const uint8_t *choices) {
    Spec spec = {
        .unit = choices[1] & 1 ? UNIT_CHAR : UNIT_WORD,
        .weighted = (choices[1] & 6) == 6,
        .exact = choices[1] >> 3 & 1,
        .width = 1 + choices[2],
        .samples = 1 + choices[3] % 16,
        .supershingles = 1 + choices[4] % 64,
        .supershingle_bytes = choices[1] & 16 ? 4 : 2,
        .bins = 64 * (1 + choices[5] % 20),
        .bits = 1 << choices[6] % 4,
        .modulus = choices[7] % 8,
        .keys = keys,
        .symbols = choices[1] >> 7,
        .unicode = read_unicode(tables[choices[1] >> 6]),
    };
    if (choices[0] % 5 == 0 && choices[1] & 32) spec.unit = UNIT_BYTE;
    if (spec.bits == 1) spec.weighted = false;
    spec.slots = fmax(512, fmax(spec.bits > 1 ? spec.bins : 0, spec.samples * spec.supershingles));
    return spec;
}

/* In memory of its exact size, so that any read past it is caught. */
static void *copy_of(const uint8_t *data, size_t size) { return memcpy(malloc(size), data, size); }

/* Characters of 1, 2 or 4 bytes, or hashes without or with weights. */
static Document choose_document(int form, const uint8_t *data, size_t size) {
    size_t item_size = 1 << form, length = size / item_size;
    Document document = {.length = length, .character_size = form < 3 ? item_size : 0};
    void *copy = copy_of(data, length * (form < 3 ? item_size : 8));
    for (size_t i = 0; form == 2 && i < length; i++) ((uint32_t *)copy)[i] %= 0x110000;
    document.data = copy;
    if (form == 4) {
        double *weights = copy_of(data + 8 * length, 8 * length);
        for (size_t i = 0; i < length; i++)
            weights[i] = isfinite(weights[i]) && weights[i] ? fabs(weights[i]) : 1;
        document.weights = weights;
    }
    return document;
}

static void free_results(Document document) {
    free(document.record);
    free(document.features.data);
    free(document.samples.data);
}

/* Any bytes as UTF-8: all pipelines decline them, or sign them as the characters that they are. */
static void check_utf8(const Pipeline *pipeline, const Spec *spec, Document text) {
    uint32_t *codes = malloc(4 * text.length);
    Document decoded = {codes, .character_size = 4};
    mbstate_t state = {0};
    bool valid = true;
    for (size_t at = 0, size; valid && at < text.length; at += size + !size) {
        wchar_t code = 0;
        size = mbrtowc(&code, (const char *)text.data + at, text.length - at, &state);
        valid = size <= 4 && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
        codes[decoded.length++] = code;
    }
    if (spec->unit == UNIT_BYTE) decoded = text;
    Scratch scratch = {0};
    text.is_utf8 = true;
    text.record = malloc(record_size(spec)), decoded.record = malloc(record_size(spec));
    assert(pipeline->sign(spec, &scratch, &text) == valid);
    if (valid) {
        assert(portable_pipeline.sign(spec, &scratch, &decoded));
        assert(!memcmp(text.record, decoded.record, record_size(spec)));
    }
    free_scratch(&scratch), free_results(text), free_results(decoded), free(codes);
}

/* With the two halves of a text as items, each of them shares a run with the items. */
static void check_runs(const Pipeline *pipeline, Spec spec, Document text) {
    Document halves[2] = {text, text};
    halves[0].length /= 2, halves[1].length -= halves[0].length;
    halves[1].data = (const uint8_t *)text.data + halves[0].length * text.character_size;
    Scratch scratch = {0};
    Buffer repeats = {0};
    int64_t lengths[2], items = 0;
    size_t size = TEXT_MARGIN;
    uint8_t *words = memset(malloc(size), 1, size);
    for (int i = 0; i < 2; i++) {
        Document half = halves[i];
        half.record = (uint8_t *)(lengths + items);
        assert(pipeline->cut_words(&spec, &scratch, &half));
        items += lengths[items] > 0;
        words = realloc(words, size + half.features.size + TEXT_PADDING);
        if (half.features.size) memcpy(words + size, half.features.data, half.features.size);
        memset(words + (size += half.features.size), 0, TEXT_PADDING);
        free(half.features.data);
    }
    Runs runs = {words, size, .width = spec.width};
    assert(pipeline->index_runs(&spec, &scratch, &runs, lengths, items, &repeats));
    spec.runs = &runs;
    for (int i = 0; i < 3; i++) {
        Passage passage;
        Document row = i < 2 ? halves[i] : text;
        row.record = (uint8_t *)&passage;
        assert(pipeline->find_runs(&spec, &scratch, &row));
        assert(passage.words <= passage.words_in_text && passage.end <= size);
        assert(i == 2 || passage.words >= fmin(spec.width, passage.words_in_text));
        free(row.features.data);
    }
    free_scratch(&scratch), free_runs(&runs), free(repeats.data), free(words);
}

static Document sign_with(const Pipeline *pipeline, const Spec *spec, Document document) {
    Scratch scratch = {0};
    document.record = malloc(record_size(spec));
    assert(pipeline->sign(spec, &scratch, &document));
    free_scratch(&scratch);
    return document;
}

/* Ignore the features of `passage`, in a table like that of ignoring.py. The caller frees it. */
static Ignored ignore(Spec spec, Document passage) {
    spec.exact = true, spec.weighted = false, spec.modulus = 0;
    passage = sign_with(&portable_pipeline, &spec, passage);
    free(passage.record);
    const uint64_t *hashes = passage.features.data;
    size_t count = passage.features.size / 8;
    if (!count) return (Ignored){0};
    int bits = 64 - __builtin_clzll(count);
    uint32_t *buckets = calloc((1 << bits) + 1, 8);
    for (size_t i = 0; i < count; i++) {
        uint32_t *bucket = buckets + 2 * (hashes[i] >> (64 - bits));
        bucket[1] |= 1u << (hashes[i] & 31), bucket[2]++;
    }
    for (int i = 1; i <= 1 << bits; i++) buckets[2 * i] += buckets[2 * i - 2];
    return (Ignored){hashes, buckets, bits};
}

static bool same(Buffer a, Buffer b) {
    return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static Signed signed_of(Document document) {
    return (Signed){document.record, document.features.data, document.features.size};
}

static void check(const Pipeline *pipeline, const uint8_t *data, size_t size) {
    const Pipeline *portable = &portable_pipeline;
    Spec spec = choose_spec(data);
    Document input = choose_document(data[0] % 5, data + CHOICES, size - CHOICES);
    if (input.character_size == 1) check_utf8(pipeline, &spec, input);
    if (input.character_size && spec.unit == UNIT_WORD) check_runs(pipeline, spec, input);
    if (data[7] & 128) {
        Document passage = input;
        passage.length = input.length * (1 + (data[7] >> 4 & 7)) / 8;
        spec.ignored = ignore(spec, passage);
        passage = sign_with(pipeline, &spec, passage);
        assert(load64(passage.record) <= ALL_IGNORED && !passage.features.size);
        free_results(passage);
    }
    Document whole = sign_with(portable, &spec, input), again = sign_with(pipeline, &spec, input);
    assert(!memcmp(whole.record, again.record, record_size(&spec)));
    assert(same(whole.features, again.features) && same(whole.samples, again.samples));

    input.length -= input.length / 4;
    Document part = sign_with(pipeline, &spec, input);
    Signed a = signed_of(whole), b = signed_of(part);
    double score = portable->score(&spec, &a, &b);
    assert(score >= 0 && score <= 1 && score == pipeline->score(&spec, &b, &a));
    /* Stored records may be damaged: any score will do for them, but no stray read. */
    if (size >= record_size(&spec)) pipeline->score(&spec, &a, &(Signed){data, data, size});

    free_results(whole), free_results(again), free_results(part);
    free((void *)input.data), free((void *)input.weights);
    free((void *)spec.ignored.hashes), free((void *)spec.ignored.buckets);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *names[] = PIPELINE_NAMES;
    for (size_t i = 0; size >= CHOICES && i < sizeof names / sizeof *names; i++)
        if (pipeline_named(names[i])) check(pipeline_named(names[i]), data, size);
    return 0;
}
