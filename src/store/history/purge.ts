/** A deleted row's text can stay in the unused parts of a database's pages, until they are written anew. */
import { RuntimeError } from "../../errors.ts";
import { type Database, statement } from "../database.ts";
import { STORED_BYTES } from "./schema.ts";

const TEXT_TABLES: readonly string[] = [...Object.keys(STORED_BYTES), "relayed_events", "file_parts"];

/** Writers wait meanwhile: in SQLite all of them, and in PostgreSQL those of the table that is being rewritten. */
export async function purgeDeleted(database: Database): Promise<void> {
  if (database.kind === "postgres") {
    for (const table of TEXT_TABLES) await database.read(statement(`vacuum (full, analyze) ${table}`), "long");
    return;
  }
  await database.read(statement("VACUUM"));
  const [checkpoint] = (await database.read(statement("PRAGMA wal_checkpoint(TRUNCATE)"))) as { busy: number }[];
  if (checkpoint?.busy === 0) return;
  throw new RuntimeError({
    code: "conflict",
    problem: `The data is deleted, but another process is reading ${database.location}, so its text may still be in the file.`,
    remedy: "Run this again.",
  });
}
