import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openDatabase } from "../../src/store/open.ts";
import { secretOf } from "../../src/store/secrets.ts";
import { temporaryFolder } from "../support/files.ts";

async function opened(folder = temporaryFolder()) {
  const database = await openDatabase(folder);
  onTestFinished(() => database.close());
  return database;
}

test("writes that share a commit succeed or fail each as a whole", async () => {
  const database = await opened();
  const insert = (name) => database.sql.insertInto("secrets").values({ name, value: "" });
  const outcomes = await Promise.allSettled(
    [["a"], ["b", "a"], ["c", "d"]].map((names) => database.write(names.map(insert))),
  );
  expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, "storage_failed", undefined]);
  expect(await database.read(database.sql.selectFrom("secrets").select("name").orderBy("name"))).toEqual(
    ["a", "c", "d"].map((name) => ({ name })),
  );
});

test("several that start together on a new folder make one private database, with one key", async () => {
  const folder = join(temporaryFolder(), "new", "data");
  const keys = await Promise.all(
    [1, 2, 3, 4].map(async () => (await secretOf(await opened(folder), "k")).toString("hex")),
  );
  expect(keys).toEqual(Array(4).fill(keys[0]));
  expect(statSync(join(folder, "runtime.sqlite")).mode & 0o077).toBe(0);
});

test("a database from a later release is refused, not changed", async () => {
  const folder = temporaryFolder();
  const database = await opened(folder);
  await database.write([database.sql.insertInto("migrations").values({ version: 999 })]);
  await expect(openDatabase(folder)).rejects.toThrow(
    /has format version \d+, and this release reads up to \d+\. Upgrade/,
  );
});

test("a file that is no database, or a folder that cannot be made, is named with the remedy", async () => {
  const folder = temporaryFolder();
  writeFileSync(join(folder, "runtime.sqlite"), "These are my notes, and they are long enough to have a header.");
  await expect(openDatabase(folder)).rejects.toThrow(
    /Cannot open the database .*runtime.sqlite: .*not a database.*--data-dir/,
  );
  await expect(openDatabase(join(folder, "runtime.sqlite"))).rejects.toThrow(/Cannot open the database .*--data-dir/);
});
