import { expect, test } from "vitest";
import { answers, PYTHON, runsPython, serveScript } from "../support/scripted.ts";

test("an engine that drafts gets the same hints in each round, encoded once", async () => {
  const { ask, engine } = await serveScript([runsPython("1+1"), answers("2")]);
  engine.isDrafting = true;
  await ask({ tools: [PYTHON] });
  const [first, second] = engine.generations;
  expect(first.hints).toHaveLength(3); // Into analysis, the answer and a call to python.
  expect(second.hints).toBe(first.hints);
});
