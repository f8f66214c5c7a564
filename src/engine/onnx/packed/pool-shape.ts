/** The block layout of the KV cache pool. The memory plan and the caches both use it. */
import type { DeviceKind } from "../../../weights/choose-export.ts";
import { chunkOn, MAX_DRAFT_TOKENS, MAX_REWIND_POINTS } from "../stepper.ts";

/** In a long sequence, sliding-window layers keep one window in this many, as a checkpoint to rewind to. */
export const WINDOWS_PER_CHECKPOINT: number = 8;
/** A repeated prompt may reuse a few tokens less: its last is always computed, and the reply's opening may differ. */
export const REWIND_MARGIN_TOKENS: number = 16;

export interface CacheSize {
  /** The most that one sequence may have. */
  readonly contextTokens: number;
  readonly slots: number;
  /** The most that all the slots may have together. It is never less than the context. */
  readonly poolTokens: number;
}

export interface PoolShape extends CacheSize {
  readonly blockTokens: number;
  /** For each layer that sees the whole past. */
  readonly fullBlocks: number;
  /** For each layer with a sliding window. */
  readonly windowedBlocks: number;
  /** How many blocks the widest window reaches back, or 0 if no layer has one. */
  readonly blocksPerWindow: number;
}

/** CUDA's kernel takes no smaller blocks. */
const blockTokensOn = (device: DeviceKind): number => (device === "cuda" ? 256 : 16);

/** So that short contexts never keep a step from taking every slot. */
const LEAST_PADDED_TOKENS: number = 32_768;

/** WebGPU's attention pads every slice to the longest, so a step is limited to about one context of padded tokens. */
export const paddedTokensOn = (device: DeviceKind, { slots, contextTokens }: CacheSize): number =>
  Math.min(slots * contextTokens, device === "webgpu" ? Math.max(contextTokens, LEAST_PADDED_TOKENS) : Infinity);

export function layOutPool(
  { blockTokens, chunkTokens, windowTokens }: Readonly<Record<"blockTokens" | "chunkTokens" | "windowTokens", number>>,
  { contextTokens, slots, poolTokens }: CacheSize,
): PoolShape {
  const inBlocks = (tokens: number): number => Math.ceil(tokens / blockTokens);
  // The scheduler counts tokens. Beyond them, each slot may have a rejected draft and the rest of its last block.
  const heldTokens = poolTokens + slots * (MAX_DRAFT_TOKENS + blockTokens - 1);
  const fullBlocks = Math.min(inBlocks(heldTokens), slots * inBlocks(contextTokens));

  const blocksPerWindow = inBlocks(windowTokens);
  const forSteps = slots * (blocksPerWindow + 1 + inBlocks(chunkTokens + MAX_DRAFT_TOKENS));
  const forRewindPoints = MAX_REWIND_POINTS * (blocksPerWindow + 1 + inBlocks(REWIND_MARGIN_TOKENS));
  const forCheckpoints = Math.ceil(fullBlocks / WINDOWS_PER_CHECKPOINT);
  const windowedBlocks = Math.min(forSteps + forRewindPoints + forCheckpoints, fullBlocks);
  return { contextTokens, slots, poolTokens, blockTokens, fullBlocks, windowedBlocks, blocksPerWindow };
}

export function poolShape(device: DeviceKind, windowTokens: number, size: CacheSize): PoolShape {
  const chunkTokens = chunkOn({ isOnHost: device === "cpu" }).tokens;
  return layOutPool({ blockTokens: blockTokensOn(device), chunkTokens, windowTokens }, size);
}
