import { randomBytes } from "node:crypto";
import type { Database } from "./database.ts";

/** 32 random bytes, made once and then shared by every process that uses this database. */
export async function loadSecret(database: Database, name: string): Promise<Buffer> {
  const { sql } = database;
  const fresh = { name, value: randomBytes(32).toString("base64") };
  await database.write([
    sql
      .insertInto("secrets")
      .values(fresh)
      .onConflict((conflict) => conflict.doNothing()),
  ]);
  const rows = await database.read(sql.selectFrom("secrets").select("value").where("name", "=", name));
  const [{ value }] = rows as [typeof fresh];
  return Buffer.from(value, "base64");
}
