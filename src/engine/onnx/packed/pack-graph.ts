/**
 * Turns an export that computes one sequence into a graph that computes several, side by side in one row of tokens.
 * Only attention looks beyond its own token, so only attention is replaced.
 */
import { readFileSync } from "node:fs";
import { tensorValue } from "../../../weights/convert/graph-builder.ts";
import { ELEMENT, type OnnxAttribute, type SealedNode } from "../../../weights/onnx-proto.ts";
import type { CacheTensor, Signature } from "../signature.ts";
import { attributesOf, GraphEditor, integer, Unpackable } from "./graph-editor.ts";
import { followWeightLinks } from "./weight-links.ts";

/** Among the packed tokens, the places whose logits are wanted. */
export const ROWS_INPUT: string = "logit_rows";

/** What both replacements understand. A window-sized cache is only a way of storing, and ours are never that. */
const CARRIED: readonly string[] = ["scale", "softcap", "do_rotary", "rotary_interleaved", "local_window_size"];
const DROPPED: readonly string[] = ["num_heads", "kv_num_heads", "sliding_window_cache", "qk_norm_epsilon"];
/** How exports pick the last position before the head. */
const PICKING: readonly string[] = ["Gather", "Slice", "Unsqueeze"];

export interface AttentionLayer {
  readonly heads: number;
  readonly cacheHeads: number;
  readonly headSize: number;
  /** Counts the token itself. 0 where there is none. */
  readonly windowTokens: number;
  /** How much of a head is rotated, if its tables say. */
  readonly rotaryWidth: number | undefined;
  readonly rotaryTables: readonly string[];
  readonly hasSinks: boolean;
  readonly attributes: readonly OnnxAttribute[];
  /** The key's and the value's. */
  readonly cache: readonly [CacheTensor, CacheTensor];
}

/** The names of what a layer's attention reads, in the cache's element type. An empty one is absent. */
export interface AttentionInputs {
  /** Queries, keys and values side by side, `[1, tokens, width]`. */
  readonly packed: string;
  readonly cosines: string;
  readonly sines: string;
  readonly sinks: string;
}

/** Adds the nodes of one layer's attention, and returns the name of its result, `[1, tokens, heads * headSize]`. */
export type Attend = (editor: GraphEditor, inputs: AttentionInputs, layer: AttentionLayer, index: number) => string;

export interface PackedGraph {
  readonly bytes: Uint8Array;
  /** Where its weight files are. */
  readonly folder: string;
  readonly layers: readonly AttentionLayer[];
  /** Those of the export's own inputs that it still reads. */
  readonly inputs: Signature["inputs"];
}

export interface Packing {
  readonly graphPath: string;
  readonly signature: Signature;
  readonly cacheElement: number;
  /** For every position, though only some are wanted. A benchmark on a few layers would be flattered by that saving. */
  readonly computesLastLayer?: boolean;
}

export function packGraph(
  { graphPath, signature, cacheElement, computesLastLayer }: Packing,
  attend: Attend,
): PackedGraph {
  const editor = new GraphEditor(readFileSync(graphPath));
  const folder = followWeightLinks(editor, graphPath);
  const { graph } = editor;
  const attention = graph.nodes.filter(({ op }) => op === "GroupQueryAttention");
  const { vocabulary, element } = signature.logits;
  graph.outputs = [tensorValue("logits", element, [1, "rows", vocabulary])];
  graph.inputs = graph.inputs.filter(({ name }) => signature.cache.every(({ past }) => past !== name));
  graph.inner = [];
  keepWantedRows(editor, computesLastLayer ? undefined : attention.at(-1));

  const casts = new Map<string, string>();
  const layers = attention.map((node, index) => {
    const [query = "", key, value, , , , , cosines = "", sines = "", , , sinks = ""] = node.inputs;
    const { layer, graphElement } = layerOf(node, signature, cacheElement);
    const narrowed = (name: string): string => {
      if (name === "" || graphElement === cacheElement) return name;
      if (!casts.has(name)) casts.set(name, editor.add("Cast", [name], [integer("to", cacheElement)]));
      return casts.get(name) as string;
    };
    const packed = key && value ? editor.add("Concat", [query, key, value], [integer("axis", 2)]) : query;
    const inputs = {
      packed: narrowed(packed),
      cosines: narrowed(cosines),
      sines: narrowed(sines),
      sinks: narrowed(sinks),
    };
    editor.remove(node);
    editor.add("Cast", [attend(editor, inputs, layer, index)], [integer("to", graphElement)], node.outputs.slice(0, 1));
    return layer;
  });

  editor.prune();
  const inputs = signature.inputs.filter((input) => graph.inputs.some(({ name }) => name === input.name));
  const whole = inputs.find(({ name }) => name !== "input_ids" && name !== "position_ids");
  if (whole !== undefined) throw new Unpackable(`more than its attention reads "${whole.name}"`);
  return { bytes: editor.encode(), folder, layers, inputs };
}

function layerOf(
  node: SealedNode,
  { cache }: Signature,
  element: number,
): { layer: AttentionLayer; graphElement: number } {
  const attributes = attributesOf(node);
  const integerOf = (name: string): number => attributes.find((attribute) => attribute.name === name)?.i ?? 0;
  const isUnknown = ({ name, i, s }: OnnxAttribute): boolean =>
    ![...CARRIED, ...DROPPED].includes(name) &&
    (name === "causal" ? i !== 1 : (i ?? 0) > 0 || `${s ?? "NONE"}` !== "NONE");
  const unknown = attributes.find(isUnknown)?.name;
  if (unknown !== undefined) throw new Unpackable(`its attention has the attribute ${unknown}`);
  if (node.inputs.some((name, position) => name !== "" && (position === 10 || position > 11)))
    throw new Unpackable("its attention takes a bias, scales or norms");

  const [key, value] = node.inputs.slice(3, 5).map((name) => cache.find(({ past }) => past === name));
  if (key === undefined || value === undefined) throw new Unpackable("one of its layers has no cache of its own");
  const layer: AttentionLayer = {
    heads: integerOf("num_heads"),
    cacheHeads: key.heads,
    headSize: key.headSize,
    windowTokens: Math.max(integerOf("local_window_size"), 0),
    rotaryWidth: key.rotaryWidth,
    rotaryTables: node.inputs.slice(7, 9),
    hasSinks: Boolean(node.inputs[11]),
    attributes: attributes.filter(({ name }) => CARRIED.includes(name)),
    cache: [
      { ...key, element },
      { ...value, element },
    ],
  };
  return { layer, graphElement: key.element };
}

/** After the last attention no position is read by another, so only the wanted ones go on, to the last layer's experts too. */
function keepWantedRows(editor: GraphEditor, last: SealedNode | undefined): void {
  let head = editor.producerOf("logits");
  while (head !== undefined && !head.op.startsWith("MatMul")) head = editor.producerOf(head.inputs[0]);
  if (head === undefined) throw new Unpackable("its output head is not a matrix product");
  for (let node = editor.producerOf(head.inputs[0]); node !== undefined && PICKING.includes(node.op); ) {
    head.inputs[0] = node.inputs[0] as string;
    node = editor.producerOf(head.inputs[0]);
  }

  editor.input(tensorValue(ROWS_INPUT, ELEMENT.int32, ["rows"]));
  const before = editor.ancestorsOf(last?.outputs ?? head.inputs.slice(0, 1));
  // Exports list their nodes in the order of computation.
  const perToken = new Set<string>(["input_ids"]);
  for (const { inputs, outputs } of editor.graph.nodes.filter((node) => before.has(node)))
    if (inputs.some((name) => perToken.has(name))) for (const name of outputs.filter(Boolean)) perToken.add(name);

  const picked = new Map<string, string>();
  for (const node of editor.graph.nodes.filter((other) => !before.has(other))) {
    node.inputs = node.inputs.map((name) => {
      if (perToken.has(name) && !picked.has(name))
        picked.set(name, editor.add("Gather", [name, ROWS_INPUT], [integer("axis", 1)]));
      return picked.get(name) ?? name;
    });
  }
}
