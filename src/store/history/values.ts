/** JSON values, each stored once for its owner under its hash. */
import { createHash } from "node:crypto";
import { measureJson } from "../../parse-json.ts";
import type { Database } from "../database.ts";
import { LEDGER_SQL } from "../ledger-sql.ts";
import { splitIntoBatches } from "./batches.ts";
import { listHeldIds } from "./holds.ts";
import { deletedMeanwhile, readText } from "./long-text.ts";
import { readInTurn, Turns } from "./turns.ts";

/** An empty object takes 3 bytes as text, and about 60 in memory. So each part of JSON counts as at least this. */
const PART_BYTES: number = 16;
/** Each file that a value names is a row to write and to delete, so a batch must not have too many. */
const HOLD_BYTES: number = 256;
const READ_ROWS: number = 1000;
const SLICE_MS: number = 5;
const EVENT_LOOP: Turns = new Turns();

/** Told of bytes before they are loaded. It throws to refuse them. */
export type ReadBudget = (bytes: number) => void;

/** Where a value is, without its text. */
export interface ValueReference {
  readonly value_hash: string;
  /** An item's id is kept beside its value, so that equal items share one. */
  readonly item_id: string | null;
  readonly size_bytes: number;
  readonly is_compaction: 0 | 1;
}

export interface EncodedValue extends ValueReference {
  readonly body: string;
  readonly heldIds: readonly string[];
}

/** 128 bits of SHA-256. Only the last part may hold a line break. */
export function hashParts(...parts: readonly string[]): string {
  const hash = createHash("sha256");
  for (const part of parts) hash.update(part).update("\n");
  return hash.digest("base64url").slice(0, 22);
}

/** As `map`, but other requests run in between. */
export async function mapInSlices<From, To>(
  all: readonly From[],
  convert: (each: From, index: number) => To,
): Promise<To[]> {
  const converted: To[] = [];
  const convertSlice = (): void => {
    const endMs = performance.now() + SLICE_MS;
    do converted.push(convert(all[converted.length] as From, converted.length));
    while (converted.length < all.length && performance.now() < endMs);
  };
  if (all.length > 0) convertSlice();
  while (converted.length < all.length) await EVENT_LOOP.take(convertSlice);
  return converted;
}

export const measureValue = (json: string): number =>
  Math.max(Buffer.byteLength(json), PART_BYTES * measureJson(json).parts);

export const isCompaction = (value: object): boolean => "type" in value && value.type === "compaction";

export function encodeValue(owner: string, value: object, itemId: string | null): EncodedValue {
  // The id's place is kept, so that the item comes back with its fields in their order.
  const body = JSON.stringify(itemId === null ? value : { ...value, id: null });
  const heldIds = listHeldIds(value);
  return {
    value_hash: hashParts(owner, body),
    item_id: itemId,
    size_bytes: Math.max(measureValue(body), HOLD_BYTES * heldIds.length),
    is_compaction: isCompaction(value) ? 1 : 0,
    body,
    heldIds,
  };
}

/** The caller has counted their size. */
export async function loadValues<Value>(database: Database, references: readonly ValueReference[]): Promise<Value[]> {
  const { listOf } = LEDGER_SQL[database.kind];
  const values: Value[] = [];
  for (const [step, batch] of splitIntoBatches(references, READ_ROWS).entries()) {
    const hashes = listOf(batch.map(({ value_hash }) => value_hash));
    const query = database.sql.selectFrom("stored_values").select(["hash", "body"]).where("hash", "in", hashes);
    const bodies = new Map((await readInTurn(database, query, step)).map(({ hash, body }) => [hash, body]));
    for (const { value_hash, item_id } of batch) {
      const body = bodies.get(value_hash);
      if (body === undefined) throw deletedMeanwhile();
      const value = JSON.parse(await readText(database, body));
      if (item_id !== null) value.id = item_id;
      values.push(value);
    }
  }
  return values;
}

export const sumSizes = (references: readonly { readonly size_bytes: number }[]): number =>
  references.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
