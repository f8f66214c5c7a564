/*
 * All that differs between instruction sets. A vector has one lane of 32 bits for each of LANES rows of a matrix, so
 * no sum ever crosses lanes, and a row's result does not depend on the width of the vector.
 *
 * Each set's header gives:
 *   load_rows          16 bytes of each of LANES rows, as four vectors: the first has each row's first four bytes.
 *   look_up            Replaces each byte, which is below 16, by that entry of a table.
 *   nibble_correction  What a sum starts from, so that it comes out as if `centre` were taken off each weight.
 *   add_nibbles        Adds to a sum each row's four weights, which are from 0 to 24, times four levels.
 *   finish_nibbles     The sum of a block, as one integer for each row.
 *   byte_correction    The same for weights from 0 to 255, with a centre of 128. Their sums need no finishing.
 *   add_bytes
 *   multiply_add       a * b + c, rounded once.
 *   load_halves        LANES float16 values, as floats.
 *   store_halves       The reverse, rounding to the nearest.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(USE_AVX512)
#define LANES 16
#elif defined(USE_AVX2)
#define LANES 8
#elif defined(USE_NEON)
#define LANES 4
#else
#error "Define USE_AVX512, USE_AVX2 or USE_NEON."
#endif

/* For the inner loops, whose constant arguments must be folded and whose arrays must stay in registers. */
#define INLINE static inline __attribute__((always_inline))

typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

#define BLOCK_SIZE 32
#define BLOCK_WORDS (BLOCK_SIZE / 4)

/* 32 activations, rounded to 8 bits. */
typedef struct {
  int8_t levels[BLOCK_SIZE];
  float scale;
  int32_t correction;
} Block;

/* Four neighbouring levels, in every lane. */
INLINE Ints level_word(const Block *block, int word) {
  int32_t levels;
  memcpy(&levels, block->levels + 4 * word, sizeof levels);
  return levels + (Ints){0};
}

INLINE int32_t level_sum(const Block *block) {
  int32_t sum = 0;
  for (int at = 0; at < BLOCK_SIZE; at++) sum += block->levels[at];
  return sum;
}

INLINE Floats load_floats(const float *source) {
  Floats values;
  memcpy(&values, source, sizeof values);
  return values;
}

/* A scalar beside a vector is spread over it, and taking 0 away changes no value. */
INLINE Floats in_every_lane(float value) { return value - (Floats){0}; }

INLINE void store_floats(float *target, Floats values) { memcpy(target, &values, sizeof values); }

#if defined(USE_AVX512)
#include "simd-avx512.h"
#elif defined(USE_AVX2)
#include "simd-avx2.h"
#else
#include "simd-neon.h"
#endif
