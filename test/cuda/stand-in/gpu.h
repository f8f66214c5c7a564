/*
 * The simulated GPU, which the stand-in driver owns and the stand-in runtime uses. Variables describe it:
 *
 *   STAND_IN_CAPABILITY   Its compute capability times ten (default 89).
 *   STAND_IN_CUDA         The newest CUDA that its driver runs, as cuDriverGetVersion gives it (default 13000).
 *   STAND_IN_FREE_MB      Its free memory, in millions of bytes (default 80000).
 *   STAND_IN_VOCABULARY   The width of a row of logits (default 201088).
 *   STAND_IN_REPLY        Token ids with commas between. After each, the made-up logits choose the next.
 *   STAND_IN_COUNTERS     A file that holds `struct counters`, for a test to read while the process runs.
 */
#include <stddef.h>
#include <stdint.h>

#define GPU_NAME "Stand-in GPU"

struct counters {
  uint64_t peak_bytes;
  uint64_t refused_allocations;
  /* Kernels launched one by one, outside any graph. */
  uint64_t launches;
  /* The most rows of logits that a replayed graph has given. Each is of another run. */
  uint64_t most_replayed_rows;
  /* Calls that real CUDA would reject. Each is also described on standard error. */
  uint64_t illegal_calls;
};

struct counters *gpu_counters(void);
long gpu_setting(const char *name, long fallback);
int gpu_major(void);
int gpu_minor(void);
int gpu_cuda_version(void);
size_t gpu_total_bytes(void);
size_t gpu_free_bytes(void);

/* Returns NULL when the memory is full. The host crashes if it touches the result, as with a real GPU. */
void *gpu_allocate(size_t bytes);
void gpu_free(void *address);
int gpu_owns(const void *address);
