/* The pipeline for any processor. */
#include "pipeline.h"

const Pipeline portable_pipeline = PIPELINE;
