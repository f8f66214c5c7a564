/** What the store promises, whichever database it is in. */
import { expect, test, vi } from "vitest";
import { verifyDatabase } from "../../src/audit/verify.ts";
import { Conversations } from "../../src/store/conversations.ts";
import { statement } from "../../src/store/database.ts";
import { Files } from "../../src/store/files.ts";
import { readCurrent, scanLinks } from "../../src/store/history/scan.ts";
import { Keys } from "../../src/store/keys.ts";
import { inexactRounds, LedgerReader } from "../../src/store/ledger-reader.ts";
import { Responses } from "../../src/store/responses.ts";
import { loadSecret } from "../../src/store/secrets.ts";
import { slowTest } from "../support/slow.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { entriesOf, verdictOf } from "../support/store/ledger.ts";
import { chatRound, enter, opening, round, UNPRICED, workedRun, writerOn } from "../support/store/rounds.ts";

const HOSTILE = `'; drop table items; -- ?1 $1 \\u0000 \\ "é😀`;
const QUERY = { key: "ada", budgetSince: "2030-05-06", recentSince: "2030-05-06T07:08:00.000Z" };
const FREE = () => {};
const NOTHING = async () => [];
const at = (time) => ({ ended_at: `2030-05-${time}.000Z` });

async function responsesIn(database, owner, nowMs = () => 0) {
  const { lease } = await writerOn(database);
  return new Responses({ database, lease, nowMs, retentionMs: 10, running: new Set(), lost: new Set() }, owner);
}

onBoth((kind) => {
  const opened = async () => (await newPlace(kind)).open();

  test("writes at the same time succeed or fail each as a whole", async () => {
    const database = await opened();
    const insert = (name) => database.sql.insertInto("secrets").values({ name, value: "" });
    await database.write([insert("a")]);
    const outcomes = await Promise.allSettled(
      [["e"], ["b", "a"], ["c", "d"]].map((names) => database.write(names.map(insert))),
    );
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, "storage_failed", undefined]);
    const rows = await database.read(database.sql.selectFrom("secrets").select("name").orderBy("name"));
    expect(rows.map(({ name }) => name)).toEqual(["a", "c", "d", "e"]);
  });

  test("several that start together make one database, with one secret", async () => {
    const place = await newPlace(kind);
    const secrets = await Promise.all([1, 2, 3, 4].map(async () => loadSecret(await place.open(), "k")));
    expect(secrets).toEqual(Array(4).fill(secrets[0]));
  });

  test("a database from a later release is refused", async () => {
    const place = await newPlace(kind);
    await (await place.open()).write([statement("insert into migrations values (999)")]);
    await expect(place.open()).rejects.toThrow(/has format version \d+, and this release reads up to \d+\. Upgrade/);
  });

  test("a key is found by its secret, its name is taken for good, and another process sees it revoked", async () => {
    const place = await newPlace(kind);
    const [keys, others] = [new Keys(await place.open()), new Keys(await place.open())];
    const { key, secret } = await keys.create({ name: "adá", admin: true }, { budget_tokens: 5 }, new Date(0));
    expect([await others.withSecret(secret), await others.withSecret("x\0")]).toEqual([key, undefined]);
    await keys.revoke("adá", new Date(1));
    expect(await others.list()).toEqual([{ ...key, revoked_at: "1970-01-01T00:00:00.001Z" }]);
    await expect(others.create({ name: "adá", admin: false }, {}, new Date())).rejects.toThrow(/or was, a key/);
  });

  slowTest("a file keeps its bytes, whatever their number, for its owner alone, until it expires", async () => {
    const database = await opened();
    let nowMs = 2e12;
    const [files, others] = ["ada", "bob"].map((owner) => new Files(database, owner, () => nowMs));
    for (const size of [0, 300, 17 * 2 ** 20]) {
      const bytes = Buffer.alloc(
        size,
        Uint8Array.from({ length: 251 }, (_, index) => index),
      );
      const file = await files.add({ id: `f${size}`, name: HOSTILE, purpose: "p", container_id: null }, bytes, 10);
      expect([await files.find(file.id), await others.find(file.id)]).toEqual([file, undefined]);
      expect(bytes.equals(await files.contentOf(file))).toBe(true);
    }
    nowMs += 10;
    await others.sweep();
    nowMs -= 10;
    expect((await files.list({ limit: 9, order: "asc" }, () => {})).data).toEqual([]);
  });

  test("items keep any text, and what two processes add at once is not interleaved", async () => {
    const place = await newPlace(kind);
    const database = await place.open();
    const [one, two] = [new Conversations(database, ""), new Conversations(await place.open(), "")];
    const odd = [HOSTILE, "a\0b", "\ud800"].map((text, index) => ({ id: `'?1${index}`.padEnd(512, "\\"), text }));
    await one.create({ id: "c", createdMs: 2e12, metadata: { a: "\0" } }, odd);
    expect(await two.find("c")).toEqual({ id: "c", createdMs: 2e12, metadataBytes: 14, end: 3 });
    expect(await two.readMetadata(await two.find("c"), () => {})).toEqual({ a: "\0" });
    const found = await (await responsesIn(await place.open(), "")).findItems(odd.map(({ id }) => id));
    expect(odd.map(({ id }) => found.get(id))).toEqual(odd);

    await Promise.all([one, two].map((each, id) => each.append("c", Array(1200).fill({ id: `${id}` }))));
    const items = await readCurrent(database, one.scan(await one.find("c")), FREE);
    expect(
      items
        .slice(3)
        .map(({ id }) => id)
        .join(""),
    ).toMatch(/^(0{1200}1{1200}|1{1200}0{1200})$/);
  });

  test("a response's items last as long as a later one builds on them", async () => {
    const database = await opened();
    let nowMs = 0;
    const responses = await responsesIn(database, "ada", () => nowMs);
    for (const [id, previousId = ""] of [["a"], ["alone"], ["b", "a"]]) {
      const history = (await responses.findHeading(previousId))?.history ?? { head: null };
      await responses.begin({ id }, [{ id: `${id} in` }], history);
      await responses.end({ id }, [{ id: `${id} out` }], undefined, NOTHING);
      nowMs += 1;
    }
    const itemsLeft = async () => (await database.read(database.sql.selectFrom("links").select("item_id"))).length;
    expect(await responses.findOutputs(["a out", "a in"], FREE)).toEqual(new Map([["a out", [{ id: "a out" }]]]));
    nowMs = 11;
    await responses.sweep();
    expect([await responses.find("a"), await itemsLeft()]).toEqual([undefined, 4]);
    const { head } = (await responses.findHeading("b")).history;
    expect(await readCurrent(database, scanLinks(database, head), FREE)).toEqual(
      ["a in", "a out", "b in", "b out"].map((id) => ({ id })),
    );
    expect(await responses.lastInputs(["a", "b"])).toEqual(new Map([["b", { id: "b in" }]]));
    await responses.delete("b");
    expect(await itemsLeft()).toBe(0);
  });

  test("a response whose end could not be written is not taken for running by another process", async () => {
    const place = await newPlace(kind);
    const [maker, other] = [await responsesIn(await place.open(), ""), await responsesIn(await place.open(), "")];
    await maker.begin({ id: "a" }, [], { head: null });
    expect((await other.find("a")).state).toBe("running");
    const failing = async () => [statement("select nothing")];
    await expect(maker.end({ id: "a" }, [], undefined, failing)).rejects.toThrow(/nothing/);
    await maker.disown();
    expect((await other.find("a")).state).toBe("interrupted");
  });

  test("an entry comes back as it went in, with unknown counts, odd text and 63 bits of money", async () => {
    const database = await opened();
    const given = [
      round({ run_id: "a", model: `${HOSTILE}\n\x1b\u2028`, repairs: ["a", "b"] }),
      {
        ...round({ run_id: "b", own_input_tokens: 7 }),
        input_tokens: null,
        cached_tokens: null,
        cost_pico_usd: "9223372036854775807",
      },
    ];
    await enter(await writerOn(database), given);
    const ledger = new LedgerReader(database);
    expect(await entriesOf({ ledger })).toMatchObject(given);
    expect(await verdictOf(ledger)).toMatchObject({ entries: 1, fault: { sequence: 2 } });
    for (const sql of ["update ledger set input_tokens = 1", "delete from ledger"])
      await expect(database.write([statement(sql)])).rejects.toThrow(/append-only/);
  });

  test("totals, times and runs follow the filters", async () => {
    const database = await opened();
    await enter(await writerOn(database), [
      ...workedRun({ run_id: "a", key: "bob", ...at("06T01:00:00") }),
      ...workedRun({ run_id: "b", key: "Zed", model: "own", ...UNPRICED, ...at("07T01:00:00") }),
      ...workedRun({ run_id: "c", ...at("08T01:00:00") }),
    ]);
    const ledger = new LedgerReader(database);
    const run = { runs: 1, rounds: 2, input_tokens: 200, cached_tokens: 64, output_tokens: 35, tool_calls: 1 };
    expect(await ledger.totals({}, ["key", "input_rate_pico_usd"])).toMatchObject([
      { key: null, input_rate_pico_usd: "75000", ...run, cost_pico_usd: 23_100_000n, unpriced_rounds: 0 },
      { key: "Zed", input_rate_pico_usd: null, ...run, cost_pico_usd: 0n, unpriced_rounds: 2, unpriced_tool_calls: 1 },
      { key: "bob", ...run, cost_pico_usd: 23_100_000n },
    ]);
    for (const [filter, runs] of [
      [{}, "cba"],
      [{ keys: [null] }, "c"],
      [{ keys: ["bob", null, HOSTILE] }, "ca"],
      [{ keys: [] }, ""],
      [{ models: ["own", "\0"] }, "b"],
      [{ runIds: ["a", "b"], since: "2030-05-07" }, "b"],
      [{ until: "2030-05-08T01:00:00.000Z" }, "ba"],
    ]) {
      const entries = await entriesOf({ ledger: { entries: () => ledger.entries(filter) } });
      expect([filter, (await ledger.latestRuns(filter, 3)).join(""), entries.length]).toEqual([
        filter,
        runs,
        2 * runs.length,
      ]);
    }
    expect([await ledger.latestRuns({}, 2), await ledger.firstTime({ keys: ["Zed"] })]).toEqual([
      ["c", "b"],
      "2030-05-07T01:00:00.000Z",
    ]);
  });

  test("a standing holds what all processes have spent and reserved, in its period and its minute", async () => {
    const place = await newPlace(kind);
    const [one, two] = [await writerOn(await place.open()), await writerOn(await place.open())];
    // 64 seconds apart, so that the later ones take the first one's slot.
    await enter(one, workedRun({ run_id: "a", key: "ada", ...at("05T07:08:09") }));
    await enter(one, workedRun({ run_id: "b", key: "ada", ...at("06T07:07:05") }));
    await enter(one, workedRun({ run_id: "c", key: "ada" }));
    await enter(two, [...workedRun({ run_id: "d", key: "ada" }), ...workedRun({ run_id: "e", key: "bob" })]);
    const [calling, generating] = ["f", "g"].map((run_id) => workedRun({ run_id, key: "ada" })[0]);
    for (const content of [calling, generating]) await two.ledger.open(opening(content, { tokens: 1000, picoUsd: 7n }));
    await two.ledger.note(calling);
    expect(await one.ledger.standing(QUERY)).toEqual({
      spent: { tokens: 3 * 235 + 105, picoUsd: 3n * 23_100_000n + 11_100_000n },
      reserved: { tokens: 1000, picoUsd: 7n },
      ...{ recentRuns: 4, recentTokens: 2 * 235 + 105, oldestAt: "2030-05-06T07:08:09.000Z" },
    });
  });

  test("verify fails when the sums that budgets go by are not those of the entries", async () => {
    const database = await opened();
    const rounds = [...workedRun({ key: "ada" }), chatRound("unknown", { run_id: "b", key: "ada" })];
    await enter(await writerOn(database), [...rounds, ...workedRun({ run_id: "c" })]);
    const faultAfter = async (sql) => {
      await database.write([statement(sql)]);
      return (await verifyDatabase({ database, ledger: new LedgerReader(database) }, { filter: {} })).fault?.problem;
    };
    expect(await faultAfter("select 1")).toBeUndefined();
    expect(await faultAfter("update spending set pico_usd = pico_usd + 1")).toContain(
      'by 0 tokens and 1 picodollars for the key "ada" on 2030-05-06',
    );
    expect(await faultAfter("delete from spending")).toContain("by -235 tokens and -23100000 picodollars");
  });

  test("rounds that are not exact are counted by their group and source", async () => {
    const database = await opened();
    const inexact = ["unknown", "upstream", "upstream"].map((it, n) => chatRound(it, { run_id: `${n}`, key: "ada" }));
    await enter(await writerOn(database), [...workedRun({ key: "ada" }), ...inexact]);
    const found = await inexactRounds(database, { since: "2030-05-06" }, ["key"]);
    expect(found.sort((a, b) => a.rounds - b.rounds)).toEqual([
      { key: "ada", source: "unknown", rounds: 1 },
      { key: "ada", source: "upstream", rounds: 2 },
    ]);
  });

  test("of rounds that open at once in two processes, each sees all that came before it", async () => {
    const place = await newPlace(kind);
    const writers = [await writerOn(await place.open()), await writerOn(await place.open())];
    const seen = await Promise.all(
      Array.from({ length: 20 }, async (_, client) => {
        const standings = [];
        for (let turn = 0; turn < 10; turn += 1) {
          const content = round({ run_id: `${client}-${turn}`, key: "ada" });
          standings.push(await writers[client % 2].ledger.open(opening(content, { tokens: 1, picoUsd: 2n }), QUERY));
        }
        return standings.map(({ reserved, recentRuns }) => [recentRuns, reserved.tokens, reserved.picoUsd]);
      }),
    );
    expect(seen.flat().sort(([a], [b]) => a - b)).toEqual(Array.from({ length: 200 }, (_, n) => [n, n, BigInt(2 * n)]));
  });

  test("a dead process's round is entered once, as it was last noted, after its run's earlier one", async () => {
    const place = await newPlace(kind);
    const others = [await writerOn(await place.open()), await writerOn(await place.open())];
    const dying = await writerOn(await place.open());
    const [first, second] = workedRun();
    await enter(dying, [first]);
    await dying.ledger.open(opening(round({ round: 2 })));
    await dying.ledger.note({ ...second, outcome: "interrupted" });
    expect(await others[0].ledger.recover()).toBe(0);

    await dying.database.close();
    const ledger = new LedgerReader(others[0].database);
    for (const { lease } of others) await vi.waitUntil(async () => !(await lease.isHeld(dying.lease.id)), 60_000);
    expect((await Promise.all(others.map((other) => other.ledger.recover()))).sort()).toEqual([0, 1]);
    expect(await entriesOf({ ledger })).toMatchObject([first, { ...second, outcome: "interrupted" }]);
    expect([await others[1].ledger.append(second), (await verdictOf(ledger)).fault]).toEqual([false, null]);
  });
});
