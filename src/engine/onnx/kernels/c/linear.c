/* A dense layer. */
#include <stdlib.h>

#include "kernels.h"

/* Few enough that the threads finish together, even on a small model's matrices. */
#define TASK_ROWS 32

typedef struct {
  const Matrix *matrix;
  const Call *call;
  Block *inputs;
} Job;

static void round_token(void *argument, size_t token) {
  const Job *job = argument;
  size_t columns = job->matrix->columns;
  const float *input = (const float *)job->call->inputs[0] + token * columns;
  round_blocks(job->matrix->format, input, columns / BLOCK_SIZE, job->inputs + token * columns / BLOCK_SIZE);
}

static void multiply_rows(void *argument, size_t task) {
  const Job *job = argument;
  const Matrix *matrix = job->matrix;
  size_t first_row = task * TASK_ROWS;
  size_t rows = smaller(TASK_ROWS, matrix->rows - first_row);
  for (size_t first = 0; first < job->call->tokens; first += TILE_TOKENS) {
    size_t tokens = smaller(TILE_TOKENS, job->call->tokens - first);
    const Block *inputs[TILE_TOKENS];
    for (size_t token = 0; token < tokens; token++)
      inputs[token] = job->inputs + (first + token) * matrix->columns / BLOCK_SIZE;
    Tile result;
    multiply_tile(matrix, first_row, rows, inputs, tokens, result);
    for (size_t token = 0; token < tokens; token++)
      memcpy(job->call->output + (first + token) * matrix->rows + first_row, result[token], rows * sizeof(float));
  }
}

const char *run_linear(const void *settings, const Call *call) {
  const Matrix *matrix = settings;
  Job job = {matrix, call, malloc(call->tokens * matrix->columns / BLOCK_SIZE * sizeof(Block))};
  if (job.inputs == NULL) return OUT_OF_MEMORY;
  call->in_parallel(call, round_token, call->tokens, &job);
  call->in_parallel(call, multiply_rows, divide_up(matrix->rows, TASK_ROWS), &job);
  free(job.inputs);
  return NULL;
}
