import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openDatabase, sqlitePath } from "../../src/store/open.ts";

async function readEmptyDatabase() {
  const folder = mkdtempSync(join(tmpdir(), "runtime-empty-"));
  await (await openDatabase(folder)).close();
  const bytes = readFileSync(sqlitePath(folder));
  rmSync(folder, { recursive: true });
  return bytes;
}

/** Migrating takes longer than most tests, so each worker does it once. */
const EMPTY_DATABASE = await readEmptyDatabase();

/** A data folder with an empty database. It is removed when the file's tests have ended. */
export function newDataDir() {
  const folder = mkdtempSync(join(process.env.RUNTIME_DATA_DIR, "server-"));
  writeFileSync(sqlitePath(folder), EMPTY_DATABASE, { mode: 0o600 });
  return folder;
}
