/** Request fields that mean the same in every API: their schemas, and what they decode to. */
import { z } from "zod";
import type { ReasoningEffort } from "../../../../harmony/message.ts";
import type { Sampling } from "../../../engine/engine.ts";
import type { Conversation } from "../../../model/conversation.ts";
import type { LoadedModel } from "../../../model/round-source.ts";
import { invalid, jsonObject, name } from "./fields.ts";

export const NO_CREDENTIALS: string = "a server's credentials come from this server's configuration";

export const domains = z
  .array(z.string().regex(/^[^\s/:*]+$/, "expected a domain such as example.com, with no scheme or path"))
  .max(1000)
  .nullish();

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]).nullish();

/** vLLM's field. Its clients say "no budget" with -1. */
export const thinkingTokenBudget = z
  .int()
  .min(-1)
  .nullish()
  .transform((tokens) => (tokens === null || tokens === -1 ? undefined : tokens));

export const stopSequences = z
  .preprocess((value) => (typeof value === "string" ? [value] : value), z.array(z.string().max(256)).max(64))
  .transform((stops) => stops.filter((stop) => stop !== ""))
  .nullish();

const penalty = z.number().min(-2).max(2).nullish();

export const SAMPLING = z.object({
  model: z.string().nullish(),
  stream: z.boolean().nullish(),
  temperature: z.number().min(0).max(2).nullish(),
  top_p: z.number().min(0).max(1).nullish(),
  // Clients of other servers say "all" with -1.
  top_k: z.int().min(-1).nullish(),
  seed: z.number().refine(Number.isInteger, "expected an integer").nullish(),
  presence_penalty: penalty,
  frequency_penalty: penalty,
  logit_bias: z.record(z.string(), z.number().min(-100).max(100)).nullish(),
});

export const FUNCTION = z.object({
  name,
  description: z.string().nullish(),
  parameters: jsonObject.nullish(),
  strict: z.boolean().nullish(),
});

export const GRAMMAR = z.object({ syntax: z.enum(["lark", "regex"]), definition: z.string() });

export const SCHEMA_FORMAT = z.object({
  name: name.default("response"),
  description: z.string().nullish(),
  schema: jsonObject,
  strict: z.boolean().nullish(),
});

const EFFORTS: Readonly<Record<NonNullable<z.output<typeof effort>>, ReasoningEffort>> = {
  none: "low",
  minimal: "low",
  low: "low",
  medium: "medium",
  high: "high",
  xhigh: "high",
  max: "high",
};

export const decodeEffort = (given: z.output<typeof effort>): ReasoningEffort => EFFORTS[given ?? "medium"];

export const isoDate = (now: Date): string => now.toISOString().slice(0, 10);

export const unixSeconds = (date: Date): number => Math.floor(date.getTime() / 1000);

export function checkTokenId(id: number, param: string, { tokenizer }: LoadedModel): number {
  if (Number.isInteger(id) && id >= 0 && id < tokenizer.size) return id;
  throw invalid(param, `expected token ids from 0 to ${tokenizer.size - 1}`);
}

export function decodeSampling(request: z.output<typeof SAMPLING>, model: LoadedModel): Sampling {
  const biases = Object.entries(request.logit_bias ?? {}).map(([key, bias]): [number, number] => [
    checkTokenId(/^\d+$/.test(key) ? Number(key) : Number.NaN, `logit_bias.${key}`, model),
    bias,
  ]);
  return {
    temperature: request.temperature ?? model.sampling.temperature,
    topP: request.top_p ?? model.sampling.topP,
    topK: Math.max(request.top_k ?? model.sampling.topK, 0),
    // 64-bit seeds are common. Each round adds to the seed, so it must stay a safe integer.
    seed: typeof request.seed === "number" ? request.seed % 2 ** 52 : undefined,
    presencePenalty: request.presence_penalty ?? 0,
    frequencyPenalty: request.frequency_penalty ?? 0,
    logitBias: new Map(biases),
  };
}

type SchemaFormat = z.output<typeof SCHEMA_FORMAT>;

export const JSON_OBJECT: SchemaFormat = { name: "json_object", schema: { type: "object" } };

export function decodeFormat(format: SchemaFormat, param: string): Conversation["responseFormat"] {
  const { name, description, schema, strict } = format;
  const rule = { kind: "json", schema, param, isLenient: strict !== true } as const;
  return { name, description: description ?? "", schema, isStrict: strict ?? undefined, rule };
}
