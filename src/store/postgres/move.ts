/** Copies a data folder's database into an empty PostgreSQL one. */
import { existsSync, readdirSync } from "node:fs";
import { basename } from "node:path";
import type { Compilable } from "kysely";
import { RuntimeError } from "../../errors.ts";
import { type Database, statement } from "../database.ts";
import { collectAllUnused } from "../history/collect.ts";
import { removeExpiredAdditions } from "../history/removal.ts";
import { Lease } from "../lease.ts";
import { Ledger } from "../ledger.ts";
import { LedgerReader } from "../ledger-reader.ts";
import { storageError } from "./connections.ts";
import type { Postgres } from "./database.ts";

/** Rows per page for each table. A table comes after the tables that it references. Triggers recompute `storage`. */
const PAGE_ROWS = {
  secrets: 100,
  keys: 1000,
  refusals: 1000,
  conversations: 1000,
  responses: 50,
  stored_values: 50,
  links: 1000,
  lists: 1000,
  conversation_items: 1000,
  holds: 1000,
  approvals: 1000,
  files: 1000,
  file_parts: 8,
  containers: 1000,
  container_files: 1000,
} as const;
type Table = keyof typeof PAGE_ROWS;

export type Moved = Record<Table | "ledger", number>;
type Run = (query: Compilable) => Promise<unknown[]>;

/** A version 1 entry has no chain, and gets chain 0. A trigger recomputes the keys' spending. */
const ENTRIES: string = `insert into ledger
  select * from json_populate_recordset(json_populate_record(null::ledger, '{"chain": 0}'), ?1)`;

const refusal = (problem: string, remedy: string): RuntimeError =>
  new RuntimeError({ code: "conflict", problem, remedy });

/** Copies everything or nothing. Nothing is removed from the source. */
export async function move(source: Database, target: Postgres): Promise<Moved> {
  await checkNotInUse(source);
  await new Ledger(source, new Lease(source)).recover();
  // Neither `additions` nor `released` is copied, so what they name would never be removed.
  await removeExpiredAdditions(source, Number.MAX_SAFE_INTEGER);
  await collectAllUnused(source);
  const ledger = new LedgerReader(source);
  const head = await ledger.head();
  const moved = { ledger: 0 } as Moved;
  const copying = target.inTransaction(async (run) => {
    await checkEmpty(target, run);
    // A server that was merely started on the target has created a secret, but encrypted nothing with it.
    await run(statement("delete from secrets"));
    for (const table of Object.keys(PAGE_ROWS) as Table[]) moved[table] = await copy(table, source, target, run);
    for await (const lines of ledger.lines()) {
      await run(statement(ENTRIES, `[${lines}]`));
      moved.ledger += lines.length;
    }
    await checkNotInUse(source);
    if ((await ledger.head())?.hash !== head?.hash)
      throw refusal(`${source.location} was written to meanwhile, so nothing was moved.`, "Run this again.");
    await run(statement(`analyze ledger, ${Object.keys(PAGE_ROWS)}`));
  });
  await copying.catch((error: unknown) => Promise.reject(error instanceof RuntimeError ? error : storageError(error)));
  return moved;
}

async function checkNotInUse(source: Database): Promise<void> {
  const folder = `${source.location}-leases`;
  for (const file of existsSync(folder) ? readdirSync(folder) : [])
    if (await source.isLocked(basename(file, ".lock")))
      throw refusal(
        `A process is using ${source.location}, and what it writes would be left behind.`,
        "Stop it first.",
      );
}

/** The table locks keep a server from starting on the target until the copy is complete. */
async function checkEmpty({ location }: Postgres, run: Run): Promise<void> {
  const tables = [
    "ledger",
    "open_rounds",
    "keys",
    "responses",
    "conversations",
    "files",
    "lists",
    "containers",
    "approvals",
  ];
  await run(statement(`lock table leases, secrets, ${tables} in exclusive mode`));
  if ((await run(statement("select from leases where renewed_at + term > now()"))).length > 0)
    throw refusal(`A server is using ${location}.`, "Stop it first.");
  for (const table of tables)
    if ((await run(statement(`select from ${table} limit 1`))).length > 0)
      throw refusal(
        `${location} already has rows in "${table}", and two histories cannot be merged.`,
        "Give an empty database.",
      );
}

async function copy(table: Table, source: Database, target: Postgres, run: Run): Promise<number> {
  const page = `select rowid as place, * from ${table} where rowid > ?1 order by rowid limit ${PAGE_ROWS[table]}`;
  for (let [after, count] = [0, 0]; ; ) {
    const rows = (await source.read(statement(page, after))) as { place: number }[];
    if (rows.length === 0) return count;
    await run(target.sql.insertInto(table).values(rows.map(({ place: _place, ...row }) => row) as never));
    [after, count] = [rows.at(-1)?.place ?? after, count + rows.length];
  }
}
