import { RuntimeError } from "../errors.ts";
import { type Database, statement } from "./database.ts";
import { VERSION_1 } from "./versions/1.ts";
import { VERSION_2 } from "./versions/2.ts";

/** Format version n is the first n of these. One that has been released is never changed. */
const MIGRATIONS: readonly (readonly string[])[] = [VERSION_1, VERSION_2];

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
      .write([sql.insertInto("migrations").values({ version }), ...step.map((text) => statement(text))])
      .catch(async (error) => {
        if ((await versionNow()) < version) throw error;
      });
  }
}
