import { expect, test } from "vitest";
import { says, standIn } from "../engine/remote/support.ts";
import { spell } from "../support/models/o200k.ts";
import { answers, runsPython, thinks } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";
import { fitsShown, followTutorial } from "./follow-tutorial.ts";

const SKIPPED = "true";

slowTest("the agent tutorial prints what it shows", async () => {
  // The checkout's node_modules has these packages.
  const printed = await followTutorial("agent", { "npm install openai zod @modelcontextprotocol/server": SKIPPED });
  expect(printed.at(-1)).toContain("Ordered one kayak.");
});

slowTest("the GPU tutorial runs with demo on a CPU, and with a stand-in for vLLM", async () => {
  const script = (prompt) =>
    spell(prompt).includes("3543182")
      ? says(answers("7351 * 482 = 3,543,182."))
      : says(thinks("Use Python.") + runsPython("print(7351 * 482)"));
  const vllm = await standIn("vllm", { script });

  const printed = await followTutorial("own-gpu", {
    "runtime install-cuda": SKIPPED,
    "--device cuda": "--device cpu --model demo",
    "runtime chat --device cpu": "runtime chat --temperature 0 --device cpu",
    "vllm serve openai/gpt-oss-20b --port 8001 --enable-prompt-tokens-details": SKIPPED,
    "http://127.0.0.1:8001": vllm.url,
  });

  expect(printed[1]).toMatch(/\n7351 \* 482 = 3543182\n$/);
  const sum = (part) => vllm.rounds.reduce((total, round) => total + round[part].length, 0);
  expect(printed.at(-1)).toMatch(new RegExp(`total +1 +2 +${sum("prompt")} +0 +${sum("output")} `));
});

slowTest("the billing tutorial prints what it shows", async () => {
  const printed = await followTutorial("month");
  // 243 × 0.001 + 55 × 0.0005 + 82 × 0.004 + 2 × 0.05, as the page works it out.
  expect(printed[2]).toContain("$0.6985");
});

test.each([
  ["a $1.5\nb\nc\n", "a $1.5\n…", true],
  ["a id_7 b\n", "a … b", true],
  ["a $105\n", "a $1.5", false],
  ["a\nb\n", "a", false],
  ["a x\ny b\n", "a … b", false],
])("whether %j fits the shown %j is %s", (printed, shown, fits) => {
  expect(fitsShown(printed, shown)).toBe(fits);
});
