/* Small products of floats, for attention. */
#pragma once

#include "simd.h"

/* As many as keep their sums in registers. */
#define MAX_ROWS 4

/* Floats in rows that are `stride` apart. */
typedef struct {
  float *first;
  size_t stride;
} Rows;

INLINE void add_product_rows(size_t rows, Rows left, Rows right, size_t depth, size_t columns, Rows target) {
  for (size_t column = 0; column < columns; column += 2 * LANES) {
    Floats sums[MAX_ROWS][2];
    for (size_t row = 0; row < rows; row++)
      for (size_t half = 0; half < 2; half++)
        sums[row][half] = load_floats(target.first + row * target.stride + column + half * LANES);
    for (size_t at = 0; at < depth; at++)
      for (size_t row = 0; row < rows; row++)
        for (size_t half = 0; half < 2; half++) {
          Floats factor = in_every_lane(left.first[row * left.stride + at]);
          Floats others = load_floats(right.first + at * right.stride + column + half * LANES);
          sums[row][half] = multiply_add(factor, others, sums[row][half]);
        }
    for (size_t row = 0; row < rows; row++)
      for (size_t half = 0; half < 2; half++)
        store_floats(target.first + row * target.stride + column + half * LANES, sums[row][half]);
  }
}

/* target[rows, columns] += left[rows, depth] x right[depth, columns], for a multiple of 32 columns. */
static void add_product(size_t rows, Rows left, Rows right, size_t depth, size_t columns, Rows target) {
  if (rows == 4)
    add_product_rows(4, left, right, depth, columns, target);
  else if (rows == 3)
    add_product_rows(3, left, right, depth, columns, target);
  else if (rows == 2)
    add_product_rows(2, left, right, depth, columns, target);
  else
    add_product_rows(1, left, right, depth, columns, target);
}
