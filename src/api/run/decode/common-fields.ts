/** Request fields that mean the same in every API. */
import type { z } from "zod";
import type { JsonObject, ReasoningEffort } from "../../../../harmony/message.ts";
import type { Sampling } from "../../../engine/engine.ts";
import type { Conversation } from "../../../model/conversation.ts";
import type { LoadedModel } from "../../../model/round-source.ts";
import { type effort, invalid, type SAMPLING } from "./fields.ts";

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

interface SchemaFormat {
  readonly name: string;
  readonly description?: string | null;
  readonly schema: JsonObject;
  readonly strict?: boolean | null;
}

export const JSON_OBJECT: SchemaFormat = { name: "json_object", schema: { type: "object" } };

export const decodeFormat = (
  { name, description, schema, strict }: SchemaFormat,
  param: string,
): Conversation["responseFormat"] => ({
  name,
  description: description ?? "",
  schema,
  isStrict: strict ?? undefined,
  rule: { kind: "json", schema, param },
});
