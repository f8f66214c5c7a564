/** The operators of gpt-oss that treat each token alone, as our converter and the published exports use them. */
import { ELEMENT } from "../../../../weights/onnx-proto.ts";
import type { Case, CaseGraph } from "./case-graph.ts";

/** Like gpt-oss's 2,880, a multiple of 64 and not of 128. Kernels are chosen by that, and one was wrong there. */
const WIDTH: number = 192;
const BLOCK: number = 32;
const TABLE_ROWS: number = 50;
const EXPERTS: number = 8;
const EPSILON = { epsilon: { float: 1e-5 } };

/** The size of scales with which a product is about as large as its input. */
const scaleSize = (bits: number): number => 6 / (2 ** bits * Math.sqrt(WIDTH));

const tokenIds = (graph: CaseGraph): string =>
  graph.input("ids", ELEMENT.int64, ({ tokens, pastTokens }) => ({
    shape: [1, tokens],
    data: BigInt64Array.from({ length: tokens }, (_, at) => BigInt((37 * (pastTokens + at)) % TABLE_ROWS)),
  }));

const embeddings: Case = {
  name: "Gather",
  width: WIDTH,
  build: (graph) => graph.node("Gather", [graph.weights("table", [TABLE_ROWS, WIDTH], 1), tokenIds(graph)]),
};

const quantisedEmbeddings: Case = {
  name: "GatherBlockQuantized",
  width: WIDTH,
  build(graph) {
    const levels = graph.bytes("levels", [TABLE_ROWS, WIDTH]);
    const scales = graph.weights("scales", [TABLE_ROWS, WIDTH / BLOCK], 0.01);
    const attributes = { bits: 8, block_size: BLOCK, gather_axis: 0, quantize_axis: 1 };
    return graph.node("com.microsoft:GatherBlockQuantized", [levels, tokenIds(graph), scales], attributes);
  },
};

const normalisation: Case = {
  name: "SimplifiedLayerNormalization",
  width: WIDTH,
  build(graph) {
    const inputs = [graph.activations("input", WIDTH, 3), graph.weights("gain", [WIDTH], 1)];
    return graph.node("SimplifiedLayerNormalization", inputs, EPSILON);
  },
};

const residualNormalisation: Case = {
  name: "SkipSimplifiedLayerNormalization and Add",
  width: WIDTH,
  build(graph) {
    const terms = [graph.activations("residual", WIDTH), graph.activations("update", WIDTH)];
    const inputs = [...terms, graph.weights("gain", [WIDTH], 1)];
    graph.node("com.microsoft:SkipSimplifiedLayerNormalization", inputs, EPSILON, ["normalised", "", "", "sum"]);
    return graph.node("Add", ["normalised", "sum"]);
  },
};

const router: Case = {
  name: "Gemm",
  width: 32,
  build(graph) {
    const rows = graph.node("Reshape", [graph.activations("input", WIDTH), graph.sizes(-1, WIDTH)]);
    const weights = [graph.weights("matrix", [32, WIDTH], 0.1), graph.weights("bias", [32], 1)];
    return graph.node("Unsqueeze", [graph.node("Gemm", [rows, ...weights], { transB: 1 }), graph.sizes(0)]);
  },
};

/** Our conversions have biases here, and the published exports zero points. */
const projection = (bits: number, extra: "a bias" | "zero points"): Case => ({
  name: `MatMulNBits of ${bits} bits with ${extra}`,
  isFloat16Only: extra === "zero points",
  width: WIDTH,
  build(graph) {
    const blocks = WIDTH / BLOCK;
    const inputs = [
      graph.activations("input", WIDTH),
      graph.bytes("levels", [WIDTH, blocks, (BLOCK * bits) / 8]),
      graph.weights("scales", [WIDTH, blocks], scaleSize(bits)),
    ];
    if (extra === "a bias") inputs.push("", "", graph.weights("bias", [WIDTH], 1));
    else inputs.push(graph.bytes("zero points", [WIDTH, (blocks * bits) / 8]));
    const attributes = { K: WIDTH, N: WIDTH, bits, block_size: BLOCK, accuracy_level: graph.accuracyLevel };
    return graph.node("com.microsoft:MatMulNBits", inputs, attributes);
  },
});

/** Each token ranks the experts in an order of its own, with no near tie that rounding could turn. */
function routerScores(graph: CaseGraph): string {
  return graph.input("scores", graph.float, ({ tokens, pastTokens }) => {
    const scores = Float32Array.from({ length: tokens * EXPERTS }, (_, at) => {
      const position = pastTokens + Math.floor(at / EXPERTS);
      return ((3 * at + position) % EXPERTS) / 2;
    });
    return { shape: [tokens, EXPERTS], data: graph.asFloats(scores) };
  });
}

/** Without a block size, a whole row has one scale, as in the published export for CUDA. */
export const expertsCase = (bits: number, blockSize?: number): Case => ({
  name: `QMoE of ${bits} bits ${blockSize === undefined ? "with a scale for each row" : `in blocks of ${blockSize}`}`,
  isFloat16Only: blockSize === undefined,
  width: WIDTH,
  build(graph) {
    const weights = [2 * WIDTH, WIDTH].flatMap((rows) => [
      graph.bytes(`levels ${rows}`, [EXPERTS, rows, (WIDTH * bits) / 8]),
      graph.weights(`scales ${rows}`, [EXPERTS, rows, ...(blockSize ? [WIDTH / blockSize] : [])], scaleSize(bits)),
      graph.weights(`bias ${rows}`, [EXPERTS, rows], 2),
    ]);
    // Large enough that some products pass the limit.
    const input = graph.activations("input", WIDTH, 6);
    return graph.node("com.microsoft:QMoE", [input, routerScores(graph), ...weights], {
      k: 4,
      normalize_routing_weights: 1,
      activation_type: "swiglu",
      activation_alpha: { float: 1.702 },
      activation_beta: { float: 1 },
      swiglu_fusion: 1,
      swiglu_limit: { float: 7 },
      expert_weight_bits: bits,
      ...(blockSize && { block_size: blockSize }),
      accuracy_level: graph.accuracyLevel,
      weights_prepacked: 0,
    });
  },
});

export const WEIGHT_CASES: readonly Case[] = [
  embeddings,
  quantisedEmbeddings,
  normalisation,
  residualNormalisation,
  router,
  projection(4, "a bias"),
  projection(8, "a bias"),
  projection(4, "zero points"),
  projection(8, "zero points"),
  expertsCase(4, 32),
  expertsCase(8, 64),
  expertsCase(4),
];
