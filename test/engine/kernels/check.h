/* What the checks share. They compare each kernel with plain arithmetic in doubles, written from the formats'
 * definitions. */
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Memory of exactly that size, so that the sanitizer sees any step outside it. It lasts until `end_case`. */
void *allocate(size_t bytes);
void end_case(void);

unsigned random_below(unsigned limit);
float *random_floats(size_t count, float spread);
Matrix random_matrix(Format format, size_t rows, size_t columns);

/* Rounds to 255 levels in each block of 32. */
double *rounded_to_8_bits(const double *values, size_t count);
double *as_doubles(const float *values, size_t count);
double plain_product(const Matrix *matrix, size_t row, const double *input);

float *run(Kernel *kernel, const void *settings, Call call, size_t output_width);

/* Each ends the program if it fails. The tolerance is a share of the largest expected value. */
void expect_close(const char *what, const float *actual, const double *expected, size_t count, double tolerance);
void expect_same_bits(const char *what, const float *actual, const float *expected, size_t count);

void check_linear(void);
void check_experts(void);
void check_attention(void);
