import prettyBytes from "pretty-bytes";
import type { Device } from "./devices/device.ts";
import type { EngineFacts } from "./load.ts";

/** Where a model runs and why, as users are told it. */
export interface Placement {
  device: string;
  hardware: string;
  reason: string;
  context_tokens: number;
  slots: number;
  weight_bytes: number;
  cache_bytes: number;
  graph_capture: boolean;
  /** Whether a step serves many runs, and if not, why. */
  batching: boolean;
  no_batching_reason: string | null;
  drafting: boolean;
  /** How many nodes of each operator a GPU has left to the CPU. */
  cpu_operators: Record<string, number>;
  /** What was found wrong with the model's export, and what was done about it. */
  warnings?: readonly string[];
}

export const placementOf = (device: Device, reason: string, facts: EngineFacts): Placement => ({
  device: device.kind,
  hardware: device.isSoftware ? `${device.name}, a software driver` : device.name,
  reason,
  context_tokens: facts.contextTokens,
  slots: facts.slots,
  weight_bytes: facts.weightBytes,
  cache_bytes: facts.cacheBytes,
  graph_capture: facts.isReplaying,
  batching: facts.whyUnbatched === undefined,
  no_batching_reason: facts.whyUnbatched ?? null,
  drafting: facts.isDrafting,
  cpu_operators: facts.cpuOperators,
  warnings: facts.warnings,
});

export function describePlacement(placement: Placement): string {
  const { device, hardware, reason, context_tokens, slots, weight_bytes, cache_bytes, graph_capture } = placement;
  if (device === "remote") return `Running on a remote engine (${hardware}). ${reason}`;
  const onCpu = Object.entries(placement.cpu_operators).map(([operator, nodes]) => `${nodes} ${operator}`);
  return [
    `Running on ${device} (${hardware})${graph_capture ? " with graph capture" : ""}.`,
    reason,
    `Weights take ${prettyBytes(weight_bytes)}, and a cache of ${slots} x ${context_tokens} tokens ${prettyBytes(cache_bytes)}.`,
    ...(placement.batching ? [] : [`Runs take turns, and nothing is drafted: ${placement.no_batching_reason}.`]),
    ...(onCpu.length === 0 ? [] : [`Left to the CPU: ${onCpu.join(", ")}.`]),
  ].join("\n");
}
