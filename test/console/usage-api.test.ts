import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDailyUsage } from "../../src/audit/daily/read.ts";
import { updateDailyUsage } from "../../src/audit/daily/update.ts";
import { poolReaders } from "../../src/audit/reader-pool.ts";
import { statement } from "../../src/store/database.ts";
import { LedgerReader } from "../../src/store/ledger-reader.ts";
import { deferred } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { as, keyFor } from "../support/store/keys.ts";
import { commandsOn } from "../support/store/ledger.ts";
import { enter, round, UNPRICED, workedRun, writerOn } from "../support/store/rounds.ts";
import { workedExample } from "../support/worked-example.ts";
import { connectApi } from "./api.ts";

const costs = (rows) => rows.map(({ name, cost_pico_usd }) => [name, cost_pico_usd]);

async function twoTeams(options = {}) {
  let day = 6;
  const served = await workedExample({ now: () => new Date(Date.UTC(2030, 4, day)), ...options });
  const { services, ask } = served;
  const ana = await keyFor(services, "ana", { budget_pico_usd: "100000000000", budget_period: "month" });
  const [bo, admin] = [await keyFor(services, "bo"), await keyFor(services, "root", { admin: true })];
  const receipts = [(await ask({ user: "u1" }, as(ana))).receipt];
  day = 7;
  receipts.push((await ask({ user: "u2" }, as(ana))).receipt);
  await ask({}, as(bo));
  day = 8;
  return { ...served, ...connectApi(served), ana, bo, admin, receipts };
}

onBoth((kind) => {
  test("the report has the worked run's parts, by day and by group, and each caller only what it may see", async () => {
    const { get, ask, ana, bo, admin } = await twoTeams({ databaseUrl: (await newPlace(kind)).url });
    const all = await get("usage/report?by=key", admin);
    expect(costs(all.rows)).toEqual([
      ["ana", "46200000"],
      ["bo", "23100000"],
    ]);
    expect(costs(all.days)).toEqual([
      ["2030-05-06", "23100000"],
      ["2030-05-07", "46200000"],
    ]);
    // The figures of docs/report.md.
    expect(all.days[0]).toMatchObject({
      ...{ runs: 1, rounds: 2, input_tokens: 200, cached_tokens: 64, output_tokens: 35, tool_calls: 1 },
      ...{ new_input: 95, new_input_pico_usd: "4725000", reread: 105, reread_pico_usd: "7875000" },
      ...{ reasoning_pico_usd: "4500000", other_output_pico_usd: "6000000" },
      ...{ saved_pico_usd: "2400000", billed_as_input_pico_usd: "3900000" },
    });
    expect(all.budgets).toMatchObject([{ key: "ana", spent_pico_usd: "46200000" }]);
    expect(costs((await get("usage/report?by=key&user=none", admin)).rows)).toEqual([["bo", "23100000"]]);
    expect(costs((await get("usage/report?by=user&since=2030-05-07", ana)).rows)).toEqual([["u2", "23100000"]]);
    expect(await get("usage/report?key=ana", bo)).toMatchObject({ status: 403 });
    expect(await get("usage/statement?month=2030-05&key=ana", bo)).toMatchObject({ status: 403 });
    expect(await get("usage/report?since=May", bo)).toMatchObject({ status: 400 });

    await ask({}, as(bo));
    const own = await get("usage/report?by=key", bo);
    expect([own.complete, costs(own.rows), own.budgets]).toEqual([true, [["bo", "46200000"]], []]);
  });

  slowTest("servers that add up the ledger at once count each entry once, past $9.2 million too", async () => {
    const place = await newPlace(kind);
    const databases = [await place.open(), await place.open()];
    const day = (index) => new Date(Date.UTC(2030, 0, 1 + (index % 30))).toISOString();
    const runs = Array.from({ length: 2500 }, (_, n) =>
      workedRun({ run_id: `r${n}`, end_user: `u${n % 150}`, ended_at: day(n) }),
    );
    // $6 million each.
    const dear = [0, 1].map((n) => round({ run_id: `dear${n}`, input_tokens: 8e13, ended_at: day(n) }));
    await enter(await writerOn(databases[0]), [...runs.flat(), ...workedRun(UNPRICED)]);
    await enter(await writerOn(databases[1]), dear);
    await Promise.all(databases.map((database) => updateDailyUsage({ database, ledger: new LedgerReader(database) })));
    const { total, rows, has_more_rows } = await readDailyUsage(databases[0], {}, "user");
    const cost_pico_usd = String(2500n * 23_100_000n + 12n * 10n ** 18n);
    expect(total).toMatchObject({ runs: 2503, rounds: 5004, unpriced_rounds: 2, cost_pico_usd });
    expect([rows.length, rows[0].name, has_more_rows]).toEqual([100, null, true]);
  });

  slowTest(
    "a statement that is downloaded passes its payer's check, and verifying gives the ledger's head",
    async () => {
      const place = await newPlace(kind);
      const { send, get, ana, admin, receipts, dataDir, services } = await twoTeams({ databaseUrl: place.url });
      const files = {
        "statement.jsonl": await (await send("usage/statement?month=2030-05", ana)).text(),
        "receipts.txt": receipts.join("\n"),
        "key.json": await (await send("public-key", ana)).text(),
      };
      const [file, kept, key] = Object.entries(files).map(([name, text]) => {
        writeFileSync(join(dataDir, name), text);
        return join(dataDir, name);
      });
      const checked = await place.runtime("audit", "check", file, kept, "--public-key", key);
      expect(checked).toMatchObject({ code: 0, stdout: expect.stringContaining("OK") });
      const page = await send("usage/statement?month=2030-05&key=ana&format=html", admin);
      expect(page.headers.get("content-disposition")).toBe('attachment; filename="statement-ana-2030-05.html"');
      expect(await get("usage/statement?month=2031-01", ana)).toMatchObject({ status: 400 });

      const head = (await services.ledger.head()).hash;
      expect(await get("usage/verify", admin, "POST")).toMatchObject({
        scope: "ledger",
        entries: 6,
        fault: null,
        head,
      });
      expect(await get("usage/verify", ana, "POST")).toMatchObject({ scope: "key", entries: 4, fault: null });
    },
  );
});

test("a key's report reads only that key's daily sums", async () => {
  const database = await (await newPlace("sqlite")).open();
  const plans = [];
  async function read(query) {
    const { sql, parameters } = query.compile();
    plans.push((await database.read(statement(`explain query plan ${sql}`, ...parameters)))[0].detail);
    return [];
  }
  await readDailyUsage({ read }, { key: "ana" }, "user");
  expect(plans).toEqual([1, 2].map(() => expect.stringContaining("(key=? AND day>? AND day<?)")));
});

test("reads go past one that is long, and open no more connections than allowed", async () => {
  const states = [];
  function connect() {
    const number = states.push("open") - 1;
    const close = async () => states.splice(number, 1, "closed");
    return { read: (query) => query.then(() => number), close };
  }
  const pool = poolReaders(connect(), async () => connect(), 2);
  const long = deferred();
  const reading = pool.read(long.promise);
  expect(await Promise.all([1, 2, 3].map(() => pool.read(Promise.resolve())))).toEqual([1, 1, 1]);
  long.resolve();
  await pool.close();
  expect([await reading, states]).toEqual([0, ["closed", "closed"]]);
});

slowTest("verifying finds a changed entry, and a key has one verification at a time", async () => {
  const { get, services, ana, bo, dataDir } = await twoTeams();
  await services.database.write(
    ["drop trigger ledger_no_update", "update ledger set decode_ms = 7 where sequence = 2"].map((sql) =>
      statement(sql),
    ),
  );
  const replies = await Promise.all([ana, ana, bo].map((secret) => get("usage/verify", secret, "POST")));
  const [done, refused] = replies.slice(0, 2).sort((a, b) => a.status - b.status);
  expect(done.fault).toEqual((await commandsOn(dataDir).json("audit", "verify")).fault);
  expect([done.fault.sequence, refused.status, replies[2].fault]).toEqual([2, 409, null]);
});

slowTest("a job whose client has gone, or whose server closes, is stopped", async () => {
  const { services } = await twoTeams();
  const job = { kind: "verify", keys: undefined };
  await expect(services.auditor.runJob("ana", AbortSignal.abort(), job)).rejects.toThrow("stopped");
  const running = expect(services.auditor.runJob("ana", new AbortController().signal, job)).rejects.toThrow("stopped");
  await services.auditor.close();
  await running;
});

test("the page needs no key, forbids other origins, and has no other files", async () => {
  const { server } = await twoTeams();
  const page = await fetch(`${server.url}/console/`);
  expect([page.status, page.url]).toEqual([200, `${server.url}/console`]);
  expect(page.headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  const script = await fetch(`${server.url}/console/main.js`);
  expect([script.status, script.headers.get("content-type")]).toEqual([200, "text/javascript; charset=utf-8"]);
  expect((await fetch(`${server.url}/console/other.js`)).status).toBe(401);
});
