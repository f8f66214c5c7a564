/*
 * Causal attention over a float16 cache, for all the sequences of a step. The cache is read in chunks that begin at
 * fixed positions, so a token's result does not depend on how its sequence was cut into steps. The chunks are dealt
 * out to SHARES partial results, so that there is work for many threads even with one token and few heads.
 */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "exponential.h"
#include "float-product.h"
#include "kernels.h"

#define CHUNK 64
#define SHARES 4
/* How many tokens of a slice share one conversion of a chunk to floats. */
#define SPAN_TOKENS 16

/* Tokens of one slice. `first_token` counts within the step. */
typedef struct {
  const Slice *slice;
  size_t first_token;
  size_t first_position;
  size_t tokens;
} Span;

/* The state of one query's softmax over one share. Weights are relative to that of the highest score so far. */
typedef struct {
  float highest;
  float total_weight;
} Softmax;

typedef struct {
  const Attention *attention;
  const Call *call;
  Span *spans;
  float *queries;     /* [tokens, heads, head_size], rotated and scaled */
  Softmax *softmaxes; /* [SHARES, tokens, heads] */
  float *sums;        /* [SHARES, tokens, heads, head_size]: the values times their weights */
} Job;

static size_t cache_index(const Attention *attention, const Slice *slice, size_t head, size_t position) {
  return (head * slice->capacity + position - slice->dropped_positions) * attention->head_size;
}

static size_t first_visible(const Attention *attention, size_t position) {
  return attention->window == 0 || position < attention->window ? 0 : position + 1 - attention->window;
}

/* Each element of a head's first half turns with the same element of its second. */
static void rotate(const Job *job, size_t position, const float *restrict head, float scale, float *restrict rotated) {
  size_t half = job->attention->head_size / 2;
  const float *cosines = (const float *)job->call->inputs[1] + position * half;
  const float *sines = (const float *)job->call->inputs[2] + position * half;
  for (size_t at = 0; at < half; at++) {
    rotated[at] = (head[at] * cosines[at] - head[half + at] * sines[at]) * scale;
    rotated[half + at] = (head[half + at] * cosines[at] + head[at] * sines[at]) * scale;
  }
}

/* Rotates a span's queries, and appends its keys and values to the cache. */
static void append_span(void *argument, size_t index) {
  const Job *job = argument;
  const Attention *attention = job->attention;
  const Span *span = &job->spans[index];
  size_t size = attention->head_size;
  for (size_t offset = 0; offset < span->tokens; offset++) {
    size_t token = span->first_token + offset;
    size_t position = span->first_position + offset;
    const float *queries =
        (const float *)job->call->inputs[0] + token * (attention->heads + 2 * attention->cache_heads) * size;
    const float *keys = queries + attention->heads * size;
    const float *values = keys + attention->cache_heads * size;
    for (size_t head = 0; head < attention->heads; head++)
      rotate(job, position, queries + head * size, attention->scale,
             job->queries + (token * attention->heads + head) * size);
    for (size_t head = 0; head < attention->cache_heads; head++) {
      float key[size];
      rotate(job, position, keys + head * size, 1, key);
      size_t cached = cache_index(attention, span->slice, head, position);
      for (size_t at = 0; at < size; at += LANES) {
        store_halves(span->slice->keys + cached + at, load_floats(key + at));
        store_halves(span->slice->values + cached + at, load_floats(values + head * size + at));
      }
    }
  }
}

/* Part of one head's cache, as floats. */
typedef struct {
  size_t first_position;
  float *keys;   /* [head_size, CHUNK] */
  float *values; /* [CHUNK, head_size] */
} Chunk;

/* Positions before `from` and from `end` on may not be in the cache, and are left as zeros. */
static void widen_rows(const uint16_t *cached, size_t size, size_t from, size_t end, float *rows) {
  memset(rows, 0, from * size * sizeof(float));
  memset(rows + end * size, 0, (CHUNK - end) * size * sizeof(float));
  for (size_t at = 0; at < (end - from) * size; at += LANES) {
    __builtin_prefetch((const void *)((uintptr_t)(cached + at) + SHARES * CHUNK * size * sizeof *cached));
    store_floats(rows + from * size + at, load_halves(cached + at));
  }
}

static void load_chunk(const Attention *attention, const Span *span, size_t head, const Chunk *chunk) {
  size_t size = attention->head_size;
  size_t start = chunk->first_position;
  size_t from = larger(start, first_visible(attention, span->first_position));
  size_t end = smaller(start + CHUNK, span->first_position + span->tokens);
  size_t cached = cache_index(attention, span->slice, head, from);
  /* The keys pass through the values' place, to be transposed. */
  widen_rows(span->slice->keys + cached, size, from - start, end - start, chunk->values);
  for (size_t row = 0; row < CHUNK; row += LANES)
    for (size_t at = 0; at < size; at += 4) {
      Ints columns[4];
      load_rows((const uint8_t *)(chunk->values + row * size + at), size * sizeof(float), columns);
      for (size_t column = 0; column < 4; column++)
        store_floats(chunk->keys + (at + column) * CHUNK + row, (Floats)columns[column]);
    }
  widen_rows(span->slice->values + cached, size, from - start, end - start, chunk->values);
}

static float highest_score(const float scores[CHUNK]) {
  Floats highest = load_floats(scores);
  for (size_t at = LANES; at < CHUNK; at += LANES) {
    Floats others = load_floats(scores + at);
    Ints is_higher = others > highest;
    highest = (Floats)((is_higher & (Ints)others) | (~is_higher & (Ints)highest));
  }
  float result = highest[0];
  for (int lane = 1; lane < LANES; lane++) result = highest[lane] > result ? highest[lane] : result;
  return result;
}

/* Turns scores into weights, in place. If there is a new highest, what has been summed so far shrinks to match. */
static void weigh_scores(float *restrict scores, Softmax *softmax, float *restrict sums, size_t size) {
  float highest = highest_score(scores);
  if (highest > softmax->highest) {
    float shrinking = exponential(softmax->highest - highest);
    for (size_t at = 0; at < size; at++) sums[at] *= shrinking;
    softmax->total_weight *= shrinking;
    softmax->highest = highest;
  }
  highest = softmax->highest;
  for (size_t at = 0; at < CHUNK; at++) scores[at] = exponential(scores[at] - highest);
  Floats totals = {0};
  for (size_t at = 0; at < CHUNK; at += LANES) totals += load_floats(scores + at);
  for (int lane = 0; lane < LANES; lane++) softmax->total_weight += totals[lane];
}

/* Adds a chunk to the partial results of `rows` queries of one token. `query` and `partial` are the first one's places.
 */
static void attend_to_chunk(const Job *job, const Chunk *chunk, size_t position, size_t query, size_t partial,
                            size_t rows) {
  size_t size = job->attention->head_size;
  size_t start = chunk->first_position;
  size_t visible = first_visible(job->attention, position);
  if (position < start || visible >= start + CHUNK) return;
  size_t from = larger(start, visible) - start;
  size_t end = smaller(CHUNK, position + 1 - start);

  float scores[MAX_ROWS][CHUNK] = {{0}};
  Rows sums = {job->sums + partial * size, size};
  add_product(rows, (Rows){job->queries + query * size, size}, (Rows){chunk->keys, CHUNK}, size, CHUNK,
              (Rows){scores[0], CHUNK});
  for (size_t row = 0; row < rows; row++) {
    for (size_t at = 0; at < from; at++) scores[row][at] = -INFINITY;
    for (size_t at = end; at < CHUNK; at++) scores[row][at] = -INFINITY;
    weigh_scores(scores[row], &job->softmaxes[partial + row], sums.first + row * size, size);
  }
  add_product(rows, (Rows){scores[0] + from, CHUNK}, (Rows){chunk->values + from * size, size}, end - from, size, sums);
}

/* One span's queries of one cache head, over one share of the chunks. */
static void attend_to_share(void *argument, size_t task) {
  const Job *job = argument;
  const Attention *attention = job->attention;
  size_t share = task % SHARES;
  size_t head = task / SHARES % attention->cache_heads;
  const Span *span = &job->spans[task / SHARES / attention->cache_heads];
  size_t size = attention->head_size;
  size_t group = attention->heads / attention->cache_heads;
  size_t first_query = span->first_token * attention->heads + head * group;
  size_t share_start = share * job->call->tokens * attention->heads;

  for (size_t offset = 0; offset < span->tokens; offset++) {
    size_t partial = share_start + first_query + offset * attention->heads;
    for (size_t member = 0; member < group; member++) job->softmaxes[partial + member] = (Softmax){-INFINITY, 0};
    memset(job->sums + partial * size, 0, group * size * sizeof(float));
  }

  _Alignas(64) float keys[size * CHUNK];
  _Alignas(64) float values[CHUNK * size];
  size_t end = divide_up(span->first_position + span->tokens, CHUNK);
  for (size_t index = first_visible(attention, span->first_position) / CHUNK; index < end; index++) {
    if (index % SHARES != share) continue;
    Chunk chunk = {index * CHUNK, keys, values};
    load_chunk(attention, span, head, &chunk);
    for (size_t offset = 0; offset < span->tokens; offset++)
      for (size_t member = 0; member < group; member += MAX_ROWS) {
        size_t query = first_query + offset * attention->heads + member;
        size_t rows = smaller(MAX_ROWS, group - member);
        attend_to_chunk(job, &chunk, span->first_position + offset, query, share_start + query, rows);
      }
  }
}

/* A sink is one more score, which has no value. */
static void join_shares(void *argument, size_t token) {
  const Job *job = argument;
  size_t heads = job->attention->heads;
  size_t size = job->attention->head_size;
  size_t queries = job->call->tokens * heads;
  const float *sinks = job->call->inputs[3];
  for (size_t query = token * heads; query < (token + 1) * heads; query++) {
    float sink = sinks == NULL ? -INFINITY : sinks[query % heads];
    float highest = sink;
    for (size_t partial = query; partial < SHARES * queries; partial += queries)
      highest = job->softmaxes[partial].highest > highest ? job->softmaxes[partial].highest : highest;

    float *restrict output = job->call->output + query * size;
    float total_weight = exponential(sink - highest);
    memset(output, 0, size * sizeof(float));
    for (size_t partial = query; partial < SHARES * queries; partial += queries) {
      float shrinking = exponential(job->softmaxes[partial].highest - highest);
      total_weight += job->softmaxes[partial].total_weight * shrinking;
      for (size_t at = 0; at < size; at++) output[at] += job->sums[partial * size + at] * shrinking;
    }
    for (size_t at = 0; at < size; at++) output[at] /= total_weight;
  }
}

/* Returns how many spans there are. */
static size_t cut_into_spans(const Job *job) {
  size_t spans = 0;
  size_t token = 0;
  for (const Slice *slice = job->attention->slices; token < job->call->tokens; slice++) {
    for (size_t offset = 0; offset < slice->tokens; offset += SPAN_TOKENS) {
      size_t tokens = smaller(SPAN_TOKENS, slice->tokens - offset);
      job->spans[spans++] = (Span){slice, token + offset, slice->first_position + offset, tokens};
    }
    token += slice->tokens;
  }
  return spans;
}

const char *run_attention(const void *settings, const Call *call) {
  const Attention *attention = settings;
  size_t queries = call->tokens * attention->heads;
  Job job = {
      .attention = attention,
      .call = call,
      .spans = malloc(call->tokens * sizeof(Span)),
      .queries = malloc(queries * attention->head_size * sizeof(float)),
      .softmaxes = malloc(SHARES * queries * sizeof(Softmax)),
      .sums = aligned_alloc(64, SHARES * queries * attention->head_size * sizeof(float)),
  };
  bool has_memory = job.spans && job.queries && job.softmaxes && job.sums;
  if (has_memory) {
    size_t spans = cut_into_spans(&job);
    call->in_parallel(call, append_span, spans, &job);
    call->in_parallel(call, attend_to_share, spans * attention->cache_heads * SHARES, &job);
    call->in_parallel(call, join_shares, call->tokens, &job);
  }
  free(job.spans);
  free(job.queries);
  free(job.softmaxes);
  free(job.sums);
  return has_memory ? NULL : OUT_OF_MEMORY;
}
