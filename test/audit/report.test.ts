/** Rates are in picodollars a token: 75,000 input, 37,500 cached, and 300,000 output and reasoning. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import manifest from "../../package.json";
import { alignedUsd, moneyText, shareText } from "../../src/audit/report/text.ts";
import { packagePath } from "../../src/package-path.ts";
import { oneLine } from "../support/cli.ts";
import { slowTest } from "../support/slow.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { round, UNPRICED, workedRun } from "../support/store/rounds.ts";

const figuresOf = async (rounds, ...flags) => (await ledgerOf(rounds)).json("audit", "report", ...flags);
const amount = (count, picoUsd, unpriced = 0) => ({
  count,
  unpriced,
  pico_usd: picoUsd === null ? null : `${picoUsd}`,
});
const endingAt = (...times) =>
  times.map((ended_at, index) => round({ run_id: `r${index}`, ended_at, input_tokens: 1 }));

describe("the parts of the cost", () => {
  test("the worked run splits into parts that add up to 23,100,000", async () => {
    const { total } = await figuresOf(workedRun());
    expect(total.totals.cost_pico_usd).toBe("23100000");
    expect(total.parts).toEqual({
      new_input: amount(95, 4_725_000), // 64 × 37,500 + (16 + 15) × 75,000
      reread: amount(105, 7_875_000),
      reasoning: amount(15, 4_500_000),
      other_output: amount(20, 6_000_000),
      tool_calls: amount(1, 0),
      provider: amount(0, 0),
    });
    expect(total.cache).toEqual({ saved: amount(64, 2_400_000), billed_as_input: amount(104, 3_900_000) });
  });

  test("under all-rounds, the cached part of what is re-read has the cached rate", async () => {
    const { total } = await figuresOf(workedRun({ cache_rule: "all-rounds" }));
    expect(total.parts.reread).toEqual(amount(105, 3_975_000)); // 104 × 37,500 + 75,000
    expect(total.cache).toEqual({ saved: amount(168, 6_300_000), billed_as_input: amount(0, 0) });
  });

  test("cache writes follow the cached tokens in a prompt, and have their own rate", async () => {
    const [first, second] = workedRun({ cache_rule: "all-rounds" });
    const written = { cache_write_tokens: 10, cache_write_rate_pico_usd: "100000" };
    const { total } = await figuresOf([first, { ...second, ...written }]);
    expect(total.parts.reread).toEqual(amount(105, 4_000_000)); // 104 × 37,500 + 100,000
    expect(total.parts.new_input).toEqual(amount(95, 4_950_000)); // 64 × 37,500 + (16 + 6) × 75,000 + 9 × 100,000
  });

  test("a choice's first round re-reads nothing, and its second does", async () => {
    const { dearest_runs } = await figuresOf([
      round({ choice: 0, input_tokens: 50, output_tokens: 5 }),
      round({ round: 2, choice: 1, output_tokens: 6, context_tokens: 56 }),
      round({ round: 3, choice: 1, input_tokens: 60, tool_output_tokens: 4 }),
      round({ round: 4, choice: 2, input_tokens: 30 }),
    ]);
    expect(dearest_runs[0].rounds.map(({ parts }) => parts.reread.count)).toEqual([0, 0, 56, 0]);
  });

  test("sums stay exact past what a float holds, with reasoning and tools at their own rates", async () => {
    const rates = { reasoning_rate_pico_usd: "4000000000000000001", tool_rate_pico_usd: "7" };
    const given = { output_tokens: 1, reasoning_tokens: 1, tool: "python", tool_calls: 1, ...rates };
    const { total } = await figuresOf(["a", "b", "c"].map((run_id) => round({ run_id, ...given })));
    expect(total.totals.cost_pico_usd).toBe("12000000000000000024");
    expect(total.parts).toMatchObject({ reasoning: amount(3, 12000000000000000003n), tool_calls: amount(3, 21) });
  });

  test("unpriced rounds have tokens and no cost, and a sum says how much it leaves out", async () => {
    const figures = await figuresOf([...workedRun({ run_id: "own", model: "own", ...UNPRICED }), ...workedRun()]);
    expect(figures.total.parts.reread).toEqual(amount(210, 7_875_000, 105));
    expect(figures.by_model).toMatchObject([
      { name: "gpt-oss-20b", totals: { cost_pico_usd: "23100000" } },
      { name: "own", totals: { cost_pico_usd: null }, cache: { saved: amount(64, null, 64) } },
    ]);
    expect(figures.dearest_runs[1].rounds[0].totals.cost_pico_usd).toBeNull();
  });
});

describe("over time", () => {
  test("days begin in the time zone, the 25-hour one too, and an idle day is there", async () => {
    const times = ["2030-10-26T21:59:59.999Z", "2030-10-26T22:00:00.000Z", "2030-10-27T22:59:59.999Z"];
    const figures = await figuresOf(endingAt("2030-10-30T23:00:00.000Z", ...times), "--timezone", "Europe/Paris");
    expect(figures.over_time.map(({ start, totals }) => [start, totals.rounds])).toEqual([
      ["2030-10-26T00:00:00+02:00", 1],
      ["2030-10-27T00:00:00+02:00", 2],
      ["2030-10-28T00:00:00+01:00", 0],
      ["2030-10-29T00:00:00+01:00", 0],
      ["2030-10-30T00:00:00+01:00", 0],
      ["2030-10-31T00:00:00+01:00", 1],
    ]);
  });

  test.each([
    ["2030-01-01T00:59", "minute", 60],
    ["2030-01-02T23:30", "hour", 48],
    ["2030-03-31T00:00", "day", 90],
    ["2030-12-31T00:00", "week", 53],
    ["2034-12-31T00:00", "month", 60],
    ["2049-06-01T00:00", "year", 20],
  ])("from New Year 2030 to %s it goes by %s", async (last, unit, steps) => {
    const figures = await figuresOf(endingAt("2030-01-01T00:00:00.000Z", `${last}:00.000Z`));
    expect(figures.unit).toBe(unit);
    expect(figures.over_time.map(({ totals }) => totals.rounds)).toEqual([1, ...Array(steps - 2).fill(0), 1]);
  });
});

slowTest(
  "a run is among the dearest by its sum, though its rounds are small and thousands of entries apart",
  async () => {
    const others = Array.from({ length: 4500 }, (_, index) =>
      round({ run_id: `r${index}`, input_tokens: 1000 + index }),
    );
    const part = (number) => round({ run_id: "long", round: number, input_tokens: 1900 });
    const rounds = [part(1), ...others.slice(0, 2200), part(2), ...others.slice(2200), part(3)];
    const runs = (await figuresOf(rounds)).dearest_runs;
    expect(runs.map(({ run_id }) => run_id)).toEqual(["long", ...[9, 8, 7, 6, 5, 4, 3, 2, 1].map((n) => `r449${n}`)]);
    expect(runs[0]).toMatchObject({ totals: { rounds: 3, cost_pico_usd: "427500000" } }); // 5,700 × 75,000
  },
);

test("filters narrow every figure, and the head stays that of the whole chain", async () => {
  const [first, second] = workedRun({ key: "ana" });
  const { json } = await ledgerOf([
    { ...first, started_at: "2030-05-05T23:59:59.000Z", ended_at: "2030-05-05T23:59:59.000Z" },
    second,
    ...workedRun({ run_id: "other", key: "bo" }),
  ]);
  expect(await json("audit", "report", "--key", "ana", "--since", "2030-05-06")).toMatchObject({
    head: { sequence: 4, hash: (await json("audit", "verify")).head.hash },
    total: { totals: { cost_pico_usd: "12000000" }, parts: { reread: amount(105, 7_875_000) } },
    by_key: [{ name: "ana" }],
    dearest_runs: [{ run_id: "resp_1", rounds: [{ round: 2 }] }],
  });
});

test("the page goes to a pipe or to --output, and a path that cannot be written is one line", async () => {
  const { runtime, dataDir } = await ledgerOf(workedRun());
  const page = expect.stringMatching(/^<!doctype html>.*\$0\.0000231.*<\/html>\n$/s);
  const path = join(dataDir, "out.html");
  expect(await runtime("audit", "report")).toEqual({ code: 0, stdout: page, stderr: "" });
  expect(await runtime("audit", "report", "-o", path)).toEqual({ code: 0, stdout: "", stderr: `Wrote ${path}.\n` });
  expect(readFileSync(path, "utf8")).toEqual(page);
  expect(await runtime("audit", "report", "-o", join(dataDir, "no", "out.html"))).toEqual(oneLine(/ENOENT/));
  expect(await runtime("audit", "report", "-o", path, "--json")).toEqual(oneLine(/cannot be used with/));
});

test("in a terminal the page goes to usage-report.html, and the command says so", async () => {
  const { dataDir } = await ledgerOf(workedRun());
  const asTerminal = "--import=data:text/javascript,process.stdout.isTTY=true";
  const args = [asTerminal, packagePath(manifest.bin.runtime), "audit", "report", "--data-dir", dataDir];
  const result = await promisify(execFile)(process.execPath, args, { cwd: dataDir });
  expect(result).toEqual({ stdout: "", stderr: "Wrote usage-report.html.\n" });
  expect(readFileSync(join(dataDir, "usage-report.html"), "utf8")).toContain("$0.0000231");
});

test.each([
  [0n, "$0.00"],
  [23_100_000n, "$0.0000231"],
  [7_875_000n, "$0.00000788"],
  [-2_400_000n, "-$0.00000240"],
  [500_000_000_000n, "$0.500"],
  [1_005_000_000_000n, "$1.01"],
  [12_345_678_904_999_999_999n, "$12,345,678.90"],
  [null, "unpriced"],
])("%s picodollars are shown as %s", (pico_usd, text) => {
  expect(moneyText({ pico_usd, unpriced: 0 })).toBe(text);
});

test("an axis has one number of decimals, and a share that is not zero never looks it", () => {
  expect(alignedUsd([0n, 5_000_000n, 10_000_000n])).toEqual(["$0", "$0.000005", "$0.000010"]);
  expect(alignedUsd([500_000_000_000n, 2_000_000_000_000_000n])).toEqual(["$0.50", "$2,000.00"]);
  expect([shareText(2n, 3n), shareText(1n, 9999n), shareText(0n, 0n)]).toEqual(["66.7%", "<0.1%", "–"]);
});
