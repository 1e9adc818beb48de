/* The pipeline for 64-bit Arm processors, all of which have NEON. */
#include "kernel.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define VECTORS "vectors_neon.h"
#include "pipeline.h"

const Pipeline neon_pipeline = PIPELINE;
#endif
