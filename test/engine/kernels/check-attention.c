#include "check.h"

/* The cache is float16, and the plain arithmetic is not. */
#define TOLERANCE 2e-3

typedef struct {
  Attention attention;
  size_t tokens;
  size_t width; /* Of a token's queries, keys and values. */
  const float *packed;
  const float *cosines;
  const float *sines;
  const float *sinks;
} Sequence;

static double rotated(const Sequence *sequence, size_t position, size_t head, size_t at) {
  size_t half = sequence->attention.head_size / 2;
  const float *values = sequence->packed + position * sequence->width + head * 2 * half;
  double partner = at < half ? -values[at + half] : values[at - half];
  return values[at] * (double)sequence->cosines[position * half + at % half] +
         partner * sequence->sines[position * half + at % half];
}

static void plain_attention(const Sequence *sequence, size_t position, size_t head, double *output) {
  const Attention *attention = &sequence->attention;
  size_t size = attention->head_size;
  size_t key_head = attention->heads + head / (attention->heads / attention->cache_heads);
  double total = sequence->sinks == NULL ? 0 : exp(sequence->sinks[head]);
  memset(output, 0, size * sizeof(double));
  for (size_t other = 0; other <= position; other++) {
    if (attention->window != 0 && position - other >= attention->window) continue;
    double score = 0;
    for (size_t at = 0; at < size; at++)
      score += rotated(sequence, position, head, at) * rotated(sequence, other, key_head, at);
    double weight = exp(score * attention->scale);
    const float *value = sequence->packed + other * sequence->width + (key_head + attention->cache_heads) * size;
    total += weight;
    for (size_t at = 0; at < size; at++) output[at] += weight * value[at];
  }
  for (size_t at = 0; at < size; at++) output[at] /= total;
}

/* With no room to spare, and full of NaNs wherever nothing has been written. */
static Slice empty_cache(const Attention *attention, size_t capacity) {
  size_t bytes = attention->cache_heads * capacity * attention->head_size * sizeof(uint16_t);
  return (Slice){.capacity = capacity,
                 .keys = memset(allocate(bytes), 0xff, bytes),
                 .values = memset(allocate(bytes), 0xff, bytes)};
}

/* A cache for `tokens` more, that has only what a window still reaches. */
static Slice next_slice(const Attention *attention, const Slice *last, size_t tokens) {
  size_t position = last->first_position + last->tokens;
  size_t kept = attention->window == 0 ? position : smaller(position, attention->window - 1);
  size_t size = attention->head_size;
  Slice next = empty_cache(attention, kept + tokens);
  next.tokens = tokens;
  next.first_position = position;
  next.dropped_positions = position - kept;
  for (size_t head = 0; head < attention->cache_heads && kept > 0; head++) {
    size_t from = ((head + 1) * last->capacity - kept) * size;
    memcpy(next.keys + head * next.capacity * size, last->keys + from, kept * size * sizeof(uint16_t));
    memcpy(next.values + head * next.capacity * size, last->values + from, kept * size * sizeof(uint16_t));
  }
  return next;
}

static float *run_step(const Sequence *sequence, const Slice *slices, const float *packed, size_t tokens) {
  Attention attention = sequence->attention;
  attention.slices = slices;
  Call call = {.tokens = tokens, .inputs = {packed, sequence->cosines, sequence->sines, sequence->sinks}};
  return run(run_attention, &attention, call, attention.heads * attention.head_size);
}

/* In steps of uneven lengths, each behind three tokens of another sequence. */
static void expect_same_in_steps(const char *what, const Sequence *sequence, const float *whole) {
  static const size_t STEPS[] = {1, 37, 1, 2, 23, 1, 1, 70};
  const Attention *attention = &sequence->attention;
  size_t result_width = attention->heads * attention->head_size;
  Slice slices[2] = {next_slice(attention, &(Slice){0}, 3), {0}};
  for (size_t step = 0, position = 0; position < sequence->tokens; step++) {
    size_t tokens = smaller(STEPS[step % COUNT(STEPS)], sequence->tokens - position);
    slices[1] = next_slice(attention, &slices[1], tokens);
    float *packed = random_floats((3 + tokens) * sequence->width, 1);
    memcpy(packed + 3 * sequence->width, sequence->packed + position * sequence->width,
           tokens * sequence->width * sizeof(float));
    float *results = run_step(sequence, slices, packed, 3 + tokens);
    expect_same_bits(what, results + 3 * result_width, whole + position * result_width, tokens * result_width);
    position += tokens;
  }
}

void check_attention(void) {
  /* Heads, cache heads, their size, the window, tokens, and whether there are sinks. */
  static const size_t SHAPES[][6] = {
      {1, 1, 32, 0, 330, 0}, {9, 3, 64, 0, 66, 0}, {8, 1, 64, 128, 140, 1}, {4, 2, 32, 1, 5, 1}, {5, 1, 96, 8, 131, 0},
  };
  for (size_t at = 0; at < COUNT(SHAPES); at++) {
    size_t heads = SHAPES[at][0];
    size_t size = SHAPES[at][2];
    size_t tokens = SHAPES[at][4];
    size_t width = (heads + 2 * SHAPES[at][1]) * size;
    Sequence sequence = {
        .attention = {heads, SHAPES[at][1], size, SHAPES[at][3], 1 / sqrtf((float)size), NULL},
        .tokens = tokens,
        .width = width,
        .packed = random_floats(tokens * width, 3),
        .cosines = random_floats(tokens * size / 2, 1),
        .sines = random_floats(tokens * size / 2, 1),
        .sinks = SHAPES[at][5] ? random_floats(heads, 4) : NULL,
    };
    double *expected = allocate(tokens * heads * size * sizeof(double));
    for (size_t query = 0; query < tokens * heads; query++)
      plain_attention(&sequence, query / heads, query % heads, expected + query * size);
    char what[99];
    snprintf(what, sizeof what, "attention, shape %zu", at);
    Slice whole = next_slice(&sequence.attention, &(Slice){0}, tokens);
    float *actual = run_step(&sequence, &whole, sequence.packed, tokens);
    expect_close(what, actual, expected, tokens * heads * size, TOLERANCE);
    expect_same_in_steps(what, &sequence, actual);
    end_case();
  }
}
