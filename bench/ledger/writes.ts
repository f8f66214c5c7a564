import { fork } from "node:child_process";
import { once } from "node:events";
import { closeSync, fsyncSync, openSync, writeSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { Keys } from "../../src/store/keys.ts";
import { Lease } from "../../src/store/lease.ts";
import { Ledger } from "../../src/store/ledger.ts";
import { openDatabase } from "../../src/store/open.ts";
import { countedFromIds, roundUsage } from "../../src/usage/counts.ts";
import { Meter } from "../../src/usage/meter.ts";
import { bundle } from "../../test/support/bundle.ts";
import { WORKED } from "../../test/support/models/line-tokenizer.ts";
import { PRICE } from "../../test/support/store/rounds.ts";

const TARGET = 2000;
export const AT_ONCE = 64;
const SECONDS = 3;

export const LIMITS = { budget_pico_usd: String(10n ** 18n), requests_per_minute: 1e9, tokens_per_minute: 1e12 };

/** `work` resolves to how many rounds it made durable. */
export async function perSecond(workers, work, seconds = SECONDS) {
  const started = performance.now();
  let rounds = 0;
  const loop = async () => {
    while (performance.now() - started < seconds * 1000) {
      const done = await work();
      rounds += done;
    }
  };
  await Promise.all(Array.from({ length: workers }, loop));
  return Math.round((rounds * 1000) / (performance.now() - started));
}

const warmedUp = (workers, work) => perSecond(workers, work, 1).then(() => perSecond(workers, work));

async function bareFlushes(folder) {
  const file = openSync(join(folder, "flushes"), "a");
  const rate = await warmedUp(1, () => {
    writeSync(file, Buffer.alloc(1000));
    fsyncSync(file);
    return 1;
  });
  closeSync(file);
  return rate;
}

/** Each round is opened, noted when it is admitted, and entered, as in a run. It closes the database. */
export async function metered(database, workers, given, time = warmedUp) {
  const { name, ...limits } = given ?? {};
  const [lease, keys] = [new Lease(database), new Keys(database)];
  await lease.take();
  const key = given ? (await keys.create({ name, admin: false }, limits, new Date())).key.name : null;
  const parts = {
    ledger: new Ledger(database, lease),
    keys,
    pricesFor: () => () => PRICE,
    log: console,
    now: () => new Date(),
  };
  const meter = new Meter(parts);
  const { signal } = new AbortController();
  const split = { analysis: 15, commentary: 0, final: 0, framing: 10 };
  const facts = {
    ...roundUsage(
      { inputTokens: 80, cachedTokens: 64, toolOutputTokens: 0, ...countedFromIds(split) },
      "first",
      "first-round",
    ),
    ...{ outcome: "completed", tool: null, toolCalls: 0, toolMs: null, repairs: [], prefillMs: 1, decodeMs: 1 },
  };
  const rate = await time(workers, async () => {
    const heading = {
      run: { id: crypto.randomUUID(), api: "responses", key },
      round: 1,
      model: "m",
      cacheRule: "first-round",
    };
    const entry = await meter.open(
      heading,
      { isFirst: true, inputTokens: 80, maxOutputTokens: 4000, tools: [] },
      signal,
    );
    await entry.follow(() => ({ ...facts, outcome: "interrupted" }));
    await entry.close(facts).written;
    return 1;
  });
  await meter.close();
  await database.close();
  return rate;
}

export async function served(dataDir, script, { databaseUrl, store = false, workers = AT_ONCE } = {}, time = warmedUp) {
  await bundle("test/support/servers/example-server.ts", script);
  const child = fork(script, [dataDir, "silent", JSON.stringify({ databaseUrl })], { execArgv: [] });
  const [url] = await once(child, "message");
  const options = {
    method: "POST",
    agent: new Agent({ keepAlive: true }),
    headers: { "content-type": "application/json" },
  };
  const body = JSON.stringify({ ...WORKED.request, store });
  const rate = await time(workers, async () => {
    const [reply] = await once(request(`${url}/v1/responses`, options).end(body), "response");
    return (await json(reply)).usage.rounds.length;
  });
  child.kill();
  await once(child, "exit");
  return rate;
}

export async function measureWrites(folder) {
  const flushes = await bareFlushes(folder);
  const open = (name) => openDatabase(join(folder, name));
  const rates = {
    "a bare append and fsync": flushes,
    "the ledger, one round at a time": await metered(await open("one"), 1),
    [`the ledger, ${AT_ONCE} at once`]: await metered(await open("many"), AT_ONCE),
    "the same, under one key's budget and rate limits": await metered(await open("limited"), AT_ONCE, LIMITS),
    [`whole runs over HTTP, ${AT_ONCE} at once`]: await served(join(folder, "served"), join(folder, "server.mjs")),
  };
  console.log(`\nDurable rounds a second, over ${SECONDS} s each. Target: ${TARGET} or more, with many at once.`);
  const rows = Object.entries(rates).map(([name, rate]) => [
    name,
    { rate, "/ bare": Number((rate / flushes).toFixed(2)) },
  ]);
  console.table(Object.fromEntries(rows));
}
