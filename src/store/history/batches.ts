/** Work on a long history is done in batches, so that other keys' queries get their turn between them. */
import type { Compilable } from "kysely";
import { type Database, statement } from "../database.ts";
import { writeInTurn } from "./turns.ts";

export const BATCH_ROWS: number = 250;
const BATCH_BYTES: number = 2 ** 20;

/** A row that is larger than a batch gets one of its own. */
export function splitIntoBatches<Row extends { readonly size_bytes: number }>(
  rows: readonly Row[],
  mostRows: number = BATCH_ROWS,
  mostBytes: number = BATCH_BYTES,
): Row[][] {
  const batches: Row[][] = [];
  let bytes = 0;
  for (const row of rows) {
    const last = batches.at(-1);
    bytes += row.size_bytes;
    if (last !== undefined && last.length < mostRows && bytes <= mostBytes) last.push(row);
    else {
      batches.push([row]);
      bytes = row.size_bytes;
    }
  }
  return batches;
}

/** Raw SQL, since the query builder would block the event loop on a long history. Rows that exist are left alone. */
export function insertRows(target: string, rows: readonly (readonly unknown[])[]): Compilable[] {
  if (rows.length === 0) return [];
  const tuples = rows.map((row, index) => `(${row.map((_, column) => `?${index * row.length + column + 1}`)})`);
  return [statement(`insert into ${target} values ${tuples} on conflict do nothing`, ...rows.flat())];
}

/** Deletes all that `candidates` selects, a batch at a time. The query must have a limit. */
export async function deleteInBatches<Row extends { readonly size_bytes: number }>(
  database: Database,
  candidates: Compilable<Row>,
  remove: (rows: readonly Row[]) => Compilable,
): Promise<void> {
  for (let rows = await database.read(candidates); rows.length > 0; rows = await database.read(candidates))
    for (const batch of splitIntoBatches(rows)) await writeInTurn(database, [remove(batch)]);
}

/**
 * Writers share an owner's lock, and the collector takes it alone, so that no value is removed as a new row comes to
 * use it. SQLite has one writer at a time anyway.
 */
export function lockHistory({ kind }: Database, owner: string, mode: "shared" | "exclusive"): Compilable[] {
  const lock = mode === "shared" ? "pg_advisory_xact_lock_shared" : "pg_advisory_xact_lock";
  return kind === "postgres" ? [statement(`select ${lock}(hashtext('runtime.history'), hashtext(?1))`, owner)] : [];
}
