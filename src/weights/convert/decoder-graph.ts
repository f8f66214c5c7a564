import { notMxfp4 } from "../errors.ts";
import { ELEMENT, type OnnxValue } from "../onnx-proto.ts";
import type { Architecture, Experts } from "./architecture.ts";
import type { Weights } from "./checkpoint.ts";
import { tensorValue } from "./graph-builder.ts";
import { GraphWriter } from "./graph-writer.ts";
import { stacked } from "./matrix.ts";
import type { Recipe } from "./recipe.ts";
import { rotaryTable } from "./rotary.ts";
import { type Linear, WeightedOps } from "./weighted-ops.ts";

/**
 * Lays out a decoder with the inputs and outputs of the published exports. Only GroupQueryAttention knows of positions,
 * and no size of a batch or a sequence is fixed.
 */
export const planDecoder = (model: Architecture, weights: Weights, recipe: Recipe): GraphWriter =>
  new DecoderGraph(model, weights, recipe).build();

class DecoderGraph {
  readonly #writer: GraphWriter = new GraphWriter();
  readonly #model: Architecture;
  readonly #weights: Weights;
  readonly #recipe: Recipe;
  readonly #ops: WeightedOps;
  /** The running sum of the layers' outputs, which each normalisation adds to. */
  #residual: string = "";

  constructor(model: Architecture, weights: Weights, recipe: Recipe) {
    this.#model = model;
    this.#weights = weights;
    this.#recipe = recipe;
    this.#ops = new WeightedOps(this.#writer, recipe);
  }

  build(): GraphWriter {
    const [writer, ops] = [this.#writer, this.#ops];
    const { vocabulary, hidden, headSize, maxPositions, rope, windows, experts, isTied } = this.#model;
    if (this.#recipe.readsInPlace && !experts?.isMxfp4) throw notMxfp4();
    writer.graph.inputs.push(tensorValue("input_ids", ELEMENT.int64, ["batch", "sequence"]));
    writer.graph.inputs.push(tensorValue("attention_mask", ELEMENT.int64, ["batch", "total"]));
    writer.graph.outputs.push(tensorValue("logits", this.#recipe.float, ["batch", 1, vocabulary]));
    const tables = (["cos", "sin"] as const).map((wave) =>
      ops.floats(`${wave}_cache`, rotaryTable(wave, rope, headSize, maxPositions), [maxPositions, headSize / 2]),
    );
    const positions = [...this.#lengths(), ...tables];

    const embeddings = this.#weights.tensor("model.embed_tokens.weight", [vocabulary, hidden]);
    this.#residual = ops.embed("embeddings", "input_ids", embeddings);
    let update: string | undefined;
    for (const layer of windows.keys()) {
      const at = `model.layers.${layer}`;
      const attended = this.#attend(layer, this.#normalise(`${at}.input_layernorm`, update), positions);
      const input = this.#normalise(`${at}.post_attention_layernorm`, attended);
      update = experts === undefined ? this.#feedForward(`${at}.mlp`, input) : this.#mix(`${at}.mlp`, input, experts);
    }

    const lastIndex = writer.constant(ELEMENT.int64, [1], BigInt64Array.of(-1n));
    const last = writer.node("Gather", [this.#normalise("model.norm", update), lastIndex], { axis: 1 });
    // As in transformers, a head that is stored is used, whatever the configuration says.
    const head =
      isTied && !this.#weights.has("lm_head.weight")
        ? { matrix: embeddings }
        : this.#linear("lm_head", vocabulary, hidden);
    ops.project("logits", last, head, this.#recipe.headBits);
    return writer;
  }

  /** Adds `update` to the residual, and returns the sum normalised. */
  #normalise(name: string, update: string | undefined): string {
    const gain = this.#vector(`${name}.weight`, this.#model.hidden);
    const attributes = { epsilon: { float: this.#model.epsilon } };
    if (update === undefined)
      return this.#writer.node("SimplifiedLayerNormalization", [this.#residual, gain], attributes);
    const inputs = [this.#residual, update, gain];
    this.#residual = `${name}.sum`;
    return this.#writer.node("com.microsoft:SkipSimplifiedLayerNormalization", inputs, attributes, [
      name,
      "",
      "",
      this.#residual,
    ]);
  }

  #attend(layer: number, input: string, positions: readonly string[]): string {
    const { hidden, heads, cacheHeads, headSize, biases, hasSinks, normalisesHeads, windows } = this.#model;
    const [writer, at] = [this.#writer, `model.layers.${layer}.self_attn`];
    const widths = { q: heads * headSize, k: cacheHeads * headSize, v: cacheHeads * headSize };
    const parts = Object.entries(widths).map(([part, rows]) =>
      this.#linear(`${at}.${part}_proj`, rows, hidden, biases.qkv),
    );
    const packed = this.#ops.project(`${at}.qkv_proj`, input, {
      matrix: stacked(parts.map(({ matrix }) => matrix)),
      bias: biases.qkv
        ? stacked(parts.flatMap(({ bias }) => (bias ? [{ ...bias, rows: bias.columns, columns: 1 }] : [])))
        : undefined,
    });

    const cache = (prefix: string): OnnxValue[] =>
      ["key", "value"].map((kind) =>
        tensorValue(`${prefix}.${layer}.${kind}`, this.#recipe.float, ["batch", cacheHeads, prefix, headSize]),
      );
    const [past, present] = [cache("past_key_values"), cache("present")];
    writer.graph.inputs.push(...past);
    writer.graph.outputs.push(...present);

    const inputs = [
      ...(normalisesHeads ? this.#normaliseHeads(at, packed, widths) : [packed, "", ""]),
      ...past.map(({ name }) => name),
      ...positions,
    ];
    const attended = writer.node(
      "com.microsoft:GroupQueryAttention",
      hasSinks ? [...inputs, "", "", this.#vector(`${at}.sinks`, heads)] : inputs,
      {
        num_heads: heads,
        kv_num_heads: cacheHeads,
        do_rotary: 1,
        local_window_size: windows[layer] ?? -1,
      },
      [`attention.${layer}`, ...present.map(({ name }) => name)],
    );
    return this.#ops.project(`${at}.o_proj`, attended, this.#linear(`${at}.o_proj`, hidden, widths.q, biases.output));
  }

  /** The CPU's attention refuses to do this itself. On a GPU, onnxruntime folds exactly this pattern into it at load. */
  #normaliseHeads(at: string, packed: string, widths: Readonly<Record<"q" | "k" | "v", number>>): string[] {
    const [writer, { headSize, epsilon }] = [this.#writer, this.#model];
    const sizes = (...values: number[]): string =>
      writer.constant(ELEMENT.int64, [values.length], BigInt64Array.from(values, BigInt));
    writer.node("Split", [packed, sizes(widths.q, widths.k, widths.v)], { axis: -1 }, [
      `${at}.q`,
      `${at}.k`,
      `${at}.v`,
    ]);
    const normalised = (part: "q" | "k"): string => {
      const byHead = writer.node("Reshape", [`${at}.${part}`, sizes(0, -1, headSize)]);
      const gain = this.#vector(`${at}.${part}_norm.weight`, headSize);
      const result = writer.node("SimplifiedLayerNormalization", [byHead, gain], {
        axis: -1,
        epsilon: { float: epsilon },
      });
      return writer.node("Reshape", [result, sizes(0, -1, widths[part])]);
    };
    return [normalised("q"), normalised("k"), `${at}.v`];
  }

  #feedForward(at: string, input: string): string {
    const { hidden, inner, biases } = this.#model;
    const project = (part: string, value: string, rows: number, columns: number): string =>
      this.#ops.project(`${at}.${part}`, value, this.#linear(`${at}.${part}`, rows, columns, biases.mlp));
    // With an alpha of 1, QuickGelu is SiLU.
    const gate = this.#writer.node("com.microsoft:QuickGelu", [project("gate_proj", input, inner, hidden)], {
      alpha: { float: 1 },
    });
    return project(
      "down_proj",
      this.#writer.node("Mul", [gate, project("up_proj", input, inner, hidden)]),
      hidden,
      inner,
    );
  }

  #mix(at: string, input: string, experts: Experts): string {
    const { hidden, inner } = this.#model;
    const ofExperts = (part: string, rows: number, columns: number): Linear => ({
      matrix: this.#weights.experts(`${at}.experts.${part}`, experts.count, rows, columns),
      bias: this.#weights.tensor(`${at}.experts.${part}_bias`, [experts.count, rows]),
    });
    return this.#ops.mix(at, input, experts, {
      router: this.#linear(`${at}.router`, experts.count, hidden, true),
      up: ofExperts("gate_up_proj", 2 * inner, hidden),
      down: ofExperts("down_proj", hidden, inner),
    });
  }

  #linear(name: string, rows: number, columns: number, hasBias: boolean = false): Linear {
    const matrix = this.#weights.tensor(`${name}.weight`, [rows, columns]);
    return { matrix, bias: hasBias ? this.#weights.tensor(`${name}.bias`, [rows]) : undefined };
  }

  #vector(name: string, length: number): string {
    return this.#ops.floats(name, this.#weights.tensor(name, [length]));
  }

  /** Each row's last position, and the total length. */
  #lengths(): string[] {
    const writer = this.#writer;
    const narrowed = (value: string): string => writer.node("Cast", [value], { to: ELEMENT.int32 });
    const one = (dims: number[]): string => writer.constant(ELEMENT.int64, dims, BigInt64Array.of(1n));
    const sum = (mask: string): string => writer.node("ReduceSum", [mask, one([1])], { keepdims: 0 });
    if (this.#recipe.lengthsOn === "host") {
      const total = writer.node("Gather", [writer.node("Shape", ["attention_mask"]), one([])]);
      return [writer.node("Sub", [sum("attention_mask"), one([1])]), total].map(narrowed);
    }
    const totals = sum(narrowed("attention_mask"));
    const last = writer.node("Sub", [totals, writer.constant(ELEMENT.int32, [1], Int32Array.of(1))]);
    return [last, writer.node("ReduceMax", [totals], { keepdims: 0 })];
  }
}
