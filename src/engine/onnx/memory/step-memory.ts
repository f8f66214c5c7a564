/** What the largest step takes besides the weights and the cache: a whole chunk and all drafts, at the end of the context. */
import { availableParallelism } from "node:os";
import type { DeviceKind } from "../../../weights/choose-export.ts";
import type { OnnxGraph } from "../../../weights/onnx-proto.ts";
import { MAX_SCORE_BYTES } from "../packed/host/host-pieces.ts";
import { DRAFT_ROWS } from "../packed/packed-decoder.ts";
import { type CacheSize, paddedTokensOn } from "../packed/pool-shape.ts";
import type { CacheTensor, Signature } from "../signature.ts";
import { tensorBytes } from "../step-buffers.ts";
import { chunkOn } from "../stepper.ts";
import { allocatedBytes, WEBGPU_BUCKET_BYTES } from "./cache-memory.ts";

/** How many float32 activations of the widest layer a token has at a time, with what the allocator wastes between them. */
const LIVE_ACTIVATIONS: number = 20;
/** The CPU's allocator keeps the smaller buffers that the scores have outgrown, and folding adds a bias. */
const SCORE_COPIES: number = 2.25;
/** Up to this many tokens of a slice, WebGPU's attention keeps a partial result for each tile of the context. */
const WEBGPU_SPLIT = { tokens: 32, tileTokens: 64 } as const;
/** WebGPU frees a buffer only once the work that follows it has been submitted. */
const WEBGPU_BUFFERS_IN_FLIGHT: number = 2;

export interface StepShape {
  readonly device: DeviceKind;
  readonly signature: Signature;
  readonly isPacked: boolean;
  readonly hasKernelAttention: boolean;
  /** The most values that any product gives for one token, logits aside. */
  readonly width: number;
  /** 0 for as many as the machine has. */
  readonly threads: number;
}

/** Every width of a layer is a dimension of some weight. Only tables have as many rows as there are ids or positions. */
export function widestLayer({ initializers }: OnnxGraph, { logits, maxPositions }: Signature): number {
  const sizes = initializers.flatMap(({ dims }) => (dims.length > 1 ? dims : []));
  return sizes.reduce(
    (most, size) => (size === logits.vocabulary || size === maxPositions ? most : Math.max(most, size)),
    0,
  );
}

export function stepBytes(shape: StepShape, size: CacheSize): number {
  const { device, signature, isPacked, width } = shape;
  const { vocabulary, element, rows } = signature.logits;
  const chunk = chunkOn({ isOnHost: device === "cpu" });
  const wantedRows = isPacked ? size.slots + DRAFT_ROWS : 1;
  const activationBytes = (chunk.tokens + wantedRows) * width * 4 * LIVE_ACTIVATIONS;
  const logitsBytes = !isPacked && rows === "all" ? chunk.logitsBytes : tensorBytes([wantedRows, vocabulary], element);
  return activationBytes + logitsBytes + attentionBytes(shape, size, chunk.tokens);
}

function attentionBytes(shape: StepShape, size: CacheSize, tokens: number): number {
  const { device, signature, isPacked, threads } = shape;
  const { heads, queryHeads, headSize } = signature.cache[0] as CacheTensor;
  // CUDA's flash attention reads the cache in place, and so does our own kernel.
  if (device === "cuda" || shape.hasKernelAttention) return 0;
  if (device === "cpu") {
    const scoreBytes = 4 * queryHeads * tokens * size.contextTokens;
    // Each thread widens the keys of the head that it is working on.
    const widenedBytes = Math.min(threads || availableParallelism(), queryHeads) * 4 * headSize * size.contextTokens;
    return widenedBytes + (isPacked ? SCORE_COPIES * Math.min(scoreBytes, MAX_SCORE_BYTES) : scoreBytes);
  }
  const paddedTokens = isPacked ? paddedTokensOn(device, size) : size.contextTokens;
  const gatheredBytes = 2 * heads * headSize * 2;
  const partialBytes = (WEBGPU_SPLIT.tokens * queryHeads * headSize * 2) / WEBGPU_SPLIT.tileTokens;
  const bytes = allocatedBytes(device, paddedTokens * Math.max(gatheredBytes, partialBytes));
  // A buffer of each smaller size stays too, from when the context was shorter.
  const outgrownBytes = WEBGPU_BUCKET_BYTES.reduce((sum, bucket) => (bucket < bytes ? sum + bucket : sum), 0);
  return WEBGPU_BUFFERS_IN_FLIGHT * (bytes + outgrownBytes);
}
