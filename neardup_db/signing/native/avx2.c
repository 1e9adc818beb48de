/* The pipeline for x86 processors with AVX2 and BMI2, which `pipeline_named` checks for. */
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,bmi2,popcnt"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,bmi2,popcnt")
#endif

#define VECTORS "vectors_avx2.h"
#include "pipeline.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Pipeline avx2_pipeline = PIPELINE;
#endif
