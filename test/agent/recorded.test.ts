/** Real output of gpt-oss, which is not ours to ship. It is checked wherever a copy is at hand. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { answers, serveScript } from "../support/scripted.ts";

const folder = process.env.TEST_RECORDINGS;

const namespace = (name, names) => ({
  ...{ type: "namespace", name, description: "" },
  tools: names.map((name) => ({ type: "function", name, parameters: { type: "object" }, strict: false })),
});
const tools = [
  namespace("container", ["exec"]),
  namespace("repo_browser", ["print_tree", "search", "open_file", "list_dir", "apply_patch"]),
];

test.runIf(folder)("only a recorded call to an undeclared tool costs a round (needs TEST_RECORDINGS)", async () => {
  const { responses } = JSON.parse(readFileSync(join(folder, "swe-django-14122.json"), "utf8"));
  const script = ["", answers("Corrected.")];
  const { ask } = await serveScript(script, { contextTokens: 32_768 });
  const corrected = [];
  for (const output of responses) {
    // The recording leaves out stop tokens.
    const isAnswer = output.includes("<|channel|>final");
    script[0] = output + (isAnswer ? "<|return|>" : "<|call|>");
    const response = await ask({ tools });
    if (response.usage.rounds.length > 1) corrected.push(output);
    else expect(response.output.at(-1).type).toBe(isAnswer ? "message" : "function_call");
  }
  expect([responses.length, corrected]).toEqual([61, [expect.stringMatching(/\bbrowser\.search/)]]);
});
