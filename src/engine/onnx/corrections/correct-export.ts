/** Fixes an export builder's known mistakes, in memory. The export's files are never written. */
import type { DeviceKind } from "../../../weights/choose-export.ts";
import type { ModelConfig } from "../../../weights/model-files.ts";
import {
  ATTRIBUTE,
  decodeMessage,
  decodeOnnx,
  encodeMessage,
  type OnnxAttribute,
  type OnnxGraph,
  type OnnxNode,
} from "../../../weights/onnx-proto.ts";
import { type GraphFile, readGraph } from "../../../weights/read-graph.ts";
import { checkRotaryTables } from "./rotary-tables.ts";

/** Lets a kernel round its activations to 8 bits, which selects the fastest. */
const FAST_PATH: OnnxAttribute = { name: "accuracy_level", type: ATTRIBUTE.int, i: 4 };

export interface CorrectedGraph extends GraphFile {
  readonly warnings: readonly string[];
}

export async function readCorrectedGraph(
  path: string,
  stated: ModelConfig,
  device: DeviceKind,
): Promise<CorrectedGraph> {
  const graph = await readGraph(path);
  const { replacements, warning } = await checkRotaryTables(path, graph, stated.rotary);
  const warnings = warning === undefined ? [] : [warning];
  const slowExperts = device === "cpu" ? findSlowExperts(graph) : [];
  if (replacements.length === 0 && slowExperts.length === 0) return { ...graph, warnings };

  // SealedModel keeps the fields that our schema lacks. Its nodes and tensors are in the same order.
  const model = decodeMessage("SealedModel", graph.bytes);
  for (const tensor of replacements) {
    const index = graph.initializers.findIndex(({ name }) => name === tensor.name);
    model.graph.initializers[index] = encodeMessage("Tensor", tensor);
  }
  for (const node of slowExperts)
    model.graph.nodes[graph.nodes.indexOf(node)]?.attributes.push(encodeMessage("Attribute", FAST_PATH));
  const bytes = encodeMessage("SealedModel", model);
  return { ...(decodeOnnx(bytes).graph as OnnxGraph), bytes, isCorrected: true, warnings };
}

const accuracyLevel = (node: OnnxNode): number | undefined =>
  node.attributes.find(({ name }) => name === FAST_PATH.name)?.i;

/**
 * The builder sets `accuracy_level` on every quantised matrix product except the experts'. An export that was built to
 * keep its activations in floats is left unchanged.
 */
function findSlowExperts({ nodes }: OnnxGraph): OnnxNode[] {
  const isFastElsewhere = nodes.some((node) => node.op === "MatMulNBits" && accuracyLevel(node) === FAST_PATH.i);
  return isFastElsewhere ? nodes.filter((node) => node.op === "QMoE" && accuracyLevel(node) === undefined) : [];
}
