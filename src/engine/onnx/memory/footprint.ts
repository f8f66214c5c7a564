/** All that a model takes of a device, for a cache of a given size. */
import type { OnnxGraph } from "../../../weights/onnx-proto.ts";
import type { Device } from "../devices/device.ts";
import { attendsInKernel } from "../kernels/attention.ts";
import { planCalls } from "../kernels/calls.ts";
import type { CacheSize } from "../packed/pool-shape.ts";
import type { Signature } from "../signature.ts";
import { plainCacheBytes, poolBytes } from "./cache-memory.ts";
import { stepBytes, widestLayer } from "./step-memory.ts";
import { weightMemory } from "./weight-memory.ts";

/** Node, onnxruntime, and the threads that hold the vocabulary. */
const PROCESS_BYTES: number = 400e6;
/** For each id of the vocabulary, in the thread that matches grammars. The first constrained request starts it. */
const MATCHER_BYTES_PER_ID: number = 1500;
/** For what a GPU's driver takes as the model runs: the kernels' code, its libraries' workspaces and the recorded steps. */
const DRIVER_BYTES: number = 400e6;

export interface Footprint {
  /** As loaded, with what is repacked. */
  readonly weightBytes: number;
  readonly cacheBytes: number;
  /** The largest step, or the load if that takes more, and the process or the driver itself. */
  readonly workingBytes: number;
  /** 0 on a device that has memory of its own. */
  readonly sandboxBytes: number;
}

export interface Host {
  readonly device: Device;
  readonly threads?: number;
  /** What the tools' sandboxes may take of the machine's memory. */
  readonly sandboxBytes?: number;
}

export const totalBytes = ({ weightBytes, cacheBytes, workingBytes, sandboxBytes }: Footprint): number =>
  weightBytes + cacheBytes + workingBytes + sandboxBytes;

export const usesHostMemory = ({ kind, isSoftware }: Device): boolean => kind === "cpu" || isSoftware;

/** What is taken whatever the model. */
export const baseFootprint = ({ device, sandboxBytes = 0 }: Host): Footprint => ({
  weightBytes: 0,
  cacheBytes: 0,
  workingBytes: (usesHostMemory(device) ? PROCESS_BYTES : 0) + (device.kind === "cpu" ? 0 : DRIVER_BYTES),
  sandboxBytes: usesHostMemory(device) ? sandboxBytes : 0,
});

/** Only the graph's shapes are read. */
export function measureModel(
  graph: OnnxGraph,
  signature: Signature,
  isPacked: boolean,
  host: Host,
): (size: CacheSize) => Footprint {
  const device = host.device.kind;
  const base = baseFootprint(host);
  const hasKernels = host.device.kernels?.path !== undefined;
  const kernelNodes = new Set(hasKernels ? planCalls(graph, "").keys() : []);
  const { residentBytes, loadingBytes, cudaScratchBytes } = weightMemory(graph, device, kernelNodes);
  const step = {
    device,
    signature,
    isPacked,
    hasKernelAttention: hasKernels && isPacked && attendsInKernel(graph, signature),
    width: widestLayer(graph, signature),
    threads: host.threads ?? 0,
  };
  const scratchBytes = device === "cuda" ? cudaScratchBytes : 0;
  const matcherBytes = usesHostMemory(host.device) ? MATCHER_BYTES_PER_ID * signature.logits.vocabulary : 0;
  return (size) => {
    const cacheBytes = (isPacked ? poolBytes : plainCacheBytes)(device, signature, size);
    const servingBytes = stepBytes(step, size) + scratchBytes + matcherBytes;
    // The cache is made after the load.
    const peakBytes = Math.max(servingBytes, loadingBytes - residentBytes - cacheBytes);
    const workingBytes = Math.ceil(base.workingBytes + peakBytes);
    return { ...base, weightBytes: residentBytes, cacheBytes, workingBytes };
  };
}
