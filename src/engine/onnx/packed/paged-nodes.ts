/** A layer's attention as onnxruntime's PagedAttention, and the inputs that it adds to the graph. */
import { asBytes, tensorValue } from "../../../weights/convert/graph-builder.ts";
import { ELEMENT } from "../../../weights/onnx-proto.ts";
import { type GraphEditor, integer, Unpackable } from "./graph-editor.ts";
import type { Attend, AttentionInputs, AttentionLayer } from "./pack-graph.ts";

export const STARTS_INPUT: string = "slice_starts";
export const POSITIONS_INPUT: string = "token_positions";

/** Layers with a window see only the blocks that it reaches, so each width has inputs of its own. */
export const viewInputs = (windowTokens: number): Readonly<Record<"pasts" | "blocks" | "bounds", string>> => ({
  pasts: `slice_pasts.${windowTokens}`,
  blocks: `slice_blocks.${windowTokens}`,
  bounds: `slice_bounds.${windowTokens}`,
});

const isRotary = ({ attributes }: AttentionLayer): boolean =>
  attributes.some(({ name, i }) => name === "do_rotary" && i);

/** PagedAttention infers positions from the past length, which a window shortens, so such layers apply RoPE first. */
export const needsSeparateRope = (layer: AttentionLayer): boolean => layer.windowTokens > 0 && isRotary(layer);

const int64s = (editor: GraphEditor, ...values: number[]): string =>
  editor.constant({ type: ELEMENT.int64, dims: [values.length], raw: asBytes(BigInt64Array.from(values, BigInt)) });

export const attendPaged: Attend = (editor, inputs, layer) => {
  const { heads, cacheHeads, headSize, windowTokens, attributes, cache } = layer;
  const { pasts, blocks, bounds } = viewInputs(windowTokens);
  const pool = ["pool", "block", cacheHeads, headSize];
  editor.input(tensorValue(STARTS_INPUT, ELEMENT.int32, ["starts"]));
  editor.input(tensorValue(pasts, ELEMENT.int32, ["slices"]));
  editor.input(tensorValue(blocks, ELEMENT.int32, ["slices", blocks]));
  editor.input(tensorValue(bounds, ELEMENT.int32, [2]));
  for (const { past, present, element } of cache) {
    editor.input(tensorValue(past, element, pool));
    editor.graph.outputs.push(tensorValue(present, element, pool));
  }

  const isApart = needsSeparateRope(layer);
  const firstAxis = int64s(editor, 0);
  const parts = isApart ? addRotary(editor, inputs, layer) : [inputs.packed];
  const [query = "", key = "", value = ""] = parts.map((part) => editor.add("Squeeze", [part, firstAxis]));
  const tables = isApart ? ["", ""] : [inputs.cosines, inputs.sines];
  const caches = cache.map(({ past }) => past);
  const result = editor.add(
    "com.microsoft:PagedAttention",
    [query, key, value, ...caches, STARTS_INPUT, pasts, blocks, ...tables, "", inputs.sinks, "", "", "", "", bounds],
    [
      integer("num_heads", heads),
      integer("kv_num_heads", cacheHeads),
      ...attributes.filter(({ name }) => !isApart || !name.includes("rotary")),
    ],
    [editor.newName(), ...cache.map(({ present }) => present)],
  );
  return editor.add("Unsqueeze", [result, firstAxis]);
};

function addRotary(editor: GraphEditor, { packed, cosines, sines }: AttentionInputs, layer: AttentionLayer): string[] {
  const { heads, cacheHeads, headSize, rotaryWidth, attributes } = layer;
  if (rotaryWidth === undefined) throw new Unpackable("its rotary tables are not constants");
  editor.input(tensorValue(POSITIONS_INPUT, ELEMENT.int64, [1, "tokens"]));
  const parts = [heads, cacheHeads, cacheHeads].map((count) => ({ count, name: editor.newName() }));
  const widths = int64s(editor, ...parts.map(({ count }) => count * headSize));
  editor.add(
    "Split",
    [packed, widths],
    [integer("axis", 2)],
    parts.map(({ name }) => name),
  );
  const interleaved = attributes.find(({ name }) => name === "rotary_interleaved")?.i ?? 0;
  const turn = ({ name, count }: (typeof parts)[number]): string =>
    editor.add(
      "com.microsoft:RotaryEmbedding",
      [name, POSITIONS_INPUT, cosines, sines],
      [integer("interleaved", interleaved), integer("num_heads", count), integer("rotary_embedding_dim", rotaryWidth)],
    );
  return parts.map((part, at) => (at < 2 ? turn(part) : part.name));
}
