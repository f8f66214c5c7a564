import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Keys } from "../../src/store/keys.ts";
import { bundle } from "../support/bundle.ts";
import { expectEntered, startServer, watchRun } from "../support/load.ts";
import { hasPostgres, query } from "../support/servers/postgres.ts";
import { newPlace, postgres } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";

/** For 60 whole runs of 235 tokens, and part of another. */
const BUDGET = 60 * 235 + 100;
const CLIENTS_PER_SERVER = 6;
const PATIENTLY = { timeout: 100_000, interval: 100 };

test.skipIf(!hasPostgres)(
  "two servers under load keep exact books while PostgreSQL crashes twice and one of them is killed",
  async () => {
    const { settings, url, open, runtime, json } = await newPlace("postgres");
    const keys = new Keys(await open());
    const secretOf = async (name, limits) => as(await keyFor({ keys }, name, limits));
    const free = await secretOf("free");
    const script = join(settings.dataDir, "server.mjs");
    await bundle("test/support/servers/example-server.ts", script);
    const options = { databaseUrl: url, postgres: { waitSeconds: 100, leaseSeconds: 6 } };
    const servers = [
      await startServer(script, settings.dataDir, options),
      await startServer(script, settings.dataDir, options),
    ];
    const [doomed, survivor] = servers;
    const restartDatabase = async () => (await postgres()).crash().then((await postgres()).start);

    /** Clients on both servers, each of which asks until `ask` says no more, or its server has been killed. */
    const load = (ask) =>
      Promise.all(
        servers.flatMap((server) =>
          Array.from({ length: CLIENTS_PER_SERVER }, async () => {
            try {
              while (await ask(server));
            } catch (error) {
              if (!server.child.killed) throw error;
            }
          }),
        ),
      );
    const seen = new Set();
    let isOver = false;
    const freeLoad = load(async (server) => (await watchRun(server, seen, () => {}, {}, free)) && !isOver);

    /** Spends a new key's budget through both servers, with `trouble` a fifth of the way in. Gives what clients were told. */
    async function spend(name, trouble) {
      const key = await secretOf(name, { budget_tokens: BUDGET });
      const told = [];
      let troubled = null;
      await load(async (server) => {
        const response = await watchRun(server, new Set(), () => {}, { max_output_tokens: 40 }, key).catch((error) =>
          error.status === 429 ? error : Promise.reject(error),
        );
        if (response.usage && told.push(response) === 12) troubled = trouble();
        return response.code !== "budget_exceeded";
      });
      await troubled;
      return told;
    }

    // It stays open through both crashes of the database, until its server is dead.
    const stuck = await doomed.client.responses.create({ input: "line\n".repeat(1000), background: true }, free);
    const early = await spend("early", restartDatabase);
    expect(await query(url, "select from ledger where outcome <> 'completed'")).toEqual([]);
    const { head } = await json("audit", "verify");
    const last = await watchRun(doomed, seen, () => {}, {}, free);
    const followUp = ({ client }) => client.responses.create({ input: "line\n", previous_response_id: last.id }, free);
    const { usage } = await followUp(doomed);

    const late = await spend("late", async () => {
      doomed.child.kill("SIGKILL");
      await restartDatabase();
    });
    expect((await followUp(survivor)).usage).toEqual(usage);
    expect(await survivor.client.responses.retrieve(last.id, {}, free)).toMatchObject(last);
    isOver = true;
    await freeLoad;
    // It is the survivor that enters what the other left open.
    await vi.waitUntil(async () => (await query(url, "select from open_rounds")).length === 0, PATIENTLY);

    const entries = (await runtime("audit", "export")).stdout.trim().split("\n").map(JSON.parse);
    expectEntered(seen, entries);
    expect(seen.size).toBeGreaterThan(20);
    const tokensOf = (some) => some.reduce((sum, entry) => sum + entry.input_tokens + entry.output_tokens, 0);
    const where = (field, value) => entries.filter((entry) => entry[field] === value);
    for (const { id, usage } of [...early, ...late])
      expect([id, tokensOf(where("run_id", id))]).toEqual([id, usage.total_tokens]);
    expect(tokensOf(where("key", "early"))).toBe(early.reduce((sum, { usage }) => sum + usage.total_tokens, 0));
    for (const { name, spent_tokens } of (await json("keys", "list")).filter(({ name }) => name !== "free")) {
      const own = where("key", name);
      expect([new Set(own.map(({ chain }) => chain)).size, tokensOf(own)]).toEqual([2, spent_tokens]);
      // What is left does not cover a prompt of 80 tokens.
      expect(BUDGET - spent_tokens).toSatisfy((left) => left >= 0 && left <= 80);
    }
    expect(where("run_id", stuck.id)).toMatchObject([{ outcome: "interrupted", cached_tokens: 104, output_tokens: 0 }]);
    expect(where("chain", 1).filter(({ outcome }) => outcome !== "completed")).toEqual([]);
    expect((await survivor.client.responses.retrieve(stuck.id, {}, free)).status).toBe("failed");
    expect(await json("audit", "verify", "--head", head.hash)).toMatchObject({ fault: null, entries: entries.length });
  },
  400_000,
);
