import type { Compilable, Kysely } from "kysely";
import { RuntimeError } from "../errors.ts";
import type { Database } from "./database.ts";
import type { Tables } from "./tables.ts";

/** Format version n is the first n of these. One that has been released is never changed. */
const MIGRATIONS: readonly ((schema: Kysely<Tables>["schema"]) => Compilable[])[] = [
  (schema) => [
    schema
      .createTable("secrets")
      .addColumn("name", "text", (column) => column.primaryKey())
      .addColumn("value", "text", (column) => column.notNull()),
    schema
      .createTable("leases")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("expires_ms", "bigint", (column) => column.notNull()),
    schema
      .createTable("responses")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("expires_ms", "bigint", (column) => column.notNull())
      .addColumn("previous_id", "text", (column) => column.references("responses.id"))
      .addColumn("conversation_id", "text")
      .addColumn("conversation_end", "bigint")
      .addColumn("lease_id", "text")
      .addColumn("body", "text")
      .addColumn("events", "text"),
    schema.createIndex("responses_by_expiry").on("responses").column("expires_ms"),
    schema.createIndex("responses_by_previous").on("responses").column("previous_id"),
    schema
      .createTable("conversations")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("created_ms", "bigint", (column) => column.notNull())
      .addColumn("metadata", "text", (column) => column.notNull()),
    schema
      .createTable("items")
      .addColumn("position", "integer", (column) => column.primaryKey().autoIncrement())
      .addColumn("id", "text", (column) => column.notNull())
      .addColumn("response_id", "text", (column) => column.references("responses.id").onDelete("cascade"))
      .addColumn("conversation_id", "text", (column) => column.references("conversations.id").onDelete("cascade"))
      .addColumn("is_output", "integer", (column) => column.notNull())
      .addColumn("body", "text", (column) => column.notNull()),
    schema.createIndex("items_by_id").on("items").column("id"),
    schema.createIndex("items_by_response").on("items").column("response_id"),
    schema.createIndex("items_by_conversation").on("items").column("conversation_id"),
  ],
];

/** Each step is applied whole or not at all, and once only, however many processes start together. */
export async function migrate(database: Database): Promise<void> {
  const { sql } = database;
  await database.write([
    sql.schema
      .createTable("migrations")
      .ifNotExists()
      .addColumn("version", "integer", (column) => column.primaryKey()),
  ]);
  const versionNow = async (): Promise<number> =>
    (await database.read(sql.selectFrom("migrations").selectAll())).length;

  const found = await versionNow();
  if (found > MIGRATIONS.length) {
    throw new RuntimeError({
      code: "storage_failed",
      problem: `${database.location} has format version ${found}, and this release reads up to ${MIGRATIONS.length}.`,
      remedy: "Upgrade, or choose another folder with --data-dir.",
    });
  }
  for (const [index, step] of [...MIGRATIONS.entries()].slice(found)) {
    const version = index + 1;
    await database
      .write([sql.insertInto("migrations").values({ version }), ...step(sql.schema)])
      .catch(async (error) => {
        if ((await versionNow()) < version) throw error;
      });
  }
}
