/** A file's bytes are kept in parts, so that other keys' queries get their turn while a large one is written or read. */
import { type Compilable, sql as raw } from "kysely";
import { type Database, statement } from "./database.ts";
import { writeInTurn } from "./history/turns.ts";

const PART_BYTES: number = 2 ** 20;

/** The file's row must exist. */
export async function writeContent(database: Database, fileId: string, bytes: Uint8Array): Promise<void> {
  for (let start = 0; start < bytes.length; start += PART_BYTES) {
    // A copy, since posting a view to a thread would copy the whole buffer that it is part of.
    const part = new Uint8Array(bytes.subarray(start, start + PART_BYTES));
    await writeInTurn(database, [statement("insert into file_parts values (?1, ?2, ?3)", fileId, start, part)]);
  }
}

/** Undefined if a part is missing: the file was deleted meanwhile, or a crash cut its writing short. */
export async function readContent(
  database: Database,
  fileId: string,
  sizeBytes: number,
): Promise<Uint8Array | undefined> {
  const content = new Uint8Array(sizeBytes);
  const parts = database.sql.selectFrom("file_parts").select("content").where("file_id", "=", fileId);
  for (let start = 0; start < sizeBytes; ) {
    const [part] = await database.read(parts.where("start", "=", start));
    if (part === undefined) return undefined;
    content.set(part.content, start);
    start += part.content.length;
  }
  return content;
}

/** `also` is written with the removal of the file's row. */
export async function removeFile(database: Database, id: string, also: readonly Compilable[] = []): Promise<void> {
  const { sql } = database;
  const laterParts = sql
    .selectFrom("file_parts")
    .select("start")
    .where("file_id", "=", id)
    .where("start", ">", raw.lit(0));
  for (const { start } of await database.read(laterParts))
    await database.write([sql.deleteFrom("file_parts").where("file_id", "=", id).where("start", "=", start)]);
  await database.write([...also, sql.deleteFrom("files").where("id", "=", id)]);
}
