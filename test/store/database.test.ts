import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openDatabase } from "../../src/store/open.ts";
import { temporaryFolder } from "../support/files.ts";

test("a new database is for its owner alone", async () => {
  const folder = join(temporaryFolder(), "new", "data");
  await (await openDatabase(folder)).close();
  expect(statSync(join(folder, "runtime.sqlite")).mode & 0o077).toBe(0);
});

test("a file that is no database, or a folder that cannot be made, is named with the remedy", async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "runtime.sqlite"), "These are my notes, and they are long enough to have a header.");
  await expect(openDatabase(folder)).rejects.toThrow(
    /Cannot open the database .*runtime.sqlite: .*not a database.*--data-dir/,
  );
  await expect(openDatabase(join(folder, "runtime.sqlite"))).rejects.toThrow(/Cannot open the database .*--data-dir/);
});
