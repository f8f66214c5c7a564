import { expect, test } from "vitest";
import { spell } from "../support/models/o200k.ts";
import { answers, PYTHON, runsPython, serveScript } from "../support/scripted.ts";

test("in each round, an engine that drafts is told how a thought, an answer and a call to python begin", async () => {
  const { ask, engine } = await serveScript([runsPython("1+1"), answers("2")]);
  engine.isDrafting = true;
  await ask({ tools: [PYTHON] });
  const phrases = ["analysis‹message›", "final‹message›", "to=python"].map((words) => expect.stringContaining(words));
  expect(engine.generations.map(({ hints }) => hints.map(spell))).toEqual([phrases, phrases]);
});
