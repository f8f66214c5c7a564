import type { DeviceKind } from "../../../weights/choose-export.ts";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import { HOST_PADDING_TOKENS } from "../packed/host/host-cache.ts";
import { type CacheSize, poolShape } from "../packed/pool-shape.ts";
import { cacheBytesPerToken } from "../plain/kv-cache.ts";
import type { CacheTensor, Signature } from "../signature.ts";

/** onnxruntime rounds a WebGPU buffer up to one of these sizes, unless it is larger than them all. */
export const WEBGPU_BUCKET_BYTES: readonly number[] = [
  1 / 16,
  1 / 4,
  ...[1, 2, 4, 8, 12, 16, 25, 32, 42.1875, 56.25, 64, 128, 160],
].map((mebibytes) => mebibytes * 2 ** 20);

export const allocatedBytes = (device: DeviceKind, bytes: number): number =>
  device === "webgpu" ? (WEBGPU_BUCKET_BYTES.find((bucket) => bucket >= bytes) ?? bytes) : bytes;

/** PagedAttention has no other type than float16. On the CPU it halves the memory, and is no slower than float32. */
export const packedCacheElement = (device: DeviceKind, { isQuantised, cache }: Signature): number =>
  device !== "cpu" || isQuantised ? ELEMENT.float16 : (cache[0] as CacheTensor).element;

/** The pool of a packed graph. */
export function poolBytes(device: DeviceKind, signature: Signature, size: CacheSize): number {
  const { slots, blockTokens, fullBlocks, windowedBlocks } = poolShape(device, signature.windowTokens, size);
  const element = packedCacheElement(device, signature);
  const paddingTokens = device === "cpu" ? slots * HOST_PADDING_TOKENS : 0;
  return signature.cache.reduce((bytes, tensor) => {
    const tokens = (tensor.isWindowed ? windowedBlocks : fullBlocks) * blockTokens + paddingTokens;
    return bytes + allocatedBytes(device, tokens * cacheBytesPerToken([{ ...tensor, element }]));
  }, 0);
}

/** A graph that runs as it was exported has a whole context for each slot, in every layer. */
export const plainCacheBytes = (device: DeviceKind, { cache }: Signature, size: CacheSize): number =>
  cache.reduce(
    (bytes, tensor) => bytes + size.slots * allocatedBytes(device, size.contextTokens * cacheBytesPerToken([tensor])),
    0,
  );
