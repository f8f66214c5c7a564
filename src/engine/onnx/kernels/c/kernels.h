/* The kernels, and their settings. ../structs.ts has the same layouts. */
#pragma once

#include "kernel.h"
#include "product.h"

/* Its settings are a Matrix. */
Kernel run_linear;

/* gpt-oss's mixture of experts. Each matrix has the experts' rows one below the other. */
typedef struct {
  size_t count;
  size_t active;
  float alpha;
  float limit;
  const float *router; /* [count, hidden] */
  const float *router_bias;
  Matrix up; /* Its rows alternate between gate and value. */
  Matrix down;
} Experts;

Kernel run_experts;

/* A table of bfloat16 in a file. The input is int64 ids. */
typedef struct {
  int file;
  size_t offset;
  size_t rows;
  size_t columns;
} Embedding;

Kernel run_embedding;

/* Consecutive tokens of one sequence, and that sequence's cache for one layer. */
typedef struct {
  size_t tokens;
  size_t first_position;
  size_t dropped_positions; /* A position lies this much earlier in the cache. */
  size_t capacity;
  uint16_t *keys; /* float16, [cache_heads, capacity, head_size] */
  uint16_t *values;
} Slice;

/* The inputs are queries, keys and values side by side, the rotary cosines and sines, and the sinks if there are any.
 */
typedef struct {
  size_t heads;
  size_t cache_heads;
  size_t head_size; /* A multiple of 32. */
  size_t window;    /* Counts the token itself. 0 where there is none. */
  float scale;
  const Slice *slices; /* They follow each other, and have all the step's tokens. */
} Attention;

Kernel run_attention;
