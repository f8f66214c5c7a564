import prettyBytes from "pretty-bytes";
import { RuntimeError } from "../../errors.ts";
import type { ModelSize } from "../../weights/model-size.ts";
import type { Device } from "./devices/device.ts";

/** What is taken when the settings leave it open, and memory allows. */
const USUAL_SLOTS: number = 8;
/** Less than this is too little to be chosen for someone. */
const LEAST_CONTEXT_TOKENS: number = 2048;
const CONTEXT_STEP_TOKENS: number = 256;

export interface Wanted {
  readonly contextTokens?: number;
  readonly slots?: number;
}

export interface ModelNeeds {
  readonly weightBytes: number;
  readonly cacheBytesPerToken: number;
  readonly maxPositions: number;
}

export interface MemoryPlan {
  readonly contextTokens: number;
  readonly slots: number;
  readonly weightBytes: number;
  readonly cacheBytes: number;
}

/** An allowance for activations, the provider's own buffers, and weights while they are being repacked. */
const workingBytes = (weightBytes: number): number => 256e6 + 0.08 * weightBytes;

const outOfMemory = (device: Device, what: string, bytes: number, remedy: string): RuntimeError =>
  new RuntimeError({
    code: "out_of_memory",
    problem: `${what} about ${prettyBytes(bytes)}, and ${device.name} has ${prettyBytes(device.memoryBytes)}.`,
    remedy,
  });

/** Throws `out_of_memory` for a model that would be refused at load. It needs no weights, so ask before fetching them. */
export function checkModelFits(size: ModelSize, { device }: Wanted & { readonly device: Device }): void {
  const weightBytes = size.bytes;
  const bytes = weightBytes + workingBytes(weightBytes);
  if (bytes > device.memoryBytes)
    throw outOfMemory(device, "The model needs", bytes, "Use a smaller model or another device.");
}

/** Gives up slots before context: fewer slots make requests wait, but a shorter context refuses them. */
export function planMemory(device: Device, needs: ModelNeeds, wanted: Wanted): MemoryPlan {
  const { weightBytes, cacheBytesPerToken, maxPositions } = needs;
  checkModelFits({ bytes: weightBytes }, { device });
  const fixedBytes = weightBytes + workingBytes(weightBytes);
  const roomTokens = Math.floor((device.memoryBytes - fixedBytes) / cacheBytesPerToken);

  const fittingTokens = Math.floor(roomTokens / (wanted.slots ?? 1) / CONTEXT_STEP_TOKENS) * CONTEXT_STEP_TOKENS;
  const chosenTokens = Math.max(fittingTokens, LEAST_CONTEXT_TOKENS);
  const contextTokens = Math.min(wanted.contextTokens ?? chosenTokens, maxPositions);
  const slots = wanted.slots ?? Math.max(Math.min(USUAL_SLOTS, Math.floor(roomTokens / contextTokens)), 1);
  const cacheBytes = slots * contextTokens * cacheBytesPerToken;
  if (slots * contextTokens > roomTokens) {
    const what = `With ${slots} x ${contextTokens} tokens of cache, the model needs`;
    throw outOfMemory(device, what, fixedBytes + cacheBytes, "Lower --context or the slots setting.");
  }
  return { contextTokens, slots, weightBytes, cacheBytes };
}
