/** Reads what a server sends: the events of a stream, and its model, context size and tokenization. */
import type { EventSourceMessage } from "eventsource-parser";
import { z } from "zod";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { firstIssue } from "../../validate.ts";
import { type HttpFailure, httpFailure, isRetryable } from "./failures.ts";
import type { ServerInfo } from "./protocol.ts";
import type { HttpCall, Replica } from "./replica.ts";

export const COUNT = z.int().min(0);
export const IDS = z.array(COUNT);
const FAILURE = z.object({ error: z.object({ code: z.int() }) });

export const malformedReply = (what: string): RuntimeError =>
  new RuntimeError({
    code: "engine_failed",
    problem: `The engine's reply cannot be counted: ${what}.`,
    remedy: "Check that --engine names its kind, and that docs/engines.md lists its version.",
  });

export function parseReply<T>(schema: z.ZodType<T>, data: unknown): T {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  const { path, message } = firstIssue(result.error.issues);
  throw malformedReply(`${path || "an event"}: ${message}`);
}

/** An event's JSON. All three servers report a failure in mid-stream as an `error` whose code is an HTTP status. */
export function parseEventData({ data }: EventSourceMessage, replica: Replica): unknown {
  const json = parseJson(data);
  if (typeof json !== "object" || json === null || !("error" in json)) return json;
  throw httpFailure(replica.url, FAILURE.safeParse(json).data?.error.code ?? 500, replica.redacted(data));
}

const NAME = z.string().nullish();
const MODELS = z.object({
  data: z.array(z.object({ id: z.string(), max_model_len: COUNT.nullish(), parent: NAME, root: NAME })),
});
export const TOKENIZED: z.ZodType<number[]> = z.object({ tokens: IDS }).transform(({ tokens }) => tokens);

/** Undefined if the server has no such route, or answers in another shape. */
export async function fetchOptional<T>(replica: Replica, call: HttpCall, schema: z.ZodType<T>): Promise<T | undefined> {
  const reply = await replica
    .json({ ...call, timeoutSeconds: replica.timeouts.connectSeconds })
    .catch((error: HttpFailure) => {
      // SGLang answers 500 if it was started without a tokenizer.
      if (error.status === 401 || (isRetryable(error) && error.status !== 500)) throw error;
    });
  return schema.safeParse(reply).data;
}

/** vLLM and SGLang share these routes. The first model listed is the base model, and any others are adapters. */
export async function describeFromModels(
  replica: Replica,
  wanted: string | undefined,
  text: string,
): Promise<ServerInfo & { readonly isAdapter: boolean }> {
  const cards = (await fetchOptional(replica, { path: "/v1/models" }, MODELS))?.data ?? [];
  const model = wanted ?? cards[0]?.id;
  const card = cards.find(({ id }) => id === model);
  if (cards.length > 0 && card === undefined) {
    const problem = `The engine at ${replica.url} has no model ${JSON.stringify(model)}.`;
    const remedy = `Leave out --engine-model, or give one of ${cards.map(({ id }) => id).join(", ")}.`;
    throw new RuntimeError({ code: "engine_mismatch", problem, remedy });
  }
  const body = { model, prompt: text, add_special_tokens: false };
  const ids = await fetchOptional(replica, { path: "/tokenize", body }, TOKENIZED);
  const base = cards.find(({ id }) => id === (card?.parent ?? model));
  const names = [model, base?.id, base?.root];
  return { model, names, isAdapter: Boolean(card?.parent), contextTokens: cards[0]?.max_model_len ?? undefined, ids };
}
