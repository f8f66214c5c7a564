/** Divides a device's memory before anything is allocated, or refuses the model. */
import prettyBytes from "pretty-bytes";
import { RuntimeError } from "../../../errors.ts";
import type { ModelConfig } from "../../../weights/model-files.ts";
import type { ModelSize } from "../../../weights/model-size.ts";
import type { OnnxGraph } from "../../../weights/onnx-proto.ts";
import type { Device } from "../devices/device.ts";
import type { CacheSize } from "../packed/pool-shape.ts";
import { readSignature } from "../signature.ts";
import { baseFootprint, type Footprint, type Host, measureModel, totalBytes, usesHostMemory } from "./footprint.ts";

/** What is taken when the settings leave it open, and memory allows. */
const USUAL_SLOTS: number = 8;
/** A slot costs little beside a pool, so slots are given up only to keep this much context. */
const AMPLE_CONTEXT_TOKENS: number = 16_384;
/** Less than this is too little to be chosen for someone. */
const LEAST_CONTEXT_TOKENS: number = 2048;
const STEP_TOKENS: number = 256;
/** Of the machine's memory, for the kernel, its page tables and the rest of the system. */
const SYSTEM_SHARE: number = 0.03;

export interface RequestedSizes {
  readonly contextTokens?: number;
  readonly slots?: number;
  readonly poolTokens?: number;
}

export interface ModelNeeds {
  readonly maxPositions: number;
  /** Without a pool, each slot has a whole context of its own. */
  readonly hasPool: boolean;
  footprint(size: CacheSize): Footprint;
}

export interface MemoryPlan extends CacheSize, Footprint {}

export const usableBytes = (device: Device): number =>
  device.memoryBytes * (usesHostMemory(device) ? 1 - SYSTEM_SHARE : 1);

function outOfMemory(device: Device, subject: string, footprint: Footprint, remedy: string): RuntimeError {
  const { sandboxBytes } = footprint;
  const modelBytes = totalBytes(footprint) - sandboxBytes;
  const sandboxes = sandboxBytes === 0 ? "" : `, the tools' sandboxes ${prettyBytes(sandboxBytes)}`;
  const fitsAlone = modelBytes <= usableBytes(device);
  return new RuntimeError({
    code: "out_of_memory",
    problem: `${subject} needs about ${prettyBytes(modelBytes)}${sandboxes}, and ${device.name} has ${prettyBytes(usableBytes(device))} to give.`,
    remedy: fitsAlone ? `${remedy} It would also fit with a lower python.totalMemoryMb, or --tools none.` : remedy,
  });
}

const SMALLER_MODEL: string = "Use a smaller model or another device.";

/** Throws `out_of_memory` for a model that would be refused at load. It needs no weights, so ask before fetching them. */
export function checkModelFits(
  { bytes, graph, stated = {} }: ModelSize,
  options: RequestedSizes & Host & { readonly batching?: boolean },
): void {
  const { device } = options;
  if (graph === undefined) {
    const least = { ...baseFootprint(options), weightBytes: bytes };
    if (totalBytes(least) > usableBytes(device)) throw outOfMemory(device, "The model", least, SMALLER_MODEL);
    return;
  }
  planGraph(graph, stated, options.batching !== false, options);
}

export function planGraph(
  graph: OnnxGraph,
  stated: ModelConfig,
  isPacked: boolean,
  options: RequestedSizes & Host,
): MemoryPlan {
  const signature = readSignature(graph, stated);
  const needs = {
    maxPositions: Math.min(signature.maxPositions, stated.maxPositions ?? Infinity),
    hasPool: isPacked,
    footprint: measureModel(graph, signature, isPacked, options),
  };
  return planMemory(options.device, needs, options);
}

/** The most tokens that fit, from `least`, which does, to `most`. Between the two it is a round number. */
function mostThatFit(least: number, most: number, fits: (tokens: number) => boolean): number {
  if (fits(most)) return most;
  let [fitting, tooMany] = [Math.floor(least / STEP_TOKENS), Math.ceil(most / STEP_TOKENS)];
  while (tooMany - fitting > 1) {
    const steps = Math.floor((fitting + tooMany) / 2);
    if (fits(steps * STEP_TOKENS)) fitting = steps;
    else tooMany = steps;
  }
  return Math.max(fitting * STEP_TOKENS, least);
}

/**
 * The context comes first, and what is left enlarges the pool: a small pool makes requests wait, but a short context
 * refuses them. A context or a number of slots that is wanted is kept, or refused.
 */
export function planMemory(
  device: Device,
  { maxPositions, hasPool, footprint }: ModelNeeds,
  wanted: RequestedSizes,
): MemoryPlan {
  const fits = (size: CacheSize): boolean => totalBytes(footprint(size)) <= usableBytes(device);
  const smallestPool = (slots: number, contextTokens: number): CacheSize => ({
    contextTokens,
    slots,
    poolTokens: hasPool ? contextTokens : slots * contextTokens,
  });
  const mostPoolTokens = (hasPool ? wanted.poolTokens : undefined) ?? Infinity;
  // A graph that states no limit gets all that could fit: no token takes less than a byte.
  const mostTokens = Math.min(wanted.contextTokens ?? Math.floor(device.memoryBytes), maxPositions, mostPoolTokens);
  const isOpen = wanted.contextTokens === undefined;
  const leastTokens = isOpen ? Math.min(LEAST_CONTEXT_TOKENS, mostTokens) : mostTokens;
  const ampleTokens = isOpen && hasPool ? Math.min(AMPLE_CONTEXT_TOKENS, mostTokens) : mostTokens;

  const slotChoices = Array.from({ length: USUAL_SLOTS }, (_, fewer) => USUAL_SLOTS - fewer);
  const slots = wanted.slots ?? slotChoices.find((count) => fits(smallestPool(count, ampleTokens))) ?? 1;
  const least = smallestPool(slots, leastTokens);
  if (!fits(least)) {
    const smallest = smallestPool(1, Math.min(LEAST_CONTEXT_TOKENS, mostTokens));
    if (!fits(smallest)) throw outOfMemory(device, "The model", footprint(smallest), SMALLER_MODEL);
    const subject = `With a context of ${leastTokens} tokens and ${slots} ${slots === 1 ? "slot" : "slots"}, the model`;
    throw outOfMemory(device, subject, footprint(least), "Lower --context or the slots setting.");
  }

  const contextTokens = mostThatFit(leastTokens, mostTokens, (tokens) => fits(smallestPool(slots, tokens)));
  const poolTokens = mostThatFit(
    smallestPool(slots, contextTokens).poolTokens,
    Math.min(slots * contextTokens, mostPoolTokens),
    (tokens) => fits({ contextTokens, slots, poolTokens: tokens }),
  );
  const size = { contextTokens, slots, poolTokens };
  return { ...size, ...footprint(size) };
}
