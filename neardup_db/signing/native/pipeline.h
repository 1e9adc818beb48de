/* Every step, in order. avx2.c and portable.c each compile them for their own instructions. */
#include "hashing.h"

#include "normalize.h"
#include "shingles.h"
#include "sets.h"
#include "parity.h"
#include "sampling.h"
#include "scoring.h"
#include "runs.h"

#define PIPELINE {sign, cut_words, find_runs, index_runs, score, hash_shingles}
