/* A set of numbers, which takes each many times over and gives each once, in order. */

typedef struct {
    /* The members, and a hash table of each plus one that is at most a quarter full. */
    uint64_t *numbers, *slots, count;
    int bits;
} Candidates;

static const uint64_t SCATTER = 0x9E3779B97F4A7C15;

static int no_memory(void) {
    PyErr_NoMemory();
    return -1;
}

/* Neighbors get neighboring slots, since a family's numbers often follow each other. */
static inline uint64_t first_slot(int bits, uint64_t number) {
    return (number + (number >> bits) * SCATTER) & ((1ULL << bits) - 1);
}

static inline uint64_t *slot_of(uint64_t *slots, int bits, uint64_t number) {
    uint64_t mask = (1ULL << bits) - 1, at = first_slot(bits, number);
    while (slots[at] != number + 1 && slots[at]) at = (at + (number * SCATTER >> 32 | 1)) & mask;
    return slots + at;
}

static int grow_candidates(Candidates *set) {
    set->bits = set->bits ? set->bits + 2 : 7;
    free(set->slots);
    set->slots = calloc(1ULL << set->bits, 8);
    uint64_t *numbers = realloc(set->numbers, (8ULL << set->bits) / 4);
    if (numbers) set->numbers = numbers;
    if (!numbers || !set->slots) return no_memory();
    for (uint64_t i = 0; i < set->count; i++) *slot_of(set->slots, set->bits, numbers[i]) = numbers[i] + 1;
    return 0;
}

static inline int add_candidate(Candidates *set, uint64_t number) {
    uint64_t *slot = slot_of(set->slots, set->bits, number);
    if (*slot) return 0;
    *slot = number + 1, set->numbers[set->count++] = number;
    return 4 * set->count >> set->bits ? grow_candidates(set) : 0;
}

/* Ends the set: its table becomes the room for a sort, by insertion or by radix. */
static const uint64_t *sort_candidates(Candidates *set) {
    uint64_t *from = set->numbers, *to = set->slots, differing = 0;
    if (set->count < 24) {
        for (uint64_t i = 0, at; i < set->count; to[at] = from[i++])
            for (at = i; at && to[at - 1] > from[i]; at--) to[at] = to[at - 1];
        return to;
    }
    for (uint64_t i = 1; i < set->count; i++) differing |= from[i] ^ from[0];
    for (int shift = 0; shift < bit_length(differing); shift += 8) {
        uint64_t starts[257] = {0}, *sorted = to;
        for (uint64_t i = 0; i < set->count; i++) starts[(from[i] >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
        for (uint64_t i = 0; i < set->count; i++) to[starts[from[i] >> shift & 255]++] = from[i];
        to = from, from = sorted;
    }
    return from;
}
