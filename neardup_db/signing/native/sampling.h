/* A set of features to its record: digest, size, supershingles and sketch. */

#define EMPTY UINT32_MAX
/* A dart's value has its round above this many random bits. */
#define DART_BITS 27
#define DART_ROUNDS 28
/* Empty samples are filled this many at a time. */
#define LANES 16

INLINE uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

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

/* Replace each of LANES multipliers by its least product with a feature. */
INLINE void least_products(const Set *set, uint32_t *lanes) {
#ifdef USE_AVX2
    __m256i *vectors = (__m256i *)lanes, low = _mm256_set1_epi32(-1), high = low;
    __m256i first = _mm256_loadu_si256(vectors), second = _mm256_loadu_si256(vectors + 1);
    for (size_t i = 0; i < set->count; i++) {
        __m256i value = _mm256_set1_epi32((uint32_t)set->hashes[i]);
        low = _mm256_min_epu32(low, _mm256_mullo_epi32(value, first));
        high = _mm256_min_epu32(high, _mm256_mullo_epi32(value, second));
    }
    _mm256_storeu_si256(vectors, low);
    _mm256_storeu_si256(vectors + 1, high);
#else
    uint32_t best[LANES];
    memset(best, 0xFF, sizeof best);
    for (size_t i = 0; i < set->count; i++)
        for (int k = 0; k < LANES; k++)
            best[k] = least(best[k], lanes[k] * (uint32_t)set->hashes[i]);
    memcpy(lanes, best, sizeof best);
#endif
}

/* A sample that no feature fell into becomes an independent min-hash of the whole set. Small sets
 * have many such samples and large sets none, so this is cheap for both. */
static void fill_empty(const Spec *spec, const Set *set, uint32_t *samples, size_t count) {
    for (size_t next = 0; next < count;) {
        uint32_t places[LANES], lanes[LANES] = {0}, used = 0;
        for (; next < count && used < LANES; next++) {
            places[used] = next;
            lanes[used] = spec->keys[KEY_SAMPLES + next] | 1;
            used += samples[next] == EMPTY;
        }
        if (used) least_products(set, lanes);
        for (uint32_t k = 0; k < used; k++) samples[places[k]] = lanes[k];
    }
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
    for (int left = spec->supershingles; left; left--, out += bytes) {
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
    const uint32_t code_count = (1 << bits) - 1;
    for (int at = 0; at < plane_bytes; at += 4, bins += 32) {
#ifdef USE_AVX2
        __m256i codes[4];
        for (int k = 0; k < 4; k++) {
            __m256i values = _mm256_loadu_si256((const __m256i *)bins + k);
            __m256i hashed = _mm256_mullo_epi32(values, _mm256_set1_epi32(GOLDEN >> 32));
            __m256i code =
                _mm256_mulhi_epu16(_mm256_srli_epi32(hashed, 16), _mm256_set1_epi32(code_count));
            __m256i empty = _mm256_cmpeq_epi32(values, _mm256_set1_epi32(-1));
            codes[k] = _mm256_andnot_si256(empty, _mm256_add_epi32(code, _mm256_set1_epi32(1)));
        }
        __m256i bytes = load_narrowed(codes, 4);
        for (int plane = 0; plane < bits; plane++) {
            uint32_t packed = _mm256_movemask_epi8(_mm256_slli_epi16(bytes, 7 - plane));
            memcpy(out + plane * plane_bytes + at, &packed, 4);
        }
#else
        uint8_t codes[32];
        for (int k = 0; k < 32; k++) {
            uint32_t hashed = bins[k] * (uint32_t)(GOLDEN >> 32);
            codes[k] = (1 + ((hashed >> 16) * code_count >> 16)) & -(bins[k] != EMPTY);
        }
        for (int plane = 0; plane < bits; plane++)
            for (int k = 0; k < 4; k++) {
                uint64_t lowest = load64(codes + 8 * k) >> plane & 0x0101010101010101ull;
                out[plane * plane_bytes + at + k] = lowest * GATHER_BITS >> 56;
            }
#endif
    }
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
    uint32_t *slots = reserve(&scratch->slots, 2 * 4 * slot_count + spec->bins);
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
        fill_empty(spec, &set, folded, sample_count);
        put_supershingles(spec, folded, record + RECORD_HEADER);
        if (spec->bits == 1) {
            put_parities(spec, &set, (uint8_t *)folded, record + sketch_offset(spec));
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
