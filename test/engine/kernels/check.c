#include "check.h"

#include "exponential.h"

static void *allocations[100000];
static size_t allocated;
static size_t cases;

void *allocate(size_t bytes) { return allocations[allocated++] = malloc(bytes); }

void end_case(void) {
  while (allocated > 0) free(allocations[--allocated]);
  cases++;
}

unsigned random_below(unsigned limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (unsigned)(state >> 33) % limit;
}

float *random_floats(size_t count, float spread) {
  float *values = allocate(count * sizeof(float));
  for (size_t at = 0; at < count; at++) values[at] = spread * ((float)random_below(2000001) / 1e6f - 1);
  return values;
}

Matrix random_matrix(Format format, size_t rows, size_t columns) {
  size_t bytes = rows * columns / (format == INT8 ? 1 : 2);
  size_t blocks = rows * columns / 32;
  uint8_t *weights = allocate(bytes);
  for (size_t at = 0; at < bytes; at++) weights[at] = (uint8_t)random_below(256);
  uint8_t *scales = format == MXFP4 ? allocate(blocks) : (uint8_t *)random_floats(blocks, 0.01f);
  for (size_t at = 0; format == MXFP4 && at < blocks; at++) scales[at] = (uint8_t)(121 + random_below(5));
  return (Matrix){format, rows, columns, weights, scales, random_floats(rows, 0.5f)};
}

double *as_doubles(const float *values, size_t count) {
  double *doubles = allocate(count * sizeof(double));
  for (size_t at = 0; at < count; at++) doubles[at] = values[at];
  return doubles;
}

double *rounded_to_8_bits(const double *values, size_t count) {
  double *rounded = allocate(count * sizeof(double));
  for (size_t start = 0; start < count; start += 32) {
    double largest = 0;
    for (size_t at = start; at < start + 32; at++) largest = fmax(largest, fabs(values[at]));
    for (size_t at = start; at < start + 32; at++)
      rounded[at] = largest == 0 ? 0 : rint(values[at] * 127 / largest) * largest / 127;
  }
  return rounded;
}

static double plain_weight(const Matrix *matrix, size_t index) {
  static const double MAGNITUDES[8] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  const float *scales = (const float *)matrix->scales;
  if (matrix->format == INT8) return (matrix->weights[index] - 128) * (double)scales[index / 32];
  int code = index % 2 == 0 ? matrix->weights[index / 2] % 16 : matrix->weights[index / 2] / 16;
  if (matrix->format == INT4) return (code - 8) * (double)scales[index / 32];
  return ldexp(code < 8 ? MAGNITUDES[code] : -MAGNITUDES[code - 8], matrix->scales[index / 32] - 127);
}

double plain_product(const Matrix *matrix, size_t row, const double *input) {
  double sum = matrix->bias == NULL ? 0 : matrix->bias[row];
  for (size_t at = 0; at < matrix->columns; at++) sum += plain_weight(matrix, row * matrix->columns + at) * input[at];
  return sum;
}

/* Last to first, since no task may count on another of its round. */
static void run_backwards(const Call *call, Task *task, size_t count, void *job) {
  (void)call;
  while (count > 0) task(job, --count);
}

float *run(Kernel *kernel, const void *settings, Call call, size_t output_width) {
  call.output = allocate(call.tokens * output_width * sizeof(float));
  call.in_parallel = run_backwards;
  const char *failure = kernel(settings, &call);
  if (failure == NULL) return call.output;
  fprintf(stderr, "A kernel failed: %s\n", failure);
  exit(1);
}

void expect_close(const char *what, const float *actual, const double *expected, size_t count, double tolerance) {
  double largest = 0;
  for (size_t at = 0; at < count; at++) largest = fmax(largest, fabs(expected[at]));
  for (size_t at = 0; at < count; at++) {
    if (fabs(actual[at] - expected[at]) <= tolerance * largest) continue;
    fprintf(stderr, "%s: element %zu is %.9g, and should be %.9g\n", what, at, actual[at], expected[at]);
    exit(1);
  }
}

void expect_same_bits(const char *what, const float *actual, const float *expected, size_t count) {
  if (memcmp(actual, expected, count * sizeof(float)) == 0) return;
  fprintf(stderr, "%s: the result depends on the other tokens of the step\n", what);
  exit(1);
}

static void check_exponential(void) {
  for (float x = -87; x < 88; x += 0.0137f)
    expect_close("exponential", &(float){exponential(x)}, &(double){exp(x)}, 1, 3e-7);
  expect_close("exponential", &(float){exponential(-INFINITY)}, &(double){0}, 1, 0);
  end_case();
}

static void check_embedding(void) {
  /* After one byte of header, the rows are [1, -2], [0.5, 3] and half a row. */
  static const uint8_t BYTES[] = {0, 0x80, 0x3f, 0x00, 0xc0, 0x00, 0x3f, 0x40, 0x40, 0, 0};
  FILE *file = tmpfile();
  fwrite(BYTES, 1, sizeof BYTES, file);
  fflush(file);
  Embedding table = {fileno(file), 1, 3, 2};
  float *rows = run(run_embedding, &table, (Call){.tokens = 2, .inputs = {(int64_t[]){1, 0}}}, 2);
  expect_close("embedding", rows, (double[]){0.5, 3, 1, -2}, 4, 0);
  for (int64_t id = -1; id <= 3; id++) {
    float is_refused = run_embedding(&table, &(Call){.tokens = 1, .inputs = {&id}, .output = rows}) != NULL;
    expect_close("whether an id is refused", &is_refused, &(double){id != 0 && id != 1}, 1, 0);
  }
  fclose(file);
  end_case();
}

int main(void) {
  check_exponential();
  check_embedding();
  check_linear();
  check_experts();
  check_attention();
  printf("%zu cases agree, in %d lanes\n", cases, LANES);
}
