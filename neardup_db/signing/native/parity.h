/* The parity sketch, in which each sampled feature flips the bit of its bin. parity.py says why.
 *
 * Two sketches cancel only where they sampled at the same rate. So a growing set halves its rate
 * one word of 64 bins at a time, and sets of like sizes agree on that of most words. */

/* The least signal that is scored, in standard deviations of that of unrelated sets: by itself,
 * and if equal supershingles show that the sets are related. */
#define SURE_SIGNAL 6
#define LEAST_SIGNAL 3

/* The first `thinned` words sample one feature in 2 << `halvings`, and the others twice as many. */
typedef struct {
    uint32_t halvings, thinned;
} Rate;

INLINE Rate rate_of(double size, uint32_t words) {
    uint32_t steps = (uint32_t)lesser(size, MAX_FEATURES) >> 7;
    if (steps < words) return (Rate){0, 0};
    uint32_t halvings = bit_length(steps) - bit_length(words);
    halvings -= steps >> halvings < words;
    return (Rate){halvings, (steps >> halvings) - words};
}

/* `flips` is room for a byte for each bin. */
static void put_parities(const Spec *spec, const Set *set, uint8_t *flips, uint8_t *out) {
    const size_t bins = spec->bins, count = set->count;
    const uint64_t *hashes = set->hashes;
    const Rate rate = rate_of((float)count, bins / 64);
    memset(flips, 0, bins);
    if (!rate.halvings && !rate.thinned) {
        for (size_t i = 0; i < count; i++) flips[(hashes[i] >> 32) * bins >> 32] ^= 1;
    } else {
        for (size_t i = 0; i < count; i++) {
            size_t bin = (hashes[i] >> 32) * bins >> 32;
            uint32_t last = UINT32_MAX >> (rate.halvings + (bin < 64 * rate.thinned));
            flips[bin] ^= (uint32_t)hashes[i] <= last;
        }
    }
    for (size_t i = 0; i < bins / 8; i++) out[i] = load64(flips + 8 * i) * GATHER_BITS >> 56;
}

/* Do two records have 32 bits of supershingles in common, as candidates do? */
static bool are_related(const Spec *spec, const uint8_t *a, const uint8_t *b) {
    int size = spec->supershingle_bytes, equal = 0;
    for (size_t at = RECORD_HEADER; at < sketch_offset(spec); at += size)
        equal += size * !memcmp(a + at, b + at, size);
    return equal >= 4;
}

INLINE int64_t differing_bits(const uint8_t *a, const uint8_t *b, size_t first, size_t stop) {
    int64_t count = 0;
    for (size_t word = first; word < stop; word++)
        count += __builtin_popcountll(load64(a + 8 * word) ^ load64(b + 8 * word));
    return count;
}

INLINE double compare_parities(const Spec *spec, const Signed *a, const Signed *b) {
    const uint32_t words = spec->bins / 64;
    const double small = lesser(size_of(a), size_of(b)), large = greater(size_of(a), size_of(b));
    const Rate low = rate_of(small, words), high = rate_of(large, words);
    /* The words that both sampled at the thinner of the smaller set's rates, and at its other. */
    uint32_t first_thin = high.halvings == low.halvings ? 0 : high.thinned;
    uint32_t first_dense = high.halvings == low.halvings ? high.thinned : words;
    if (high.halvings > low.halvings + 1 || first_thin > low.thinned) return 0;
    int64_t thin = 64 * (low.thinned - first_thin), dense = 64 * (words - first_dense);
    const uint8_t *x = a->record + sketch_offset(spec), *y = b->record + sketch_offset(spec);
    int64_t differing =
        differing_bits(x, y, first_thin, low.thinned) + differing_bits(x, y, first_dense, words);
    int64_t bins = thin + dense, lead = bins - 2 * differing;
    if (lead <= 0 || lead * lead < LEAST_SIGNAL * LEAST_SIGNAL * bins) return 0;
    if (lead * lead < SURE_SIGNAL * SURE_SIGNAL * bins && !are_related(spec, a->record, b->record))
        return 0;
    /* A thin bin's signal, of which a dense one's is the square. */
    double signal = 2 * lead / (thin + sqrt(thin * thin + 4 * dense * lead));
    /* Its logarithm by Simpson's rule, which unlike `log` rounds alike on every machine. */
    double load = 6 * (1 - signal) / (1 + 4 * sqrt(signal) + signal);
    double shared = (small + large - load * ((int64_t)spec->bins << low.halvings)) / 2;
    /* Where nothing was left out of the samples, the count is a whole number. */
    if (!high.halvings && !high.thinned) shared = floor(shared + 0.5);
    return shared > 0 ? shared / (small + large - shared) : 0;
}
