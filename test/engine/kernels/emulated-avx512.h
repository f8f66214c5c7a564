/* Has SIMDe stand in for the AVX-512 intrinsics, on a processor with AVX2. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks the two conversions of float16. Each is that of AVX2, twice. */
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph

#define _mm512_cvtph_ps widen_sixteen
static inline __m512 widen_sixteen(__m256i halves) {
  union {
    __m256 parts[2];
    __m512 whole;
  } floats = {{_mm256_cvtph_ps(_mm256_castsi256_si128(halves)), _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))}};
  return floats.whole;
}

#define _mm512_cvtps_ph(floats, rounding)                                     \
  _mm256_set_m128i(_mm256_cvtps_ph(_mm512_extractf32x8(floats, 1), rounding), \
                   _mm256_cvtps_ph(_mm512_extractf32x8(floats, 0), rounding))
#define _mm512_extractf32x8(floats, part) _mm256_loadu_ps((const float *)&(floats) + 8 * (part))
