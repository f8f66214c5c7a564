import { expect, test } from "vitest";
import { isSlowTier } from "../support/slow.ts";
import { soakSessions } from "./sessions.ts";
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

test.runIf(isSlowTier && process.platform === "linux")(
  "ten times the turns store about ten times the bytes",
  async () => {
    const growth = Object.values(await soakSessions({ turns: 50 })).map((row) => row["storage, times"]);
    expect(growth.filter((times) => times > 5 && times < 12)).toHaveLength(5);
  },
);
