#pragma once

#include <stdint.h>
#include <string.h>

/*
 * e^x within 3e-7 of itself, for x up to 88. Below -87 it is 0. Unlike the C library's, a loop over it is compiled to
 * vectors.
 */
static inline float exponential(float x) {
  /* x = n ln 2 + rest, for a whole n. Adding 1.5 x 2^23 rounds, and leaves n in the low bits. */
  float shifted = x * 1.44269504f + 0x1.8p23f;
  float n = shifted - 0x1.8p23f;
  /* ln 2 in two parts, of which the first times n is exact. */
  float rest = x - n * 0.693359375f + n * 2.12194440e-4f;
  float series = 1.0f / 720;
  series = series * rest + 1.0f / 120;
  series = series * rest + 1.0f / 24;
  series = series * rest + 1.0f / 6;
  series = series * rest + 1.0f / 2;
  series = series * rest + 1;
  series = series * rest + 1;

  uint32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 127) << 23;
  float two_to_the_n;
  memcpy(&two_to_the_n, &bits, sizeof bits);
  return x < -87 ? 0 : series * two_to_the_n;
}
