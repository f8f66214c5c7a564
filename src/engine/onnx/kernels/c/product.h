/* Quantised weights, as they lie in their file, times activations that are rounded to 8 bits. */
#pragma once

#include "simd.h"

/* In each, 32 neighbours in a row share a scale, and of two weights in a byte the first is the low half. */
typedef enum {
  MXFP4, /* Four-bit floats. A scale is one byte: an exponent, with a bias of 127. */
  INT4,  /* Centred on 8. A scale is a float. */
  INT8,  /* Centred on 128. A scale is a float. */
} Format;

/* A row is one output's. */
typedef struct {
  Format format;
  size_t rows;
  size_t columns; /* A multiple of BLOCK_SIZE. */
  const uint8_t *weights;
  const uint8_t *scales;
  const float *bias; /* May be NULL. */
} Matrix;

/* The most tokens that share one unpacking of the weights. */
#define TILE_TOKENS 32
/* The most rows of one call. */
#define TILE_ROWS 64

typedef float Tile[TILE_TOKENS][TILE_ROWS];

/* Rounds activations for a product with weights of this format. */
void round_blocks(Format format, const float *values, size_t count, Block *blocks);

/*
 * Fills result[token][row] for `rows` rows from `first_row`, with the bias. A token's result has the same bits
 * whichever other tokens and rows are in the call.
 */
void multiply_tile(const Matrix *matrix, size_t first_row, size_t rows, const Block *const *inputs, size_t tokens,
                   Tile result);
