/* Runs a kernel as a node of an onnxruntime graph, on onnxruntime's threads. ../operator.ts registers it. */
#include <stdint.h>

#include "kernel.h"

#define MAX_RANK 8
#define ORT_FAIL 1

/* NULL when all went well. */
typedef struct OrtStatus *Status;

/* The functions of onnxruntime's C API that are used here. ../operator.ts finds them, so no header of its is needed. */
typedef struct {
  Status (*CreateStatus)(int code, const char *message);
  Status (*KernelContext_GetInput)(const void *context, size_t index, void **value);
  Status (*KernelContext_GetOutput)(void *context, size_t index, const int64_t *shape, size_t rank, void **value);
  Status (*KernelContext_ParallelFor)(const void *context, Task *task, size_t count, size_t batches, void *job);
  Status (*GetTensorMutableData)(void *value, void **data);
  Status (*GetTensorTypeAndShape)(const void *value, void **info);
  Status (*GetDimensionsCount)(const void *info, size_t *rank);
  Status (*GetDimensions)(const void *info, int64_t *shape, size_t rank);
  void (*ReleaseTensorTypeAndShapeInfo)(void *info);
} Api;

typedef struct {
  Api api;
  Kernel *kernel;
  const void *settings;
  size_t inputs;
  size_t input_width; /* The last dimension of the first input. 0 if that has one id for each token instead. */
  size_t output_width;
} Node;

typedef struct {
  Call call; /* First, so that a pointer to it points to the whole. */
  const Api *api;
  void *context;
  Status *failure;
} NodeCall;

#define TRY(attempt)                   \
  do {                                 \
    Status status = (attempt);         \
    if (status != NULL) return status; \
  } while (0)

/* With no limit on batches, each thread works through neighbouring tasks, and then helps the others. */
static void in_parallel(const Call *call, Task *task, size_t count, void *job) {
  const NodeCall *node_call = (const NodeCall *)call;
  if (*node_call->failure == NULL)
    *node_call->failure = node_call->api->KernelContext_ParallelFor(node_call->context, task, count, 0, job);
}

static Status read_shape(const Api *api, const void *value, int64_t shape[MAX_RANK], size_t *rank) {
  void *info;
  TRY(api->GetTensorTypeAndShape(value, &info));
  Status status = api->GetDimensionsCount(info, rank);
  if (status == NULL) status = api->GetDimensions(info, shape, MAX_RANK);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return status;
}

/* The output has the first input's shape, but for its width. */
static Status make_output(const Node *node, void *context, Call *call) {
  const Api *api = &node->api;
  void *value;
  int64_t shape[MAX_RANK];
  size_t rank;
  TRY(api->KernelContext_GetInput(context, 0, &value));
  TRY(read_shape(api, value, shape, &rank));
  if (rank == 0 || rank >= MAX_RANK || (node->input_width != 0 && (size_t)shape[rank - 1] != node->input_width))
    return api->CreateStatus(ORT_FAIL, "its input does not have the shape that its weights call for");
  if (node->input_width == 0) rank++;
  shape[rank - 1] = (int64_t)node->output_width;
  call->tokens = 1;
  for (size_t axis = 0; axis < rank - 1; axis++) call->tokens *= (size_t)shape[axis];
  TRY(api->KernelContext_GetOutput(context, 0, shape, rank, &value));
  return api->GetTensorMutableData(value, (void **)&call->output);
}

/* OrtCustomOp's KernelComputeV2. */
Status compute_node(const Node *node, void *context) {
  const Api *api = &node->api;
  Status failure = NULL;
  NodeCall node_call = {{.in_parallel = in_parallel}, api, context, &failure};
  for (size_t index = 0; index < node->inputs; index++) {
    void *value;
    TRY(api->KernelContext_GetInput(context, index, &value));
    TRY(api->GetTensorMutableData(value, (void **)&node_call.call.inputs[index]));
  }
  TRY(make_output(node, context, &node_call.call));
  if (node_call.call.tokens == 0) return NULL;
  const char *reason = node->kernel(node->settings, &node_call.call);
  return reason == NULL ? failure : api->CreateStatus(ORT_FAIL, reason);
}
