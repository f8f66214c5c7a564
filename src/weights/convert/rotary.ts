/** Rotary position embeddings, scaled as transformers scales them. */
import { z } from "zod";
import { banded, floatBand, type Matrix } from "./matrix.ts";

const positive = z.number().positive();
const common = { rope_theta: positive, partial_rotary_factor: z.literal(1).nullish() };
const scaled = { ...common, factor: positive };
const stretched = { ...scaled, original_max_position_embeddings: positive };

/** The kinds that are left out change their angles with the length of the prompt, which a reused cache cannot follow. */
export const ROPE = z.discriminatedUnion("rope_type", [
  z.object({ ...common, rope_type: z.literal("default") }),
  z.object({ ...scaled, rope_type: z.literal("linear") }),
  z.object({ ...stretched, rope_type: z.literal("llama3"), low_freq_factor: positive, high_freq_factor: positive }),
  z.object({
    ...stretched,
    rope_type: z.literal("yarn"),
    beta_fast: positive.nullish(),
    beta_slow: positive.nullish(),
    truncate: z.boolean().default(true),
    attention_factor: positive.nullish(),
    mscale: z.number().nullish(),
    mscale_all_dim: z.number().nullish(),
  }),
]);
export type Rope = z.infer<typeof ROPE>;

/** What transformers assumes for gpt-oss, and what OpenAI's own checkpoints state. */
const GPT_OSS: object = {
  rope_theta: 150_000,
  rope_scaling: { rope_type: "yarn", factor: 32, truncate: false, original_max_position_embeddings: 4096 },
};

/** Gathers the fields of `ROPE` from a config.json in either of its spellings, with transformers' defaults. */
export function gatherRopeFields(stated: Record<string, unknown>): object {
  const config: Record<string, unknown> = {
    ...(stated.model_type === "gpt_oss" ? GPT_OSS : { rope_theta: 10_000 }),
    ...(stated.rope_parameters ? { rope_scaling: null } : {}),
    ...stated,
  };
  const scaling: Record<string, unknown> = Object(config.rope_scaling ?? config.rope_parameters);
  return {
    rope_theta: config.rope_theta,
    rope_type: scaling.type ?? ("factor" in scaling ? undefined : "default"),
    original_max_position_embeddings: config.max_position_embeddings,
    partial_rotary_factor: config.partial_rotary_factor,
    ...scaling,
  };
}

const withinUnit = (value: number): number => Math.min(Math.max(value, 0), 1);

/** How far a pair of dimensions is slowed: 0 leaves its frequency, and 1 divides it by the whole factor. */
function slowing(
  rope: Exclude<Rope, { rope_type: "default" }>,
  pair: number,
  frequency: number,
  headSize: number,
): number {
  if (rope.rope_type === "linear") return 1;
  const turnsAtOne = rope.original_max_position_embeddings / (2 * Math.PI);
  if (rope.rope_type === "llama3")
    return withinUnit(
      (rope.high_freq_factor - turnsAtOne * frequency) / (rope.high_freq_factor - rope.low_freq_factor),
    );
  const pairMaking = (turns: number): number =>
    (headSize * Math.log(turnsAtOne / turns)) / (2 * Math.log(rope.rope_theta));
  const [fast, slow] = [pairMaking(rope.beta_fast ?? 32), pairMaking(rope.beta_slow ?? 1)];
  const first = Math.max(rope.truncate ? Math.floor(fast) : fast, 0);
  const last = Math.min(rope.truncate ? Math.ceil(slow) : slow, headSize - 1);
  return withinUnit((pair - first) / (last - first || 0.001));
}

/** YaRN sharpens attention by lengthening the queries and keys. */
function yarnMagnitude(rope: Rope): number {
  if (rope.rope_type !== "yarn") return 1;
  const gain = (weight: number): number => 1 + 0.1 * weight * Math.log(Math.max(rope.factor, 1));
  return (
    rope.attention_factor ??
    (rope.mscale && rope.mscale_all_dim ? gain(rope.mscale) / gain(rope.mscale_all_dim) : gain(1))
  );
}

export type Wave = "cos" | "sin";

/** Returns a function that computes rows of a table. Angles are rounded to float32, as they were in training. */
export function rotaryRows(wave: Wave, rope: Rope, headSize: number): (first: number, rows: number) => Float32Array {
  const pairs = headSize / 2;
  const magnitude = yarnMagnitude(rope);
  const frequencies = Float32Array.from({ length: pairs }, (_, pair) => {
    const frequency = rope.rope_theta ** (-pair / pairs);
    if (rope.rope_type === "default") return frequency;
    return frequency * (1 - slowing(rope, pair, frequency, headSize) * (1 - 1 / rope.factor));
  });
  return (first, rows) => {
    const values = new Float32Array(rows * pairs);
    for (let at = 0; at < values.length; at += 1) {
      const angle = Math.fround((first + Math.floor(at / pairs)) * (frequencies[at % pairs] as number));
      values[at] = magnitude * Math[wave](angle);
    }
    return values;
  };
}

/** A row for each position. */
export function rotaryTable(wave: Wave, rope: Rope, headSize: number, positions: number): Matrix {
  const computeRows = rotaryRows(wave, rope, headSize);
  return banded(positions, headSize / 2, (first, rows) => floatBand(computeRows(first, rows)));
}
