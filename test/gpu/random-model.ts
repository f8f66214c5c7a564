/** Writes a graph with gpt-oss's operators and seeded random weights. The float16 and float32 forms hold the same ones. */
import { createCipheriv } from "node:crypto";
import { DecoderGraph } from "../../src/weights/convert/decoder-graph.ts";
import { GraphWriter } from "../../src/weights/convert/graph-writer.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";

export const SHAPES = {
  "gpt-oss-20b": {
    layers: 24,
    hidden: 2880,
    heads: 64,
    cacheHeads: 8,
    headSize: 64,
    experts: 32,
    active: 4,
    expertWidth: 2880,
    window: 128,
    vocabulary: 201_088,
  },
  tiny: {
    layers: 4,
    hidden: 128,
    heads: 4,
    cacheHeads: 2,
    headSize: 64,
    experts: 4,
    active: 2,
    expertWidth: 128,
    window: 128,
    vocabulary: 2048,
  },
};

export const MAX_POSITIONS = 16_384;
const BLOCK = 32;
const product = (dims) => dims.reduce((count, size) => count * size, 1);

/** The mask is measured where `device` needs it for capture: CUDA's attention reads the total length on the host. */
export function writeRandomModel(path, shape, float, device) {
  const { layers, hidden, heads, cacheHeads, headSize, experts, active, expertWidth, window, vocabulary } = shape;
  // A cipher's stream is the quickest seeded source of gigabytes.
  const stream = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  const bytes = (count) => stream.update(Buffer.alloc(count));

  /** Half-precision numbers within a factor of two of `size`, of either sign unless `isPositive`. */
  function halves(dims, size, isPositive = false) {
    const random = bytes(2 * product(dims));
    const values = new Uint16Array(random.buffer, random.byteOffset, product(dims));
    const [kept, exponent] = [isPositive ? 0x03ff : 0x83ff, (Math.floor(Math.log2(size)) + 15) << 10];
    for (let at = 0; at < values.length; at += 1) values[at] = (values[at] & kept) | exponent;
    return { element: ELEMENT.float16, dims, values };
  }
  // Four-bit levels spread by about 4.6, so such scales keep a product's entries near 1.
  const scalesFor = (dims, columns) => halves([...dims, columns / BLOCK], 1 / (4.6 * Math.sqrt(columns)));
  const matrix = (rows, columns) => ({
    rows,
    columns,
    bits: 4,
    levels: bytes((rows * columns) / 2),
    scales: scalesFor([rows], columns),
  });

  return GraphWriter.write(path, async (writer) => {
    const graph = new DecoderGraph(writer, {
      ...shape,
      float,
      maxPositions: MAX_POSITIONS,
      ropeTheta: 150_000,
      epsilon: 1e-5,
      lengthsOn: device === "webgpu" ? "device" : "host",
    });
    const normalise = (name, update) => graph.normalise(name, halves([hidden], 0.5, true), update ?? undefined);
    const linear = async (name, input, rows, columns) =>
      writer.node("Add", [
        await graph.project(name, input, matrix(rows, columns)),
        await graph.floats(`${name}.bias`, halves([rows], 0.1)),
      ]);
    const expertWeights = async (name, rows, columns) => [
      await writer.weight(
        `${name}.levels`,
        ELEMENT.uint8,
        [experts, rows, columns / 2],
        bytes((experts * rows * columns) / 2),
      ),
      await graph.floats(`${name}.scales`, scalesFor([experts, rows], columns)),
      await graph.floats(`${name}.bias`, halves([experts, rows], 0.1)),
    ];
    const perToken = writer.constant(ELEMENT.int64, [2], BigInt64Array.of(-1n, BigInt(experts)));

    await graph.begin(halves([vocabulary, hidden], 1));
    let update = null;
    for (let layer = 0; layer < layers; layer += 1) {
      const packed = await linear(
        `${layer}.qkv`,
        await normalise(`${layer}.before`, update),
        (heads + 2 * cacheHeads) * headSize,
        hidden,
      );
      const sinks = await graph.floats(`${layer}.sinks`, halves([heads], 1));
      const attended = graph.attend(layer, packed, { sinks, window: layer % 2 === 0 ? window : -1 });
      const mixed = await normalise(`${layer}.after`, await linear(`${layer}.out`, attended, hidden, heads * headSize));
      const scores = writer.node("Reshape", [await linear(`${layer}.router`, mixed, experts, hidden), perToken]);
      const weights = [
        ...(await expertWeights(`${layer}.up`, 2 * expertWidth, hidden)),
        ...(await expertWeights(`${layer}.down`, hidden, expertWidth)),
      ];
      update = writer.node("com.microsoft:QMoE", [mixed, scores, ...weights], {
        k: active,
        normalize_routing_weights: 1,
        activation_type: "swiglu",
        activation_alpha: { float: 1.702 },
        activation_beta: { float: 1 },
        swiglu_fusion: 1,
        swiglu_limit: { float: 7 },
        expert_weight_bits: 4,
        block_size: BLOCK,
        // CUDA would otherwise take the levels to be in a layout of its own.
        weights_prepacked: 0,
      });
    }
    await graph.end(await normalise("last", update), matrix(vocabulary, hidden));
  });
}
