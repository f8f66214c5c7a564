import { beforeAll, expect, test } from "vitest";
import { slowTest } from "../support/slow.ts";
import { FORCING_CAUSES } from "./invariants.ts";
import { launch, seenIn } from "./launch.ts";
import { BUGS } from "./planted.ts";

const [SEED, SEEDS] = [Number(process.env.TEST_SEED ?? 1), 6];
let results = [];
beforeAll(async () => {
  results = await launch({ seed: SEED, seeds: SEEDS });
});

test("the engine's tokens, the ledger and the replies agree under faults, and nothing leaks", () => {
  expect(results).toHaveLength(SEEDS);
  expect(results.flatMap(({ seed, failure }) => (failure ? `seed ${seed}: ${failure}` : []))).toEqual([]);
});

test("those seeds met each common kind of fault", () => {
  const kinds = ["crash", "damaged Harmony", "failed step", "failed write", "hang-up", "slow reader", "tool call"];
  const paths = [
    "accepted draft",
    "rejected draft",
    "batched step",
    "WebSocket hang-up",
    "unloaded model",
    "prompt compacted",
    "interrupted round",
    "round entered after a crash",
  ];
  expect(Object.keys(seenIn(results))).toEqual(expect.arrayContaining([...kinds, ...paths, "thinned window"]));
});

slowTest("more seeds force an answer for each cause, and meet the rarer paths", { timeout: 600_000 }, async () => {
  // The rarest comes in one seed of twelve, and any change to a run deals the seeds anew.
  const more = await launch({ seed: SEED + SEEDS, seeds: 54 });
  expect(more.flatMap(({ failure }) => failure ?? [])).toEqual([]);
  const endings = FORCING_CAUSES.map((cause) => `answer forced: ${cause}`);
  expect(Object.keys(seenIn([...results, ...more]))).toEqual(
    expect.arrayContaining([
      ...endings,
      "paused run that lost cache",
      "displaced run",
      "prompt truncated",
      "budget step refused",
    ]),
  );
});

slowTest(
  "a seed gives the same trace alone in a new process as it gave after others, and no other seed's",
  async () => {
    expect(await launch({ seed: SEED + SEEDS - 1, seeds: 1 })).toEqual(results.slice(-1));
    expect(new Set(results.map(({ hash }) => hash)).size).toBe(SEEDS);
  },
);

slowTest.each(BUGS)("it catches a planted bug: $name", async (bug) => {
  expect((await launch({ seed: 1, seeds: 100, bug })).at(-1).failure).toMatch(bug.symptom);
});

slowTest("a failing seed fails again in the same way", async () => {
  const failed = (await launch({ seed: 1, seeds: 100, bug: BUGS[1] })).slice(-1);
  expect(failed[0].failure).toBeDefined();
  expect(await launch({ seed: failed[0].seed, seeds: 1, bug: BUGS[1] })).toEqual(failed);
});
