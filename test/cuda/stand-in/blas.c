/* Stands in for libcublas and libcublasLt. Only their handles matter, since onnxruntime checks them for null. */
static int handle;

int cublasCreate_v2(void **result) {
  *result = &handle;
  return 0;
}

int cublasLtCreate(void **result) { return cublasCreate_v2(result); }
