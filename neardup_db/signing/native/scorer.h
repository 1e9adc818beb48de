/* What `Signer.native_scorer` points to, for other C modules that score records where they lie. */
#ifndef NEARDUP_SCORER_H
#define NEARDUP_SCORER_H

#include <stddef.h>
#include <stdint.h>

#define SCORER_CAPSULE "neardup_db.scorer"

typedef struct Scorer {
    size_t record_size;
    /* The same bits as `Signer.score`. It needs neither the GIL nor aligned records. */
    double (*score)(const struct Scorer *, const uint8_t *a, const uint8_t *b);
} Scorer;

#endif
