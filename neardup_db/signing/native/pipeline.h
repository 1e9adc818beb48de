/* Every step, in order. portable.c and its like each compile them for their own instructions. */
#include "hashing.h"
#include "vectors.h"

#include "normalize.h"
#include "shingles.h"
#include "sets.h"
#include "parity.h"
#include "sampling.h"
#include "scoring.h"
#include "runs.h"

#define PIPELINE {sign, cut_words, find_runs, index_runs, score, hash_shingles, hash_integers}
