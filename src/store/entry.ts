/** One round in the ledger. The database, the exports and the hash all use these names; docs/ledger.md defines them. */
import { hash } from "node:crypto";
import { z } from "zod";

const count = z.int().min(0);
const text = z.string().min(1);
const time = z.iso.datetime({ precision: 3 });
const picoUsd = z.string().regex(/^(?:0|[1-9]\d*)$/, "expected whole picodollars, as text");
const digest = z.string().regex(/^[0-9a-f]{64}$/, "expected 64 hexadecimal digits");

/** An entry's hash covers every field of its version, so a released version never gains or loses one. */
const VERSION_1 = z.strictObject({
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

const countOrUnknown = count.nullable();

const VERSION_2 = VERSION_1.extend({
  version: z.literal(2),
  input_tokens: countOrUnknown,
  cached_tokens: countOrUnknown,
  billed_cached_tokens: countOrUnknown,
  output_tokens: countOrUnknown,
  analysis_tokens: countOrUnknown,
  commentary_tokens: countOrUnknown,
  final_tokens: countOrUnknown,
  framing_tokens: countOrUnknown,
  reasoning_tokens: countOrUnknown,
  tool_output_tokens: countOrUnknown,
  context_tokens: countOrUnknown,
  own_input_tokens: countOrUnknown,
  own_output_tokens: countOrUnknown,
  chain: count,
});

const signedPicoUsd = z.string().regex(/^(?:0|-?[1-9]\d*)$/, "expected whole picodollars, as text");

const VERSION_3 = VERSION_2.extend({
  version: z.literal(3),
  /** Only an adjustment's may be negative. */
  cost_pico_usd: signedPicoUsd.nullable(),
  kind: z.enum(["generation", "compaction", "adjustment"]),
  prompt_change: z.enum(["truncated", "compacted"]).nullable(),
  reason: text.nullable(),
  end_user: text.nullable(),
  project: text.nullable(),
  tags: z.record(z.string(), z.string()).nullable(),
  upstream_id: text.nullable(),
  upstream_model: text.nullable(),
  service_tier: text.nullable(),
  upstream_cost_pico_usd: picoUsd.nullable(),
  cache_write_tokens: countOrUnknown,
  cache_write_rate_pico_usd: picoUsd.nullable(),
  spent_tokens: count,
  spent_pico_usd: signedPicoUsd,
});

export const ENTRY = z.discriminatedUnion("version", [VERSION_1, VERSION_2, VERSION_3]);

type Latest = z.infer<typeof VERSION_3>;
type Added = Exclude<keyof Latest, keyof z.infer<typeof VERSION_1>>;

/** An entry lacks the fields of later versions. One of version 1 belongs to chain 0. */
export type Entry = Omit<Latest, "version" | Added> & Partial<Pick<Latest, Added>> & { version: 1 | 2 | 3 };

/** An entry before it has its place in a chain. */
export type EntryContent = Omit<Entry, "chain" | "sequence" | "previous_hash" | "hash">;

/** A chain's last entry. For several chains: the sum of their lengths, and their hashes joined by commas. */
export type Head = Pick<Entry, "sequence" | "hash">;

export type ChainHead = Head & { readonly chain: number };

export const FIELDS: readonly (keyof Entry)[] = VERSION_3.keyof().options;
export const FIELDS_BY_VERSION: Readonly<Record<Entry["version"], readonly (keyof Entry)[]>> = {
  1: VERSION_1.keyof().options,
  2: VERSION_2.keyof().options,
  3: FIELDS,
};
export const NUMERIC_FIELDS: readonly (keyof Entry)[] = FIELDS.filter(
  (field) => VERSION_3.shape[field].safeParse(3).success,
);
/** Both databases hold these as JSON. */
export const JSON_FIELDS: readonly (keyof Entry)[] = ["repairs", "tags"];

export const fieldsAddedAfter = (version: Entry["version"]): (keyof Entry)[] =>
  FIELDS.filter((field) => !FIELDS_BY_VERSION[version].includes(field));

const isHashed = (field: keyof Entry): boolean => !["sequence", "previous_hash", "hash"].includes(field);
export const CONTENT_FIELDS: readonly (keyof EntryContent)[] = FIELDS.filter(
  (field): field is keyof EntryContent => isHashed(field) && field !== "chain",
);

/** The `previous_hash` of a chain's first entry. */
export const NO_HASH: string = "0".repeat(64);

export const combineHeads = (chains: readonly Head[]): Head | null =>
  chains.length === 0
    ? null
    : {
        sequence: chains.reduce((sum, { sequence }) => sum + sequence, 0),
        hash: chains.map(({ hash }) => hash).join(),
      };

type Members = readonly (readonly [keyof Entry, string])[];

const jsonMembers = (fields: readonly (keyof Entry)[]): Members =>
  fields
    .filter(isHashed)
    .sort()
    .map((field, index) => [field, `${index === 0 ? "{" : ","}"${field}":`]);
const MEMBERS: Readonly<Record<Entry["version"], Members>> = {
  1: jsonMembers(FIELDS_BY_VERSION[1]),
  2: jsonMembers(FIELDS_BY_VERSION[2]),
  3: jsonMembers(FIELDS_BY_VERSION[3]),
};
const PLAIN: RegExp = /^[\w .:/-]*$/;

/** A field's value as JSON, with the keys of an object sorted. */
export const canonicalValue = (value: NonNullable<Entry[keyof Entry]>): string =>
  JSON.stringify(value, typeof value === "object" && !Array.isArray(value) ? Object.keys(value).sort() : undefined);

/** Canonical JSON (RFC 8785), which here means sorted keys and no spaces. Most of `verify`'s time is spent here. */
export function canonicalJson(content: EntryContent, chain: number): string {
  let json = "";
  for (const [field, opening] of MEMBERS[content.version]) {
    const value = field === "chain" ? chain : (content[field as keyof EntryContent] ?? null);
    if (typeof value === "number" || value === null) json += opening + value;
    else json += opening + (typeof value === "string" && PLAIN.test(value) ? `"${value}"` : canonicalValue(value));
  }
  return `${json}}`;
}

/** The database computes the same hash for each new entry, inside the transaction that adds it. */
export const hashEntry = (entry: Entry): string =>
  hash("sha256", `${entry.sequence}\n${entry.previous_hash}\n${canonicalJson(entry, entry.chain ?? 0)}`);
