import assert from "node:assert/strict";
import { verify } from "../../src/audit/verify.ts";
import { statement } from "../../src/store/database.ts";
import { Keys } from "../../src/store/keys.ts";
import { LedgerReader } from "../../src/store/ledger-reader.ts";
import { migrate } from "../../src/store/migrations.ts";
import { MIGRATIONS } from "../../src/store/open.ts";
import { newClient } from "./clients.ts";
import { Disk } from "./disk.ts";
import { checkRun } from "./invariants.ts";
import { live } from "./life.ts";
import { RUNS_PER_SEED } from "./size.ts";
import { countsInLedger } from "./wire.ts";
import { newWorld } from "./world.ts";

const LONGEST_MS = 30 * 60_000;

async function install({ chance }, disk) {
  const database = disk.connect(0);
  await database.write([statement("create table migrations (version integer primary key)")]);
  await migrate(database, MIGRATIONS);
  const limits = {
    ...{ ada: {}, grace: {} },
    budgeted: { budget_tokens: chance.between(300, 3000) },
    paced: { requests_per_minute: chance.between(4, 20), tokens_per_minute: chance.between(500, 5000) },
  };
  for (const name in limits) await new Keys(database).create({ name, admin: false }, limits[name], new Date(0));
  return limits;
}

async function audit(world, disk, clients, limits) {
  const reader = new LedgerReader(disk.connect(0));
  const entries = [];
  for await (const page of reader.entries()) entries.push(...page);
  const ofRun = new Map(clients.map(({ runId }) => [runId, []]));
  for (const entry of entries) (ofRun.get(entry.run_id) ?? assert.fail("An entry is of nobody's run.")).push(entry);
  const spentBy = (key) => disk.all("select total(tokens) as spent from spending where key = ?", [key])[0].spent;
  for (const client of clients) {
    client.hasSpentBudget = spentBy(client.key) === limits[client.key]?.budget_tokens;
    try {
      if (checkRun(client, ofRun.get(client.runId))) world.count("round entered after a crash");
      if (client.reply.answerForced) world.count(`answer forced: ${client.reply.answerForced}`);
    } catch (error) {
      assert.fail(`${client.name.trim()} (${client.runId}): ${error.message}`);
    }
  }
  for (const { prompt_change: change } of entries) if (change !== null) world.count(`prompt ${change}`);
  assert.equal((await verify([entries], { filter: {} })).fault, null);
  for (const key in limits) {
    const { input, output } = countsInLedger(entries.filter((entry) => entry.key === key));
    const spent = spentBy(key);
    assert.equal(spent, input + output, `What ${key} has spent is not the sum of its entries.`);
    assert.ok(spent <= (limits[key].budget_tokens ?? Infinity), `${key} has spent ${spent}, over its budget.`);
  }
  return entries.length;
}

/** One database, and up to four processes that follow each other on it. The last one ends idle. */
async function play(world, disk) {
  const { chance } = world;
  const limits = await install(world, disk);
  const clients = Array.from({ length: RUNS_PER_SEED }, (_, number) => newClient(world, number));
  const lives = chance.between(1, 4);
  for (let life = 1; life <= lives; life += 1) {
    const share = clients.slice(((life - 1) * RUNS_PER_SEED) / lives, (life * RUNS_PER_SEED) / lives);
    await live(world, disk, share, life === lives ? "idle" : chance.pick(["crash", "crash", "shutdown"]));
  }
  return audit(world, disk, clients, limits);
}

/** The result depends on the seed alone. */
export async function simulate(seed, onTrace) {
  const world = newWorld(seed, onTrace);
  const disk = new Disk(world);
  const stray = (error) => world.expect(false, `A rejection was not handled: ${error?.stack}`);
  process.on("unhandledRejection", stray);
  const rounds = await world.clock.run(play(world, disk), LONGEST_MS).catch((error) => {
    world.expect(false, error.code === "ERR_ASSERTION" ? error.message : error.stack);
  });
  process.off("unhandledRejection", stray);
  disk.close();
  return { seed, hash: world.traceHash(), rounds: rounds ?? 0, seen: world.seen, failure: world.violations[0] };
}
