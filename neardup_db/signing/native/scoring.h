/* The similarity of two signed documents. Their data may be unaligned. */

/* Only equal sets score 1, and an estimate should not even be printed as 1. */
#define HIGHEST_ESTIMATE 0.9999
#define HIGHEST_EXACT (1 - DBL_EPSILON / 2)

INLINE double compare_sketches(const uint8_t *a, const uint8_t *b, int bins, int bits) {
    uint64_t counts;
    int at = count_bins(a, b, bins / 8, bits, &counts);
    int64_t either = counts & 0xFFFF, both = counts >> 16 & 0xFFFF, equal = counts >> 32;
    const int64_t code_count = (1 << bits) - 1;
    for (; at < bins / 8; at += 8) {
        uint64_t in_a = 0, in_b = 0, differ = 0;
        for (int plane = 0; plane < bits; plane++) {
            uint64_t x = load64(a + plane * (bins / 8) + at),
                     y = load64(b + plane * (bins / 8) + at);
            in_a |= x, in_b |= y, differ |= x ^ y;
        }
        either += __builtin_popcountll(in_a | in_b);
        both += __builtin_popcountll(in_a & in_b);
        equal += __builtin_popcountll(in_a & ~differ);
    }
    /* Take off the agreements that chance explains. One division keeps exact ratios exact. */
    int64_t shared = code_count * equal - both;
    return shared > 0 ? (double)shared / ((code_count - 1) * either) : 0;
}

static double compare_sets(const Signed *a, const Signed *b) {
    size_t a_count = a->feature_bytes / 8, b_count = b->feature_bytes / 8, shared = 0;
    for (size_t i = 0, j = 0; i < a_count && j < b_count;) {
        uint64_t x = load64(a->features + 8 * i), y = load64(b->features + 8 * j);
        shared += x == y, i += x <= y, j += y <= x;
    }
    return shared ? (double)shared / (a_count + b_count - shared) : 0;
}

INLINE double weight_at(const Signed *document, size_t i) {
    double weight;
    memcpy(&weight, document->features + document->feature_bytes / 2 + 8 * i, 8);
    return weight;
}

/* Sums run in the order of the hashes, so that their rounding is the same everywhere. */
static double compare_weights(const Signed *a, const Signed *b, double scale) {
    size_t a_count = a->feature_bytes / 16, b_count = b->feature_bytes / 16;
    double shared = 0, all = 0;
    for (size_t i = 0, j = 0; i < a_count || j < b_count;) {
        uint64_t x = i < a_count ? load64(a->features + 8 * i) : UINT64_MAX;
        uint64_t y = j < b_count ? load64(b->features + 8 * j) : UINT64_MAX;
        double left = i < a_count && x <= y ? weight_at(a, i++) * scale : 0;
        double right = j < b_count && y <= x ? weight_at(b, j++) * scale : 0;
        shared += lesser(left, right), all += greater(left, right);
    }
    return shared > 0 ? shared / all : 0;
}

static double score(const Spec *spec, const Signed *a, const Signed *b) {
    double small = lesser(size_of(a), size_of(b)), large = greater(size_of(a), size_of(b));
    if (!(small > 0)) return 0;
    if (load64(a->record) == load64(b->record)) return 1;
    if (spec->exact) {
        /* Weights so large that their size was capped could overflow a sum. */
        double scale = large < FLT_MAX ? 1 : 0x1p-64;
        return lesser(spec->weighted ? compare_weights(a, b, scale) : compare_sets(a, b),
                      HIGHEST_EXACT);
    }
    const uint8_t *x = a->record + sketch_offset(spec), *y = b->record + sketch_offset(spec);
    double estimate = spec->bits == 1     ? compare_parities(spec, a, b)
                      : spec->bits != 2   ? compare_sketches(x, y, spec->bins, spec->bits)
                      : spec->bins == 512 ? compare_sketches(x, y, 512, 2)
                                          : compare_sketches(x, y, spec->bins, 2);
    /* Unequal sets of one size each have a feature that the other lacks. */
    double one = small == large && !spec->weighted;
    return lesser(lesser(estimate, (small - one) / (large + one)), HIGHEST_ESTIMATE);
}
