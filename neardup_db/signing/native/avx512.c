/* The pipeline for x86 processors with the AVX-512 of Ice Lake and Zen 4, which `pipeline_named`
 * checks for. Earlier ones lack its byte permutes, and slow their clocks for it. */
#include "kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(                                                                      \
    __attribute__((                                                                                \
        target("avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq,bmi,bmi2"))),    \
    apply_to = function)
#else
#pragma GCC target("avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,avx512vpopcntdq,bmi,bmi2")
#endif

#define VECTORS "vectors_avx512.h"
#include "pipeline.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const Pipeline avx512_pipeline = PIPELINE;
#endif
