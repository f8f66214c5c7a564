/** Weights that a conversion leaves in the checkpoint, where the engine's own kernels read them. */
import { createHash } from "node:crypto";
import type { OnnxGraph, OnnxTensor } from "../onnx-proto.ts";
import { readRange } from "./safetensors.ts";

/** onnxruntime does not know these operators. The engine puts its kernels in their place at load. */
export const IN_PLACE_DOMAIN: string = "harmony-runtime.in-place";
/** Inputs: tokens; the router's weights and bias; the codes, scales and bias of `up`; and those of `down`. */
export const EXPERTS_OP: string = "Mxfp4Experts";
/** Inputs: ids, and a table of bfloat16. */
export const EMBEDDING_OP: string = "Bfloat16Embedding";

/** Beside a weight's location and offset. It tells that the checkpoint is still the one that was converted. */
export const FINGERPRINT_KEY: string = "fingerprint";
const FINGERPRINT_BYTES: number = 4096;

export const isInPlace = ({ external }: OnnxTensor): boolean => external.some(({ key }) => key === FINGERPRINT_KEY);

export const needsKernels = ({ nodes }: OnnxGraph): boolean => nodes.some(({ domain }) => domain === IN_PLACE_DOMAIN);

/** Of a weight's beginning only: hashing all of them would take longer than the rest of a start. */
export async function readFingerprint(path: string, offset: number, length: number): Promise<string> {
  const bytes = await readRange(path, offset, Math.min(length, FINGERPRINT_BYTES));
  return createHash("sha256").update(new Uint8Array(bytes)).digest("hex").slice(0, 16);
}
