/** `runtime backup` and `runtime restore`. */
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Command } from "commander";
import { verifyDatabase } from "../audit/verify.ts";
import { RuntimeError } from "../errors.ts";
import { loadSettings } from "../settings/load.ts";
import { LedgerReader } from "../store/ledger-reader.ts";
import { openDatabase, sqlitePath } from "../store/open.ts";
import { renameDurably, type SnapshotContents, writeSnapshot } from "../store/sqlite/snapshot.ts";
import { type DataFlags, withDataFlags } from "./options.ts";
import { printJson, showControls } from "./output.ts";

/** SQLite would apply a journal that it finds beside a database to that database, whichever it was written for. */
const findDatabaseFile = (path: string): string | undefined =>
  ["", "-wal", "-journal"].map((ending) => path + ending).find(existsSync);

const notFound = (problem: string, remedy?: string): RuntimeError =>
  new RuntimeError({ code: "not_found", problem, remedy });

/** With PostgreSQL in use, the data folder's database is out of date, and a copy of it would look like a backup. */
async function findDataDir(flags: DataFlags, remedy: string): Promise<string> {
  const { dataDir, databaseUrl } = await loadSettings(flags, process.env);
  if (databaseUrl === null) return dataDir;
  throw new RuntimeError({ code: "invalid_setting", problem: "The data is in PostgreSQL, and not in a file.", remedy });
}

/** The copy is made in a folder beside `target`, and gets that name only once it has passed `check`. */
async function copyDatabase(
  source: string,
  target: string,
  check?: (folder: string) => Promise<void>,
): Promise<SnapshotContents> {
  const folder = mkdtempSync(`${target}.partial-`);
  try {
    const contents = writeSnapshot(resolve(source), resolve(sqlitePath(folder)));
    await check?.(folder);
    const taken = findDatabaseFile(target);
    if (taken !== undefined) throw new RuntimeError({ code: "conflict", problem: `${taken} was made meanwhile.` });
    renameDurably(sqlitePath(folder), target);
    return contents;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function showCopy(verb: string, file: string, { counts, head }: SnapshotContents, json: boolean | undefined): void {
  const listed = Object.entries(counts).map(([name, count]) => `${name.replace("_", " ")} ${count}`);
  const headLine = head === null ? "" : `\nHead (entry ${head.sequence}): ${head.hash}`;
  if (json) printJson({ file, counts, head });
  else console.log(showControls(`${verb} ${file}: ${listed.join(", ")}.${headLine}`));
}

export const backupCommand = (): Command =>
  withDataFlags(new Command("backup"))
    .argument("<file>", "a file that does not exist yet")
    .action(async (file: string, { json, ...flags }: DataFlags) => {
      const remedy = "Back it up with `pg_dump --schema runtime --format custom --file FILE URL`, also while serving.";
      const dataDir = await findDataDir(flags, remedy);
      if (!existsSync(sqlitePath(dataDir))) throw notFound(`There is no database in ${dataDir}.`, "Check --data-dir.");
      if (!existsSync(dirname(file))) throw notFound(`There is no folder ${dirname(file)}.`);
      const taken = findDatabaseFile(file);
      if (taken !== undefined)
        throw new RuntimeError({ code: "conflict", problem: `${taken} exists already.`, remedy: "Name a new file." });
      showCopy("Wrote", file, await copyDatabase(sqlitePath(dataDir), file), json);
    });

async function checkLedger(folder: string, file: string): Promise<void> {
  const database = await openDatabase(folder);
  const checks = { filter: {}, allowsGaps: false, head: undefined, prices: undefined };
  const verifying = verifyDatabase({ ledger: new LedgerReader(database), database }, checks);
  const { fault } = await verifying.finally(() => database.close());
  if (fault === null) return;
  const where = fault.sequence === null ? "" : ` at entry ${fault.sequence}`;
  throw new RuntimeError({
    code: "storage_failed",
    problem: showControls(`Nothing was restored. The ledger in ${file} fails${where}: ${fault.problem}`),
    remedy: `To use it as it is, copy it to ${join(dirname(folder), "runtime.sqlite")}.`,
  });
}

export const restoreCommand = (): Command =>
  withDataFlags(new Command("restore"))
    .argument("<file>", "what `runtime backup` wrote")
    .action(async (file: string, { json, ...flags }: DataFlags) => {
      const remedy =
        "Restore a dump with `pg_restore --no-owner --single-transaction --dbname URL FILE`. Restore a backup to a folder, and then `runtime move` it.";
      const dataDir = await findDataDir(flags, remedy);
      if (!existsSync(file)) throw notFound(`There is no file ${file}.`);
      const taken = findDatabaseFile(sqlitePath(dataDir));
      if (taken !== undefined)
        throw new RuntimeError({
          code: "conflict",
          problem: `${taken} exists, and may hold entries that the backup lacks.`,
          remedy: "Give a new folder with --data-dir, or stop all that uses this one and move it away.",
        });
      mkdirSync(dataDir, { recursive: true, mode: 0o700 });
      const contents = await copyDatabase(file, sqlitePath(dataDir), (folder) => checkLedger(folder, file));
      showCopy("Verified and restored", sqlitePath(dataDir), contents, json);
    });
