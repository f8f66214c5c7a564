/** What only PostgreSQL has: several chains, leases with a term, and connections that fail. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { loadSettings } from "../../src/settings/load.ts";
import { Conversations } from "../../src/store/conversations.ts";
import { Keys } from "../../src/store/keys.ts";
import { LedgerReader } from "../../src/store/ledger-reader.ts";
import { oneLine, run } from "../support/cli.ts";
import { hasPostgres, PASSWORD, POSTGRES, query, unreliable } from "../support/servers/postgres.ts";
import { newPlace, postgres } from "../support/store/databases.ts";
import { entriesOf, verdictOf } from "../support/store/ledger.ts";
import { enter, opening, round, workedRun, writerOn } from "../support/store/rounds.ts";

const PATIENTLY = { timeout: 60_000 };
const BRIEF = { postgres: { ...POSTGRES, leaseSeconds: 1 } };

test.each([`postgres://ada:12/${PASSWORD}@db/x`, `postgres://ada:${PASSWORD}#1@db/x`, `mysql://ada:${PASSWORD}@db/x`])(
  "%s is refused, and not quoted",
  async (RUNTIME_DATABASE_URL) => {
    const { message } = await loadSettings({}, { RUNTIME_DATABASE_URL }).catch((error) => error);
    expect(message).toMatch(/^RUNTIME_DATABASE_URL: expected postgres:.*percent-encoded/);
    expect(message).not.toContain(PASSWORD);
  },
);

describe.skipIf(!hasPostgres)("PostgreSQL", () => {
  test("a database that cannot be used is named with the cause, and never with its password", async () => {
    const { url } = await newPlace("postgres");
    const closed = await unreliable(url);
    closed.cut();
    const refusals = [
      [url.replace(PASSWORD, `${PASSWORD}-not`), /password authentication failed/],
      [`${url}_not`, /does not exist/],
      [closed.url, /(terminated|ECONNRESET)/],
      [await (await postgres()).create("encoding 'LATIN1' template template0"), /encoding LATIN1.*UTF8/],
    ];
    const check = async ([wrong, cause]) => {
      const refusal = await run(["keys", "list", "--database-url", wrong]);
      expect(refusal).toEqual(oneLine(new RegExp(`postgres://127.0.0.1:\\d+/test_.*${cause.source}`)));
      expect(refusal.stderr).not.toContain(PASSWORD);
    };
    await Promise.all(refusals.map(check));
  });

  test("each process has a chain, and a head shows when a whole one has been removed", async () => {
    const { open, url, runtime, json, settings } = await newPlace("postgres");
    const writers = [await writerOn(await open()), await writerOn(await open()), await writerOn(await open())];
    await Promise.all(writers.map((writer, run) => enter(writer, workedRun({ run_id: `r${run}` }))));
    const { head, chains } = await json("audit", "verify");
    expect(chains).toMatchObject([0, 1, 2].map((chain) => ({ chain, sequence: 2 })));

    await writers[1].database.close();
    await enter(await writerOn(await open()), workedRun({ run_id: "later" }));
    const exports = ["out.csv", "out.jsonl"].map((name) => join(settings.dataDir, name));
    await Promise.all(exports.map((path) => runtime("audit", "export", "--output", path)));
    const [report, ...verdicts] = await Promise.all([
      json("audit", "report"),
      ...[[], ...exports].map((file) => json("audit", "verify", ...[file].flat(), "--head", head.hash)),
    ]);
    const whole = { fault: null, entries: 8, vouched_by_head: 6, head: report.head };
    expect(verdicts).toMatchObject(Array(3).fill({ ...whole, chains: [2, 4, 2].map((sequence) => ({ sequence })) }));

    await expect(query(url, "truncate ledger")).rejects.toThrow(/append-only/);
    await query(url, "drop trigger ledger_is_append_only on ledger; delete from ledger where chain = 2");
    expect(await json("audit", "verify", "--head", head.hash)).toMatchObject({
      ...{ ok: false, entries: 6 },
      fault: { problem: expect.stringMatching(`${chains[2].hash}.*removed`) },
    });
    await query(url, "update ledger set chain = 7 where chain = 1");
    expect((await runtime("audit", "verify")).stdout).toMatch(/^FAILED at entry 1 of chain 7 .*changed/);
  });

  test("a writer does not wait for another's chain, even with the same key", async () => {
    const { open } = await newPlace("postgres");
    const [slow, quick] = [await writerOn(await open()), await writerOn(await open())];
    const [first] = workedRun({ run_id: "slow", key: "ada" });
    await slow.ledger.open(opening(first));
    await slow.database.inTransaction(async (uncommitted) => {
      slow.database.read = uncommitted;
      expect(await slow.ledger.append(first)).toBe(true);
      await enter(quick, workedRun({ run_id: "quick", key: "ada" }));
    });
    expect(await verdictOf(new LedgerReader(quick.database))).toMatchObject({ fault: null, entries: 3 });
  });

  test("text that PostgreSQL cannot hold, or an entry that it refuses, costs no other round its entry", async () => {
    const { ledger, database } = await writerOn(await (await newPlace("postgres")).open());
    const given = [{ tool: "a\0b\ud800\\u0000" }, { cost_pico_usd: String(2n ** 63n) }, {}];
    const rounds = given.map((fields, index) => round({ run_id: `r${index}`, ...fields }));
    await Promise.all(rounds.map((content) => ledger.open(opening(content))));
    const outcomes = await Promise.allSettled(rounds.map((content) => ledger.append(content)));
    expect(outcomes.map(({ value, reason }) => value ?? reason.code)).toEqual([true, "storage_failed", true]);
    const reader = new LedgerReader(database);
    expect(await entriesOf({ ledger: reader })).toMatchObject([{ tool: "a\ufffdb\ufffd\\u0000" }, { run_id: "r2" }]);
    expect((await verdictOf(reader)).fault).toBe(null);
  });

  test("a commit whose reply is lost takes effect once, and its caller hears that it did", async () => {
    const { open, url } = await newPlace("postgres");
    const way = await unreliable(url);
    const { ledger, database } = await writerOn(await open({ databaseUrl: way.url }));
    const unheard = async (text, write) => {
      way.loseReplyTo(text);
      const result = await write();
      expect(way.hasLostReply()).toBe(true);
      return result;
    };
    const [first] = workedRun({ key: "ada" });
    const reserve = () => ledger.open(opening(first, { tokens: 500, picoUsd: 0n }), { key: "ada", budgetSince: "" });
    expect((await unheard("reserve_rounds", reserve)).reserved.tokens).toBe(0);
    expect(await unheard("write_rounds", () => ledger.append(first))).toBe(true);
    expect(await ledger.standing({ key: "ada", budgetSince: "" })).toMatchObject({
      ...{ spent: { tokens: 105 }, reserved: { tokens: 0 } },
    });

    const conversations = new Conversations(database, "");
    await conversations.create({ id: "c", createdMs: 0, metadata: {} }, []);
    await unheard("into conversation_items", () => conversations.append("c", [{ id: "once" }]));
    expect(await query(url, "select item_id from conversation_items")).toEqual([{ item_id: "once" }]);
    const keys = new Keys(database);
    const { secret, key } = await unheard('into "keys"', () => keys.create({ admin: false }, {}, new Date()));
    expect(await keys.withSecret(secret)).toEqual(key);
  });

  test("a process that was cut off past its term has lost its open round, is told so, and goes on", async () => {
    const { open, url } = await newPlace("postgres");
    const way = await unreliable(url);
    const other = await writerOn(await open(BRIEF));
    const cutOff = await writerOn(await open({ ...BRIEF, databaseUrl: way.url }));
    const [first] = workedRun();
    await cutOff.ledger.open(opening(round({ outcome: "interrupted" })));
    way.cut();
    await vi.waitUntil(() => other.ledger.recover(), PATIENTLY);
    expect(cutOff.database.fault).toBeDefined();

    way.mend();
    expect([await cutOff.ledger.note(first), await cutOff.ledger.append(first)]).toEqual([false, false]);
    await vi.waitUntil(() => other.lease.isHeld(cutOff.lease.id), PATIENTLY);
    await enter(cutOff, workedRun({ run_id: "next" }));
    expect(await verdictOf(new LedgerReader(other.database))).toMatchObject({ fault: null, entries: 3 });
  });

  test("an outage that is longer than the term makes nobody take a living process for dead", async () => {
    const { open, url } = await newPlace("postgres");
    const ways = [await unreliable(url), await unreliable(url)];
    const settings = { ...POSTGRES, leaseSeconds: 3 };
    const [early, late] = await Promise.all(
      ways.map(async (way) => writerOn(await open({ postgres: settings, databaseUrl: way.url }))),
    );
    const [first] = workedRun();
    await late.ledger.open(opening(first));
    for (const way of ways) way.cut();
    await vi.waitUntil(
      async () => !(await query(url, "select from leases where renewed_at + term > now()")).length,
      PATIENTLY,
    );
    ways[0].mend();
    await vi.waitUntil(() => early.database.fault === undefined, PATIENTLY);
    expect(await early.ledger.recover()).toBe(0);
    ways[1].mend();
    expect(await late.ledger.append(first)).toBe(true);
  });

  test("a role that may only read can verify", async () => {
    const { open, url, settings } = await newPlace("postgres");
    await enter(await writerOn(await open()), workedRun());
    await query(url, `create role auditor login password '${PASSWORD}' in role pg_read_all_data`);
    const config = join(settings.dataDir, "auditor.yaml");
    writeFileSync(config, `databaseUrl: ${url.replace("ada", "auditor")}`);
    expect((await run(["audit", "verify", "--config", config])).stdout).toMatch(/^CONSISTENT: 2 entries/);
  });
});
