/** gpt-oss's attention, with and without batching. The CPU has no PagedAttention, and uses GroupQueryAttention for both. */
import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import { type Case, type CaseGraph, type CaseStep, TOTAL_TOKENS } from "./case-graph.ts";

/** As in gpt-oss, eight heads share each cached one. */
const HEADS: number = 16;
const CACHE_HEADS: number = 2;
const HEAD_SIZE: number = 64;
const WINDOW_TOKENS: number = 128;
const WIDTH: number = HEADS * HEAD_SIZE;
const CACHE_WIDTH: number = CACHE_HEADS * HEAD_SIZE;
/** Makes attention sharp, so that one position too many or too few shows. */
const INPUT_SIZE: number = 3;

/** The query, key and value, and the cosines and sines. An empty name is absent. */
interface Operands {
  readonly inputs: readonly string[];
  readonly tables: readonly string[];
  readonly sinks: string;
  readonly attributes: Readonly<Record<string, number>>;
}

function rotaryTables(graph: CaseGraph): string[] {
  const pairs = HEAD_SIZE / 2;
  const angle = (at: number): number => Math.floor(at / pairs) * 150_000 ** (-(at % pairs) / pairs);
  return [Math.cos, Math.sin].map((wave) => {
    const values = Float32Array.from({ length: TOTAL_TOKENS * pairs }, (_, at) => wave(angle(at)));
    return graph.constant(graph.float, [TOTAL_TOKENS, pairs], graph.asFloats(values));
  });
}

/** Rotated operands come side by side, and those that were rotated beforehand come apart. */
function addOperands(graph: CaseGraph, windowTokens: number, isRotary: boolean): Operands {
  const widths = isRotary ? [WIDTH + 2 * CACHE_WIDTH, 0, 0] : [WIDTH, CACHE_WIDTH, CACHE_WIDTH];
  return {
    inputs: widths.map((width, at) => (width === 0 ? "" : graph.activations(`operand.${at}`, width, INPUT_SIZE))),
    tables: isRotary ? rotaryTables(graph) : ["", ""],
    sinks: graph.weights("sinks", [HEADS], 10),
    attributes: {
      num_heads: HEADS,
      kv_num_heads: CACHE_HEADS,
      do_rotary: Number(isRotary),
      local_window_size: windowTokens,
    },
  };
}

const int32s = (graph: CaseGraph, name: string, valuesAt: (step: CaseStep) => number[]): string =>
  graph.input(name, ELEMENT.int32, (step) => {
    const data = Int32Array.from(valuesAt(step));
    return { shape: [data.length], data };
  });

function attendPlainly(graph: CaseGraph, { inputs, tables, sinks, attributes }: Operands): string {
  const caches = ["key", "value"].map((name) => graph.cache(name, [1, CACHE_HEADS, TOTAL_TOKENS, HEAD_SIZE]));
  const last = int32s(graph, "last", ({ tokens, pastTokens }) => [pastTokens + tokens - 1]);
  const total = int32s(graph, "total", ({ tokens, pastTokens }) => [pastTokens + tokens]);
  return graph.node(
    "com.microsoft:GroupQueryAttention",
    [...inputs, ...caches.map(({ past }) => past), last, total, ...tables, "", "", sinks],
    attributes,
    ["attended", ...caches.map(({ present }) => present)],
  );
}

function attendInBlocks(graph: CaseGraph, { inputs, tables, sinks, attributes }: Operands): string {
  const blockTokens = graph.device === "cuda" ? 256 : 16;
  const count = Math.ceil(TOTAL_TOKENS / blockTokens);
  const caches = ["key", "value"].map((name) => graph.cache(name, [count + 1, blockTokens, CACHE_HEADS, HEAD_SIZE]));
  const starts = int32s(graph, "starts", ({ tokens }) => [0, tokens]);
  const pasts = int32s(graph, "pasts", ({ pastTokens }) => [pastTokens]);
  const bounds = int32s(graph, "bounds", ({ tokens, pastTokens }) => [tokens, pastTokens + tokens]);
  // Backwards, so that the table matters.
  const table = Int32Array.from({ length: count }, (_, at) => count - at);
  const blocks = graph.input("blocks", ELEMENT.int32, () => ({ shape: [1, count], data: table }));
  const rows = inputs.map((input) => input && graph.node("Squeeze", [input, graph.sizes(0)]));
  const pools = caches.map(({ past }) => past);
  const attended = graph.node(
    "com.microsoft:PagedAttention",
    [...rows, ...pools, starts, pasts, blocks, ...tables, "", sinks, "", "", "", "", bounds],
    attributes,
    ["attended", ...caches.map(({ present }) => present)],
  );
  return graph.node("Unsqueeze", [attended, graph.sizes(0)]);
}

const plainAttention = (name: string, windowTokens: number): Case => ({
  name,
  width: WIDTH,
  build: (graph) => attendPlainly(graph, addOperands(graph, windowTokens, true)),
});

const pagedAttention = (name: string, windowTokens: number, isRotary: boolean): Case => ({
  name,
  isFloat16Only: true,
  width: WIDTH,
  build(graph) {
    const attend = graph.device === "cpu" ? attendPlainly : attendInBlocks;
    return attend(graph, addOperands(graph, windowTokens, isRotary));
  },
});

const rotation: Case = {
  name: "RotaryEmbedding",
  isFloat16Only: true,
  width: WIDTH,
  build(graph) {
    const positions = graph.input("positions", ELEMENT.int64, ({ tokens, pastTokens }) => ({
      shape: [1, tokens],
      data: BigInt64Array.from({ length: tokens }, (_, at) => BigInt(pastTokens + at)),
    }));
    const inputs = [graph.activations("input", WIDTH), positions, ...rotaryTables(graph)];
    return graph.node("com.microsoft:RotaryEmbedding", inputs, { num_heads: HEADS, rotary_embedding_dim: HEAD_SIZE });
  },
};

export const ATTENTION_CASES: readonly Case[] = [
  rotation,
  pagedAttention("PagedAttention", -1, true),
  pagedAttention("PagedAttention with a window", WINDOW_TOKENS, false),
  plainAttention("GroupQueryAttention", -1),
  plainAttention("GroupQueryAttention with a window", WINDOW_TOKENS),
];
