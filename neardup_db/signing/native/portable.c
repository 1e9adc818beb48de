/* The pipeline for any processor. */
#include "pipeline.h"

const Pipeline portable_pipeline = {sign, score, hash_shingles};
