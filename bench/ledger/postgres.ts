/** The ledger in PostgreSQL, and what each round costs the database. Processor time is read from Linux's /proc. */
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { verify } from "../../src/audit/verify.ts";
import { LedgerReader } from "../../src/store/ledger-reader.ts";
import { openStore } from "../../src/store/open.ts";
import { hasPostgres, POSTGRES, query, startPostgres } from "../../test/support/servers/postgres.ts";
import { opening, round, writerOn } from "../../test/support/store/rounds.ts";
import { AT_ONCE, LIMITS, metered, perSecond, served } from "./writes.ts";

const OPEN_ROUNDS = 100_000;
const KEYS = 1000;
const US_PER_TICK = 10_000;

/** Of the server's first process, with its children, whether they have ended or not. */
function processorUs(pid) {
  try {
    const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15).map(Number);
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    return [...ticks.map((count) => count * US_PER_TICK), ...children.map(processorUs)].reduce((a, b) => a + b);
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return 0;
    throw error;
  }
}

export async function measurePostgres(folder) {
  if (!hasPostgres) return console.log("\nPostgreSQL is skipped: TEST_POSTGRES does not name its programs' folder.");
  const server = await startPostgres();
  const databaseUrl = await server.create();
  const one = async (sql) => Object.values((await query(databaseUrl, sql))[0])[0];
  const open = () => openStore({ databaseUrl, postgres: POSTGRES });
  const rows = {};
  /** A way to time work, as `perSecond`, that also notes what the database spent on it. */
  const costed = (name) => async (workers, work) => {
    await perSecond(workers, work, 1);
    const logged = "select pg_current_wal_insert_lsn() - '0/0'";
    const [bytes, us] = [await one(logged), processorUs(server.pid())];
    let count = 0;
    const rate = await perSecond(workers, async () => {
      const done = await work();
      count += done;
      return done;
    });
    rows[name] = {
      rate,
      "/ bare": Number((rate / (Object.values(rows)[0]?.rate ?? rate)).toFixed(2)),
      "database µs each": Math.round((processorUs(server.pid()) - us) / count),
      "log bytes each": Math.round(((await one(logged)) - bytes) / count),
    };
  };

  const bare = new pg.Client(databaseUrl);
  await bare.connect();
  await bare.query("create table bare (line text)");
  await costed("a bare insert and commit")(1, () =>
    bare.query("insert into bare values ($1)", ["x".repeat(1000)]).then(() => 1),
  );
  await bare.end();
  // Before there are keys, which a request would then need.
  const script = join(folder, "server.mjs");
  for (const workers of [1, AT_ONCE])
    await served(
      folder,
      script,
      { databaseUrl, store: true, workers },
      costed(`whole runs over HTTP, stored, ${workers} at once`),
    );
  await metered(await open(), 1, undefined, costed("the ledger, one round at a time"));
  await metered(await open(), 1, LIMITS, costed("the same, under a budget and rate limits"));
  await metered(await open(), AT_ONCE, undefined, costed(`the ledger, ${AT_ONCE} at once`));
  await metered(await open(), AT_ONCE, LIMITS, costed(`the same, under one key's budget and rate limits`));
  const entryBytes = await one("select pg_total_relation_size('ledger') / count(*) from ledger");

  const { database, ledger } = await writerOn(await open());
  const ofRun = (run) => ({ run_id: `resp_${run}`, key: `key_${run % KEYS}`, outcome: "interrupted" });
  await Promise.all(Array.from({ length: OPEN_ROUNDS }, (_, run) => ledger.open(opening(round(ofRun(run))))));
  let next = 0;
  const progressed = () =>
    round({ ...ofRun(next++ % OPEN_ROUNDS), ended_at: new Date().toISOString(), output_tokens: next });
  const crowd = `${OPEN_ROUNDS.toLocaleString("en")} rounds open`;
  await costed(`${crowd}: notes of progress, 100 at once`)(100, () => ledger.note(progressed()).then(() => 1));
  await metered(
    await open(),
    1,
    { ...LIMITS, name: "key_0" },
    costed(`${crowd}: one at a time, under limits, for a key that has ${OPEN_ROUNDS / KEYS}`),
  );
  await database.close();

  const survivor = await writerOn(await open());
  const overOnce = async (name, work) => {
    const [started, us] = [performance.now(), processorUs(server.pid())];
    const count = await work();
    const rate = Math.round((count * 1000) / (performance.now() - started));
    rows[name] = { rate, "database µs each": Math.round((processorUs(server.pid()) - us) / count) };
  };
  await overOnce("entering those rounds, once their process has gone", () => survivor.ledger.recover());
  await overOnce("verifying every entry", async () => {
    const { fault, entries } = await verify(new LedgerReader(survivor.database).entries(), { filter: {} });
    assert.equal(fault, null);
    return entries;
  });
  await survivor.database.close();

  console.log(
    `\nPostgreSQL ${await one("show server_version")}, with its default settings. An entry takes ${entryBytes} bytes.`,
  );
  console.table(rows);
  await server.close();
}
