/** Removing stored data: what has expired, a conversation, or all that a key has. */
import { type Expression, sql as raw, type SqlBool } from "kysely";
import { type Database, statement } from "../database.ts";
import { removeFile } from "../file-content.ts";
import { BATCH_ROWS, deleteInBatches } from "./batches.ts";
import { collectAllUnused, collectUnused } from "./collect.ts";
import { STORED_BYTES } from "./schema.ts";

const KEY_COLUMNS = {
  responses: ["id"],
  lists: ["owner", "name"],
  containers: ["owner", "id"],
  conversation_items: ["conversation_id", "position"],
} as const;

type RowKey = Readonly<Record<string, string | number>> & { readonly size_bytes: number };

export function deleteRows(
  database: Database,
  table: keyof typeof KEY_COLUMNS,
  condition: Expression<SqlBool>,
): Promise<void> {
  const columns = KEY_COLUMNS[table];
  const candidates = raw<RowKey>`select ${raw.raw(`${columns}, ${STORED_BYTES[table]?.(table)} as size_bytes from ${table}`)}
    where ${condition} limit ${raw.lit(BATCH_ROWS)}`;
  return deleteInBatches(database, { compile: () => candidates.compile(database.sql) }, (rows) => {
    const matches = rows.map((_, row) => columns.map((name, at) => `${name} = ?${row * columns.length + at + 1}`));
    const parameters = rows.flatMap((row) => columns.map((name) => row[name]));
    return statement(
      `delete from ${table} where ${matches.map((match) => match.join(" and ")).join(" or ")}`,
      ...parameters,
    );
  });
}

/** It reads as deleted at once. If a crash stops the rest, the sweep finishes it. */
export async function removeConversation(database: Database, id: string): Promise<void> {
  const { sql } = database;
  await database.write([sql.updateTable("conversations").set({ is_deleted: 1 }).where("id", "=", id)]);
  await deleteRows(database, "conversation_items", raw`conversation_id = ${id}`);
  await database.write([sql.deleteFrom("conversations").where("id", "=", id)]);
}

/** Removes the items of the additions that a crash or a failed write left unfinished. */
export async function removeExpiredAdditions(database: Database, nowMs: number): Promise<void> {
  const { sql } = database;
  const expired = await database.read(sql.selectFrom("additions").selectAll().where("expires_ms", "<=", nowMs));
  for (const { id, conversation_id, after_position, last_position } of expired) {
    const isAdded = raw<boolean>`position > ${after_position} and position <= ${last_position}`;
    await deleteRows(database, "conversation_items", raw`conversation_id = ${conversation_id} and ${isAdded}`);
    await database.write([sql.deleteFrom("additions").where("id", "=", id)]);
  }
}

/** In PostgreSQL each connection adds to a row of its own, so that none waits for another. This sums them into one. */
const FOLD_STORAGE: string = `
  with folded as (
    delete from storage where (owner, slot) in (select owner, slot from storage where slot <> 0 for update skip locked)
    returning owner, bytes
  ) insert into storage select owner, 0, sum(bytes) from folded group by owner order by owner
  on conflict (owner, slot) do update set bytes = storage.bytes + excluded.bytes`;

/** Removes all owners' expired lists, and whatever deleted rows have left unused. */
export async function sweepHistory(database: Database, nowMs: number): Promise<void> {
  await deleteRows(database, "lists", raw`expires_ms <= ${nowMs}`);
  const deleted = database.sql.selectFrom("conversations").select("id").where(raw<boolean>`is_deleted = 1`);
  for (const { id } of await database.read(deleted)) await removeConversation(database, id);
  await removeExpiredAdditions(database, nowMs);
  await collectAllUnused(database);
  if (database.kind === "postgres") await database.write([statement(FOLD_STORAGE)]);
}

/** Deletes all of an owner's text and files. Its ledger stays, and so do the hashes of the approvals that it has used. */
export async function eraseStoredData(database: Database, owner: string): Promise<void> {
  for (const table of ["responses", "containers"] as const) await deleteRows(database, table, raw`owner = ${owner}`);
  // The other lists go with their response or value. One that is being stored right now keeps its text.
  await deleteRows(database, "lists", raw`owner = ${owner} and expires_ms is not null`);
  const files = await database.read(database.sql.selectFrom("files").select("id").where("owner", "=", owner));
  for (const { id } of files) await removeFile(database, id);
  const conversations = database.sql
    .selectFrom("conversations")
    .select("id")
    .where("owner", "=", owner)
    .limit(BATCH_ROWS);
  for (let rows = await database.read(conversations); rows.length > 0; rows = await database.read(conversations))
    for (const { id } of rows) await removeConversation(database, id);
  await collectUnused(database, owner);
}
