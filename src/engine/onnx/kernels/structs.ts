/** The layouts of c/kernels.h, c/product.h and c/operator.c. */
import koffi from "koffi";

type Struct = ReturnType<typeof koffi.struct>;

const fields = (type: string, ...names: readonly string[]): Record<string, string> =>
  Object.fromEntries(names.map((name) => [name, type]));

export const FORMAT = { mxfp4: 0, int4: 1, int8: 2 } as const;
/** How many weights of a row share a scale. */
export const BLOCK_SIZE: number = 32;
export const MAX_INPUTS: number = 4;

const MATRIX: Struct = koffi.struct({
  format: "int",
  ...fields("size_t", "rows", "columns"),
  ...fields("uintptr_t", "weights", "scales", "bias"),
});

/** The settings of each kernel, by its name in the library. */
export const SETTINGS_STRUCT = {
  run_linear: MATRIX,
  run_experts: koffi.struct({
    ...fields("size_t", "count", "active"),
    ...fields("float", "alpha", "limit"),
    ...fields("uintptr_t", "router", "routerBias"),
    up: MATRIX,
    down: MATRIX,
  }),
  run_embedding: koffi.struct({ file: "int", ...fields("size_t", "offset", "rows", "columns") }),
  run_attention: koffi.struct({
    ...fields("size_t", "heads", "cacheHeads", "headSize", "window"),
    scale: "float",
    slices: "uintptr_t",
  }),
} as const;

/** A `Slice` is this many words of 64 bits. It is written at every step, so not through koffi. */
export const SLICE_WORDS: number = 6;

/** What a node needs of onnxruntime: each function's position in `struct OrtApi`. */
export const API_POSITIONS = {
  CreateStatus: 0,
  KernelContext_GetInput: 90,
  KernelContext_GetOutput: 91,
  KernelContext_ParallelFor: 274,
  GetTensorMutableData: 51,
  GetTensorTypeAndShape: 65,
  GetDimensionsCount: 61,
  GetDimensions: 62,
  ReleaseTensorTypeAndShapeInfo: 99,
} as const;

export const NODE: Struct = koffi.struct({
  api: koffi.array("uintptr_t", Object.keys(API_POSITIONS).length),
  ...fields("uintptr_t", "kernel", "settings"),
  ...fields("size_t", "inputs", "inputWidth", "outputWidth"),
});

export function encodeStruct(struct: Struct, value: object): Uint8Array {
  const bytes = new Uint8Array(new ArrayBuffer(koffi.sizeof(struct)));
  koffi.encode(bytes, struct, value);
  return bytes;
}
