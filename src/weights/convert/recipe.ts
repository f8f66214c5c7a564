/** Everything that trades speed, size and accuracy in a converted graph. */
import type { DeviceKind } from "../choose-export.ts";
import { ELEMENT } from "../onnx-proto.ts";
import type { PRECISIONS } from "./precisions.ts";

export type Precision = (typeof PRECISIONS)[number];

/** A precision, or its form for a device that needs one of its own. */
export type RecipeName = Precision | "int4-cuda" | "int8-cuda";

/** `float` leaves a weight unquantised. */
export type Bits = 4 | 8 | "float";

export interface Recipe {
  /** The element type of the activations, the cache, the logits, the scales and every unquantised weight. */
  readonly float: number;
  /** Of the layers' projections. */
  readonly bits: Bits;
  readonly expertBits: Bits;
  readonly headBits: Bits;
  /** A tied table with the head's bits is stored once. */
  readonly embeddingBits: Bits;
  /** How many weights of a row share a scale. It is halved for a matrix whose width it does not divide. */
  readonly blockSize: number;
  /** At 4 bits, MXFP4 is converted soonest and best with its own 32. */
  readonly expertBlockSize: number;
  /** 4 lets the kernels round their activations to 8 bits, which selects the fastest. 1 keeps them in float32. */
  readonly accuracyLevel: 1 | 4;
  /** Whether to try several scales for each 4-bit block. Without, its largest weight sets the scale, as in Q4_0. */
  readonly searchesScales: boolean;
  /** MXFP4 experts and bfloat16 embeddings stay in the checkpoint. Only the engine's own kernels run such a graph. */
  readonly readsInPlace: boolean;
  /** WebGPU captures a graph only if it computes the mask's lengths itself. CUDA's attention reads them on the host. */
  readonly lengthsOn: "host" | "device";
}

const uniform = (bits: Bits, float: number = ELEMENT.float32): Recipe => ({
  float,
  bits,
  expertBits: bits,
  headBits: bits,
  embeddingBits: bits,
  blockSize: 32,
  expertBlockSize: 32,
  accuracyLevel: 4,
  searchesScales: true,
  readsInPlace: false,
  lengthsOn: "device",
});

const INT4: Recipe = { ...uniform(4), headBits: 8, embeddingBits: 8 };
const INT8: Recipe = { ...uniform(8), expertBlockSize: 64 };
/** CUDA's quantised experts take only 16-bit activations. With float32, onnxruntime would run them all on the CPU. */
const FOR_CUDA: Partial<Recipe> = { float: ELEMENT.float16, lengthsOn: "host" };

export const RECIPES: Readonly<Record<RecipeName, Recipe>> = {
  // llama.cpp's usual file of gpt-oss also has 8 bits, in blocks of 32, for all but the experts.
  mxfp4: { ...INT8, readsInPlace: true },
  int4: INT4,
  int8: INT8,
  "int4-cuda": { ...INT4, ...FOR_CUDA },
  "int8-cuda": { ...INT8, ...FOR_CUDA },
  fp16: uniform("float", ELEMENT.float16),
  fp32: uniform("float"),
};

export const recipeNameFor = (precision: Precision, device: DeviceKind): RecipeName =>
  device === "cuda" && (precision === "int4" || precision === "int8") ? `${precision}-cuda` : precision;
