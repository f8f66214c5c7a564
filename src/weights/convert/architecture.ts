/** What a transformers config.json says of a model's shape, in either of its spellings. */
import { z } from "zod";
import type { RuntimeError } from "../../errors.ts";
import { unconvertible } from "../errors.ts";
import { readModelJson } from "../model-files.ts";
import { FAMILY } from "./families.ts";
import { gatherRopeFields, ROPE, type Rope } from "./rotary.ts";

export interface Experts {
  readonly count: number;
  readonly active: number;
  /** Of gpt-oss's SwiGLU: the sigmoid's steepness, and where its inputs are clamped. */
  readonly alpha: number;
  readonly limit: number;
  readonly isMxfp4: boolean;
}

export interface Architecture {
  readonly vocabulary: number;
  readonly hidden: number;
  /** The inner width of a layer's network, or of one expert. */
  readonly inner: number;
  readonly heads: number;
  readonly cacheHeads: number;
  readonly headSize: number;
  readonly maxPositions: number;
  readonly rope: Rope;
  readonly epsilon: number;
  /** One for each layer: how many tokens it sees, or undefined for all. */
  readonly windows: readonly (number | undefined)[];
  readonly biases: { readonly qkv: boolean; readonly output: boolean; readonly mlp: boolean };
  readonly hasSinks: boolean;
  readonly normalisesHeads: boolean;
  readonly isTied: boolean;
  readonly experts: Experts | undefined;
}

const QWEN: object = { num_key_value_heads: 32, max_position_embeddings: 32_768, sliding_window: 4096 };

/** What transformers assumes where a file is silent. */
const DEFAULTS: Readonly<Record<z.infer<typeof FAMILY>, object>> = {
  gpt_oss: {
    head_dim: 64,
    num_key_value_heads: 8,
    max_position_embeddings: 131_072,
    rms_norm_eps: 1e-5,
    attention_bias: true,
    sliding_window: 128,
  },
  llama: { max_position_embeddings: 2048 },
  mistral: { num_key_value_heads: 8, max_position_embeddings: 131_072, sliding_window: 4096 },
  qwen2: QWEN,
  qwen3: { ...QWEN, head_dim: 128 },
};

const size = z.int().positive();
/** The least block that onnxruntime quantises, and the unit in which its attention rotates a head. */
const width = size.multipleOf(16);
const CONFIG = z.object({
  quantization_config: z.object({ quant_method: z.literal("mxfp4") }).nullish(),
  hidden_act: z.enum(["silu", "swish"]).optional(),
  vocab_size: size,
  hidden_size: width,
  intermediate_size: width,
  num_hidden_layers: size.max(1024),
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  max_position_embeddings: size,
  rms_norm_eps: z.number().positive().default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  sliding_window: size.nullish(),
  use_sliding_window: z.boolean().default(false),
  max_window_layers: z.int().default(28),
  layer_types: z.array(z.enum(["full_attention", "sliding_attention"])).nullish(),
  rope_scaling: z.looseObject({}).nullish(),
  rope_parameters: z.looseObject({}).nullish(),
  partial_rotary_factor: z.literal(1).nullish(),
});
type Config = z.infer<typeof CONFIG>;

const EXPERTS = z.object({
  num_local_experts: size.max(4096),
  num_experts_per_tok: size,
  swiglu_alpha: z.number().default(1.702),
  swiglu_limit: z.number().default(7),
});

export async function readArchitecture(configPath: string): Promise<Architecture> {
  const stated = await readModelJson(configPath, z.looseObject({}));
  const family = checked(z.object({ model_type: FAMILY }), stated).model_type;
  const fields = { ...DEFAULTS[family], ...stated };
  const config = checked(CONFIG, fields);
  const { hidden_size: hidden, num_attention_heads: heads, attention_bias } = config;
  const [cacheHeads, headSize] = [config.num_key_value_heads ?? heads, config.head_dim ?? hidden / heads];
  if (!width.safeParse(headSize).success) throw misfit("head_dim", headSize, "expected a multiple of 16");
  if (heads % cacheHeads !== 0) throw misfit("num_key_value_heads", cacheHeads, `expected a divisor of ${heads}`);
  return {
    vocabulary: config.vocab_size,
    hidden,
    inner: config.intermediate_size,
    heads,
    cacheHeads,
    headSize,
    maxPositions: config.max_position_embeddings,
    rope: checked(ROPE, gatherRopeFields(fields)),
    epsilon: config.rms_norm_eps,
    windows: readWindows(family, config),
    biases: {
      qkv: attention_bias || family === "qwen2",
      output: attention_bias && family !== "qwen2",
      mlp: config.mlp_bias,
    },
    hasSinks: family === "gpt_oss",
    normalisesHeads: family === "qwen3",
    isTied: config.tie_word_embeddings,
    experts: family === "gpt_oss" ? readExperts(stated) : undefined,
  };
}

function readWindows(family: z.infer<typeof FAMILY>, config: Config): (number | undefined)[] {
  const { layer_types: types, num_hidden_layers: layers } = config;
  if (types && types.length !== layers) throw misfit("layer_types", types, `expected one for each of ${layers} layers`);
  const slides = (layer: number): boolean => {
    if (family === "llama" || family === "mistral") return family === "mistral";
    if (family !== "gpt_oss" && !config.use_sliding_window) return false;
    if (types) return types[layer] === "sliding_attention";
    return family === "gpt_oss" ? layer % 2 === 0 : layer >= config.max_window_layers;
  };
  return Array.from({ length: layers }, (_, layer) => (slides(layer) && config.sliding_window) || undefined);
}

function readExperts(stated: Record<string, unknown>): Experts {
  const config = checked(EXPERTS, { num_experts_per_tok: stated.experts_per_token, ...stated });
  const { num_local_experts: count, num_experts_per_tok: active } = config;
  if (active > count) throw misfit("num_experts_per_tok", active, `expected at most ${count}`);
  const isMxfp4 = Boolean(stated.quantization_config);
  return { count, active, alpha: config.swiglu_alpha, limit: config.swiglu_limit, isMxfp4 };
}

function checked<T>(schema: z.ZodType<T>, fields: object): T {
  const { data, error } = schema.safeParse(fields);
  if (error === undefined) return data;
  const { path, message } = error.issues[0] as z.core.$ZodIssue;
  const value = path.reduce<unknown>((part, key) => Reflect.get(Object(part), key), fields);
  throw misfit(path.join("."), value, message.replace(/^Invalid[^:.]*[:.] /, ""));
}

const misfit = (field: string, value: unknown, expected: string): RuntimeError =>
  unconvertible(
    value === undefined
      ? `its config.json has no ${field}`
      : `its config.json has ${field} ${JSON.stringify(value)} (${expected})`,
  );
