/** What a graph's weights take once onnxruntime has loaded them, which on the CPU is more than their files. */
import type { DeviceKind } from "../../../weights/choose-export.ts";
import { EMBEDDING_OP } from "../../../weights/convert/in-place.ts";
import { ELEMENT, type OnnxGraph, type OnnxNode, type OnnxTensor } from "../../../weights/onnx-proto.ts";

export interface WeightMemory {
  readonly residentBytes: number;
  /** The peak while they load, when one node's weights are there both as stored and as repacked. */
  readonly loadingBytes: number;
  /** CUDA's quantised products take scratch memory of about their weights' size. */
  readonly cudaScratchBytes: number;
}

/**
 * The operators whose CPU kernels repack their weights, and which of their inputs are scales. A kernel that is not
 * listed reads its weights where they are mapped from their file, so they cost their size, once they have been read.
 */
const REPACKING: Readonly<Record<string, { readonly scales: readonly number[] }>> = {
  MatMul: { scales: [] },
  Gemm: { scales: [] },
  MatMulNBits: { scales: [2] },
  QMoE: { scales: [3, 6, 9] },
};

/** In the graph as it was read, and again as it was rewritten, besides onnxruntime's own. */
const INLINE_COPIES: number = 2;

interface Weight {
  readonly tensor: OnnxTensor;
  /** The first that reads it. */
  readonly node: OnnxNode;
  readonly bytes: number;
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

function listWeights({ nodes, initializers }: OnnxGraph): Weight[] {
  const readers = new Map(nodes.toReversed().flatMap((node) => node.inputs.map((name) => [name, node] as const)));
  return initializers.flatMap((tensor) => {
    const node = readers.get(tensor.name);
    const bytes = Number(tensor.external.find(({ key }) => key === "length")?.value ?? tensor.raw?.length ?? 0);
    return node === undefined ? [] : [{ tensor, node, bytes }];
  });
}

/** The CPU computes in float32, so a float16 weight is widened at load, unless it is only looked up. */
const isWidened = ({ tensor, node }: Weight): boolean =>
  tensor.type === ELEMENT.float16 && !node.op.startsWith("Gather");

function bytesOnCpu(weight: Weight): number {
  const { tensor, node, bytes } = weight;
  const copyBytes = isWidened(weight) ? 2 * bytes : bytes;
  const inlineBytes = tensor.external.length === 0 ? INLINE_COPIES * bytes : 0;
  // A repacked weight takes the place of its mapping, but scales stay mapped. The kernel has them again, a sum for
  // each block, and at 8 bits a correction for each too.
  if (!REPACKING[node.op]?.scales.includes(node.inputs.indexOf(tensor.name))) return copyBytes + inlineBytes;
  const bits = node.attributes.find(({ name }) => name === "bits" || name === "expert_weight_bits")?.i;
  return bytes + (bits === 8 ? 3 : 2) * copyBytes + inlineBytes;
}

function largestNodeBytes(weights: readonly Weight[], bytesOf: (weight: Weight) => number): number {
  const byNode = new Map<OnnxNode, number>();
  for (const weight of weights) byNode.set(weight.node, (byNode.get(weight.node) ?? 0) + bytesOf(weight));
  return Math.max(0, ...byNode.values());
}

/** `kernelNodes` are computed by our own kernels, which map their weights and copy nothing. */
export function weightMemory(graph: OnnxGraph, device: DeviceKind, kernelNodes: ReadonlySet<OnnxNode>): WeightMemory {
  const all = listWeights(graph);
  const weights = all.filter(({ node }) => !kernelNodes.has(node));
  // Embeddings are read from their file a row at a time.
  const mapped = all.filter(({ node }) => kernelNodes.has(node) && node.op !== EMBEDDING_OP);
  const stored = ({ bytes }: Weight): number => bytes;
  const quantised = weights.filter(({ node }) => (REPACKING[node.op]?.scales.length ?? 0) > 0);
  const largestProductBytes = largestNodeBytes(quantised, stored);
  const experts = quantised.filter(({ node }) => node.op === "QMoE");
  // A small tensor can take a piece of the experts' free scratch, and the allocator then makes a second.
  const cudaScratchBytes = Math.max(largestProductBytes, 2 * largestNodeBytes(experts, stored));
  if (device !== "cpu") {
    const residentBytes = sum(weights.map(stored));
    return { residentBytes, loadingBytes: residentBytes + largestProductBytes, cudaScratchBytes };
  }
  const copied = weights.filter((weight) => weight.node.op in REPACKING || isWidened(weight));
  const transientBytes = largestNodeBytes(copied, (weight) => (isWidened(weight) ? 2 : 1) * weight.bytes);
  return {
    residentBytes: sum(mapped.map(stored)) + sum(weights.map(bytesOnCpu)),
    loadingBytes: sum(mapped.map(stored)) + sum(copied.map(bytesOnCpu)) + transientBytes,
    cudaScratchBytes,
  };
}
