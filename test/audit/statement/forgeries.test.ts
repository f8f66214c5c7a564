import { createHash, createPublicKey } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { buildAdjustment } from "../../../src/audit/adjustment.ts";
import { checkStatement } from "../../../src/audit/statement/check.ts";
import { hashEntry } from "../../../src/store/entry.ts";
import { buildReceipt } from "../../../src/usage/receipts/receipt.ts";
import { SignatureChecker, Signer } from "../../../src/usage/receipts/signing.ts";
import { round } from "../../support/store/rounds.ts";

const SEEDED = { seed: 18, numRuns: 60 };
const JULY = "2025-07-15T12:00:00.000Z";
const server = new Signer(Buffer.alloc(32, 7));
const signatures = new SignatureChecker(createPublicKey({ key: server.publicJwk, format: "jwk" }));

const tokens = fc.integer({ min: 1, max: 5000 });
const runs = fc.array(fc.array(fc.tuple(tokens, tokens), { minLength: 1, maxLength: 3 }), {
  minLength: 1,
  maxLength: 4,
});

/** A run's rounds, from what each added to the prompt and generated. `given` applies to each. */
function toRounds(steps, run_id, given = {}) {
  let context = 0;
  return steps.map(([added, output_tokens], index) => {
    const counts = { input_tokens: context + added, output_tokens, tool_output_tokens: index === 0 ? 0 : added };
    context += added + output_tokens;
    return round({ run_id, key: "ada", round: index + 1, ended_at: JULY, ...counts, ...given });
  });
}

const sumCosts = (rounds) => rounds.reduce((sum, { cost_pico_usd }) => sum + BigInt(cost_pico_usd), 0n);

/** Every other place in the chain is another key's. */
const hashed = (rounds) =>
  rounds.map((content, index) => {
    const entry = { ...content, chain: 0, sequence: 2 * index + 2, previous_hash: "a".repeat(64) };
    return { ...entry, hash: hashEntry(entry) };
  });

/** Written from docs/statements.md, as an operator who forges would. */
function sign(entries, changes = {}, signer = server) {
  const lines = entries.map(({ hash }) => `${hash}\n`).join("");
  return signer.sign("statement", {
    version: 1,
    key: "ada",
    month: "2025-07",
    made_at: "2025-08-01T09:00:00.000Z",
    entries: entries.length,
    export_head: createHash("sha256").update(lines).digest("hex"),
    cost_pico_usd: String(sumCosts(entries)),
    budget: null,
    refusals: {},
    ...changes,
  });
}

const toReceipt = (rounds, signer = server) => ({ text: signer.sign("receipt", buildReceipt(rounds)), where: "a log" });
const check = (entries, receipts, signedSummary = sign(entries)) =>
  checkStatement({ signedSummary, pages: [entries] }, receipts, signatures);
const listKinds = ({ findings }) => [...new Set(findings.map(({ kind }) => kind))];

/** Each rewrites one run so that its counts and costs still agree with each other. */
const FORGERIES = [
  ["padded", "a longer prompt", ([[added, output], ...rest], by) => toRounds([[added + by, output], ...rest], "r0")],
  ["padded", "more output", (steps, by) => toRounds(steps.with(-1, [steps.at(-1)[0], steps.at(-1)[1] + by]), "r0")],
  ["repriced", "a higher rate", (steps, by) => toRounds(steps, "r0", { output_rate_pico_usd: String(300_000 + by) })],
  ["added", "another round", (steps, by) => toRounds([...steps, [by, by]], "r0")],
  ["missing", "a round left out", (steps, by) => toRounds(steps, "r0").toSpliced(by % steps.length, 1)],
  ["missing", "a run left out", () => []],
  ["missing", "a padded run under a new id", (steps, by) => toRounds([...steps, [by, by]], "other")],
  ["changed", "another day", (steps) => toRounds(steps, "r0", { ended_at: "2025-07-16T12:00:00.000Z" })],
];

test.each(FORGERIES)("%s, by %s: it is caught, also when signed with the server's own key", async (kind, _, forge) => {
  await fc.assert(
    fc.asyncProperty(runs, tokens, fc.nat(), async (month, by, place) => {
      const honest = month.map((steps, index) => toRounds(steps, `r${index}`));
      const receipts = honest.map((rounds) => toReceipt(rounds));
      const inOrder = (first) =>
        hashed(
          honest
            .slice(1)
            .toSpliced(place % month.length, 0, first)
            .flat(),
        );
      const [entries, forged] = [inOrder(honest[0]), inOrder(forge(month[0], by))];
      expect(await check(entries, receipts)).toMatchObject({
        verdict: "ok",
        receipted: { rounds: entries.length, cost_pico_usd: sumCosts(entries) },
      });
      const resigned = await check(forged, receipts);
      expect([resigned.verdict, listKinds(resigned), resigned.findings[0].run_id]).toEqual(["failed", [kind], "r0"]);
      // Without the key, a forgery fails even for a payer who kept no receipt.
      expect(listKinds(await check(forged, [], sign(entries)))).toEqual(["altered"]);
    }),
    { ...SEEDED, numRuns: 25 },
  );
});

test("runs that were made up, or whose receipts were lost, are listed with their sum", async () => {
  await fc.assert(
    fc.asyncProperty(runs, runs, async (real, invented) => {
      const honest = real.map((steps, index) => toRounds(steps, `r${index}`));
      const added = invented.map((steps, index) => toRounds(steps, `x${index}`));
      const receipts = honest.map((rounds) => toReceipt(rounds));
      expect(await check(hashed([...added, ...honest].flat()), receipts)).toMatchObject({
        verdict: "unproved",
        unreceipted: added.map((rounds, index) => ({ run_id: `x${index}`, cost_pico_usd: sumCosts(rounds) })),
      });
    }),
    SEEDED,
  );
});

const RUN = toRounds([[80, 25]], "r");
const adjustment = (costPicoUsd, id = "adj") => buildAdjustment({ key: "ada", costPicoUsd, reason: "why" }, id, JULY);

test.each([
  [
    "last month's run, billed again",
    RUN,
    toRounds([[80, 25]], "r", { ended_at: "2025-06-30T23:59:59.999Z" }),
    "changed",
  ],
  ["another key's run, under our name", RUN, toRounds([[80, 25]], "r", { key: "bob" }), "added"],
  ["another key's entry", [...RUN, ...toRounds([[1, 1]], "x", { key: "bob" })], RUN, "added"],
  ["next month's entry", [...RUN, ...toRounds([[1, 1]], "x", { ended_at: "2025-08-01T00:00:00.000Z" })], RUN, "added"],
  ["a round entered twice", [...RUN, ...RUN], RUN, "altered"],
  ["a charge hidden in a run", [adjustment(5n, "r"), ...RUN], RUN, "added"],
])("%s fails", async (_, billed, receipted, kind) => {
  expect(listKinds(await check(hashed(billed), [toReceipt(receipted)]))).toEqual([kind]);
});

test("a credit needs no receipt, and a correction upwards is never proved", async () => {
  const verdictWith = async (cost) => (await check(hashed([...RUN, adjustment(cost)]), [toReceipt(RUN)])).verdict;
  expect([await verdictWith(-5n), await verdictWith(5n)]).toEqual(["ok", "unproved"]);
});

test("a false total, another server's signature and two receipts for one run all fail", async () => {
  const [entries, receipt, stranger] = [hashed(RUN), toReceipt(RUN), new Signer(Buffer.alloc(32, 8))];
  expect(listKinds(await check(entries, [receipt], sign(entries, { cost_pico_usd: "1" })))).toEqual(["altered"]);
  for (const signed of [sign(entries, {}, stranger), receipt.text])
    await expect(check(entries, [], signed)).rejects.toThrow(/did not sign this statement/);
  for (const second of [toReceipt(RUN, stranger), toReceipt(toRounds([[80, 26]], "r"))])
    expect(listKinds(await check(entries, [receipt, second]))).toEqual(["bad_receipt"]);
  expect((await check(entries, [receipt, receipt])).verdict).toBe("ok");
});

test("a statement made during its month is not expected to have later runs", async () => {
  const result = await check([], [toReceipt(RUN)], sign([], { made_at: "2025-07-10T00:00:00.000Z" }));
  expect(result).toMatchObject({ verdict: "ok", otherReceipts: 1 });
});

test("the key is the one that RFC 8037 derives from its seed, with that thumbprint", () => {
  const seed = Buffer.from("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A", "base64url");
  expect(new Signer(seed).publicJwk).toMatchObject({
    x: "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo",
    kid: "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k",
  });
});
