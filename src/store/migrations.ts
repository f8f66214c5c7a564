import { RuntimeError } from "../errors.ts";
import { type Database, statement } from "./database.ts";

/** Format version n is the first n steps. Each is atomic, and is applied once even if processes start together. */
export async function migrate(
  database: Pick<Database, "location" | "sql" | "read" | "write">,
  steps: readonly (readonly string[])[],
): Promise<void> {
  const { sql } = database;
  const versionNow = async (): Promise<number> =>
    (await database.read(sql.selectFrom("migrations").selectAll())).length;

  const found = await versionNow();
  if (found > steps.length) {
    throw new RuntimeError({
      code: "storage_failed",
      problem: `${database.location} has format version ${found}, and this release reads up to ${steps.length}.`,
      remedy: "Upgrade, or choose another with --data-dir or --database-url.",
    });
  }
  for (const [index, step] of [...steps.entries()].slice(found)) {
    const version = index + 1;
    await database
      .write([sql.insertInto("migrations").values({ version }), ...step.map((text) => statement(text))])
      .catch(async (error) => {
        if ((await versionNow()) < version) throw error;
      });
  }
}
