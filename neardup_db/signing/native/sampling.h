/* A set of features to its record: digest, size, supershingles and sketch. */

/* A dart's value has its round above this many random bits. */
#define DART_BITS 27
#define DART_ROUNDS 28

INLINE void offer(uint32_t *slots, size_t slot_count, uint64_t hash, uint32_t value) {
    uint32_t *slot = slots + ((hash >> 32) * slot_count >> 32);
    *slot = least(*slot, value);
}

/* out[i] is the least of the slots whose number is i modulo `count`. */
static void fold_slots(const uint32_t *restrict slots, size_t slot_count, uint32_t *restrict out,
                       size_t count) {
    memcpy(out, slots, 4 * count);
    for (size_t first = count; first < slot_count; first += count) {
        size_t length = least(count, slot_count - first);
        for (size_t i = 0; i < length; i++) out[i] = least(out[i], slots[first + i]);
    }
}

/* A sample that no feature fell into becomes an independent min-hash of the whole set. Small sets
 * have many such samples and large sets none, so this is cheap for both. */
static void fill_empty(const Spec *spec, const Set *set, uint32_t *samples, size_t count,
                       uint32_t *lanes) {
    size_t empty = list_multipliers(samples, spec->keys + KEY_SAMPLES, count, lanes);
    if (!empty) return;
    memset(lanes + empty, 0, 4 * LANES);
    for (size_t at = 0; at < empty; at += LANES)
        least_products(set->hashes, set->count, lanes + at);
    fill_in_order(samples, count, lanes);
}

static void put_header(uint8_t *record, uint64_t sum, size_t count, double size) {
    uint64_t digest = mix(sum + count);
    float stored = size < FLT_MIN ? FLT_MIN : size > FLT_MAX ? FLT_MAX : size;
    memcpy(record, &digest, 8);
    memcpy(record + 8, &stored, 4);
}

static void sample_plain(const Spec *spec, const Set *set, uint32_t *slots, uint8_t *record) {
    uint64_t sum = 0;
    for (size_t i = 0, slot_count = spec->slots; i < set->count; i++) {
        sum += set->hashes[i];
        offer(slots, slot_count, set->hashes[i], set->hashes[i]);
    }
    put_header(record, sum, set->count, set->count);
}

static bool any_empty(const uint32_t *slots, size_t count) {
    uint32_t empty = 0;
    for (size_t i = 0; i < count; i++) empty += slots[i] == EMPTY;
    return empty;
}

/* Each feature throws darts in proportion to its weight, twice as many in each round, until every
 * slot is hit. `shares` is room for the weights as 32-bit fractions of a power of two. */
static void sample_weighted(const Spec *spec, const Set *set, uint32_t *shares, uint32_t *slots,
                            uint8_t *record) {
    double heaviest = 0;
    uint64_t sum = 0, total = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (set->weights[i] > heaviest) heaviest = set->weights[i];
        sum += mix(set->hashes[i] ^ mix(load64(set->weights + i)));
    }
    /* Scaling by powers of two is exact; two factors reach where one would overflow. */
    int exponent;
    frexp(heaviest, &exponent);
    int scale = 32 - exponent;
    double first = ldexp(1, scale / 2), second = ldexp(1, scale - scale / 2);
    for (size_t i = 0; i < set->count; i++) total += shares[i] = set->weights[i] * first * second;
    put_header(record, sum, set->count, ldexp(total, -scale));

    const size_t slot_count = spec->slots, count = set->count;
    const uint64_t *hashes = set->hashes;
    for (uint32_t round = 0; round < DART_ROUNDS && any_empty(slots, slot_count); round++) {
        int shift = bit_length(total) - round;
        uint64_t level = mix((uint64_t)(shift - scale) * GOLDEN + SHINGLE_BASE);
        for (size_t i = 0; i < count; i++) {
            uint64_t state = folded_product(hashes[i] ^ level, GOLDEN);
            for (uint64_t darts = (shares[i] + (state >> (64 - shift))) >> shift; darts; darts--) {
                state += GOLDEN;
                uint64_t dart = folded_product(state, state ^ SHINGLE_BASE);
                offer(slots, slot_count, dart,
                      round << DART_BITS | (dart & ((1 << DART_BITS) - 1)));
            }
        }
    }
    for (size_t i = 0; i < slot_count; i++) slots[i] &= (1 << DART_BITS) - 1;
}

static void put_supershingles(const Spec *spec, const uint32_t *samples, uint8_t *out) {
    const uint64_t *keys = spec->keys + KEY_SAMPLES;
    const int size = spec->samples, bytes = spec->supershingle_bytes;
    int done = put_fourfold(samples, keys, size == 4 && bytes == 2 ? spec->supershingles : 0, out);
    samples += size * done, keys += size * done, out += bytes * done;
    for (int left = spec->supershingles - done; left; left--, out += bytes) {
        uint64_t sum = 0;
        for (int k = 0; k < size; k++) {
            sum += (*samples++ + 1ull) * (*keys++ | 1);
            __asm__("" : "+r"(sum)); /* Too short a loop to gain from vectors. */
        }
        /* The sketch is written later, over what a 2-byte supershingle spills. */
        uint32_t supershingle = mix(sum);
        memcpy(out, &supershingle, 4);
    }
}

/* Bit p of every bin's code goes to plane p, so that scoring takes 64 bins at a time. */
static void put_sketch(const Spec *spec, const uint32_t *bins, uint8_t *out) {
    const int bits = spec->bits, plane_bytes = spec->bins / 8;
    for (int at = 0; at < plane_bytes; at += 4, bins += 32)
        if (bits == 2)
            put_codes(bins, 2, out + at, plane_bytes);
        else
            put_codes(bins, bits, out + at, plane_bytes);
}

static bool sign(const Spec *spec, Scratch *scratch, Document *document) {
    Set set;
    uint8_t *record = document->record;
    if (!collect(spec, scratch, document, &set)) return false;
    if (!set.count) {
        memset(record, 0, record_size(spec));
        if (set.had_features) record[0] = ALL_IGNORED;
        return true;
    }
    size_t slot_count = spec->slots, sample_count = spec->samples * spec->supershingles;
    uint32_t *slots = reserve(&scratch->slots, 4 * (3 * slot_count + LANES) + spec->bins);
    if (!slots) return false;
    memset(slots, 0xFF, 4 * slot_count);
    if (spec->weighted) {
        /* The hash table has served, and has a place for each feature. */
        sample_weighted(spec, &set, scratch->table.data, slots, record);
        put_supershingles(spec, slots, record + RECORD_HEADER);
        put_sketch(spec, slots, record + sketch_offset(spec));
    } else {
        uint32_t *folded = slots + slot_count;
        sample_plain(spec, &set, slots, record);
        /* With no slots to spare, samples would split the set and stray from the layout's curve. */
        fold_slots(slots, slot_count, folded, least(slot_count, 2 * sample_count + 64));
        fill_empty(spec, &set, folded, sample_count, folded + slot_count);
        put_supershingles(spec, folded, record + RECORD_HEADER);
        if (spec->bits == 1) {
            put_parities(spec, &set, (uint8_t *)folded, record + sketch_offset(spec));
        } else if ((size_t)spec->bins == slot_count) {
            put_sketch(spec, slots, record + sketch_offset(spec));
        } else {
            fold_slots(slots, slot_count, folded, spec->bins);
            put_sketch(spec, folded, record + sketch_offset(spec));
        }
    }
    if (spec->exact && !export_sorted(scratch, &set, &document->features)) return false;
    if (!spec->modulus) return true;
    keep_sampled(&set, spec->modulus);
    return export_sorted(scratch, &set, &document->samples);
}
