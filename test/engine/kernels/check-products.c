#include "check.h"

/* A value within a float's error of halfway between two levels may round either way. */
#define TOLERANCE 2e-3

static void expect_same_alone(const char *what, Kernel *kernel, const void *settings, Call call, size_t input_width,
                              const float *together, size_t width) {
  for (size_t token = 0; token < call.tokens; token++) {
    Call alone = {.tokens = 1, .inputs = {(const float *)call.inputs[0] + token * input_width}};
    expect_same_bits(what, run(kernel, settings, alone, width), together + token * width, width);
  }
}

static void check_linear_case(const Matrix *matrix, const float *input, size_t tokens) {
  char what[99];
  snprintf(what, sizeof what, "linear, format %d, %zu x %zu, %zu tokens", matrix->format, matrix->rows, matrix->columns,
           tokens);
  double *rounded = rounded_to_8_bits(as_doubles(input, tokens * matrix->columns), tokens * matrix->columns);
  double *expected = allocate(tokens * matrix->rows * sizeof(double));
  for (size_t at = 0; at < tokens * matrix->rows; at++)
    expected[at] = plain_product(matrix, at % matrix->rows, rounded + at / matrix->rows * matrix->columns);
  Call call = {.tokens = tokens, .inputs = {input}};
  float *actual = run(run_linear, matrix, call, matrix->rows);
  expect_close(what, actual, expected, tokens * matrix->rows, 1e-5);
  expect_same_alone(what, run_linear, matrix, call, matrix->columns, actual, matrix->rows);
  end_case();
}

/* None is near halfway between two levels, so the result is exact but for the float sums. */
static float *inputs_near_levels(size_t count) {
  float *input = random_floats(count, 0.4f);
  for (size_t start = 0; start < count; start += 32) {
    float scale = (float)random_below(8) / 100;
    for (size_t at = start; at < start + 32; at++) input[at] = (input[at] + (float)random_below(253) - 126) * scale;
    input[start + random_below(32)] = (random_below(2) ? 127 : -127) * scale;
  }
  return input;
}

/* Every weight byte, repeated along a row, against the largest levels: where a narrow sum would overflow. */
static void check_extremes(Format format) {
  Matrix matrix = random_matrix(format, 256, 64);
  size_t row_bytes = format == INT8 ? 64 : 32;
  for (size_t row = 0; row < 256; row++) memset((uint8_t *)matrix.weights + row * row_bytes, (int)row, row_bytes);
  float *input = allocate(2 * 64 * sizeof(float));
  for (size_t at = 0; at < 2 * 64; at++) input[at] = at < 64 ? 1 : -1;
  check_linear_case(&matrix, input, 2);
}

void check_linear(void) {
  static const size_t SHAPES[][3] = {{1, 32, 1},   {7, 96, 2},     {33, 544, 33},
                                     {64, 512, 5}, {100, 160, 70}, {19, 2880, 3}};
  for (Format format = MXFP4; format <= INT8; format++) {
    for (size_t at = 0; at < COUNT(SHAPES); at++) {
      Matrix matrix = random_matrix(format, SHAPES[at][0], SHAPES[at][1]);
      if (at % 2 == 1) matrix.bias = NULL;
      check_linear_case(&matrix, inputs_near_levels(SHAPES[at][2] * matrix.columns), SHAPES[at][2]);
    }
    check_extremes(format);
  }
}

static void add_plain_expert(const Experts *experts, size_t expert, double weight, const double *input,
                             double *output) {
  size_t hidden = experts->up.columns;
  size_t inner = experts->down.columns;
  double *activated = allocate(inner * sizeof(double));
  for (size_t at = 0; at < inner; at++) {
    double gate = fmin(plain_product(&experts->up, 2 * (expert * inner + at), input), experts->limit);
    double value = plain_product(&experts->up, 2 * (expert * inner + at) + 1, input);
    value = fmax(fmin(value, experts->limit), -experts->limit);
    activated[at] = gate / (1 + exp(-experts->alpha * gate)) * (value + 1);
  }
  double *rounded = rounded_to_8_bits(activated, inner);
  for (size_t at = 0; at < hidden; at++)
    output[at] += weight * plain_product(&experts->down, expert * hidden + at, rounded);
}

static void plain_experts(const Experts *experts, const float *input, double *output) {
  size_t hidden = experts->up.columns;
  double scores[experts->count];
  for (size_t expert = 0; expert < experts->count; expert++) {
    scores[expert] = experts->router_bias[expert];
    for (size_t at = 0; at < hidden; at++) scores[expert] += (double)experts->router[expert * hidden + at] * input[at];
  }
  double *rounded = rounded_to_8_bits(as_doubles(input, hidden), hidden);
  double total = 0;
  memset(output, 0, hidden * sizeof(double));
  for (size_t expert = 0; expert < experts->count; expert++) {
    size_t better = 0;
    for (size_t other = 0; other < experts->count; other++) better += scores[other] > scores[expert];
    if (better >= experts->active) continue;
    total += exp(scores[expert]);
    add_plain_expert(experts, expert, exp(scores[expert]), rounded, output);
  }
  for (size_t at = 0; at < hidden; at++) output[at] /= total;
}

static Experts random_experts(size_t count, size_t active, size_t hidden, size_t inner) {
  return (Experts){
      .count = count,
      .active = active,
      .alpha = 1.702f,
      .limit = 2, /* Low enough that both clamps are often met. */
      .router = random_floats(count * hidden, 0.2f),
      .router_bias = random_floats(count, 0.5f),
      .up = random_matrix(MXFP4, count * 2 * inner, hidden),
      .down = random_matrix(MXFP4, count * hidden, inner),
  };
}

/* It must come out as a NaN, and neither choose an expert that is not there nor spoil its neighbour. */
static void check_nan_input(void) {
  Experts experts = random_experts(3, 2, 32, 32);
  float *input = random_floats(64, 1);
  input[5] = NAN;
  float *output = run(run_experts, &experts, (Call){.tokens = 2, .inputs = {input}}, 32);
  expect_close("whether a NaN comes out", &(float){isnan(output[0]) != 0}, &(double){1}, 1, 0);
  expect_same_bits("beside a NaN", output + 32,
                   run(run_experts, &experts, (Call){.tokens = 1, .inputs = {input + 32}}, 32), 32);
  end_case();
}

void check_experts(void) {
  /* Experts, active ones, hidden and inner widths, and tokens. */
  static const size_t SHAPES[][5] = {
      {1, 1, 32, 32, 1}, {3, 3, 96, 32, 67}, {5, 2, 160, 96, 9}, {32, 4, 64, 544, 3}, {4, 2, 608, 64, 32}};
  for (size_t at = 0; at < COUNT(SHAPES); at++) {
    size_t hidden = SHAPES[at][2];
    size_t tokens = SHAPES[at][4];
    Experts experts = random_experts(SHAPES[at][0], SHAPES[at][1], hidden, SHAPES[at][3]);
    float *input = random_floats(tokens * hidden, 1);
    double *expected = allocate(tokens * hidden * sizeof(double));
    for (size_t token = 0; token < tokens; token++)
      plain_experts(&experts, input + token * hidden, expected + token * hidden);
    char what[99];
    snprintf(what, sizeof what, "experts, shape %zu", at);
    Call call = {.tokens = tokens, .inputs = {input}};
    float *actual = run(run_experts, &experts, call, hidden);
    expect_close(what, actual, expected, tokens * hidden, TOLERANCE);
    expect_same_alone(what, run_experts, &experts, call, hidden, actual, hidden);
    end_case();
  }
  check_nan_input();
}
