import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { verify } from "../../src/audit/verify.ts";
import { statement } from "../../src/store/database.ts";
import { openDatabase } from "../../src/store/open.ts";
import { oneLine } from "../support/cli.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { round, workedRun } from "../support/store/rounds.ts";

const [A1, A2, B1, B2] = [...workedRun({ run_id: "a", key: "ada" }), ...workedRun({ run_id: "b", key: "bob" })];
const A0 = round({ run_id: "a", key: "ada", round: 0, tool: "book.note", tool_calls: 1 });
const ROUNDS = [A1, B1, A2, B2];
const SECOND_CHOICE = { run_id: "a", key: "ada", round: 3, choice: 1, output_tokens: 5 };

/** Written from docs/ledger.md, as a forger would. */
function chained(rounds, chain = 0) {
  let previous_hash = "0".repeat(64);
  return rounds.map((round, index) => {
    const content = { ...round, chain };
    const json = JSON.stringify(Object.fromEntries(Object.entries(content).sort(([a], [b]) => (a < b ? -1 : 1))));
    const hash = createHash("sha256")
      .update(`${index + 1}\n${previous_hash}\n${json}`)
      .digest("hex");
    const entry = { sequence: index + 1, ...content, previous_hash, hash };
    previous_hash = hash;
    return entry;
  });
}

const faultIn = async (entries, checks) => (await verify([entries], { filter: {}, ...checks })).fault;

async function exported(ledger, name, change = (text) => text, ...flags) {
  const path = join(ledger.dataDir, name);
  writeFileSync(
    path,
    change((await ledger.runtime("audit", "export", "--format", name.split(".")[1], ...flags)).stdout),
  );
  return path;
}

test("the export is the chain that the manual describes, and its head is printed", async () => {
  const { runtime } = await ledgerOf(ROUNDS);
  const expected = chained(ROUNDS);
  expect((await runtime("audit", "export")).stdout.trim().split("\n").map(JSON.parse)).toEqual(expected);
  expect(await runtime("audit", "verify")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`(entry 4): ${expected[3].hash}`),
  });
});

test("a change to any field of any entry is found at that entry", async () => {
  const entries = chained(ROUNDS);
  const changed = (value) =>
    typeof value === "string"
      ? value.replace(/.$/, (last) => (last === "1" ? "2" : "1"))
      : Array.isArray(value)
        ? ["x"]
        : value + 1;
  for (const [index, entry] of entries.entries()) {
    for (const [field, value] of Object.entries(entry)) {
      const fault = await faultIn(entries.with(index, { ...entry, [field]: changed(value) }));
      expect([field, fault?.sequence]).toEqual([field, index + (field === "sequence" ? 2 : 1)]);
    }
  }
  expect(await faultIn(entries.with(1, { ...entries[1], note: "x" }))).toMatchObject({ sequence: 2 });
});

test("no removal, repeat or reordering passes against the head", async () => {
  const entries = chained(ROUNDS);
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat(3), { maxLength: 5 }), async (order) => {
      const fault = await faultIn(
        order.map((index) => entries[index]),
        { head: entries[3].hash },
      );
      expect(fault === null).toBe(order.join() === "0,1,2,3");
    }),
    { examples: [[[0, 1, 2, 3]], [[0, 1, 2]], [[1, 2, 3]]] },
  );
});

test.each([
  [[{ ...A1, cost_pico_usd: "1" }], /cost_pico_usd is 1.*11100000/],
  [[{ ...A1, cost_pico_usd: null }], /cost_pico_usd is null/],
  [[{ ...A1, framing_tokens: 1 }], /output_tokens is 25.*26/],
  [[{ ...A1, reasoning_tokens: 0 }], /reasoning_tokens is 0/],
  [[{ ...A1, cached_tokens: 81 }], /more than the 80/],
  [[{ ...A1, context_tokens: 1 }], /context_tokens is 1/],
  [[{ ...A1, ended_at: "2020-01-01T00:00:00.000Z" }], /ends before/],
  [[B1, { ...A1, tool_output_tokens: 9 }], /tool_output_tokens is 9, and a round with none before it has 0/],
  [[{ ...A0, tool_output_tokens: 9 }], /tool_output_tokens is 9/],
  [[A1, { ...A2, billed_cached_tokens: 104 }], /billed_cached_tokens is 104/],
  [[A1, { ...A2, tool_output_tokens: 14 }], /input_tokens is 120.*119/],
  [[A1, { ...A2, key: "bob" }], /key is bob/],
  [[A1, A2, A1], /entered already/],
  [[{ ...A1, cost_pico_usd: "-1" }], /cost_pico_usd is -1/],
  [[{ ...A1, kind: "adjustment", reason: "why", cost_pico_usd: "5" }], /round is 1, and an adjustment has 0/],
  [[round({ round: 0, kind: "adjustment", cost_pico_usd: "5" })], /needs a cost and a reason/],
  [[round({ round: 0, kind: "adjustment", reason: "why", input_tokens: 3 })], /a round 0 has 0/],
  [[B1, A2], /Round 1 of this run is missing/],
  [
    [{ ...A1, choice: 0 }, { ...A2, choice: 0 }, round({ ...SECOND_CHOICE, context_tokens: 505 })],
    /context_tokens is 505.*billed already.* 85/,
  ],
])("a chain that was rewritten whole must still keep the contract: %#", async (rounds, problem) => {
  expect(await faultIn(chained(rounds))).toMatchObject({
    sequence: rounds.length,
    problem: expect.stringMatching(problem),
  });
});

test("round 1 may read the result of a round 0, also of one that an export leaves out", async () => {
  const entries = chained([A0, { ...A1, tool_output_tokens: 9 }, A2]);
  expect([await faultIn(entries), await faultIn(entries.slice(1), { allowsGaps: true })]).toEqual([null, null]);
});

test.each([
  ["input_tokens = 1", /^FAILED at entry 3 \(run a, round 2\): .*changed/],
  ["repairs = 'x'", /^FAILED at entry 3: repairs/],
])("a row that was changed in the database to %s is named, and the exit status says so", async (change, failure) => {
  const { runtime, dataDir } = await ledgerOf(ROUNDS);
  const database = await openDatabase(dataDir);
  await database.write(
    ["drop trigger ledger_no_update", `update ledger set ${change} where sequence > 2`].map((sql) => statement(sql)),
  );
  await database.close();
  expect(await runtime("audit", "verify")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(failure),
  });
});

test.each(["out.jsonl", "out.csv"])(
  "%s verifies alone, also as Windows saves it, and a cut tail shows only against a head",
  async (name) => {
    const ledger = await ledgerOf(ROUNDS);
    const { head } = await ledger.json("audit", "verify");
    const saved = await exported(ledger, name, (text) => `\ufeff${text.replaceAll("\n", "\r\n")}\r\n`);
    expect(await ledger.json("audit", "verify", saved, "--head", head.hash, "--key", "bob")).toMatchObject({
      ...{ ok: true, entries: 4, head },
      total: { rounds: 2, cost_pico_usd: "23100000" },
    });
    const cut = await exported(ledger, name, (text) => text.replace(/.*\n$/, ""));
    expect((await ledger.runtime("audit", "verify", cut)).code).toBe(0);
    expect(await ledger.runtime("audit", "verify", cut, "--head", head.hash)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/cut off/),
    });
    const torn = await exported(ledger, name, (text) => text.slice(0, -100));
    expect((await ledger.runtime("audit", "verify", torn)).code).toBe(1);
  },
);

test("a filtered export has gaps, which must be allowed in so many words", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const path = await exported(ledger, "out.jsonl", undefined, "--key", "bob");
  expect((await ledger.json("audit", "verify", path)).fault.problem).toMatch(/Entry 1 is missing.*--partial/);
  expect(await ledger.json("audit", "verify", path, "--partial")).toMatchObject({
    verdict: "unproved",
    ok: false,
    entries: 2,
    missing: 2,
  });
});

test("a team's export is proved by the head that its report prints, and one that is inflated and rehashed is not", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const { head, export_head } = await ledger.json("audit", "report", "--key", "bob");
  expect((await ledger.runtime("audit", "report", "--key", "bob")).stdout).toContain(export_head);
  const honest = await exported(ledger, "honest.csv", undefined, "--key", "bob");
  const [, inflated] = chained([A1, round({ run_id: "x", key: "bob", input_tokens: 9000 })]);
  const forged = await exported(
    ledger,
    "forged.jsonl",
    (text) => text.replace(/.*/, JSON.stringify(inflated)),
    "--key",
    "bob",
  );
  const outcome = async (path, hash) => {
    const { code, stdout } = await ledger.runtime("audit", "verify", path, "--partial", "--head", hash);
    return `${code} ${stdout.split(":")[0]}`;
  };
  expect(await outcome(honest, export_head)).toBe("0 OK");
  expect(await outcome(forged, export_head)).toBe("2 UNPROVED");
  expect(await outcome(forged, head.hash)).toBe("2 UNPROVED");
});

test("only entries that a head vouches for are called OK", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const [, , third, last] = chained(ROUNDS);
  const path = await exported(ledger, "out.jsonl");
  const outcome = async (...args) => {
    const { code, stdout } = await ledger.runtime("audit", "verify", ...args);
    return `${code} ${stdout.split(":")[0]}`;
  };
  expect(await outcome(path)).toBe("0 CONSISTENT");
  expect(await outcome(path, "--head", last.hash)).toBe("0 OK");
  expect(await outcome(path, "--head", third.hash)).toBe("2 UNPROVED");
  expect(await outcome("--head", third.hash)).toBe("0 CONSISTENT");
  expect(await outcome("--head", last.hash)).toBe("0 OK");
});

test("with --prices, the rates must be the file's", async () => {
  const { json, dataDir } = await ledgerOf(ROUNDS);
  const verdictAt = (output) => {
    const price = { model: "gpt-oss-20b", effective: "2030-01-01", source: "mine", usdPerCall: { python: 0 } };
    const prices = [{ ...price, usdPerMillionTokens: { input: 0.075, cached: 0.0375, output } }];
    writeFileSync(join(dataDir, "prices.json"), JSON.stringify({ prices }));
    return json("audit", "verify", "--prices", join(dataDir, "prices.json"));
  };
  expect((await verdictAt(0.3)).ok).toBe(true);
  expect((await verdictAt(0.4)).fault.problem).toBe("output_rate_pico_usd is 300000, and the price file has 400000.");
});

test("text stays text in a spreadsheet and in a terminal, and still verifies", async () => {
  const names = ["=1+1", "+1", "-1", "@a", "\t=1", "'a", 'a,"b"\r\nc', "007", "é😀\u2028", "\x1b[2J"];
  const ledger = await ledgerOf(
    names.map((model, index) => round({ run_id: `r${index}`, model, repairs: ["a", "b"] })),
  );
  const cells = parse((await ledger.runtime("audit", "export", "--format", "csv")).stdout, { columns: true });
  expect(cells.map(({ model }) => model)).toEqual(names.map((name, index) => (index < 6 ? `'${name}` : name)));
  for (const name of ["out.csv", "out.jsonl"])
    expect(await ledger.json("audit", "verify", await exported(ledger, name))).toMatchObject({ ok: true, entries: 10 });
  expect((await ledger.runtime("usage", "--by", "model")).stdout).not.toContain("\x1b");
});

test("a file that is no export is refused with the cause", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const refusal = (path) => ledger.runtime("audit", "verify", path);
  expect(await refusal(join(ledger.dataDir, "absent.jsonl"))).toEqual(oneLine(/no such file/));
  expect(await refusal(join(ledger.dataDir, "runtime.sqlite"))).toEqual(oneLine(/UTF-8 JSONL.*--data-dir/));
  expect(await refusal(await exported(ledger, "out.csv", (text) => text.replaceAll(",", ";")))).toEqual(
    oneLine(/no column "sequence" between commas/),
  );
  expect(await refusal(await exported(ledger, "out.jsonl", () => ""))).toEqual(oneLine(/no entries/));
});

test.each([
  ["out.csv", (text) => text.replace(/^(?=.)/gm, (_, at) => (at === 0 ? "cost_pico_usd," : "1,"))],
  ["out.jsonl", (text) => text.replace("{", '{"cost_pico_usd" : "1",')],
])("%s does not pass with a second, false cost, which another reader may take", async (name, forge) => {
  const ledger = await ledgerOf(ROUNDS);
  const { code, stdout, stderr } = await ledger.runtime("audit", "verify", await exported(ledger, name, forge));
  expect([code, stdout + stderr]).toEqual([1, expect.stringMatching(/"cost_pico_usd" twice/)]);
});

test("a head does not vouch for an entry on the far side of a gap", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const [forged] = chained([{ ...A1, key: "eve" }]);
  const [, , , last] = chained(ROUNDS);
  const path = await exported(ledger, "out.jsonl", () => [forged, last].map((it) => JSON.stringify(it)).join("\n"));
  const verifying = ["audit", "verify", path, "--partial", "--head", last.hash];
  expect((await ledger.runtime(...verifying)).stdout).toContain("vouches for 1 of these 2 entries");
  expect(await ledger.json("audit", "verify", "--head", last.previous_hash)).toMatchObject({ vouched_by_head: 3 });
});

test("a cost that is marked as text, which a spreadsheet would not add up, does not pass", async () => {
  const ledger = await ledgerOf(ROUNDS);
  const path = await exported(ledger, "out.csv", (text) => text.replace(",12000000,", ",'12000000,"));
  expect((await ledger.runtime("audit", "verify", path)).stdout).toMatch(/^FAILED at entry 3: cost_pico_usd/);
});

test.each([
  [[A1, { ...A2, prompt_change: "compacted" }], /neither it nor the round before is a compaction/],
  [[A1, { ...A2, prompt_change: "truncated" }], /tool_output_tokens is \d+, and a prompt that was rendered anew has 0/],
  [[{ ...A1, kind: "compaction" }], /A compaction calls no tool/],
  [
    [{ ...round({ run_id: "a", key: "ada" }), kind: "compaction" }, A2],
    /follows a compaction, and has no prompt_change/,
  ],
])("a rewritten prompt must have its reason (%#)", async (rounds, message) => {
  expect(JSON.stringify(await faultIn(chained(rounds)))).toMatch(message);
});
