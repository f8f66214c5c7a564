/*
 * gpt-oss's experts: routing, the gate and value product, SwiGLU, the down product, and the weighted sum. The tokens
 * that chose an expert are computed together, so its weights are read once.
 */
#include <stdbool.h>
#include <stdlib.h>

#include "exponential.h"
#include "kernels.h"

/* One of a token's experts. Choice number `token * active + rank` is its best at rank 0. */
typedef struct {
  size_t expert;
  float weight;
} Choice;

/* Choices of one expert, which are multiplied as one tile. */
typedef struct {
  size_t expert;
  size_t count;
  size_t choices[TILE_TOKENS];
} Batch;

typedef struct {
  const Experts *experts;
  const Call *call;
  size_t hidden;
  size_t inner;
  Choice *choices;
  Batch *batches;
  Block *inputs;    /* [tokens, hidden / BLOCK_SIZE] */
  Block *activated; /* [choices, inner / BLOCK_SIZE] */
  float *results;   /* [choices, hidden] */
} Job;

static float dot_floats(const float *a, const float *b, size_t length) {
  Floats sums[2] = {{0}};
  for (size_t at = 0; at < length; at += 2 * LANES)
    for (size_t half = 0; half < 2; half++)
      sums[half] = multiply_add(load_floats(a + at + half * LANES), load_floats(b + at + half * LANES), sums[half]);
  float sum = 0;
  for (int lane = 0; lane < LANES; lane++) sum += sums[0][lane] + sums[1][lane];
  return sum;
}

/* The best scores, the lower expert first in a tie, weighted by their softmax. */
static void choose_experts(const Experts *experts, const float *scores, Choice *choices) {
  bool is_chosen[experts->count];
  memset(is_chosen, false, sizeof is_chosen);
  float total = 0;
  for (size_t rank = 0; rank < experts->active; rank++) {
    size_t best = 0;
    while (is_chosen[best]) best++;
    for (size_t expert = best + 1; expert < experts->count; expert++)
      if (!is_chosen[expert] && scores[expert] > scores[best]) best = expert;
    is_chosen[best] = true;
    choices[rank].expert = best;
    choices[rank].weight = exponential(scores[best] - scores[choices[0].expert]);
    total += choices[rank].weight;
  }
  for (size_t rank = 0; rank < experts->active; rank++) choices[rank].weight /= total;
}

/* The router sees the input unrounded: a small error there changes which experts run. */
static void route_token(void *argument, size_t token) {
  const Job *job = argument;
  const Experts *experts = job->experts;
  const float *input = (const float *)job->call->inputs[0] + token * job->hidden;
  float scores[experts->count];
  for (size_t expert = 0; expert < experts->count; expert++)
    scores[expert] =
        dot_floats(experts->router + expert * job->hidden, input, job->hidden) + experts->router_bias[expert];
  choose_experts(experts, scores, job->choices + token * experts->active);
  round_blocks(experts->up.format, input, job->hidden / BLOCK_SIZE, job->inputs + token * job->hidden / BLOCK_SIZE);
}

/* Returns how many batches there are. */
static size_t batch_by_expert(const Job *job) {
  size_t batches = 0;
  for (size_t expert = 0; expert < job->experts->count; expert++) {
    Batch *batch = NULL;
    for (size_t choice = 0; choice < job->call->tokens * job->experts->active; choice++) {
      if (job->choices[choice].expert != expert) continue;
      if (batch == NULL || batch->count == TILE_TOKENS) {
        batch = &job->batches[batches++];
        batch->expert = expert;
        batch->count = 0;
      }
      batch->choices[batch->count++] = choice;
    }
  }
  return batches;
}

static void apply_swiglu(const Experts *experts, const float *restrict pairs, float *restrict activated) {
  float limit = experts->limit;
  for (int at = 0; at < BLOCK_SIZE; at++) {
    float gate = pairs[2 * at] > limit ? limit : pairs[2 * at];
    float value = pairs[2 * at + 1] > limit ? limit : pairs[2 * at + 1];
    value = value < -limit ? -limit : value;
    float exponent = -experts->alpha * gate;
    float sigmoid = 1 / (1 + exponential(exponent > 80 ? 80 : exponent));
    activated[at] = gate * sigmoid * (value + 1);
  }
}

_Static_assert(TILE_ROWS == 2 * BLOCK_SIZE, "A tile of gates and values makes one block of activations.");

static void multiply_up(void *argument, size_t task) {
  const Job *job = argument;
  size_t blocks = job->inner / BLOCK_SIZE;
  const Batch *batch = &job->batches[task / blocks];
  size_t block = task % blocks;
  const Block *inputs[TILE_TOKENS];
  for (size_t at = 0; at < batch->count; at++)
    inputs[at] = job->inputs + batch->choices[at] / job->experts->active * job->hidden / BLOCK_SIZE;
  Tile pairs;
  multiply_tile(&job->experts->up, (batch->expert * blocks + block) * TILE_ROWS, TILE_ROWS, inputs, batch->count,
                pairs);
  for (size_t at = 0; at < batch->count; at++) {
    float activated[BLOCK_SIZE];
    apply_swiglu(job->experts, pairs[at], activated);
    round_blocks(job->experts->down.format, activated, 1, job->activated + batch->choices[at] * blocks + block);
  }
}

static void multiply_down(void *argument, size_t task) {
  const Job *job = argument;
  size_t tiles = divide_up(job->hidden, TILE_ROWS);
  const Batch *batch = &job->batches[task / tiles];
  size_t first_row = task % tiles * TILE_ROWS;
  size_t rows = smaller(TILE_ROWS, job->hidden - first_row);
  const Block *inputs[TILE_TOKENS];
  for (size_t at = 0; at < batch->count; at++)
    inputs[at] = job->activated + batch->choices[at] * job->inner / BLOCK_SIZE;
  Tile result;
  multiply_tile(&job->experts->down, batch->expert * job->hidden + first_row, rows, inputs, batch->count, result);
  for (size_t at = 0; at < batch->count; at++)
    memcpy(job->results + batch->choices[at] * job->hidden + first_row, result[at], rows * sizeof(float));
}

/* In the order of rank, which no other token has a say in. */
static void sum_token(void *argument, size_t token) {
  const Job *job = argument;
  size_t active = job->experts->active;
  float *restrict output = job->call->output + token * job->hidden;
  memset(output, 0, job->hidden * sizeof(float));
  for (size_t choice = token * active; choice < (token + 1) * active; choice++)
    for (size_t at = 0; at < job->hidden; at++)
      output[at] += job->choices[choice].weight * job->results[choice * job->hidden + at];
}

const char *run_experts(const void *settings, const Call *call) {
  const Experts *experts = settings;
  size_t hidden = experts->up.columns;
  size_t inner = experts->down.columns;
  size_t choices = call->tokens * experts->active;
  Job job = {
      .experts = experts,
      .call = call,
      .hidden = hidden,
      .inner = inner,
      .choices = malloc(choices * sizeof(Choice)),
      .batches = malloc((experts->count + choices / TILE_TOKENS) * sizeof(Batch)),
      .inputs = malloc(call->tokens * hidden / BLOCK_SIZE * sizeof(Block)),
      .activated = malloc(choices * inner / BLOCK_SIZE * sizeof(Block)),
      .results = malloc(choices * hidden * sizeof(float)),
  };
  bool has_memory = job.choices && job.batches && job.inputs && job.activated && job.results;
  if (has_memory) {
    call->in_parallel(call, route_token, call->tokens, &job);
    size_t batches = batch_by_expert(&job);
    call->in_parallel(call, multiply_up, batches * inner / BLOCK_SIZE, &job);
    call->in_parallel(call, multiply_down, batches * divide_up(hidden, TILE_ROWS), &job);
    call->in_parallel(call, sum_token, call->tokens, &job);
  }
  free(job.choices);
  free(job.batches);
  free(job.inputs);
  free(job.activated);
  free(job.results);
  return has_memory ? NULL : OUT_OF_MEMORY;
}
