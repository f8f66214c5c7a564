/** The audit commands, on a ledger with a provider's costs, tool fees, cache writes and adjustments. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { oneLine } from "../support/cli.ts";
import { temporaryFolder } from "../support/files.ts";
import { commandsOn, ledgerOf } from "../support/store/ledger.ts";
import { chatRound, round, UNPRICED } from "../support/store/rounds.ts";

const costing = (picoUsd) => ({ cost_pico_usd: String(picoUsd), spent_pico_usd: String(picoUsd) });
const at = (minute) => ({ ended_at: `2030-05-06T07:${minute}:00.000Z` });
/** The provider charged $0.00044. */
const charged = (run_id, given) =>
  chatRound("upstream", {
    ...{ run_id, input_tokens: 1000, output_tokens: 100, cached_tokens: 0, cache_rule: "all-rounds" },
    ...{ ...UNPRICED, price_source: "upstream", upstream_cost_pico_usd: "440000000", ...costing(440_000_000) },
    ...given,
  });
const SEARCH = { tool: "browser.search", tool_calls: 1, tool_ms: 1, tool_rate_pico_usd: "5000000000" };

const ENTRIES = [
  charged("a", { ...at(10), upstream_id: "gen-1", ...SEARCH, ...costing(5_440_000_000) }),
  charged("a", { ...at(11), upstream_id: "gen-2", round: 2 }),
  charged("b", { ...at(12), upstream_id: "gen-3", key: "bob" }),
  // 600 tokens at $0.075 a million, and 400 at $0.10.
  chatRound("upstream", {
    ...{ run_id: "c", ...at(13), upstream_id: "gen-4", input_tokens: 1000, cached_tokens: 0 },
    ...{ cache_write_tokens: 400, cache_write_rate_pico_usd: "100000", ...costing(85_000_000) },
  }),
  round({
    ...{ run_id: "adj", ...at(14), round: 0, kind: "adjustment", reason: "Outage", model: "(adjustment)" },
    ...{ ...UNPRICED, ...costing(-1_000_000_000) },
  }),
];
const TOTAL_PICO_USD = "5405000000";

function saved(name, content) {
  const path = join(temporaryFolder(), name);
  writeFileSync(path, content);
  return path;
}

const brief = ({ differences }) => differences.map(({ kind, id, causes }) => [kind, id, ...causes]);
const USAGE = "id,input,output,cost\ngen-1,1000,100,0.00044\ngen-2,1000,100,0.00044\ngen-4,1000,0,0.000085\n";

test("FOCUS rows add up to the ledger's total", async () => {
  const { runtime, json } = await ledgerOf(ENTRIES);
  const rows = parse((await runtime("audit", "export", "--format", "focus")).stdout, { columns: true });
  const cells = [
    "ChargeCategory",
    "ChargeDescription",
    "ConsumedQuantity",
    "PricingQuantity",
    "ListUnitPrice",
    "BilledCost",
  ];
  expect(rows.map((row) => cells.map((name) => row[name])).sort()).toEqual([
    ["Credit", "adjustment, Outage", "", "", "", "-0.001"],
    ["Usage", "gpt-oss-20b, browser.search_calls", "1.0", "1.0", "0.005", "0.005"],
    ["Usage", "gpt-oss-20b, cache_write_tokens", "400.0", "400.0", "0.0000001", "0.00004"],
    ["Usage", "gpt-oss-20b, input_tokens", "600.0", "600.0", "0.000000075", "0.000045"],
    ["Usage", "gpt-oss-20b, provider_charges", "1100.0", "0.00044", "1.0", "0.00044"],
    ["Usage", "gpt-oss-20b, provider_charges", "2200.0", "0.00088", "1.0", "0.00088"],
  ]);
  expect((await json("usage")).total.cost_pico_usd).toBe(TOTAL_PICO_USD);
  expect((await json("audit", "verify")).ok).toBe(true);
});

const book = (rates) =>
  saved("prices.yaml", `prices: [{ model: gpt-oss-20b, effective: 2030-01-01, source: s, ${rates} }]`);

test("only a price file reprices a provider's rounds, and none an adjustment", async () => {
  const { json } = await ledgerOf(ENTRIES);
  expect((await json("audit", "reprice")).total.repriced.cost_pico_usd).toBe(TOTAL_PICO_USD);
  const prices = book("usdPerMillionTokens: { input: 1, cacheWrite: 2, output: 0 }, usdPerCall: { browser: 0 }");
  // 3,600 tokens at $1 a million and 400 at $2, less the credit of $0.001.
  expect((await json("audit", "reprice", "--prices", prices)).total.repriced.cost_pico_usd).toBe("3400000000");
});

test("verify --prices takes a provider's cost only if the file's rates give the same", async () => {
  const { json } = await ledgerOf([ENTRIES[2], ENTRIES[4]]);
  const verdict = (input) =>
    json("audit", "verify", "--prices", book(`usdPerMillionTokens: { input: ${input}, output: 0.4 }`));
  expect((await verdict(0.4)).ok).toBe(true);
  expect((await verdict(0.3)).fault.problem).toMatch(/provider.*340000000/);
});

test("rows are paired by the provider's ids, whatever their counts, and our tool fee is named", async () => {
  const { json } = await ledgerOf(ENTRIES);
  const result = await json("audit", "reconcile", saved("usage.csv", `${USAGE}gen-9,1000,100,0.00044\n`));
  expect(brief(result).sort()).toEqual([
    ["differs", "a", "tool_fees"],
    ["only_in_file", "gen-9"],
    ["only_in_ledger", "b"],
  ]);
  expect(result).toMatchObject({ agreeing: 1, rows_paired_by_counts: 0, adjustments_left_out: 1, rounds_left_out: 0 });
  const ofBob = await json(
    "audit",
    "reconcile",
    saved("usage.csv", `${USAGE}gen-3,1000,100,0.00044\n`),
    "--key",
    "none",
  );
  expect([brief(ofBob), ofBob.rows_left_out]).toEqual([[["differs", "a", "tool_fees"]], 1]);
});

test.each(["jsonl", "csv"])("a %s export stands in for the database", async (format) => {
  const ledger = await ledgerOf(ENTRIES);
  const { stdout } = await ledger.runtime("audit", "export", "--format", format);
  const [exported, usage] = [saved(`ledger.${format}`, stdout), saved("usage.csv", USAGE)];
  const elsewhere = commandsOn(join(temporaryFolder(), "absent"));
  expect(await elsewhere.json("audit", "reconcile", usage, "--export", exported)).toEqual(
    await ledger.json("audit", "reconcile", usage),
  );
  expect(await ledger.json("audit", "reconcile", exported)).toMatchObject({ ok: true, agreeing: 3 });
  const edited = saved(`edited.${format}`, stdout.replace("gen-2", "gen-7"));
  expect(await elsewhere.runtime("audit", "reconcile", usage, "--export", edited)).toEqual(
    oneLine(/Entry 2 of .*hash/),
  );
});

test("a key's statement stands in for the database", async () => {
  const exported = await (await ledgerOf(ENTRIES)).runtime("audit", "export", "--key", "bob");
  const statement = saved("statement.jsonl", `{"statement":"a.b.c"}\n${exported.stdout}`);
  const usage = saved("usage.csv", "id,cost\ngen-3,0.00044\n");
  const { json } = commandsOn(temporaryFolder());
  expect(await json("audit", "reconcile", usage, "--export", statement)).toMatchObject({ ok: true, agreeing: 1 });
});
