/* AVX2, with FMA and F16C. simd.h says what each function does. */
#pragma once

#include <immintrin.h>

INLINE void load_rows(const uint8_t *first, size_t stride, Ints words[4]) {
  __m256i rows[4];
  for (int row = 0; row < 4; row++) {
    __m128i low = _mm_loadu_si128((const __m128i *)(first + row * stride));
    __m128i high = _mm_loadu_si128((const __m128i *)(first + (row + 4) * stride));
    rows[row] = _mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1);
  }
  __m256i front_01 = _mm256_unpacklo_epi32(rows[0], rows[1]);
  __m256i back_01 = _mm256_unpackhi_epi32(rows[0], rows[1]);
  __m256i front_23 = _mm256_unpacklo_epi32(rows[2], rows[3]);
  __m256i back_23 = _mm256_unpackhi_epi32(rows[2], rows[3]);
  words[0] = (Ints)_mm256_unpacklo_epi64(front_01, front_23);
  words[1] = (Ints)_mm256_unpackhi_epi64(front_01, front_23);
  words[2] = (Ints)_mm256_unpacklo_epi64(back_01, back_23);
  words[3] = (Ints)_mm256_unpackhi_epi64(back_01, back_23);
}

INLINE Ints look_up(const uint8_t table[16], Ints indices) {
  int64_t halves[2];
  memcpy(halves, table, sizeof halves);
  __m256i entries = _mm256_setr_epi64x(halves[0], halves[1], halves[0], halves[1]);
  return (Ints)_mm256_shuffle_epi8(entries, (__m256i)indices);
}

/* Two numbers of 16 bits: one for the first two levels of every word, and one for the other two. */
INLINE int32_t nibble_correction(const Block *block, int centre) {
  __m256i levels = _mm256_loadu_si256((const __m256i *)block->levels);
  __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8((char)centre), levels);
  __m128i sums = _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
  sums = _mm_add_epi16(sums, _mm_srli_si128(sums, 8));
  sums = _mm_add_epi16(sums, _mm_srli_si128(sums, 4));
  return _mm_cvtsi128_si32(_mm_sub_epi16(_mm_setzero_si128(), sums));
}

/* The sums stay in 16 bits. They may wrap on the way, but end within 16 x 12 x 127, which fits. */
INLINE Ints add_nibbles(Ints sums, Ints weights, const Block *block, int word) {
  __m256i pairs = _mm256_maddubs_epi16((__m256i)weights, (__m256i)level_word(block, word));
  return (Ints)_mm256_add_epi16((__m256i)sums, pairs);
}

INLINE Ints finish_nibbles(Ints sums) { return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1)); }

INLINE int32_t byte_correction(const Block *block) {
  (void)block;
  return 0;
}

/* Two unsigned weights times their levels could saturate 16 bits. So they are centred, and the levels get the signs. */
INLINE Ints add_bytes(Ints sums, Ints weights, const Block *block, int word) {
  __m256i centred = _mm256_xor_si256((__m256i)weights, _mm256_set1_epi8(-128));
  __m256i levels = _mm256_sign_epi8((__m256i)level_word(block, word), centred);
  __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(centred), levels);
  return sums + (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

INLINE Floats load_halves(const uint16_t *source) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)source)); }

INLINE void store_halves(uint16_t *target, Floats values) {
  _mm_storeu_si128((__m128i *)target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
