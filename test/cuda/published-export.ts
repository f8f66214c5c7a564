/**
 * The graph of gpt-oss-20b as onnxruntime-genai's builder exports it for CUDA: float16 throughout, zero points, logits
 * for every position, and experts with one scale a row, in CUDA's own layout. Some projections have 8 bits.
 */

import { SHAPES } from "../../bench/gpu/random-model.ts";
import { tensorValue } from "../../src/weights/convert/graph-builder.ts";
import { GraphWriter } from "../../src/weights/convert/graph-writer.ts";
import { product } from "../../src/weights/convert/safetensors.ts";
import { ELEMENT } from "../../src/weights/onnx-proto.ts";

const { layers, hidden, heads, cacheHeads, headSize, experts, active, window, vocabulary } = SHAPES["gpt-oss-20b"];
const POSITIONS = 131_072;
const BLOCK = 32;
const EPSILON = { epsilon: { float: 1e-5 } };

export const GENAI_CONFIG = {
  model: {
    type: "gptoss",
    context_length: POSITIONS,
    vocab_size: vocabulary,
    decoder: { head_size: headSize, hidden_size: hidden, session_options: { provider_options: [{ cuda: {} }] } },
  },
};

class PublishedExport extends GraphWriter {
  constructor() {
    super();
    this.graph.inputs.push(tensorValue("input_ids", ELEMENT.int64, ["batch", "sequence"]));
    this.graph.inputs.push(tensorValue("attention_mask", ELEMENT.int64, ["batch", "total"]));
    this.graph.outputs.push(tensorValue("logits", ELEMENT.float16, ["batch", "sequence", vocabulary]));
    const tables = ["cos_cache", "sin_cache"].map((name) => this.halves([POSITIONS, headSize / 2], name));
    const positions = [...this.measureMask(), ...tables];
    this.residual = this.node("Gather", [this.halves([vocabulary, hidden]), "input_ids"]);
    let normalised = this.node("SimplifiedLayerNormalization", [this.residual, this.halves([hidden])], EPSILON);
    for (let layer = 0; layer < layers; layer += 1) {
      normalised = this.addAndNormalise(this.attend(normalised, layer, positions));
      normalised = this.addAndNormalise(this.mixExperts(normalised));
    }
    this.multiply(normalised, hidden, vocabulary, 8, ["logits"]);
  }

  halves(dims, name = `weight.${this.graph.initializers.length}`) {
    return this.weight(name, ELEMENT.float16, dims, this.reserve(2 * product(dims)));
  }

  octets(dims) {
    return this.weight(`weight.${this.graph.initializers.length}`, ELEMENT.uint8, dims, this.reserve(product(dims)));
  }

  integers(dims, ...values) {
    return this.constant(ELEMENT.int64, dims, BigInt64Array.from(values, BigInt));
  }

  measureMask() {
    const sum = this.node("ReduceSum", ["attention_mask", this.integers([1], 1)]);
    const last = this.node("Sub", [sum, this.integers([1], 1)]);
    const total = this.node("Gather", [this.node("Shape", ["attention_mask"]), this.integers([], 1)]);
    return [last, total].map((value) => this.node("Cast", [value], { to: ELEMENT.int32 }));
  }

  multiply(input, K, N, bits, outputs) {
    const blocks = K / BLOCK;
    const levels = this.octets([N, blocks, (BLOCK * bits) / 8]);
    const scales = this.halves([N * blocks]);
    const zeroPoints = this.octets([N, (blocks * bits) / 8]);
    const attributes = { K, N, bits, block_size: BLOCK, accuracy_level: 0 };
    return this.node("com.microsoft:MatMulNBits", [input, levels, scales, zeroPoints], attributes, outputs);
  }

  project(input, K, N, bits = 4) {
    return this.node("Add", [this.multiply(input, K, N, bits), this.halves([N])]);
  }

  addAndNormalise(update) {
    const inputs = [this.residual, update, this.halves([hidden])];
    this.residual = `${update}.sum`;
    const outputs = [`${update}.normalised`, "", "", this.residual];
    return this.node("com.microsoft:SkipSimplifiedLayerNormalization", inputs, EPSILON, outputs);
  }

  attend(input, layer, positions) {
    const cache = (prefix, values) =>
      ["key", "value"].map((kind) => {
        const name = `${prefix}.${layer}.${kind}`;
        values.push(tensorValue(name, ELEMENT.float16, ["batch", cacheHeads, prefix, headSize]));
        return name;
      });
    const isWindowed = layer % 2 === 0;
    const packed = this.project(input, hidden, (heads + 2 * cacheHeads) * headSize, isWindowed ? 4 : 8);
    const attended = this.node(
      "com.microsoft:GroupQueryAttention",
      [packed, "", "", ...cache("past_key_values", this.graph.inputs), ...positions, "", "", this.halves([heads])],
      { num_heads: heads, kv_num_heads: cacheHeads, do_rotary: 1, local_window_size: isWindowed ? window : -1 },
      [`attention.${layer}`, ...cache("present", this.graph.outputs)],
    );
    return this.project(attended, heads * headSize, hidden);
  }

  mixExperts(input) {
    const scores = this.node("Reshape", [this.project(input, hidden, experts), this.integers([2], -1, experts)]);
    const weights = [2 * hidden, hidden].flatMap((rows) => [
      this.octets([experts, rows, hidden / 2]),
      this.halves([experts, rows]),
      this.halves([experts, rows]),
    ]);
    return this.node("com.microsoft:QMoE", [input, scores, ...weights], {
      k: active,
      expert_weight_bits: 4,
      normalize_routing_weights: 1,
      activation_type: "swiglu",
      activation_alpha: { float: 1.702 },
      activation_beta: { float: 1 },
      swiglu_limit: { float: 7 },
    });
  }
}

export const planPublishedExport = () => new PublishedExport();
