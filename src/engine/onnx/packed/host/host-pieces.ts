import type { Slice } from "../../stepper.ts";
import type { AttentionLayer } from "../pack-graph.ts";
import type { LayerCache } from "./host-slot.ts";

/** onnxruntime keeps a float32 score per head, token and cached position: 4.3 GB a chunk at gpt-oss's full context. */
export const MAX_SCORE_BYTES: number = 2 ** 28;

/** The part of a slice that one attention call computes. */
export interface SlicePiece extends LayerCache {
  readonly tokens: number;
  readonly pastTokens: number;
  readonly isWholeSlice: boolean;
}

export function splitSlice({ ids, pastTokens }: Slice, { heads }: AttentionLayer, stored: LayerCache): SlicePiece[] {
  const mostTokens = Math.max(Math.floor(MAX_SCORE_BYTES / (4 * heads * stored.cache.capacityTokens)), 1);
  const count = Math.ceil(ids.length / mostTokens);
  return Array.from({ length: count }, (_, at) => ({
    ...stored,
    tokens: Math.min(mostTokens, ids.length - at * mostTokens),
    pastTokens: pastTokens + at * mostTokens,
    isWholeSlice: count === 1,
  }));
}
