import { dirname } from "node:path";
import { IN_PLACE_DOMAIN, needsKernels } from "../../../weights/convert/in-place.ts";
import { damagedModel, unsupportedModel } from "../../../weights/errors.ts";
import type { OnnxGraph } from "../../../weights/onnx-proto.ts";
import type { Device } from "../devices/device.ts";
import { planCalls } from "./calls.ts";
import { OPERATOR_DOMAIN } from "./operator.ts";

/** Can be asked before the weights are at hand. */
export function requireKernels(graph: OnnxGraph, { kind, kernels }: Device): void {
  if (!needsKernels(graph) || kernels?.path !== undefined) return;
  const remedy = kernels?.whyNot ?? `They do not run on ${kind}.`;
  throw unsupportedModel("mxfp4 needs the engine's own CPU kernels", `${remedy} Or use another --precision.`);
}

/** Throws for a graph that reads a checkpoint in place, unless the device's kernels can compute all that does. */
export function checkKernelNodes(graphPath: string, graph: OnnxGraph, device: Device): void {
  if (graph.nodes.some(({ domain }) => domain === OPERATOR_DOMAIN))
    throw damagedModel(graphPath, `names an operator of ${OPERATOR_DOMAIN}, which only the engine may do`);
  requireKernels(graph, device);
  const calls = planCalls(graph, dirname(graphPath));
  const misfit = graph.nodes.find((node) => node.domain === IN_PLACE_DOMAIN && !calls.has(node));
  if (misfit !== undefined) throw damagedModel(graphPath, `has a ${misfit.op} whose weights do not fit it`);
}
