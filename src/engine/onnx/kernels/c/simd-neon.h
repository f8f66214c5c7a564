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

/* The instruction takes the weights as signed, which makes no difference below 128. Its lane must be a literal. */
INLINE Ints add_nibbles(Ints sums, Ints weights, const Block *block, int word) {
  int8x16_t levels = vld1q_s8(block->levels + 16 * (word / 4));
  if (word % 4 == 0) return (Ints)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, levels, 0);
  if (word % 4 == 1) return (Ints)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, levels, 1);
  if (word % 4 == 2) return (Ints)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, levels, 2);
  return (Ints)vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)weights, levels, 3);
}

INLINE Ints finish_nibbles(Ints sums) { return sums; }

INLINE int32_t byte_correction(const Block *block) {
  (void)block;
  return 0;
}

INLINE Ints add_bytes(Ints sums, Ints weights, const Block *block, int word) {
  return add_nibbles(sums, (Ints)veorq_u8((uint8x16_t)weights, vdupq_n_u8(128)), block, word);
}

INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return (Floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE Floats load_halves(const uint16_t *source) { return (Floats)vcvt_f32_f16((float16x4_t)vld1_u16(source)); }

INLINE void store_halves(uint16_t *target, Floats values) {
  vst1_u16(target, (uint16x4_t)vcvt_f16_f32((float32x4_t)values));
}
