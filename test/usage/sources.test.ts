import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { countFault } from "../../src/audit/identities.ts";
import { Keys } from "../../src/store/keys.ts";
import { newPlace, onBoth } from "../support/store/databases.ts";
import { ledgerOf } from "../support/store/ledger.ts";
import { chatRound, enter, round, workedRun, writerOn } from "../support/store/rounds.ts";

/** $0.0000105 */
const COUNTS = { input_tokens: 100, output_tokens: 10 };
const SOURCES = {
  engine: round(COUNTS),
  upstream: chatRound("upstream", { ...COUNTS, reasoning_tokens: null, cached_tokens: 0 }),
  retokenized: chatRound("retokenized", COUNTS),
  unknown: chatRound("unknown", { own_input_tokens: 100, spent_tokens: 100, spent_pico_usd: "7500000" }),
};

onBoth((kind) =>
  test("totals say which of their rounds are not exact, wherever they are shown", async () => {
    const rounds = [
      ...workedRun(),
      ...Object.values(SOURCES).map((it) => ({ ...it, run_id: it.source, key: "mixed" })),
      { ...SOURCES.engine, run_id: "no cache report", key: "mixed", cached_tokens: null },
    ];
    const { json, runtime, open, settings } = await newPlace(kind);
    const { dataDir } = settings;
    const database = await open();
    await enter(await writerOn(database), rounds);
    await new Keys(database).create({ name: "mixed", admin: false }, {}, new Date());
    const inexact = { retokenized_rounds: 1, unknown_rounds: 1, unknown_cached_rounds: 1 };
    const total = { rounds: 7, input_tokens: 600, output_tokens: 75, cost_pico_usd: "65100000", inexact };
    const note =
      "Not exact: 1 round with unknown counts, left out; 1 round counted from text; 1 round with unknown cached tokens, billed as uncached.";
    const [byKey, byRun, exact, text, verdict, repriced, focus, keys] = await Promise.all([
      json("usage", "--by", "key"),
      json("usage", "--by", "run", "--model", "gpt-oss-20b"),
      json("usage", "--key", "none"),
      runtime("usage", "--since", "2030-05", "--until", "2030-05"),
      json("audit", "verify"),
      json("audit", "reprice", "--cached-tokens", "all-rounds"),
      runtime("audit", "export", "--format", "focus"),
      runtime("keys", "list"),
      runtime("audit", "report", "--output", `${dataDir}/report.html`),
    ]);
    expect(byKey.rows.map((row) => row.inexact)).toEqual([undefined, inexact]);
    expect(exact.total).not.toHaveProperty("inexact");
    expect([byKey.total, byRun.total, verdict.total, repriced.total.recorded]).toMatchObject(Array(4).fill(total));
    expect([verdict.ok, repriced.total.difference_pico_usd]).toEqual([true, "-3900000"]);
    expect(text.stdout).toContain("$0.0000651 + unknown\n");
    expect(keys.stdout).toContain("$0.0000495");
    for (const shown of [text.stdout, focus.stderr, readFileSync(`${dataDir}/report.html`, "utf8")])
      expect(shown).toContain(note);
  }),
);

test.each([
  ["engine", { input_tokens: null }, "input_tokens is null"],
  ["engine", { own_input_tokens: 100 }, "own_input_tokens is 100"],
  ["engine", { source: "guess" }, "source is guess"],
  ["upstream", { own_output_tokens: null }, "own_output_tokens is null"],
  ["upstream", { reasoning_tokens: 11 }, "more than the 10 output_tokens"],
  ["upstream", { context_tokens: 100 }, "input and output make 110"],
  ["upstream", { cached_tokens: null, billed_cached_tokens: 5 }, "its cache rule makes that 0"],
  ["retokenized", { own_output_tokens: 9 }, "our own count is 9"],
  ["unknown", { output_tokens: 0 }, "output_tokens is 0"],
  ["unknown", { own_output_tokens: 4 }, "nothing to count"],
])("an entry from %s cannot have %j", (source, change, fault) => {
  expect(countFault(SOURCES[source])).toBeUndefined();
  expect(countFault({ ...SOURCES[source], ...change })).toContain(fault);
});

test("audit counts shows a provider that is off in either direction, and not one within the leeway", async () => {
  const own = { own_input_tokens: 1000, own_output_tokens: 100 };
  const billed = (run_id, model, input_tokens, output_tokens) =>
    chatRound("upstream", { run_id, model, input_tokens, output_tokens, ...own });
  // The leeway is 5% and 32 tokens: 82 of input here, and 37 of output.
  const { json, runtime } = await ledgerOf([
    billed("edge", "fair", 1082, 137),
    billed("under", "padded", 917, 100),
    billed("over", "padded", 1000, 200),
    { ...SOURCES.retokenized, model: "padded" },
  ]);
  const [all, text, fair, strict] = await Promise.all([
    json("audit", "counts"),
    runtime("audit", "counts"),
    runtime("audit", "counts", "--model", "fair"),
    json("audit", "counts", "--model", "fair", "--slack", "31"),
  ]);
  expect(all).toMatchObject({
    models: [
      { model: "fair", rounds: 1, rounds_off: 0 },
      { model: "padded", rounds: 2, rounds_off: 2, output_tokens: 300, own_output_tokens: 200 },
    ],
    furthest_off: [{ run_id: "over" }, { run_id: "under" }],
  });
  expect(text.stdout).toMatch(/padded +2 +2 +1917 +2000 +-4\.2% +300 +200 +\+50\.0%/);
  expect([text.code, fair.code, strict.ok]).toEqual([1, 0, false]);
});
