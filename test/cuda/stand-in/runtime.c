/*
 * Stands in for libcudart. It counts memory and launches, and rejects what real CUDA rejects while a graph is captured.
 * Kernels do nothing. Functions that are not here succeed and do nothing too: build.ts writes those.
 */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "logits.h"

static int is_capturing;

static cudaError_t reject(const char *call, const char *why, cudaError_t error) {
  fprintf(stderr, "stand-in CUDA: illegal %s %s\n", call, why);
  gpu_counters()->illegal_calls += 1;
  return error;
}

static cudaError_t outside_capture(const char *call) {
  return is_capturing ? reject(call, "in capture", cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

/* Memory */

cudaError_t cudaMalloc(void **address, size_t bytes) {
  if (is_capturing) return outside_capture(__func__);
  *address = gpu_allocate(bytes);
  return *address ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *address) {
  gpu_free(address);
  return outside_capture(__func__);
}

cudaError_t cudaMallocHost(void **address, size_t bytes) {
  *address = malloc(bytes);
  return outside_capture(__func__);
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags) { return cudaMallocHost(address, bytes); }

cudaError_t cudaFreeHost(void *address) {
  free(address);
  return outside_capture(__func__);
}

/* Memory from a pool would go uncounted. */
cudaError_t cudaMallocFromPoolAsync(void **address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return reject(__func__, "is not simulated", cudaErrorNotSupported);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
  *free_bytes = gpu_free_bytes();
  *total_bytes = gpu_total_bytes();
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *address) {
  enum cudaMemoryType type = gpu_owns(address) ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
  *attributes = (struct cudaPointerAttributes){.type = type};
  return cudaSuccess;
}

/* Copies. The device keeps nothing. */

static void copy(void *target, const void *source, size_t bytes) {
  if (gpu_owns(source) && gpu_owns(target)) return;
  if (gpu_owns(source)) make_up_result(target, bytes);
  else if (gpu_owns(target)) note_upload(source, bytes);
  else memmove(target, source, bytes);
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind) {
  copy(target, source, bytes);
  return outside_capture(__func__);
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  /* A replay would use the host's address again, whatever lies there by then. */
  if (is_capturing && !(gpu_owns(target) && gpu_owns(source))) return outside_capture("copy to or from the host");
  copy(target, source, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemcpyFromSymbol(void *target, const void *symbol, size_t bytes, size_t offset,
                                 enum cudaMemcpyKind kind) {
  if (!gpu_owns(target)) memset(target, 0, bytes);
  return outside_capture(__func__);
}

/* Streams, events and graphs. A handle only has to differ from null and from the others. */

static void *new_handle(void) { return malloc(1); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  *stream = new_handle();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  *event = new_handle();
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaEventCreate(cudaEvent_t *event) { return cudaEventCreateWithFlags(event, 0); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return outside_capture(__func__); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return outside_capture(__func__); }
cudaError_t cudaDeviceSynchronize(void) { return outside_capture(__func__); }

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = 1;
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument) {
  function(argument);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
  is_capturing = 1;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
  *status = is_capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
  is_capturing = 0;
  *graph = new_handle();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags) {
  *executable = new_handle();
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  note_replay();
  return cudaSuccess;
}

/* Kernels. nvcc turns `kernel<<<grid, block>>>()` into a push, a pop and a launch. */

static cudaError_t launch(dim3 grid, dim3 block) {
  int is_empty = grid.x == 0 || grid.y == 0 || grid.z == 0;
  int is_too_large = grid.y > 65535 || grid.z > 65535 || block.x * block.y * block.z > 1024;
  if (is_empty || is_too_large) return reject("launch", "of an empty or oversized grid", cudaErrorInvalidConfiguration);
  if (!is_capturing) gpu_counters()->launches += 1;
  return cudaSuccess;
}

static _Thread_local cudaLaunchConfig_t pushed;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  pushed = (cudaLaunchConfig_t){.gridDim = grid, .blockDim = block, .dynamicSmemBytes = shared_bytes, .stream = stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *stream) {
  *grid = pushed.gridDim;
  *block = pushed.blockDim;
  *shared_bytes = pushed.dynamicSmemBytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

void **__cudaRegisterFatBinary(void *binary) { return new_handle(); }

cudaError_t __cudaGetKernel(const void **kernel, const void *function) {
  *kernel = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block) { return launch(grid, block); }

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  return launch(grid, block);
}

cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                                        size_t shared_bytes, cudaStream_t stream) {
  return launch(grid, block);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel, void **arguments) {
  return launch(config->gridDim, config->blockDim);
}
