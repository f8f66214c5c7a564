import type { DeviceKind } from "../../weights/choose-export.ts";
import { ELEMENT } from "../../weights/onnx-proto.ts";
import { addressOf, Ort, type Pointer, type Resource } from "./c-api.ts";
import { appendCuda, openCudaOrt } from "./devices/cuda.ts";
import { appendWebGpu } from "./devices/webgpu.ts";

interface Provider {
  /** onnxruntime's name for the memory that the provider computes in. */
  readonly memory: string;
  /** For a provider that has a build of onnxruntime to itself. */
  open?(): Ort;
  append?(ort: Ort, env: Pointer, sessionOptions: Pointer, capture: boolean): void;
}

const PROVIDERS: Readonly<Record<DeviceKind, Provider>> = {
  cpu: { memory: "Cpu" },
  cuda: { memory: "Cuda", open: openCudaOrt, append: appendCuda },
  webgpu: { memory: "WebGPU_Buf", append: appendWebGpu },
};

const DEVICE_ALLOCATOR: number = 0;
const DEFAULT_MEMORY: number = 0;

export interface OrtSessionOptions {
  /** A file, or a graph in memory. */
  readonly graph: string | Uint8Array;
  /** Where a graph in memory has its weight files. */
  readonly folder?: string;
  /** Domains of operators of our own. They must outlive the session. */
  readonly operators?: readonly Pointer[];
  readonly device: DeviceKind;
  /** 0 leaves the number to onnxruntime. */
  readonly threads: number;
  /** Lets the provider record a run and replay it. */
  readonly capture: boolean;
}

export interface HostTensor {
  readonly name: string;
  readonly element: number;
  readonly shape: readonly number[];
  readonly data: ArrayBufferView;
}

export const bytesPerElement = (element: number): number =>
  element === ELEMENT.int64 ? 8 : element === ELEMENT.float16 ? 2 : 4;

/** A loaded graph, and the owner of the native objects that live as long as it does. */
export class Session {
  readonly device: DeviceKind;
  readonly isOnHost: boolean;
  readonly #ort: Ort;
  readonly #env: Pointer;
  readonly #session: Pointer;
  readonly #hostMemory: Pointer;
  readonly #deviceMemory: Pointer;
  readonly #allocator: Pointer;
  readonly #runOptions: Map<number, Pointer> = new Map();
  readonly #owned: [Resource, Pointer][] = [];
  readonly #boundData: Map<string, ArrayBufferView> = new Map();

  constructor({ graph, folder, operators, device, threads, capture }: OrtSessionOptions) {
    const ort = PROVIDERS[device].open?.() ?? new Ort();
    this.#ort = ort;
    const createMemoryInfo = (kind: DeviceKind): Pointer =>
      this.own(
        "MemoryInfo",
        ort.create("CreateMemoryInfo", PROVIDERS[kind].memory, DEVICE_ALLOCATOR, 0, DEFAULT_MEMORY),
      );
    this.device = device;
    this.isOnHost = device === "cpu";
    try {
      this.#env = this.own("Env", ort.createEnv());
      const options = this.own("SessionOptions", ort.create("CreateSessionOptions"));
      ort.call("SetIntraOpNumThreads", options, threads);
      // Patterns are remembered for each set of input shapes, and the mask's shape is new at every step.
      ort.call("DisableMemPattern", options);
      ort.call("AddSessionConfigEntry", options, "session.record_ep_graph_assignment_info", "1");
      if (folder !== undefined)
        ort.call("AddSessionConfigEntry", options, "session.model_external_initializers_file_folder_path", folder);
      for (const domain of operators ?? []) ort.call("AddCustomOpDomain", options, domain);
      PROVIDERS[device].append?.(ort, this.#env, options, capture);
      const session =
        typeof graph === "string"
          ? ort.create("CreateSession", this.#env, graph, options)
          : ort.create("CreateSessionFromArray", this.#env, graph, graph.length, options);
      this.#session = this.own("Session", session);
      this.#hostMemory = createMemoryInfo("cpu");
      this.#deviceMemory = createMemoryInfo(device);
      this.#allocator = this.own("Allocator", ort.create("CreateAllocator", this.#session, this.#deviceMemory));
    } catch (error) {
      this.close();
      throw error;
    }
  }

  own(resource: Resource, pointer: Pointer): Pointer {
    this.#owned.push([resource, pointer]);
    return pointer;
  }

  /** A tensor over the start of `data`, with no copy. It needs an owner, and `data` must outlive it. */
  wrap(data: ArrayBufferView, shape: readonly number[], element: number): Pointer {
    return this.wrapAt(addressOf(data), data.byteLength, shape, element);
  }

  wrapAt(address: Pointer, bytes: number, shape: readonly number[], element: number): Pointer {
    const place = [this.#hostMemory, address, bytes];
    return this.#ort.create("CreateTensorWithDataAsOrtValue", ...place, shape, shape.length, element);
  }

  /** A tensor in the device's memory. */
  allocate(shape: readonly number[], element: number): Pointer {
    return this.own("Value", this.#ort.create("CreateTensorAsOrtValue", this.#allocator, shape, shape.length, element));
  }

  copy(sources: readonly Pointer[], targets: readonly Pointer[]): void {
    this.#ort.call("CopyTensors", this.#env, sources, targets, null, sources.length);
  }

  newBinding(): Pointer {
    return this.own("IoBinding", this.#ort.create("CreateIoBinding", this.#session));
  }

  /** An input on the host is copied to the device at this moment, if the device reads it. */
  bind(binding: Pointer, side: "Input" | "Output", name: string, value: Pointer): void {
    this.#ort.call(`Bind${side}`, binding, name, value);
  }

  /**
   * Binds the start of `data`, and keeps it until that name is bound again. onnxruntime knows only its address, and
   * garbage is collected in mid-run too, whenever an operator of ours is called.
   */
  bindHost(binding: Pointer, side: "Input" | "Output", { name, data, shape, element }: HostTensor): void {
    const value = this.wrap(data, shape, element);
    try {
      this.bind(binding, side, name, value);
      this.#boundData.set(`${binding} ${name}`, data);
    } finally {
      this.#ort.release("Value", value);
    }
  }

  /** Leaves an output on the device, unread. */
  discard(binding: Pointer, name: string): void {
    this.#ort.call("BindOutputToDevice", binding, name, this.#deviceMemory);
  }

  /** Where capture is on, the first run under a `recording` number is recorded, and later ones replay it. */
  run(binding: Pointer, recording: number = -1): void {
    if (!this.#runOptions.has(recording)) {
      const options = this.own("RunOptions", this.#ort.create("CreateRunOptions"));
      this.#ort.call("AddRunConfigEntry", options, "gpu_graph_id", String(recording));
      this.#runOptions.set(recording, options);
    }
    this.#ort.call("RunWithBinding", this.#session, this.#runOptions.get(recording), binding);
  }

  /** How many nodes of each operator a GPU's provider has left to the CPU. */
  cpuOperators(): Record<string, number> {
    const ort = this.#ort;
    const operators = (this.isOnHost ? [] : ort.list("Session_GetEpGraphAssignmentInfo", this.#session))
      .filter((part) => ort.text("EpAssignedSubgraph_GetEpName", part) === "CPUExecutionProvider")
      .flatMap((part) => ort.list("EpAssignedSubgraph_GetNodes", part))
      .map((node) => ort.text("EpAssignedNode_GetOperatorType", node));
    const counts: Record<string, number> = {};
    for (const operator of operators.sort()) counts[operator] = (counts[operator] ?? 0) + 1;
    return counts;
  }

  close(): void {
    for (const [resource, pointer] of this.#owned.splice(0).reverse()) this.#ort.release(resource, pointer);
  }
}
