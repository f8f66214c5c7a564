import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { oneLine } from "../support/cli.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { round, UNPRICED, workedRun } from "../support/store/rounds.ts";

const focus = (ledger, ...args) => ledger.runtime("audit", "export", "--format", "focus", ...args);
const rowsOf = async (...args) => parse((await focus(...args)).stdout, { columns: true });

test("each token is on one row, and the costs add up to the run's $0.0000231", async () => {
  const rows = await rowsOf(await ledgerOf(workedRun({ key: "alice" })), "--provider", "Acme, Inc.");

  expect(
    rows.map((row) => [row.SkuMeter, row.ConsumedQuantity, row.ConsumedUnit, row.ListUnitPrice, row.BilledCost]).sort(),
  ).toEqual([
    ["cached_input_tokens", "64.0", "Tokens", "0.0000000375", "0.0000024"],
    ["input_tokens", "136.0", "Tokens", "0.000000075", "0.0000102"],
    ["output_tokens", "20.0", "Tokens", "0.0000003", "0.000006"],
    ["python_calls", "1.0", "Requests", "0.0", "0.0"],
    ["reasoning_tokens", "15.0", "Tokens", "0.0000003", "0.0000045"],
  ]);
  // Every column that FOCUS 1.2 makes mandatory, and those that it asks for with unit prices and sub accounts.
  expect(rows.find((row) => row.SkuMeter === "input_tokens")).toMatchObject({
    ...{ BilledCost: "0.0000102", ContractedCost: "0.0000102", EffectiveCost: "0.0000102", ListCost: "0.0000102" },
    ...{ BillingAccountId: "Acme, Inc.", BillingAccountName: "Acme, Inc.", BillingCurrency: "USD" },
    ...{ BillingPeriodStart: "2030-05-01T00:00:00Z", BillingPeriodEnd: "2030-06-01T00:00:00Z" },
    ...{ ChargePeriodStart: "2030-05-06T00:00:00Z", ChargePeriodEnd: "2030-05-07T00:00:00Z" },
    ...{ ChargeCategory: "Usage", ChargeClass: "", ChargeDescription: "gpt-oss-20b, input_tokens" },
    ...{ InvoiceIssuerName: "Acme, Inc.", ProviderName: "Acme, Inc.", PublisherName: "Acme, Inc." },
    ...{ PricingQuantity: "136.0", PricingUnit: "Tokens", SubAccountId: "alice", SubAccountName: "alice" },
    ...{ ServiceCategory: "AI and Machine Learning", ServiceName: "harmony-runtime" },
    ...{ SkuId: "gpt-oss-20b/input_tokens", SkuPriceId: "gpt-oss-20b/input_tokens/75000" },
    SkuPriceDetails: '{"x_ModelId":"gpt-oss-20b"}',
  });
});

test("a change of price within a day gives a row for each rate, exact to the picodollar", async () => {
  const rounds = [round({ input_tokens: 3, input_rate_pico_usd: "1" }), round({ run_id: "b", input_tokens: 2 })];
  const rows = await rowsOf(await ledgerOf(rounds));
  expect(rows.map((row) => row.BilledCost).sort()).toEqual(["0.000000000003", "0.00000015"]);
});

test("days and months are those of --timezone, written in UTC, and a filter cuts them", async () => {
  const ledger = await ledgerOf([round({ input_tokens: 1, ended_at: "2030-05-31T22:30:00.000Z" })]);
  expect(await rowsOf(ledger, "--timezone", "Europe/Paris", "--until", "2030-06-01T12:00")).toMatchObject([
    {
      ...{ ChargePeriodStart: "2030-05-31T22:00:00Z", ChargePeriodEnd: "2030-06-01T10:00:00Z" },
      ...{ BillingPeriodStart: "2030-05-31T22:00:00Z", BillingPeriodEnd: "2030-06-30T22:00:00Z" },
    },
  ]);
});

test("usage without a price is refused before a file is touched, or left out with a warning", async () => {
  const ledger = await ledgerOf([
    round({ input_tokens: 4, tool: "browser", tool_calls: 1, tool_rate_pico_usd: null }),
    round({ run_id: "b", model: "other", input_tokens: 9, ...UNPRICED }),
  ]);
  const path = join(ledger.dataDir, "focus.csv");
  writeFileSync(path, "kept");

  expect(await focus(ledger, "-o", path)).toEqual(
    oneLine(/browser_calls" \(1\), "other, input_tokens" \(9\).*--priced-only/),
  );
  expect(readFileSync(path, "utf8")).toBe("kept");
  const { stdout, stderr } = await focus(ledger, "--priced-only");
  expect(parse(stdout, { columns: true }).map((row) => row.SkuId)).toEqual(["gpt-oss-20b/input_tokens"]);
  expect(stderr).toMatch(/left out.*"other, input_tokens" \(9\)/);
});

test("a name that looks like a formula stays text", async () => {
  const [row] = await rowsOf(await ledgerOf([round({ model: "=1+1", input_tokens: 1 })]), "--provider", "@me");
  expect(row).toMatchObject({ SkuId: "'=1+1/input_tokens", ProviderName: "'@me" });
});
