import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { buildAdjustment } from "../../../src/audit/adjustment.ts";
import { oneLine, run } from "../../support/cli.ts";
import { ledgerOf } from "../../support/store/ledger.ts";
import { round, UNPRICED } from "../../support/store/rounds.ts";

const ended_at = "2025-07-15T12:00:00.000Z";
const ada = (run_id, given) => round({ run_id, key: "ada", ended_at, ...given });
const ROUNDS = [
  ada("a", { input_tokens: 10_060_000, cached_tokens: 4_000_000, output_tokens: 2_015_000 }),
  ada("b", { input_tokens: 9, key: "bob" }),
  ada("c", { input_tokens: 7, model: "other", ...UNPRICED, spent_pico_usd: "0" }),
  buildAdjustment({ key: "ada", costPicoUsd: -250_000_000_000n, reason: "<b>Outage</b>" }, "adj", ended_at),
];

async function issue(month = "2025-07") {
  const { json, runtime, dataDir } = await ledgerOf(ROUNDS);
  const key = join(dataDir, "key.json");
  writeFileSync(key, (await runtime("audit", "public-key")).stdout);
  const issued = await json("audit", "statement", "--key", "ada", "--month", month, "-o", dataDir);
  const check = (...args) => run(["audit", "check", "--public-key", key, ...args]);
  return { ...issued, runtime, dataDir, key, check };
}

const readRows = (page) =>
  [...readFileSync(page, "utf8").matchAll(/<tr class.*/g)].map(([row]) => row.replace(/(?:\s*<.*?>)+/g, "|"));

test("the page has unit rates and cents that add up, and a payer can make it again from the statement", async () => {
  const { page, file, check, dataDir } = await issue();
  // 0.4545 + 0.15 + 0.6045 - 0.25 = 0.959, while the rounded lines make 0.95.
  expect(readRows(page)).toEqual([
    "|Input tokens|gpt-oss-20b|6,060,000|$0.075 a million|$0.4545|$0.45|",
    "|Cached input tokens|gpt-oss-20b|4,000,000|$0.0375 a million|$0.15|$0.15|",
    "|Output tokens|gpt-oss-20b|2,015,000|$0.30 a million|$0.6045|$0.60|",
    "|Input tokens|other|7|unpriced|",
    "|Credit of 2025-07-15|&lt;b&gt;Outage&lt;/b&gt;|-$0.25|-$0.25|",
    "|Rounding|$0.01|",
    "|Total|$0.959|$0.96|",
  ]);
  expect(readFileSync(page, "utf8")).toContain("leaves out 1 round with no price");
  const own = join(dataDir, "own.html");
  expect(await check(file, "--page", own)).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/^UNPROVED.*Without receipts: 2 runs, \$1\.209\n.*-\$0\.25 <b>Outage/s),
  });
  expect(readFileSync(own, "utf8")).toBe(readFileSync(page, "utf8"));
});

test("a statement is an export too, which its own head proves", async () => {
  const { file, export_head, runtime } = await issue();
  expect((await runtime("audit", "verify", file, "--partial", "--head", export_head)).stdout).toMatch(/^OK: 3 entries/);
});

test("a month without entries has a statement of nothing", async () => {
  const { file, check } = await issue("2025-06");
  expect(await check(file)).toMatchObject({ code: 0, stdout: expect.stringMatching(/^OK.*2025-06: \$0\.00/s) });
});

test("a statement without a key does not claim that no request was refused", async () => {
  const { json, dataDir } = await ledgerOf([round({ run_id: "a", key: null, ended_at })]);
  const { page } = await json("audit", "statement", "--key", "none", "--month", "2025-07", "-o", dataDir);
  expect(readFileSync(page, "utf8")).toContain("<h2>Refused requests</h2>\n<p>They are counted only for keys.</p>");
});

test("wrong files, months and amounts are refused with the cause", async () => {
  const { file, page, key, check, runtime, dataDir } = await issue();
  const exported = join(dataDir, "export.jsonl");
  await runtime("audit", "export", "-o", exported);
  expect(await check(exported)).toEqual(oneLine(/does not begin with a statement's signed summary/));
  expect(await check(file, page)).toEqual(oneLine(/has no receipt/));
  expect(await check(file, `${key}x`)).toEqual(oneLine(/no such file/));
  expect(await run(["audit", "check", file, "--public-key", page])).toEqual(oneLine(/not an Ed25519 public key/));
  expect(await check(file, "--page", file)).toEqual(oneLine(/must end in \.html/));
  const statement = (name, month) => runtime("audit", "statement", "--key", name, "--month", month, "-o", dataDir);
  expect(await statement("eve", "2025-07")).toEqual(oneLine(/no key named "eve"/));
  expect(await statement("ada", "2025-13")).toEqual(oneLine(/Write it as 2026-07/));
  expect(await statement("ada", "9000-01")).toEqual(oneLine(/has not begun/));
  const adjust = (...args) => runtime("audit", "adjust", "--key", "ada", "--reason", "why", ...args);
  expect(await adjust()).toEqual(oneLine(/--credit-usd or --charge-usd/));
  for (const amount of ["0", "-1", "1,000", "2e6"])
    expect(await adjust("--credit-usd", amount)).toEqual(oneLine(/dollars above 0/));
  expect(await adjust("--credit-usd", "1", "--charge-usd", "1")).toEqual(oneLine(/cannot be used with/));
  expect(await runtime("audit", "adjust", "--key", "ada", "--reason", " ", "--credit-usd", "1")).toEqual(
    oneLine(/A reason is one line/),
  );
  expect(await runtime("audit", "adjust", "--key", "eve", "--reason", "why", "--credit-usd", "1")).toEqual(
    oneLine(/no key named "eve"/),
  );
});
