#include "product.h"

#include "kernel.h"

#define CACHE_LINE_BYTES 64
#define MAX_LEVEL 127

/* Twice an MXFP4 value is an integer from -12 to 12. These are those integers plus 12, by code. */
static const uint8_t MXFP4_VALUES[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

INLINE size_t block_bytes(Format format) { return format == INT8 ? BLOCK_SIZE : BLOCK_SIZE / 2; }
INLINE size_t scale_bytes(Format format) { return format == MXFP4 ? 1 : sizeof(float); }

/* Compared as integers, so that a NaN wins and goes on into the result. */
INLINE float largest_magnitude(const float *values) {
  int32_t largest = 0;
  for (int at = 0; at < BLOCK_SIZE; at++) {
    int32_t bits;
    memcpy(&bits, values + at, sizeof bits);
    bits &= INT32_MAX;
    largest = bits > largest ? bits : largest;
  }
  float magnitude;
  memcpy(&magnitude, &largest, sizeof magnitude);
  return magnitude;
}

/* Adding 1.5 x 2^23 leaves the nearest integer in the low bits of a float. */
INLINE int8_t nearest_level(float value) {
  float shifted = value + 0x1.8p23f;
  int32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  return (int8_t)bits;
}

void round_blocks(Format format, const float *restrict values, size_t count, Block *restrict blocks) {
  for (Block *block = blocks; block < blocks + count; block++, values += BLOCK_SIZE) {
    float largest = largest_magnitude(values);
    float levels_per_unit = largest > 1e-30f ? MAX_LEVEL / largest : 0;
    int8_t levels[BLOCK_SIZE];
    for (int at = 0; at < BLOCK_SIZE; at++) levels[at] = nearest_level(values[at] * levels_per_unit);
    block->scale = largest / MAX_LEVEL;
    if (format == INT8) {
      memcpy(block->levels, levels, BLOCK_SIZE);
      block->correction = byte_correction(block);
      continue;
    }
    /* The even ones, and then the odd ones: the order in which the halves of bytes come apart. */
    for (int pair = 0; pair < BLOCK_SIZE / 2; pair++) {
      block->levels[pair] = levels[2 * pair];
      block->levels[BLOCK_SIZE / 2 + pair] = levels[2 * pair + 1];
    }
    block->correction = nibble_correction(block, format == MXFP4 ? 12 : 8);
    if (format == MXFP4) block->scale /= 2;
  }
}

/* LANES rows of a matrix. */
typedef struct {
  const uint8_t *weights;
  const uint8_t *scales;
  size_t blocks;
} Group;

/* One block of each row, as a byte for each weight. */
INLINE void unpack_weights(Format format, Group group, size_t block, Ints weights[BLOCK_WORDS]) {
  const uint8_t *first = group.weights + block * block_bytes(format);
  size_t stride = group.blocks * block_bytes(format);
  load_rows(first, stride, weights);
  if (format == INT8) {
    load_rows(first + 16, stride, weights + 4);
    return;
  }
  for (int word = 0; word < 4; word++) {
    Ints even = weights[word] & 0x0f0f0f0f;
    Ints odd = (weights[word] >> 4) & 0x0f0f0f0f;
    weights[word] = format == MXFP4 ? look_up(MXFP4_VALUES, even) : even;
    weights[word + 4] = format == MXFP4 ? look_up(MXFP4_VALUES, odd) : odd;
  }
}

/* 16 bytes of each row's scales. Where a row has less left, nothing past its end is read. */
INLINE void load_scales(Format format, Group group, size_t first_block, Ints words[4]) {
  size_t stride = group.blocks * scale_bytes(format);
  size_t offset = first_block * scale_bytes(format);
  if (offset + 16 <= stride) {
    load_rows(group.scales + offset, stride, words);
    return;
  }
  uint8_t padded[LANES][16] = {{0}};
  for (size_t row = 0; row < LANES; row++)
    for (size_t at = offset; at < stride; at += scale_bytes(format))
      memcpy(&padded[row][at - offset], group.scales + row * stride + at, scale_bytes(format));
  load_rows(padded[0], 16, words);
}

/* As a vector for each block. An exponent byte becomes a float by moving to bit 23. */
INLINE void unpack_scales(Format format, Group group, size_t first_block, Floats scales[16]) {
  Ints words[4];
  load_scales(format, group, first_block, words);
  for (int word = 0; word < 4; word++) {
    if (format != MXFP4)
      scales[word] = (Floats)words[word];
    else
      for (int byte = 0; byte < 4; byte++) scales[4 * word + byte] = (Floats)((words[word] >> 8 * byte & 0xff) << 23);
  }
}

/*
 * The rows of a group are read side by side, which the processor does not foresee. The next group lies right behind
 * this one, so it is fetched from front to back meanwhile: as much of it as `bytes` of each of this one's rows.
 */
INLINE void prefetch_next_group(const uint8_t *start, size_t row_bytes, size_t offset, size_t bytes) {
  uintptr_t share = (uintptr_t)start + (row_bytes + offset) * LANES;
  for (size_t at = 0; at < bytes * LANES; at += CACHE_LINE_BYTES) __builtin_prefetch((const void *)(share + at));
}

INLINE void multiply_block(Format format, Group group, size_t block, Floats scale, const Block *const *inputs,
                           size_t tokens, Floats *restrict sums) {
  Ints weights[BLOCK_WORDS];
  unpack_weights(format, group, block, weights);
  for (size_t token = 0; token < tokens; token++) {
    const Block *input = inputs[token] + block;
    Ints dot = format == INT8 ? dot_bytes(weights, input) : dot_nibbles(weights, input);
    sums[token] = multiply_add(__builtin_convertvector(dot, Floats), scale * input->scale, sums[token]);
  }
}

INLINE void multiply_group(Format format, Group group, const Block *const *inputs, size_t tokens,
                           Floats *restrict sums) {
  const size_t blocks_per_load = 16 / scale_bytes(format);
  for (size_t token = 0; token < tokens; token++) sums[token] = (Floats){0};
  for (size_t first = 0; first < group.blocks; first += blocks_per_load) {
    Floats scales[16];
    prefetch_next_group(group.scales, group.blocks * scale_bytes(format), first * scale_bytes(format), 16);
    unpack_scales(format, group, first, scales);
    for (size_t block = first; block < smaller(first + blocks_per_load, group.blocks); block++) {
      prefetch_next_group(group.weights, group.blocks * block_bytes(format), block * block_bytes(format),
                          block_bytes(format));
      multiply_block(format, group, block, scales[block - first], inputs, tokens, sums);
    }
  }
}

/* Each format is compiled twice. One token keeps its sum in a register; a tile keeps the weights there instead. */
INLINE void multiply_format(Format format, Group group, const Block *const *inputs, size_t tokens, Floats *sums) {
  if (tokens > 1) {
    multiply_group(format, group, inputs, tokens, sums);
    return;
  }
  Floats sum;
  multiply_group(format, group, (const Block *[]){inputs[0]}, 1, &sum);
  sums[0] = sum;
}

static void multiply_whole_group(Format format, Group group, const Block *const *inputs, size_t tokens, Floats *sums) {
  if (format == MXFP4)
    multiply_format(MXFP4, group, inputs, tokens, sums);
  else if (format == INT4)
    multiply_format(INT4, group, inputs, tokens, sums);
  else
    multiply_format(INT8, group, inputs, tokens, sums);
}

/* The last rows of a matrix may not fill a vector, and what lies behind them may not be read. They are copied. */
static void multiply_last_rows(Format format, Group group, size_t rows, const Block *const *inputs, size_t tokens,
                               Floats *sums) {
  size_t weight_bytes = group.blocks * block_bytes(format);
  size_t scales_bytes = group.blocks * scale_bytes(format);
  uint8_t weights[LANES * weight_bytes];
  uint8_t scales[LANES * scales_bytes];
  memset(weights, 0, sizeof weights);
  memset(scales, 0, sizeof scales);
  memcpy(weights, group.weights, rows * weight_bytes);
  memcpy(scales, group.scales, rows * scales_bytes);
  multiply_whole_group(format, (Group){weights, scales, group.blocks}, inputs, tokens, sums);
}

void multiply_tile(const Matrix *matrix, size_t first_row, size_t rows, const Block *const *inputs, size_t tokens,
                   Tile result) {
  Format format = matrix->format;
  size_t blocks = matrix->columns / BLOCK_SIZE;
  for (size_t row = 0; row < rows; row += LANES) {
    size_t first_block = (first_row + row) * blocks;
    Group group = {
        .weights = matrix->weights + first_block * block_bytes(format),
        .scales = matrix->scales + first_block * scale_bytes(format),
        .blocks = blocks,
    };
    Floats sums[TILE_TOKENS];
    if (rows - row >= LANES)
      multiply_whole_group(format, group, inputs, tokens, sums);
    else
      multiply_last_rows(format, group, rows - row, inputs, tokens, sums);
    for (size_t token = 0; token < tokens; token++) store_floats(&result[token][row], sums[token]);
  }
  if (matrix->bias == NULL) return;
  for (size_t token = 0; token < tokens; token++)
    for (size_t row = 0; row < rows; row++) result[token][row] += matrix->bias[first_row + row];
}
