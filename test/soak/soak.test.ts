import { expect, test } from "vitest";
import { isSlowTier } from "../support/slow.ts";
import { soak } from "./soak.ts";

test.runIf(isSlowTier && process.platform === "linux")(
  "a short soak leaks nothing, and its ledger has what the engine produced",
  async () => {
    const { hangUps, replies, toolResults, ledger } = await soak({ runs: 1600, stages: 4 });
    expect({ hangUps, replies }).toEqual({ hangUps: 160, replies: 1440 });
    expect(toolResults).toBeGreaterThan(0);
    expect(ledger.cancelled).toBeGreaterThan(0);
  },
);
