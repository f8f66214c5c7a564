/* What a kernel is. None of them knows of onnxruntime, but through operator.c. */
#pragma once

#include <stddef.h>

#define MAX_INPUTS 4

typedef void Task(void *job, size_t index);

/* One node's part of a step. The first input and the output have a row for each token. */
typedef struct Call {
  size_t tokens;
  const void *inputs[MAX_INPUTS]; /* NULL for one that the node lacks. */
  float *output;
  /* Runs task(job, 0) to task(job, count - 1) on the engine's threads, and returns when all are done. */
  void (*in_parallel)(const struct Call *call, Task *task, size_t count, void *job);
} Call;

/* `settings` is the kernel's own struct. Returns NULL, or why it failed. */
typedef const char *Kernel(const void *settings, const Call *call);

#define OUT_OF_MEMORY "out of memory"

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t divide_up(size_t count, size_t size) { return (count + size - 1) / size; }
