import { expect, test } from "vitest";
import { DearestRuns } from "../../src/audit/report/dearest-runs.ts";
import { ZERO_TOTALS } from "../../src/usage/totals.ts";

const costing = (cost_pico_usd, runs) => ({ ...ZERO_TOTALS, cost_pico_usd, runs });

test("a run that began with an approved call is ranked by its whole cost", async () => {
  const ledger = {
    totals: async ({ runIds }) =>
      runIds.map((run_id) => ({ run_id, ...costing(run_id === "approved" ? 102n : 1n, 1) })),
  };
  const dearest = new DearestRuns(ledger, {});
  dearest.add("approved", costing(100n, 0));
  dearest.add("approved", costing(2n, 1));
  dearest.add("plain", costing(50n, 1));
  // Enough runs from before the period that the database is asked while the first is still being summed.
  for (let run = 0; run < 1000; run += 1) dearest.add(`earlier${run}`, costing(1n, 0));
  await dearest.catchUp();
  expect((await dearest.runIds()).slice(0, 2)).toEqual(["approved", "plain"]);
});
