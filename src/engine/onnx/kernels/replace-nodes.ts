import { isInPlace } from "../../../weights/convert/in-place.ts";
import { decodeMessage, decodeOnnx, encodeMessage, type OnnxGraph } from "../../../weights/onnx-proto.ts";
import { planCalls } from "./calls.ts";
import { type KernelOperator, OPERATOR_DOMAIN } from "./operator.ts";

/**
 * Returns the graph with every node that a kernel can compute given to `operator`. onnxruntime then finds their weights
 * unused, and never loads them.
 */
export function replaceNodes(bytes: Uint8Array, folder: string, operator: KernelOperator): Uint8Array {
  const graph = decodeOnnx(bytes).graph as OnnxGraph;
  // The sealed form keeps the fields that our schema lacks. Its nodes and tensors are in the same order.
  const model = decodeMessage("SealedModel", bytes);
  for (const [node, planned] of planCalls(graph, folder)) {
    const replacement = operator.makeNode(planned(operator.files), node.outputs[0] as string);
    model.graph.nodes[graph.nodes.indexOf(node)] = replacement;
  }
  const inPlace = graph.initializers.map(isInPlace);
  model.graph.initializers = model.graph.initializers.filter((_, index) => !inPlace[index]);
  model.opsets.push({ domain: OPERATOR_DOMAIN, version: 1 });
  return encodeMessage("SealedModel", model);
}
