/**
 * Turns an export that computes one sequence into a graph that computes several, side by side in one row of tokens.
 * Only attention looks beyond its own token, so only attention is replaced.
 */
import { tensorValue } from "../../../weights/convert/graph-builder.ts";
import type { OnnxAttribute, SealedNode } from "../../../weights/onnx-proto.ts";
import { ATTENTION } from "../plain/attention-inputs.ts";
import type { CacheTensor, Signature } from "../signature.ts";
import { decodeAttributes, GraphEditor, integer, Unpackable } from "./graph-editor.ts";
import { keepWantedRows } from "./wanted-rows.ts";
import { followWeightLinks } from "./weight-links.ts";

/** Attributes that both replacements support. `sliding_window_cache` only sets a storage layout, so it is dropped. */
const CARRIED: readonly string[] = ["scale", "softcap", "do_rotary", "rotary_interleaved", "local_window_size"];
const DROPPED: readonly string[] = ["num_heads", "kv_num_heads", "sliding_window_cache", "qk_norm_epsilon"];

export interface AttentionLayer {
  readonly heads: number;
  readonly cacheHeads: number;
  readonly headSize: number;
  /** Includes the token itself. 0 if the layer has no sliding window. */
  readonly windowTokens: number;
  /** How much of a head is rotated, if its tables say. */
  readonly rotaryWidth: number | undefined;
  readonly rotaryTables: readonly string[];
  readonly hasSinks: boolean;
  readonly attributes: readonly OnnxAttribute[];
  /** The key tensor and the value tensor. */
  readonly cache: readonly [CacheTensor, CacheTensor];
}

/** The names of what a layer's attention reads. An empty one is absent. */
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
  readonly bytes: Uint8Array;
  readonly signature: Signature;
  readonly cacheElement: number;
  /** Runs the last layer on every position. Skipping the unneeded ones would skew a benchmark of only a few layers. */
  readonly computesLastLayer?: boolean;
}

const inputName = ({ inputs }: SealedNode, name: keyof typeof ATTENTION): string => inputs[ATTENTION[name]] ?? "";

/** `attentionElement` is the type that `attend` takes and gives. */
export function packGraph(
  { graphPath, bytes, signature, cacheElement, computesLastLayer }: Packing,
  attend: Attend,
  attentionElement: number = cacheElement,
): PackedGraph {
  const editor = new GraphEditor(bytes);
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
    const [query, key, value] = [inputName(node, "query"), inputName(node, "key"), inputName(node, "value")];
    const { layer, graphElement } = readLayer(node, signature, cacheElement);
    const narrowed = (name: string): string => {
      if (name === "" || graphElement === attentionElement) return name;
      if (!casts.has(name)) casts.set(name, editor.add("Cast", [name], [integer("to", attentionElement)]));
      return casts.get(name) as string;
    };
    const packed = key && value ? editor.add("Concat", [query, key, value], [integer("axis", 2)]) : query;
    const inputs = {
      packed: narrowed(packed),
      cosines: narrowed(inputName(node, "cosines")),
      sines: narrowed(inputName(node, "sines")),
      sinks: narrowed(inputName(node, "sinks")),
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

function readLayer(
  node: SealedNode,
  { cache }: Signature,
  element: number,
): { layer: AttentionLayer; graphElement: number } {
  const attributes = decodeAttributes(node);
  const readInteger = (name: string): number => attributes.find((attribute) => attribute.name === name)?.i ?? 0;
  const isUnknown = ({ name, i, s }: OnnxAttribute): boolean =>
    ![...CARRIED, ...DROPPED].includes(name) &&
    (name === "causal" ? i !== 1 : (i ?? 0) > 0 || `${s ?? "NONE"}` !== "NONE");
  const unknown = attributes.find(isUnknown)?.name;
  if (unknown !== undefined) throw new Unpackable(`its attention has the attribute ${unknown}`);
  if (inputName(node, "bias") !== "" || node.inputs.slice(ATTENTION.sinks + 1).some(Boolean))
    throw new Unpackable("its attention takes a bias, scales or norms");

  const [key, value] = [inputName(node, "pastKey"), inputName(node, "pastValue")].map((name) =>
    cache.find(({ past }) => past === name),
  );
  if (key === undefined || value === undefined) throw new Unpackable("one of its layers has no cache of its own");
  const layer: AttentionLayer = {
    heads: readInteger("num_heads"),
    cacheHeads: key.heads,
    headSize: key.headSize,
    windowTokens: Math.max(readInteger("local_window_size"), 0),
    rotaryWidth: key.rotaryWidth,
    rotaryTables: [inputName(node, "cosines"), inputName(node, "sines")],
    hasSinks: inputName(node, "sinks") !== "",
    attributes: attributes.filter(({ name }) => CARRIED.includes(name)),
    cache: [
      { ...key, element },
      { ...value, element },
    ],
  };
  return { layer, graphElement: key.element };
}
