import type { DeviceKind } from "../../weights/choose-export.ts";
import { EXPERTS_OP } from "../../weights/convert/in-place.ts";
import { unsupportedModel } from "../../weights/errors.ts";
import type { ModelConfig } from "../../weights/model-files.ts";
import { ELEMENT, type OnnxGraph, type OnnxNode, type OnnxValue } from "../../weights/onnx-proto.ts";
import { ATTENTION } from "./plain/attention-inputs.ts";

const STEP_INPUTS = ["input_ids", "attention_mask", "position_ids", "num_logits_to_keep"] as const;

export interface StepInput {
  readonly name: (typeof STEP_INPUTS)[number];
  readonly element: number;
  readonly rank: number;
}

export interface CacheTensor {
  readonly past: string;
  readonly present: string;
  readonly element: number;
  readonly heads: number;
  readonly headSize: number;
  readonly queryHeads: number;
  /** Its attention has a sliding window. */
  readonly isWindowed: boolean;
  /** How much of a head its attention rotates, where the rotary tables are constants. */
  readonly rotaryWidth: number | undefined;
}

/** What the engine must know to drive a graph, read from the graph itself. */
export interface Signature {
  readonly inputs: readonly StepInput[];
  readonly cache: readonly CacheTensor[];
  readonly logits: { readonly element: number; readonly vocabulary: number; readonly rows: "last" | "all" };
  /** How many positions the graph's rotary tables cover. */
  readonly maxPositions: number;
  /** The widest sliding window, or 0 if no layer has one. */
  readonly windowTokens: number;
  /** It takes the mask's shape, or sums it as int64. WebGPU leaves both to the CPU. */
  readonly measuresMaskOnHost: boolean;
  readonly isQuantised: boolean;
  readonly experts: "none" | "quantised" | "float";
}

const FLOATS: readonly number[] = [ELEMENT.float32, ELEMENT.float16];

const elementType = (value: OnnxValue): number => value.type?.tensor?.element ?? 0;
const dimensions = (value: OnnxValue): (number | undefined)[] =>
  value.type?.tensor?.shape?.dims.map((it) => it.size) ?? [];
const intAttribute = (node: OnnxNode, name: string): number | undefined =>
  node.attributes.find((attribute) => attribute.name === name)?.i;

export function readSignature(graph: OnnxGraph, stated: ModelConfig): Signature {
  const constants = new Map(graph.initializers.map((tensor) => [tensor.name, tensor]));
  const given = graph.inputs.filter((value) => !constants.has(value.name));
  const isCache = (value: OnnxValue): boolean => /^past.*(key|value)/.test(value.name);
  const inputs = given.filter((value) => !isCache(value)).map(readStepInput);
  const cache = given.filter(isCache).map((value) => readCacheTensor(value, graph, stated.headSize));

  for (const needed of ["input_ids", "attention_mask"]) {
    if (!inputs.some(({ name }) => name === needed)) throw unsupportedModel(`its graph has no input "${needed}"`);
  }
  if (cache.length === 0) throw unsupportedModel("its graph has no key-value cache inputs");

  const logits = graph.outputs.find((value) => value.name === "logits");
  if (logits === undefined) throw unsupportedModel('its graph has no output "logits"');
  const [, rows, width] = dimensions(logits);
  const vocabulary = width ?? stated.vocabulary;
  if (dimensions(logits).length !== 3 || vocabulary === undefined || !FLOATS.includes(elementType(logits))) {
    throw unsupportedModel("its logits are not float32 or float16 of shape [batch, positions, vocabulary]");
  }
  const keepsLast = rows === 1 || inputs.some(({ name }) => name === "num_logits_to_keep");
  const isMaskWide = inputs.some(({ name, element }) => name === "attention_mask" && element === ELEMENT.int64);

  const has = (operator: string): boolean => graph.nodes.some(({ op }) => op === operator);
  const tableRows = graph.nodes
    .filter((node) => node.op === "GroupQueryAttention" || node.op === "RotaryEmbedding")
    .map((node) => node.inputs[node.op === "RotaryEmbedding" ? 2 : ATTENTION.cosines] ?? "")
    .map((name) => constants.get(name)?.dims[0] ?? Number.POSITIVE_INFINITY);
  // Such a graph changes tables at some length, after which the keys cached under the first table are wrong.
  if (graph.nodes.some((node) => node.op === "If" && node.outputs.some((name) => /cos_cache/.test(name)))) {
    throw unsupportedModel(
      "it switches rotary tables with the length of the prompt, which a reused cache cannot follow",
    );
  }

  return {
    inputs,
    cache,
    logits: { element: elementType(logits), vocabulary, rows: keepsLast ? "last" : "all" },
    maxPositions: Math.min(...tableRows),
    windowTokens: Math.max(0, ...graph.nodes.map((node) => intAttribute(node, "local_window_size") ?? 0)),
    measuresMaskOnHost: graph.nodes
      .filter((node) => node.inputs.includes("attention_mask"))
      .some(({ op }) => op === "Shape" || (op === "ReduceSum" && isMaskWide)),
    isQuantised: has("MatMulNBits"),
    experts: has("QMoE") || has(EXPERTS_OP) ? "quantised" : has("MoE") ? "float" : "none",
  };
}

/**
 * By default, CUDA expects quantised experts in its own prepacked layout, and the other providers expect plain order.
 * The wrong layout loads and runs, but gives nonsense.
 */
export function checkExpertLayout(graph: OnnxGraph, { isForCuda = false }: ModelConfig, device: DeviceKind): void {
  const experts = graph.nodes.find((node) => node.op === "QMoE");
  if (experts === undefined) return;
  const declared = intAttribute(experts, "weights_prepacked") ?? -1;
  if (declared === 0 || (declared === 1 || isForCuda) === (device === "cuda")) return;
  const reason = `its experts are ${device === "cuda" ? "not " : ""}packed for CUDA`;
  throw unsupportedModel(reason, `Use an export made for ${device}, or another --device.`);
}

function readStepInput(value: OnnxValue): StepInput {
  const name = STEP_INPUTS.find((known) => known === value.name);
  if (name === undefined)
    throw unsupportedModel(`its graph needs an input "${value.name}" that the engine cannot supply`);
  const element = elementType(value);
  const sizes = dimensions(value);
  if (element !== ELEMENT.int64 && element !== ELEMENT.int32) throw unsupportedModel(`"${name}" is not int32 or int64`);
  if (name !== "num_logits_to_keep" && (sizes.length !== 2 || sizes[1] !== undefined)) {
    throw unsupportedModel(`"${name}" is not of shape [batch, any length]`);
  }
  return { name, element, rank: sizes.length };
}

/** One buffer can be both past and present only if a single GroupQueryAttention reads the one and writes the other. */
function readCacheTensor(value: OnnxValue, graph: OnnxGraph, statedHeadSize: number | undefined): CacheTensor {
  const past = value.name;
  const [node, ...others] = graph.nodes.filter((candidate) => candidate.inputs.includes(past));
  const position = node?.inputs.indexOf(past);
  if (node?.op !== "GroupQueryAttention" || (position !== ATTENTION.pastKey && position !== ATTENTION.pastValue)) {
    throw unsupportedModel(
      `"${past}" feeds ${node?.op ?? "nothing"}, and only GroupQueryAttention updates a cache in place`,
    );
  }
  if (others[0] !== undefined) {
    throw unsupportedModel(`"${past}" is also read by ${others[0].op}, which would see the unused part of the cache`);
  }
  const present = node.outputs[position - 2];
  if (present === undefined || !graph.outputs.some(({ name }) => name === present)) {
    throw unsupportedModel(`"${past}" has no matching output, so the cache would go stale`);
  }
  const [, declaredHeads, length, declaredHeadSize] = dimensions(value);
  const heads = declaredHeads ?? intAttribute(node, "kv_num_heads");
  const headSize = declaredHeadSize ?? statedHeadSize;
  if (length !== undefined)
    throw unsupportedModel(`"${past}" is fixed at ${length} positions, so it cannot be rewound`);
  if (heads === undefined || headSize === undefined) throw unsupportedModel(`the shape of "${past}" is not stated`);
  if (!FLOATS.includes(elementType(value))) throw unsupportedModel(`"${past}" is not float32 or float16`);
  const angles = graph.initializers.find(({ name }) => name === node.inputs[ATTENTION.cosines])?.dims[1];
  return {
    past,
    present,
    element: elementType(value),
    heads,
    headSize,
    queryHeads: intAttribute(node, "num_heads") ?? heads,
    isWindowed: (intAttribute(node, "local_window_size") ?? 0) > 0,
    rotaryWidth: angles && 2 * angles,
  };
}
