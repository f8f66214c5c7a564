/** One round in the ledger. The database, the exports and the hash all use these names; docs/ledger.md defines them. */
import { hash } from "node:crypto";
import { z } from "zod";

const count = z.int().min(0);
const text = z.string().min(1);
const time = z.iso.datetime({ precision: 3 });
const picoUsd = z.string().regex(/^(?:0|[1-9]\d*)$/, "expected whole picodollars, as text");
const digest = z.string().regex(/^[0-9a-f]{64}$/, "expected 64 hexadecimal digits");

/** An entry's hash covers every field of its version, so a released version never gains or loses one. */
export const ENTRY = z.strictObject({
  sequence: z.int().min(1),
  version: z.literal(1),
  run_id: text,
  round: count,
  choice: count.nullable(),
  key: text.nullable(),
  model: text,
  api: text,
  started_at: time,
  ended_at: time,
  prefill_ms: count,
  decode_ms: count,
  outcome: z.enum(["completed", "cancelled", "failed", "interrupted"]),
  source: text,
  input_tokens: count,
  cached_tokens: count,
  billed_cached_tokens: count,
  output_tokens: count,
  analysis_tokens: count,
  commentary_tokens: count,
  final_tokens: count,
  framing_tokens: count,
  reasoning_tokens: count,
  tool_output_tokens: count,
  context_tokens: count,
  tool: text.nullable(),
  tool_calls: count,
  tool_ms: count.nullable(),
  repairs: z.array(text),
  cache_rule: z.enum(["first-round", "all-rounds"]),
  price_source: text.nullable(),
  input_rate_pico_usd: picoUsd.nullable(),
  cached_rate_pico_usd: picoUsd.nullable(),
  output_rate_pico_usd: picoUsd.nullable(),
  reasoning_rate_pico_usd: picoUsd.nullable(),
  tool_rate_pico_usd: picoUsd.nullable(),
  cost_pico_usd: picoUsd.nullable(),
  previous_hash: digest,
  hash: digest,
});

export type Entry = z.infer<typeof ENTRY>;

/** An entry before it has its place in the chain. */
export type Content = Omit<Entry, "sequence" | "previous_hash" | "hash">;

/** The last entry of a chain. */
export type Head = Pick<Entry, "sequence" | "hash">;

export const FIELDS: readonly (keyof Entry)[] = ENTRY.keyof().options;
export const CONTENT_FIELDS: readonly (keyof Content)[] = FIELDS.filter(
  (field) => field !== "sequence" && field !== "previous_hash" && field !== "hash",
);

/** What the first entry follows. */
export const NO_HASH: string = "0".repeat(64);

const MEMBERS: readonly (readonly [keyof Content, string])[] = CONTENT_FIELDS.toSorted().map((field, index) => [
  field,
  `${index === 0 ? "{" : ","}"${field}":`,
]);
const PLAIN: RegExp = /^[\w .:/-]*$/;

/** JSON as RFC 8785 has it: for these names and values, sorted keys and no spaces. It is the bulk of `verify`'s work. */
export function canonical(content: Content): string {
  let json = "";
  for (const [field, opening] of MEMBERS) {
    const value = content[field];
    if (typeof value === "number" || value === null) json += opening + value;
    else json += opening + (typeof value === "string" && PLAIN.test(value) ? `"${value}"` : JSON.stringify(value));
  }
  return `${json}}`;
}

/** The database works out the same for each new entry, inside the transaction that adds it. */
export const hashOf = (entry: Entry): string =>
  hash("sha256", `${entry.sequence}\n${entry.previous_hash}\n${canonical(entry)}`);
