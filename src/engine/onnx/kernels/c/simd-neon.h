/* NEON with dot products. simd.h says what each function does. */
#pragma once

#include <arm_neon.h>

INLINE void load_rows(const uint8_t *first, size_t stride, Ints words[4]) {
  uint32x4_t rows[4];
  for (int row = 0; row < 4; row++) rows[row] = (uint32x4_t)vld1q_u8(first + row * stride);
  uint64x2_t front_01 = (uint64x2_t)vzip1q_u32(rows[0], rows[1]);
  uint64x2_t back_01 = (uint64x2_t)vzip2q_u32(rows[0], rows[1]);
  uint64x2_t front_23 = (uint64x2_t)vzip1q_u32(rows[2], rows[3]);
  uint64x2_t back_23 = (uint64x2_t)vzip2q_u32(rows[2], rows[3]);
  words[0] = (Ints)vzip1q_u64(front_01, front_23);
  words[1] = (Ints)vzip2q_u64(front_01, front_23);
  words[2] = (Ints)vzip1q_u64(back_01, back_23);
  words[3] = (Ints)vzip2q_u64(back_01, back_23);
}

INLINE Ints look_up(const uint8_t table[16], Ints indices) {
  return (Ints)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
}

INLINE int32_t nibble_correction(const Block *block, int centre) { return -centre * level_sum(block); }

/* The instruction takes the weights as signed, which makes no difference below 128. */
INLINE Ints dot_nibbles(const Ints weights[BLOCK_WORDS], const Block *block) {
  int32x4_t sums = vdupq_n_s32(block->correction);
  for (int word = 0; word < BLOCK_WORDS; word += 4) {
    int8x16_t levels = vld1q_s8(block->levels + 4 * word);
    sums = vdotq_laneq_s32(sums, (int8x16_t)weights[word], levels, 0);
    sums = vdotq_laneq_s32(sums, (int8x16_t)weights[word + 1], levels, 1);
    sums = vdotq_laneq_s32(sums, (int8x16_t)weights[word + 2], levels, 2);
    sums = vdotq_laneq_s32(sums, (int8x16_t)weights[word + 3], levels, 3);
  }
  return (Ints)sums;
}

INLINE int32_t byte_correction(const Block *block) {
  (void)block;
  return 0;
}

INLINE Ints dot_bytes(const Ints weights[BLOCK_WORDS], const Block *block) {
  Ints centred[BLOCK_WORDS];
  for (int word = 0; word < BLOCK_WORDS; word++)
    centred[word] = (Ints)veorq_u8((uint8x16_t)weights[word], vdupq_n_u8(128));
  return dot_nibbles(centred, block);
}

INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE Floats load_halves(const uint16_t *source) { return (Floats)vcvt_f32_f16((float16x4_t)vld1_u16(source)); }

INLINE void store_halves(uint16_t *target, Floats values) {
  vst1_u16(target, (uint16x4_t)vcvt_f16_f32((float32x4_t)values));
}
