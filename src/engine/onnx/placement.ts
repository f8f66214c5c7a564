import prettyBytes from "pretty-bytes";
import type { Device } from "./devices/device.ts";
import type { EngineFacts } from "./load.ts";

/** Where a model runs and why, as reported to users. */
export interface Placement {
  device: string;
  hardware: string;
  reason: string;
  context_tokens: number;
  slots: number;
  /** What all the slots hold together. */
  cache_tokens: number;
  weight_bytes: number;
  cache_bytes: number;
  working_bytes: number;
  sandbox_bytes: number;
  graph_capture: boolean;
  /** Whether a step serves many runs, and if not, why. */
  batching: boolean;
  no_batching_reason: string | null;
  drafting: boolean;
  /** The instruction set of the engine's own CPU kernels, and on a CPU without them, why. */
  kernels?: string | null;
  no_kernels_reason?: string | null;
  /** How many nodes of each operator a GPU has left to the CPU. */
  cpu_operators: Record<string, number>;
  /** What was found wrong with the model's export, and what was done about it. */
  warnings?: readonly string[];
}

export const toPlacement = (device: Device, reason: string, facts: EngineFacts): Placement => ({
  device: device.kind,
  hardware: device.isSoftware ? `${device.name}, a software driver` : device.name,
  reason,
  context_tokens: facts.contextTokens,
  slots: facts.slots,
  cache_tokens: facts.poolTokens,
  weight_bytes: facts.weightBytes,
  cache_bytes: facts.cacheBytes,
  working_bytes: facts.workingBytes,
  sandbox_bytes: facts.sandboxBytes,
  graph_capture: facts.isReplaying,
  batching: facts.whyUnbatched === undefined,
  no_batching_reason: facts.whyUnbatched ?? null,
  drafting: facts.isDrafting,
  kernels: device.kernels?.instructionSet ?? null,
  no_kernels_reason: device.kernels?.whyNot ?? null,
  cpu_operators: facts.cpuOperators,
  warnings: facts.warnings,
});

function describeMemory(placement: Placement): string[] {
  const { context_tokens, slots, cache_tokens, weight_bytes, cache_bytes, working_bytes, sandbox_bytes } = placement;
  const parts = Object.entries({
    weights: weight_bytes,
    cache: cache_bytes,
    work: working_bytes,
    sandboxes: sandbox_bytes,
  });
  const listed = parts.filter(([, bytes]) => bytes > 0).map(([name, bytes]) => `${name} ${prettyBytes(bytes)}`);
  const shared = slots === 1 ? "" : `, and ${slots} slots share a cache of ${cache_tokens}`;
  return [`The context is ${context_tokens} tokens${shared}.`, `Memory, at most: ${listed.join(", ")}.`];
}

export function describePlacement(placement: Placement): string {
  const { device, hardware, reason, graph_capture } = placement;
  if (device === "remote") return `Running on a remote engine (${hardware}). ${reason}`;
  const kernels = placement.kernels ? ` with its own ${placement.kernels} kernels` : "";
  const onCpu = Object.entries(placement.cpu_operators).map(([operator, nodes]) => `${nodes} ${operator}`);
  return [
    `Running on ${device} (${hardware})${graph_capture ? " with graph capture" : ""}${kernels}.`,
    reason,
    ...describeMemory(placement),
    ...(placement.batching ? [] : [`Runs take turns, and nothing is drafted: ${placement.no_batching_reason}.`]),
    ...(placement.no_kernels_reason ? [describeMissingKernels(placement.no_kernels_reason)] : []),
    ...(onCpu.length === 0 ? [] : [`Left to the CPU: ${onCpu.join(", ")}.`]),
  ].join("\n");
}

export const describeMissingKernels = (whyNot: string): string =>
  `The engine's own CPU kernels are not in use. ${whyNot} Without them it is slower, and gpt-oss has its experts ` +
  "rounded a second time and takes half as much memory again.";
