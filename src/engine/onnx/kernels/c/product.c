#include "product.h"

#include "kernel.h"

#define CACHE_LINE_BYTES 64
#define MAX_LEVEL 127
/* Without this much more lead, the last rows of the next group would be asked for just as they are needed. */
#define PREFETCH_LEAD_BYTES 4096
/* Each step of a token's sum waits for the one before, so tokens take turns. AVX2 has too few registers for that. */
#ifdef USE_AVX2
#define INTERLEAVED_TOKENS 1
#else
#define INTERLEAVED_TOKENS 4
#endif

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

/* Gives each half of a byte a byte of its own: first the low ones, and then the high. */
INLINE void split_nibbles(Format format, const Ints words[4], Ints weights[BLOCK_WORDS]) {
  for (int word = 0; word < 4; word++) {
    Ints even = words[word] & 0x0f0f0f0f;
    Ints odd = (words[word] >> 4) & 0x0f0f0f0f;
    weights[word] = format == MXFP4 ? look_up(MXFP4_VALUES, even) : even;
    weights[word + 4] = format == MXFP4 ? look_up(MXFP4_VALUES, odd) : odd;
  }
}

/* One block of each row, as a byte for each weight. */
INLINE void unpack_weights(Format format, Group group, size_t block, Ints weights[BLOCK_WORDS]) {
  const uint8_t *first = group.weights + block * block_bytes(format);
  size_t stride = group.blocks * block_bytes(format);
  load_rows(first, stride, weights);
  if (format == INT8)
    load_rows(first + 16, stride, weights + 4);
  else
    split_nibbles(format, weights, weights);
}

/* 16 bytes of each row's scales. Where a whole row has less, nothing past its end is read. */
INLINE void load_scales(Format format, Group group, size_t first_block, Ints words[4]) {
  size_t stride = group.blocks * scale_bytes(format);
  if (stride >= 16) {
    load_rows(group.scales + first_block * scale_bytes(format), stride, words);
    return;
  }
  uint8_t padded[LANES][16] = {{0}};
  for (size_t row = 0; row < LANES; row++) memcpy(padded[row], group.scales + row * stride, stride);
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
INLINE void prefetch_next_group(const uint8_t *start, size_t row_bytes, size_t offset, size_t bytes,
                                size_t lead_bytes) {
  uintptr_t share = (uintptr_t)start + (row_bytes + offset) * LANES + lead_bytes;
  for (size_t at = 0; at < bytes * LANES; at += CACHE_LINE_BYTES) __builtin_prefetch((const void *)(share + at));
}

/* `tokens` is a constant, of at most INTERLEAVED_TOKENS. */
INLINE void add_block(Format format, const Ints weights[BLOCK_WORDS], size_t block, Floats scale,
                      const Block *const *inputs, size_t tokens, Floats *restrict sums) {
  Ints dots[INTERLEAVED_TOKENS];
  for (size_t token = 0; token < tokens; token++) dots[token] = inputs[token][block].correction + (Ints){0};
#pragma GCC unroll 8
  for (int word = 0; word < BLOCK_WORDS; word++)
    for (size_t token = 0; token < tokens; token++)
      dots[token] = format == INT8 ? add_bytes(dots[token], weights[word], inputs[token] + block, word)
                                   : add_nibbles(dots[token], weights[word], inputs[token] + block, word);
  for (size_t token = 0; token < tokens; token++) {
    Floats dot = __builtin_convertvector(format == INT8 ? dots[token] : finish_nibbles(dots[token]), Floats);
    sums[token] = multiply_add(dot, scale * inputs[token][block].scale, sums[token]);
  }
}

INLINE void prefetch_blocks(Format format, Group group, size_t first, size_t count) {
  size_t bytes = block_bytes(format);
  prefetch_next_group(group.weights, group.blocks * bytes, first * bytes, count * bytes, PREFETCH_LEAD_BYTES);
}

#ifdef HAS_WIDE_ROWS
/* For one token at four bits, loading the weights is most of the work. */
INLINE void multiply_two_blocks(Format format, Group group, size_t block, const Floats scales[2],
                                const Block *const *input, Floats *restrict sum) {
  Ints words[8];
  prefetch_blocks(format, group, block, 2);
  load_wide_rows(group.weights + block * block_bytes(format), group.blocks * block_bytes(format), words);
#pragma GCC unroll 2
  for (size_t half = 0; half < 2; half++) {
    Ints weights[BLOCK_WORDS];
    split_nibbles(format, words + 4 * half, weights);
    add_block(format, weights, block + half, scales[half], input, 1, sum);
  }
}
#endif

INLINE void multiply_block(Format format, Group group, size_t block, Floats scale, const Block *const *inputs,
                           size_t tokens, Floats *restrict sums) {
  Ints weights[BLOCK_WORDS];
  prefetch_blocks(format, group, block, 1);
  unpack_weights(format, group, block, weights);
  size_t token = 0;
  for (; token + INTERLEAVED_TOKENS <= tokens; token += INTERLEAVED_TOKENS)
    add_block(format, weights, block, scale, inputs + token, INTERLEAVED_TOKENS, sums + token);
  for (; token < tokens; token++) add_block(format, weights, block, scale, inputs + token, 1, sums + token);
}

INLINE void multiply_group(Format format, Group group, const Block *const *inputs, size_t tokens,
                           Floats *restrict sums) {
  const size_t blocks_per_load = 16 / scale_bytes(format);
  for (size_t token = 0; token < tokens; token++) sums[token] = (Floats){0};
  for (size_t first = 0; first < group.blocks; first += blocks_per_load) {
    Floats scales[16];
    prefetch_next_group(group.scales, group.blocks * scale_bytes(format), first * scale_bytes(format), 16, 0);
    /* A row's last load ends with the row, and so overlaps the one before. */
    size_t end = smaller(first + blocks_per_load, group.blocks);
    size_t loaded = end - smaller(blocks_per_load, end);
    unpack_scales(format, group, loaded, scales);
    size_t block = first;
#ifdef HAS_WIDE_ROWS
    for (; format != INT8 && tokens == 1 && block + 2 <= end; block += 2)
      multiply_two_blocks(format, group, block, scales + (block - loaded), inputs, sums);
#endif
    for (; block < end; block++) multiply_block(format, group, block, scales[block - loaded], inputs, tokens, sums);
  }
}

/* `tokens` is a constant, 1 or 2, so the sums stay in registers. */
INLINE void multiply_few(Format format, Group group, const Block *const *inputs, size_t tokens, Floats *sums) {
  const Block *own_inputs[2];
  Floats own_sums[2];
  for (size_t token = 0; token < tokens; token++) own_inputs[token] = inputs[token];
  multiply_group(format, group, own_inputs, tokens, own_sums);
  for (size_t token = 0; token < tokens; token++) sums[token] = own_sums[token];
}

/* In a batch of replies, most experts have one token or two. */
INLINE void multiply_format(Format format, Group group, const Block *const *inputs, size_t tokens, Floats *sums) {
  if (tokens == 1)
    multiply_few(format, group, inputs, 1, sums);
  else if (tokens == 2)
    multiply_few(format, group, inputs, 2, sums);
  else
    multiply_group(format, group, inputs, tokens, sums);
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
    if (matrix->bias != NULL) __builtin_prefetch(matrix->bias + first_row + row + LANES - 1);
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
