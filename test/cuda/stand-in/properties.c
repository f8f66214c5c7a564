/* What the stand-in runtime says of its GPU. onnxruntime chooses its kernels by these. */
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <string.h>

#include "gpu.h"

/* From the table of compute capabilities in NVIDIA's programming guide. */
static int shared_bytes_per_block(void) {
  if (gpu_major() == 7) return 64 * 1024;
  if (gpu_major() == 9) return 227 * 1024;
  return gpu_major() == 8 && gpu_minor() == 0 ? 163 * 1024 : 99 * 1024;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
  *properties = (struct cudaDeviceProp){
      .name = GPU_NAME,
      .major = gpu_major(),
      .minor = gpu_minor(),
      .totalGlobalMem = gpu_total_bytes(),
      .multiProcessorCount = 76,
      .l2CacheSize = 64 << 20,
      .warpSize = 32,
      .regsPerBlock = 65536,
      .regsPerMultiprocessor = 65536,
      .sharedMemPerBlock = 48 * 1024,
      .sharedMemPerBlockOptin = shared_bytes_per_block(),
      .sharedMemPerMultiprocessor = shared_bytes_per_block() + 1024,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 1536,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {2147483647, 65535, 65535},
  };
  return cudaSuccess;
}

static int attribute_value(enum cudaDeviceAttr attribute) {
  struct cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return gpu.major;
    case cudaDevAttrComputeCapabilityMinor: return gpu.minor;
    case cudaDevAttrMultiProcessorCount: return gpu.multiProcessorCount;
    case cudaDevAttrWarpSize: return gpu.warpSize;
    case cudaDevAttrMaxSharedMemoryPerBlock: return gpu.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return gpu.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return gpu.sharedMemPerMultiprocessor;
    case cudaDevAttrMaxThreadsPerBlock: return gpu.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return gpu.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxGridDimX: return gpu.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return gpu.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return gpu.maxGridSize[2];
    default: return 1; /* The others that onnxruntime reads ask whether a feature is there. */
  }
}

static cudaError_t answer(int *result, int value) {
  *result = value;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
  return answer(value, attribute_value(attribute));
}

cudaError_t cudaGetDevice(int *device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int *count) { return answer(count, 1); }
cudaError_t cudaDriverGetVersion(int *version) { return answer(version, gpu_cuda_version()); }
cudaError_t cudaRuntimeGetVersion(int *version) { return answer(version, CUDART_VERSION); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *kernel, int threads,
                                                                   size_t shared_bytes, unsigned flags) {
  return answer(blocks, 2);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
  int version = 10 * gpu_major() + gpu_minor();
  *attributes = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .ptxVersion = version, .binaryVersion = version};
  return cudaSuccess;
}

/* Kernels for compute capability 9.0 look this one function up at run time. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags, enum cudaDriverEntryPointQueryResult *status) {
  if (strcmp(name, "cuTensorMapEncodeTiled") != 0) return cudaErrorNotSupported;
  *function = (void *)cuTensorMapEncodeTiled;
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error) { return "stand-in error"; }

const char *cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the stand-in refused the call";
}
