/* Feature hashes as a set: without repeats or ignored ones, and sorted for storage. */

typedef struct {
    uint64_t *hashes;
    double *weights; /* NULL unless the spec is weighted. */
    size_t count;
    bool had_features; /* Ignored ones too. */
} Set;

INLINE int bit_length(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* The table holds places in `set`, counted from 1. `hashes` may be the set's own array. */
static void insert_weighted(Set *set, uint32_t *table, int bits, const uint64_t *hashes,
                            const double *weights, size_t count) {
    uint64_t *kept = set->hashes;
    size_t mask = ((size_t)1 << bits) - 1, distinct = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 16 < count) __builtin_prefetch(table + (hashes[i + 16] >> (64 - bits)));
        uint64_t hash = hashes[i];
        size_t at = hash >> (64 - bits);
        uint32_t place;
        while (UNLIKELY(place = table[at]) && kept[place - 1] != hash) at = (at + 1) & mask;
        if (!place) {
            set->weights[distinct] = 0;
            kept[distinct++] = hash;
            table[at] = place = distinct;
        }
        double sum = set->weights[place - 1] + (weights ? weights[i] : 1);
        set->weights[place - 1] = sum < DBL_MAX ? sum : DBL_MAX;
    }
    set->count = distinct;
}

/* Keep one of each hash, in any order, with no branch to mispredict and no table to clear. In each
 * round every hash writes its place and its low bits to the slot that its top bits choose. The last
 * to write there stays, its equals go, and the others wait for a round with other slots. */
static bool insert_plain(Scratch *scratch, Set *set, const uint64_t *hashes, size_t count) {
    /* A sparse table needs fewer rounds, which pays for as long as it fits the first cache. */
    int bits = bit_length(count) + (count < 512 ? 2 : count < 2048);
    uint64_t *table = reserve(&scratch->table, (size_t)8 << bits);
    uint64_t *waiting = reserve(&scratch->sorted, 8 * count);
    if (!table || !waiting) return false;
    uint64_t *kept = set->hashes, *end = waiting;
    settle(table, bits, 1, hashes, count, &kept, &end);
    for (uint64_t scramble = GOLDEN; (count = end - waiting); scramble *= GOLDEN) {
        end = waiting;
        settle(table, bits, scramble, waiting, count, &kept, &end);
    }
    set->count = kept - set->hashes;
    return true;
}

/* Most hashes that count are told by one bit of their bucket's filter. */
INLINE bool is_ignored(const Ignored *ignored, uint64_t hash) {
    const uint32_t *bucket = ignored->buckets + 2 * (hash >> (64 - ignored->bits));
    if (!(bucket[1] >> (hash & 31) & 1)) return false;
    for (uint32_t at = bucket[0]; at < bucket[2]; at++)
        if (ignored->hashes[at] == hash) return true;
    return false;
}

/* Is this text passages from end to end, with only the shingles that straddle two of them left? */
static bool only_seams_left(const Spec *spec, const uint64_t *shingles, size_t count) {
    const Ignored *ignored = &spec->ignored;
    if (!count || !is_ignored(ignored, shingles[0]) || !is_ignored(ignored, shingles[count - 1]))
        return false;
    /* For characters, a space may stand between the two. */
    size_t longest_step = spec->width + (spec->unit == UNIT_CHAR && spec->width > 1);
    for (size_t at = 0, step; at + longest_step < count - 1; at += step)
        for (step = longest_step; !is_ignored(ignored, shingles[at + step]);)
            if (!--step) return false;
    return true;
}

static void drop_ignored(const Ignored ignored, Set *set) {
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (i + 16 < set->count)
            __builtin_prefetch(ignored.buckets + 2 * (set->hashes[i + 16] >> (64 - ignored.bits)));
        if (set->weights) set->weights[kept] = set->weights[i];
        kept += !is_ignored(&ignored, set->hashes[kept] = set->hashes[i]);
    }
    set->count = kept;
}

/* The distinct features of a document. The weights of repeats add up. */
static bool collect(const Spec *spec, Scratch *scratch, const Document *document, Set *set) {
    bool hashed = !document->character_size;
    ptrdiff_t count = hashed ? (ptrdiff_t)document->length : hash_shingles(spec, scratch, document);
    if (count < 0 || (size_t)count > MAX_FEATURES) return false;
    *set = (Set){reserve(&scratch->hashes, 8 * count), NULL, 0, count > 0};
    if (!set->hashes) return false;
    const uint64_t *hashes = hashed ? document->data : set->hashes;
    if (spec->ignored.bits && !hashed && only_seams_left(spec, hashes, count)) return true;
    if (spec->weighted) {
        /* A sparse table mispredicts less, which pays for as long as it fits the caches. */
        int bits = bit_length(count + count / 2) + (count < 1 << 10 ? 3 : count < 1 << 15 ? 2 : 0);
        uint32_t *table = reserve(&scratch->table, (size_t)4 << bits);
        if (!table || !(set->weights = reserve(&scratch->weights, 8 * count))) return false;
        memset(table, 0, (size_t)4 << bits);
        insert_weighted(set, table, bits, hashes, document->weights, count);
    } else if (count && !insert_plain(scratch, set, hashes, count)) {
        return false;
    }
    if (spec->ignored.bits) drop_ignored(spec->ignored, set);
    return true;
}

typedef struct {
    uint64_t hash;
    double weight;
} Feature;

static int compare_features(const void *a, const void *b) {
    uint64_t left = ((const Feature *)a)->hash, right = ((const Feature *)b)->hash;
    return (left > right) - (left < right);
}

/* Write the hashes in order, then their weights if any, to a new buffer. Hashes are uniform, so
 * a counting sort by their top bits leaves little for an insertion sort to do. */
static bool export_sorted(Scratch *scratch, const Set *set, Buffer *result) {
    size_t count = set->count;
    if (!count) return true;
    int bits = bit_length(count);
    size_t buckets = (size_t)1 << bits, size = count * (set->weights ? 16 : 8);
    uint32_t *places = reserve(&scratch->table, 4 * (buckets + 1)), fullest = 0;
    Feature *sorted = reserve(&scratch->sorted, sizeof(Feature) * count);
    if (!places || !sorted || !(result->data = malloc(size))) return false;
    result->size = size;
    memset(places, 0, 4 * (buckets + 1));
    for (size_t i = 0; i < count; i++) places[(set->hashes[i] >> (64 - bits)) + 1]++;
    for (size_t i = 1; i <= buckets; i++) {
        if (places[i] > fullest) fullest = places[i];
        places[i] += places[i - 1];
    }
    for (size_t i = 0; i < count; i++)
        sorted[places[set->hashes[i] >> (64 - bits)]++] =
            (Feature){set->hashes[i], set->weights ? set->weights[i] : 0};
    if (fullest > 32) qsort(sorted, count, sizeof(Feature), compare_features);
    for (size_t i = 1; i < count; i++) {
        Feature feature = sorted[i];
        size_t at = i;
        for (; at && sorted[at - 1].hash > feature.hash; at--) sorted[at] = sorted[at - 1];
        sorted[at] = feature;
    }
    for (size_t i = 0; i < count; i++) {
        ((uint64_t *)result->data)[i] = sorted[i].hash;
        if (set->weights) ((double *)result->data)[count + i] = sorted[i].weight;
    }
    return true;
}

/* Reduce a set to the features that containment samples. */
static void keep_sampled(Set *set, uint32_t modulus) {
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        uint64_t hash = set->hashes[kept] = set->hashes[i];
        kept += (uint32_t)hash % modulus == 0;
    }
    set->weights = NULL, set->count = kept;
}
