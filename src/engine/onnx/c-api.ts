/** onnxruntime's C API, by default in the library that onnxruntime-node ships. Calls block: use them in a worker. */
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import koffi from "koffi";
import { loadLibrary } from "./native-library.ts";

export type Pointer = bigint;

export const API_VERSION: number = 24;
const PATH_TYPE: string = process.platform === "win32" ? "str16" : "str";

/**
 * Each function's position in `struct OrtApi` of onnxruntime_c_api.h, which only grows at its end, and its
 * parameters: `p` is a pointer, and `out` the pointer through which it returns one.
 */
const FUNCTIONS = {
  CreateStatus: [0, "int str"],
  CreateEnv: [3, "int str out"],
  DisableTelemetryEvents: [6, "p"],
  CreateSession: [7, `p ${PATH_TYPE} p out`],
  CreateSessionFromArray: [8, "p p size_t p out"],
  CreateSessionOptions: [10, "out"],
  DisableMemPattern: [17, "p"],
  SetIntraOpNumThreads: [24, "p int"],
  CreateCustomOpDomain: [26, "str out"],
  CustomOpDomain_Add: [27, "p p"],
  AddCustomOpDomain: [28, "p p"],
  CreateRunOptions: [39, "out"],
  CreateTensorAsOrtValue: [48, "p int64_t* size_t int out"],
  CreateTensorWithDataAsOrtValue: [49, "p p size_t int64_t* size_t int out"],
  GetTensorMutableData: [51, "p out"],
  CreateMemoryInfo: [68, "str int int int out"],
  KernelInfoGetAttribute_int64: [86, "p str p"],
  KernelContext_GetInput: [90, "p size_t out"],
  KernelContext_GetOutput: [91, "p size_t int64_t* size_t out"],
  AddSessionConfigEntry: [130, "p str str"],
  CreateAllocator: [131, "p p out"],
  RunWithBinding: [133, "p p p"],
  CreateIoBinding: [134, "p out"],
  BindInput: [136, "p str p"],
  BindOutput: [137, "p str p"],
  BindOutputToDevice: [138, "p str p"],
  AddRunConfigEntry: [165, "p str str"],
  SessionOptionsAppendExecutionProvider_CUDA_V2: [204, "p p"],
  CreateCUDAProviderOptions: [205, "out"],
  UpdateCUDAProviderOptions: [206, "p str* str* size_t"],
  CreateOpAttr: [211, "str p int int out"],
  CreateOp: [213, "p str str int str* int* int void** int int int out"],
  InvokeOp: [214, "p p p int p int"],
  SessionOptionsAppendExecutionProvider: [216, "p str str* str* size_t"],
  RegisterExecutionProviderLibrary: [301, `p str ${PATH_TYPE}`],
  CopyTensors: [386, "p void** void** p size_t"],
  Session_GetEpGraphAssignmentInfo: [407, "p out out"],
  EpAssignedSubgraph_GetEpName: [408, "p out"],
  EpAssignedSubgraph_GetNodes: [409, "p out out"],
  EpAssignedNode_GetOperatorType: [412, "p out"],
} as const;

const RELEASES = {
  Env: 92,
  Status: 93,
  MemoryInfo: 94,
  Session: 95,
  Value: 96,
  RunOptions: 97,
  SessionOptions: 100,
  CustomOpDomain: 101,
  Allocator: 132,
  IoBinding: 135,
  CUDAProviderOptions: 208,
  OpAttr: 212,
  Op: 215,
} as const;

const GET_ERROR_MESSAGE: number = 2;
const LOG_FATAL_ONLY: number = 4;
const FAILED: number = 1;

export type Resource = keyof typeof RELEASES;
type Native = (...values: unknown[]) => unknown;

function libraryPath(): string {
  const root = dirname(createRequire(import.meta.url).resolve("onnxruntime-node/package.json"));
  const names: Record<string, string> = { darwin: "libonnxruntime.1.dylib", win32: "onnxruntime.dll" };
  return join(root, "bin/napi-v6", process.platform, process.arch, names[process.platform] ?? "libonnxruntime.so.1");
}

/** Call it on the main thread, before the library loads: a worker's process.env is a copy that C never sees. */
export function disableTelemetry(): void {
  process.env.ORT_DISABLE_TELEMETRY = "1";
}

export class Ort {
  readonly version: string;
  readonly #table: Pointer;
  readonly #bound: Map<number, Native> = new Map();

  constructor(path: string = libraryPath()) {
    const base: Pointer = loadLibrary(path).func("OrtGetApiBase", "void *", [])();
    const [getApi, getVersion] = koffi.decode(base, "void *", 2);
    this.#table = koffi.decode(getApi, koffi.proto("void *", ["uint32_t"]))(API_VERSION);
    this.version = koffi.decode(getVersion, koffi.proto("str", []))();
  }

  /** Throws onnxruntime's own message when the call fails. */
  call(name: keyof typeof FUNCTIONS, ...values: unknown[]): void {
    const [slot, parameters] = FUNCTIONS[name];
    const status = this.#function(slot, "void *", parameters)(...values);
    if (!status) return;
    const message = this.#function(GET_ERROR_MESSAGE, "str", "p")(status);
    this.release("Status", status as Pointer);
    throw new Error(String(message));
  }

  create(name: keyof typeof FUNCTIONS, ...values: unknown[]): Pointer {
    const out: [Pointer] = [0n];
    this.call(name, ...values, out);
    return out[0];
  }

  /** For a function that gives an array of pointers, and its length. */
  list(name: keyof typeof FUNCTIONS, owner: Pointer): Pointer[] {
    const array: [Pointer] = [0n];
    const length = Number(this.create(name, owner, array));
    return length === 0 ? [] : [...koffi.decode(array[0], "void *", length)];
  }

  text(name: keyof typeof FUNCTIONS, owner: Pointer): string {
    return koffi.decode.string(this.create(name, owner));
  }

  /** Creates the error status that one of our callbacks returns to onnxruntime. */
  failure(message: string): Pointer {
    const [slot, parameters] = FUNCTIONS.CreateStatus;
    return this.#function(slot, "void *", parameters)(FAILED, message) as Pointer;
  }

  createEnv(): Pointer {
    const env = this.create("CreateEnv", LOG_FATAL_ONLY, "harmony-runtime");
    this.call("DisableTelemetryEvents", env);
    return env;
  }

  release(resource: Resource, pointer: Pointer): void {
    this.#function(RELEASES[resource], "void", "p")(pointer);
  }

  /** The address of a function of the API, for native code to call. */
  functionAt(slot: number): Pointer {
    return koffi.decode(this.#table, slot * koffi.sizeof("void *"), "void *");
  }

  #function(slot: number, result: string, parameters: string): Native {
    const known = this.#bound.get(slot);
    if (known !== undefined) return known;
    const types = parameters
      .split(" ")
      .map((type) => (type === "out" ? koffi.out(koffi.pointer("void *")) : type === "p" ? "void *" : type));
    const bound: Native = koffi.decode(this.functionAt(slot), koffi.proto(result, types));
    this.#bound.set(slot, bound);
    return bound;
  }
}

/** The address of a buffer's bytes. They stay put for as long as the caller keeps the buffer alive. */
export const addressOf = (view: ArrayBufferView): Pointer => koffi.address(view.buffer) + BigInt(view.byteOffset);

/** A view of native memory. It is valid only until the owner frees that memory. */
export const memoryAt = (address: Pointer, bytes: number): ArrayBuffer => koffi.view(address, bytes);
