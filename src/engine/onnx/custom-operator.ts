/** Defines an onnxruntime custom operator with one output. */
import koffi from "koffi";
import { errorMessage } from "../../errors.ts";
import { API_VERSION, addressOf, Ort, type Pointer } from "./c-api.ts";

/** Positions in `struct OrtCustomOp` of onnxruntime_c_api.h. The first word is its version. */
const FIELDS = {
  GetName: 2,
  GetExecutionProviderType: 3,
  GetInputType: 4,
  GetInputTypeCount: 5,
  GetOutputType: 6,
  GetOutputTypeCount: 7,
  KernelDestroy: 9,
  GetInputCharacteristic: 10,
  GetOutputCharacteristic: 11,
  GetInputMemoryType: 12,
  CreateKernelV2: 17,
  KernelComputeV2: 18,
} as const;
const STRUCT_WORDS: number = 26;
const [REQUIRED, OPTIONAL, DEFAULT_MEMORY]: readonly number[] = [0, 1, 0];

/** As an input's element type, it accepts any. */
export const ANY_ELEMENT: number = 0;

export interface OperatorDefinition {
  readonly domain: string;
  readonly name: string;
  readonly inputElement: number;
  readonly outputElement: number;
  /** Only the first is required. */
  readonly inputs: number;
  /** Called for each node as the session loads; `info` is valid only during the call. Returns an id for `compute`. */
  createKernel(info: Pointer): number | Pointer;
  /** A callback, or the address of a native function that takes the same and returns a status. */
  readonly compute: ((kernel: number, context: Pointer) => void) | Pointer;
}

export class CustomOperator {
  readonly domain: Pointer;
  readonly #ort: Ort = new Ort();
  /** onnxruntime keeps the addresses of these two. */
  readonly #struct: BigUint64Array = new BigUint64Array(STRUCT_WORDS);
  readonly #name: Uint8Array;
  readonly #callbacks: Pointer[] = [];

  constructor({ domain, name, inputElement, outputElement, inputs, createKernel, compute }: OperatorDefinition) {
    this.#name = new TextEncoder().encode(`${name}\0`);
    this.#struct[0] = BigInt(API_VERSION);
    const indexed = ["void *", "size_t"];
    this.#define("GetName", "void *", ["void *"], () => addressOf(this.#name));
    this.#define("GetExecutionProviderType", "void *", ["void *"], () => null);
    this.#define("GetInputType", "int", indexed, () => inputElement);
    this.#define("GetInputTypeCount", "size_t", ["void *"], () => inputs);
    this.#define("GetOutputType", "int", indexed, () => outputElement);
    this.#define("GetOutputTypeCount", "size_t", ["void *"], () => 1);
    this.#define("KernelDestroy", "void", ["void *"], () => undefined);
    this.#define("GetInputCharacteristic", "int", indexed, (_, index: number) => (index === 0 ? REQUIRED : OPTIONAL));
    this.#define("GetOutputCharacteristic", "int", indexed, () => REQUIRED);
    this.#define("GetInputMemoryType", "int", indexed, () => DEFAULT_MEMORY);
    this.#define("CreateKernelV2", "void *", Array(4).fill("void *"), (_, __, info: Pointer, kernel: Pointer) =>
      this.#catchAsStatus(() => koffi.encode(kernel, "size_t", createKernel(info))),
    );
    if (typeof compute === "bigint") this.#struct[FIELDS.KernelComputeV2] = compute;
    else
      this.#define("KernelComputeV2", "void *", ["size_t", "void *"], (kernel: number, context: Pointer) =>
        this.#catchAsStatus(() => compute(kernel, context)),
      );
    this.domain = this.#ort.create("CreateCustomOpDomain", domain);
    this.#ort.call("CustomOpDomain_Add", this.domain, addressOf(this.#struct));
  }

  /** Call only after the session has closed. */
  close(): void {
    this.#ort.release("CustomOpDomain", this.domain);
    for (const callback of this.#callbacks) koffi.unregister(callback);
  }

  #define(
    field: keyof typeof FIELDS,
    result: string,
    parameters: string[],
    body: (...values: never[]) => unknown,
  ): void {
    const callback: Pointer = koffi.register(body, koffi.pointer(koffi.proto(result, parameters)));
    this.#callbacks.push(callback);
    this.#struct[FIELDS[field]] = callback;
  }

  /** An exception cannot cross native frames, so it becomes a status, which the session's run throws again. */
  #catchAsStatus(work: () => void): Pointer | null {
    try {
      work();
      return null;
    } catch (error) {
      return this.#ort.failure(errorMessage(error));
    }
  }
}
