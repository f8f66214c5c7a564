import type { EventSourceMessage } from "eventsource-parser";
import { z } from "zod";
import { RuntimeError } from "../../errors.ts";
import { parseJson } from "../../parse-json.ts";
import { firstFault } from "../../validate.ts";
import type { Generation, Sampling, TokenScore } from "../engine.ts";
import { refusal } from "./failures.ts";
import type { Call, Replica } from "./replica.ts";

/** A generation, with what a server needs in place of its guide and its owner. */
export interface Order extends Omit<Generation, "guide" | "cacheOwner"> {
  readonly model: string | undefined;
  readonly grammar: string | undefined;
  readonly salt: string;
}

/** What one event of a server's stream says. */
export interface Report {
  /** Those that are new. */
  readonly ids: readonly number[];
  readonly scores?: readonly TokenScore[];
  readonly promptTokens?: number;
  readonly cachedTokens?: number;
  /** The server's own count of its output so far, `ids` included. */
  readonly outputTokens?: number;
  /** `ids` only stand in for tokens that were counted and never shown. */
  readonly isGuess?: boolean;
  /** No more ids follow. */
  readonly isLast?: boolean;
}

/** What a server says of itself. A gateway in front of it may hide any of this. */
export interface Served {
  /** What a request must call the model. */
  readonly model: string | undefined;
  readonly contextTokens: number | undefined;
  /** Its ids for the text that it was asked about. */
  readonly ids: readonly number[] | undefined;
}

/** How one kind of server is spoken to. */
export interface Protocol {
  /** It keeps apart the caches of requests whose salts differ. */
  readonly takesSalt: boolean;
  describe(replica: Replica, model: string | undefined, text: string): Promise<Served>;
  /** Why it cannot enforce this grammar, where it would not say so itself. */
  obstacleTo?(grammar: string): string | undefined;
  call(order: Order): Call;
  /** Returns a reader for the events of one stream, which may come to no report or to several. */
  reader(order: Order, url: string): (data: unknown) => Report[] | Promise<Report[]>;
}

/** What the parts of this folder need of a tokenizer. */
export interface Vocabulary {
  readonly size: number;
  readonly markers: ReadonlyMap<string, number>;
  bytesOf(id: number): Uint8Array | undefined;
  encode(pieces: readonly (string | number)[]): Promise<number[]>;
}

export const COUNT = z.int().min(0);
export const IDS = z.array(COUNT);
const FAILURE = z.object({ error: z.object({ code: z.int() }) });

export const misspoken = (what: string): RuntimeError =>
  new RuntimeError({
    code: "engine_failed",
    problem: `The engine's reply cannot be counted: ${what}.`,
    remedy: "Check that --engine names its kind, and that docs/engines.md lists its version.",
  });

export function shaped<T>(schema: z.ZodType<T>, data: unknown): T {
  const result = schema.safeParse(data);
  if (result.success) return result.data;
  const { path, message } = firstFault(result.error.issues);
  throw misspoken(`${path || "an event"}: ${message}`);
}

/** An event's JSON. All three servers report a failure in mid-stream as an `error` whose code is an HTTP status. */
export function dataOf({ data }: EventSourceMessage, replica: Replica): unknown {
  const json = parseJson(data);
  if (typeof json !== "object" || json === null || !("error" in json)) return json;
  throw refusal(replica.url, FAILURE.safeParse(json).data?.error.code ?? 500, replica.redacted(data));
}

/** The fields that all three name alike. A `top_p` of 0 means the likeliest token, and two of them refuse it. */
export const samplingFields = (sampling: Sampling): object => ({
  temperature: sampling.topP === 0 ? 0 : sampling.temperature,
  top_p: sampling.topP || 1,
  top_k: sampling.topK || -1,
  min_p: 0,
  presence_penalty: sampling.presencePenalty ?? 0,
  frequency_penalty: sampling.frequencyPenalty ?? 0,
  logit_bias: sampling.logitBias?.size ? Object.fromEntries(sampling.logitBias) : undefined,
});
