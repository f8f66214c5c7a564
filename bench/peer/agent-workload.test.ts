import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { agentWorkload } from "./agent-workload.ts";

const { shared, conversations } = agentWorkload();

test("the agent workload is 8 conversations after 1,500 shared tokens, each with 4 tool rounds and an answer", () => {
  expect(shared).toHaveLength(1500);
  expect(conversations.map((rounds) => rounds.length)).toEqual([5, 5, 5, 5, 5, 5, 5, 5]);
});

test("it is still the one that was fixed before tuning, and that the published figures are of", () => {
  const hash = createHash("sha256").update(JSON.stringify([shared, conversations]));
  expect(hash.digest("hex").slice(0, 16)).toBe("72a7363b7422c53b");
});
