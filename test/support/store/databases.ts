import { describe, onTestFinished } from "vitest";
import { openStore } from "../../../src/store/open.ts";
import { run } from "../cli.ts";
import { temporaryFolder } from "../files.ts";
import { kept } from "../kept.ts";
import { hasPostgres, POSTGRES, startPostgres } from "../servers/postgres.ts";

let started = null;
/** The one that this file's tests share. */
export function postgres() {
  if (started !== null) return started;
  const starting = startPostgres();
  kept({ close: () => starting.then((server) => server.close()).finally(() => (started = null)) });
  started = starting;
  return started;
}

/** A new, empty database: its `settings`, a way to open it, and the `runtime` command on it. */
export async function newPlace(kind) {
  const databaseUrl = kind === "postgres" ? await (await postgres()).create() : null;
  const settings = { dataDir: temporaryFolder(), databaseUrl, postgres: POSTGRES };
  const env = { RUNTIME_DATABASE_URL: databaseUrl ?? "", RUNTIME_DATA_DIR: settings.dataDir };
  const runtime = (...args) => run(args, { env });
  return {
    ...{ settings, runtime, url: databaseUrl },
    json: async (...args) => JSON.parse((await runtime(...args, "--json")).stdout),
    async open(changes) {
      const database = await openStore({ ...settings, ...changes });
      onTestFinished(() => database.close());
      return database;
    },
  };
}

/** The same tests on each database. Those on PostgreSQL skip where there is none. */
export function onBoth(tests) {
  describe("SQLite", () => tests("sqlite"));
  describe.skipIf(!hasPostgres)("PostgreSQL", () => tests("postgres"));
}
