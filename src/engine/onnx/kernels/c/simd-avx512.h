/* AVX-512 with VNNI. simd.h says what each function does. */
#pragma once

#include <immintrin.h>

INLINE __m128i load_16_bytes(const uint8_t *source) { return _mm_loadu_si128((const __m128i *)source); }

INLINE __m256i load_32_bytes(const uint8_t *source) { return _mm256_loadu_si256((const __m256i *)source); }

/* Transposes the words of four vectors, within each 16 bytes. */
INLINE void transpose_words(const __m512i rows[4], Ints words[4]) {
  __m512i front_01 = _mm512_unpacklo_epi32(rows[0], rows[1]);
  __m512i back_01 = _mm512_unpackhi_epi32(rows[0], rows[1]);
  __m512i front_23 = _mm512_unpacklo_epi32(rows[2], rows[3]);
  __m512i back_23 = _mm512_unpackhi_epi32(rows[2], rows[3]);
  words[0] = (Ints)_mm512_unpacklo_epi64(front_01, front_23);
  words[1] = (Ints)_mm512_unpackhi_epi64(front_01, front_23);
  words[2] = (Ints)_mm512_unpacklo_epi64(back_01, back_23);
  words[3] = (Ints)_mm512_unpackhi_epi64(back_01, back_23);
}

INLINE void load_rows(const uint8_t *first, size_t stride, Ints words[4]) {
  __m512i rows[4];
  for (int row = 0; row < 4; row++) {
    rows[row] = _mm512_broadcast_i32x4(load_16_bytes(first + row * stride));
    rows[row] = _mm512_inserti32x4(rows[row], load_16_bytes(first + (row + 4) * stride), 1);
    rows[row] = _mm512_inserti32x4(rows[row], load_16_bytes(first + (row + 8) * stride), 2);
    rows[row] = _mm512_inserti32x4(rows[row], load_16_bytes(first + (row + 12) * stride), 3);
  }
  transpose_words(rows, words);
}

/* As load_rows of `first` and of `first + 16`, with half as many loads. */
#define HAS_WIDE_ROWS
INLINE void load_wide_rows(const uint8_t *first, size_t stride, Ints words[8]) {
  Ints halves[2][4];
  for (int half = 0; half < 2; half++) {
    __m512i rows[4];
    for (int row = 0; row < 4; row++) {
      const uint8_t *start = first + (8 * half + row) * stride;
      rows[row] =
          _mm512_inserti64x4(_mm512_castsi256_si512(load_32_bytes(start)), load_32_bytes(start + 4 * stride), 1);
    }
    transpose_words(rows, halves[half]);
  }
  for (int word = 0; word < 4; word++) {
    words[word] = (Ints)_mm512_shuffle_i32x4((__m512i)halves[0][word], (__m512i)halves[1][word], 0x88);
    words[word + 4] = (Ints)_mm512_shuffle_i32x4((__m512i)halves[0][word], (__m512i)halves[1][word], 0xdd);
  }
}

INLINE Ints look_up(const uint8_t table[16], Ints indices) {
  return (Ints)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_16_bytes(table)), (__m512i)indices);
}

INLINE int32_t nibble_correction(const Block *block, int centre) { return -centre * level_sum(block); }

INLINE Ints add_nibbles(Ints sums, Ints weights, const Block *block, int word) {
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)level_word(block, word));
}

INLINE Ints finish_nibbles(Ints sums) { return sums; }

/* VNNI sums in 32 bits, so whole bytes need nothing more. */
INLINE int32_t byte_correction(const Block *block) { return nibble_correction(block, 128); }

INLINE Ints add_bytes(Ints sums, Ints weights, const Block *block, int word) {
  return add_nibbles(sums, weights, block, word);
}

INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }

INLINE Floats load_halves(const uint16_t *source) { return _mm512_cvtph_ps(load_32_bytes((const uint8_t *)source)); }

INLINE void store_halves(uint16_t *target, Floats values) {
  _mm256_storeu_si256((__m256i *)target, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
