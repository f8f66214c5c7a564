import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { oneLine, run } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { round, UNPRICED, workedRun } from "../support/store/rounds.ts";

/** New York's 10 March 2030 has 23 hours: from 05:00 UTC to 04:00 on the next day. */
const HISTORY = [
  ...workedRun({ run_id: "a", key: "ada", ended_at: "2030-03-10T04:59:59.999Z" }),
  ...workedRun({ run_id: "b", key: "bob", ended_at: "2030-03-10T05:00:00.000Z" }),
  ...workedRun({ run_id: "c", key: "ada", ended_at: "2030-03-11T03:59:59.999Z" }),
  ...workedRun({ run_id: "d", ended_at: "2030-03-11T04:00:00.000Z", model: "small", ...UNPRICED }),
];
const NEW_YORK = ["--timezone", "America/New_York"];

test.each([
  [[], { "2030-03-10": "46200000", "2030-03-11": "23100000" }],
  [NEW_YORK, { "2030-03-09": "23100000", "2030-03-10": "46200000", "2030-03-11": null }],
  [[...NEW_YORK, "--by", "run", "--since", "2030-03-10", "--until", "2030-03-10"], { b: "23100000", c: "23100000" }],
  [["--by", "run", "--until", "2030-03-10T05:00"], { a: "23100000" }],
  [["--by", "key"], { null: null, ada: "46200000", bob: "23100000" }],
  [["--by", "model", "--key", "ada"], { "gpt-oss-20b": "46200000" }],
  [["--by", "model", "--key", "none"], { small: null }],
  [["--since", "2030-04"], {}],
])("usage %j", async (flags, expected) => {
  const { rows } = await (await ledgerOf(HISTORY)).json("usage", ...flags);
  expect(Object.fromEntries(rows.map((row) => [Object.values(row)[0], row.cost_pico_usd]))).toEqual(expected);
});

test("the table marks a sum that leaves something out, and a list that is cut says so", async () => {
  const { stdout, stderr } = await (await ledgerOf(HISTORY)).runtime("usage", "--by", "run", "--limit", "2");
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => line.split(/ {2,}/)),
  ).toEqual([
    ["run", "runs", "rounds", "input", "cached", "output", "reasoning", "tool calls", "cost"],
    ["c", "1", "2", "200", "64", "35", "15", "1", "$0.0000231"],
    ["d", "1", "2", "200", "64", "35", "15", "1", "unpriced"],
    ["total", "4", "8", "800", "256", "140", "60", "4", "$0.0000693 + unpriced"],
  ]);
  expect(stderr).toMatch(/Only the latest 2 runs/);
});

test("a single run shows its rounds", async () => {
  const { stdout } = await (await ledgerOf(HISTORY)).runtime("usage", "--run", "b");
  expect(stdout.replace(/ +/g, " ")).toContain(
    "1 completed 80 64 25 15 0 python 3 $0.0000111\n2 completed 120 104 10 0 15 - - $0.000012\nbilled 200 64 35 15 $0.0000231",
  );
});

test("sums stay exact past 64 bits", async () => {
  const dear = (run_id) => round({ run_id, input_tokens: 60_000_000, input_rate_pico_usd: "99999999999" });
  expect((await (await ledgerOf([dear("a"), dear("b")])).json("usage")).total.cost_pico_usd).toBe(
    "11999999999880000000",
  );
});

test("a slip in a flag is named, and never passes for no usage", async () => {
  const { runtime, dataDir } = await ledgerOf(HISTORY);
  expect(await runtime("usage", "--since", "03/10/2030")).toEqual(oneLine(/--since "03\/10\/2030" is no date/));
  expect(await runtime("usage", "--since", "2030-03", "--until", "2030-02")).toEqual(oneLine(/must come after/));
  expect(await runtime("usage", "--timezone", "Mars")).toEqual(oneLine(/no time zone "Mars"/));
  expect(await runtime("usage", "--key", "adda")).toEqual(oneLine(/no key named "adda"/));
  expect(await runtime("usage", "--model", "smal")).toEqual(oneLine(/no rounds of the model "smal"/));
  expect(await run(["audit", "verify", "--data-dir", temporaryFolder()])).toEqual(oneLine(/no ledger in/));
  expect(await runtime("usage", "--run", "e")).toEqual(oneLine(/no rounds of the run "e"/));
  expect(await run(["usage", "--data-dir", join(dataDir, "typo")])).toEqual(oneLine(/no folder .*typo/));
});

test("reprice shows the other cache rule and other prices, and changes nothing", async () => {
  const { json, dataDir } = await ledgerOf(workedRun());
  const before = await json("audit", "verify");
  const prices = join(dataDir, "prices.json");
  writeFileSync(prices, JSON.stringify({ "gpt-oss-20b": { input_cost_per_token: 1e-6, output_cost_per_token: 2e-6 } }));
  expect((await json("audit", "reprice", "--cached-tokens", "all-rounds")).total).toMatchObject({
    recorded: { cached_tokens: 64, cost_pico_usd: "23100000" },
    repriced: { cached_tokens: 168, cost_pico_usd: "19200000" },
    difference_pico_usd: "-3900000",
  });
  expect((await json("audit", "reprice", "--prices", prices)).total.repriced).toMatchObject({
    cost_pico_usd: "270000000",
    unpriced_tool_calls: 1,
  });
  expect(await json("audit", "verify")).toEqual(before);
});

test.each(["export", "report"])("%s does not write over the ledger", async (command) => {
  const { runtime, json, dataDir } = await ledgerOf(workedRun());
  expect(await runtime("audit", command, "-o", `${dataDir}/./runtime.sqlite`)).toEqual(oneLine(/the ledger itself/));
  expect(await json("audit", "verify")).toMatchObject({ ok: true, entries: 2 });
});

test("a price for one token, written where that of a million belongs, does not pass for free", async () => {
  const { runtime, dataDir } = await ledgerOf(workedRun());
  const price = { model: "gpt-oss-20b", effective: "2030-01-01", source: "mine" };
  const path = join(dataDir, "prices.json");
  writeFileSync(path, JSON.stringify({ prices: [{ ...price, usdPerMillionTokens: { input: 0, output: 3e-7 } }] }));
  expect(await runtime("audit", "reprice", "--prices", path)).toEqual(oneLine(/output rate.*3e-7, is too low/));
});
