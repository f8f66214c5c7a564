import { ELEMENT } from "../../weights/onnx-proto.ts";
import { addressOf, Ort, type Pointer, type Resource } from "./c-api.ts";

/** Where the graph runs, and where its cache lives, in onnxruntime's names. */
export interface Placement {
  readonly provider?: { readonly name: string; readonly options: Readonly<Record<string, string>> };
  readonly memory: string;
}

export const CPU: Placement = { memory: "Cpu" };

const LOG_FATAL_ONLY: number = 4;
const DEVICE_ALLOCATOR: number = 0;
const DEFAULT_MEMORY: number = 0;

export const bytesPerElement = (element: number): number =>
  element === ELEMENT.int64 ? 8 : element === ELEMENT.float16 ? 2 : 4;

/** A loaded graph, and the owner of the native objects that live as long as it does. */
export class Session {
  readonly ort: Ort = new Ort();
  readonly placement: Placement;
  readonly env: Pointer;
  readonly pointer: Pointer;
  readonly #hostMemory: Pointer;
  readonly #owned: [Resource, Pointer][] = [];

  /** `threads` 0 leaves the number to onnxruntime. */
  constructor(graphPath: string, placement: Placement, threads: number) {
    const { ort } = this;
    this.placement = placement;
    try {
      this.env = this.own("Env", ort.create("CreateEnv", LOG_FATAL_ONLY, "harmony-runtime"));
      ort.call("DisableTelemetryEvents", this.env);
      const options = this.own("SessionOptions", ort.create("CreateSessionOptions"));
      ort.call("SetIntraOpNumThreads", options, threads);
      // Patterns are remembered for each set of input shapes, and the mask's shape is new at every step.
      ort.call("DisableMemPattern", options);
      if (placement.provider !== undefined) {
        const { name, options: settings } = placement.provider;
        const keys = Object.keys(settings);
        ort.call("SessionOptionsAppendExecutionProvider", options, name, keys, Object.values(settings), keys.length);
      }
      this.pointer = this.own("Session", ort.create("CreateSession", this.env, graphPath, options));
      this.#hostMemory = this.memoryInfo(CPU.memory);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  own(resource: Resource, pointer: Pointer): Pointer {
    this.#owned.push([resource, pointer]);
    return pointer;
  }

  memoryInfo(name: string): Pointer {
    return this.own("MemoryInfo", this.ort.create("CreateMemoryInfo", name, DEVICE_ALLOCATOR, 0, DEFAULT_MEMORY));
  }

  /** A tensor over the start of `data`, with no copy. The caller releases it, and keeps `data` alive until then. */
  wrap(data: ArrayBufferView, shape: readonly number[], element: number): Pointer {
    const place = [this.#hostMemory, addressOf(data), data.byteLength];
    return this.ort.create("CreateTensorWithDataAsOrtValue", ...place, shape, shape.length, element);
  }

  close(): void {
    for (const [resource, pointer] of this.#owned.splice(0).reverse()) this.ort.release(resource, pointer);
  }
}
