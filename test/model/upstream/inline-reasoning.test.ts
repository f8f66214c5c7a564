import fc from "fast-check";
import { expect, test } from "vitest";
import { EMPTY_CHUNK } from "../../../src/model/upstream/chunks.ts";
import { InlineReasoning } from "../../../src/model/upstream/inline-reasoning.ts";

function split(chunks, opensThinking = false) {
  const inline = new InlineReasoning(opensThinking);
  const parts = [...chunks, { finish: "stop" }].map((chunk) => inline.split({ ...EMPTY_CHUNK, ...chunk }));
  const calls = parts.flatMap(({ calls }) => calls).map(({ function: { name = "", arguments: text } }) => name + text);
  return [parts.map((it) => it.reasoning).join(""), parts.map((it) => it.content).join(""), calls.join("")];
}

const cutAt = (text, cuts) =>
  [0, ...cuts.toSorted((a, b) => a - b)].map((at, index, all) => ({ content: text.slice(at, all[index + 1]) }));

const ANALYSIS = "<|channel|>analysis<|message|>Sum.<|end|><|start|>assistant";

test.each([
  ["<reasoning>Sum.</reasoning>Four.", "Sum.", "Four."],
  ["<reasoning>Su</reasoning><reasoning>m < 5.</reasoning>Four.", "Sum < 5.", "Four."],
  ["\n<think>Sum.</think>\n\nFour.", "Sum.", "Four."],
  ["<thinking>Sum.</thinking>Four.", "Sum.", "Four."],
  ["<thought>Sum.</thought>Four.", "Sum.", "Four."],
  ["[THINK]Sum.[/THINK]Four.", "Sum.", "Four."],
  ["◁think▷Sum.◁/think▷Four.", "Sum.", "Four."],
  ["<think>Never closed </thi", "Never closed </thi", ""],
  [`${ANALYSIS}<|channel|>final<|message|>Four.<|return|>`, "Sum.", "Four."],
  [
    `${ANALYSIS}<|channel|>commentary to=functions.add <|constrain|>json<|message|>{}<|call|>`,
    "Sum.",
    "",
    "functions.add{}",
  ],
  ["analysisSum.assistantfinalFour.", "Sum.", "Four."],
  ['analysisSum.assistantcommentary to=functions.add json{"a":{}}', "Sum.", "", 'functions.add{"a":{}}'],
  ["<think>Sum.</think>Write <think> first.", "Sum.", "Write <think> first."],
  ["Use <reasoning>a</reasoning>.", "", "Use <reasoning>a</reasoning>."],
  ["analysis2024.csv is it.", "2024.csv is it.", "analysis2024.csv is it."],
  ["<think>Sum.</think>\n    x = 1", "Sum.", "    x = 1"],
  ["analysis of variance", "", "analysis of variance"],
  ["  <thin", "", "  <thin"],
  ["\n", "", "\n"],
])("%j is split alike at any chunking", (text, reasoning, answer, call = "") => {
  expect(split([...text].map((content) => ({ content })))).toEqual([reasoning, answer, call]);
  fc.assert(
    fc.property(fc.array(fc.nat(text.length), { maxLength: 4 }), (cuts) => {
      expect(split(cutAt(text, cuts))).toEqual([reasoning, answer, call]);
    }),
  );
});

test("a tag is part of the answer where the provider has a field for reasoning", () => {
  const content = "<thinking>As you asked.</thinking>Four.";
  for (const opensThinking of [false, true])
    expect(split([{ reasoning: "Sum." }, { content }], opensThinking)).toEqual(["Sum.", content, ""]);
});

test("a reply to a prompt that opens the tag has only its end, and still has an answer without that", () => {
  expect(split(cutAt("Sum.</think>Four.", [2, 7]), true)).toEqual(["Sum.", "Four.", ""]);
  expect(split(cutAt("Four.", [2]), true)[1]).toBe("Four.");
});

test("the answer keeps its own log probabilities, and no others", () => {
  const tokens = ["<think>", "Sum", "</think>", "Four", "."];
  const logprobs = tokens.map((token) => ({ token, logprob: -1, bytes: [...Buffer.from(token)], top: [] }));
  const chunk = new InlineReasoning(false).split({ ...EMPTY_CHUNK, content: tokens.join(""), logprobs });
  expect(chunk.logprobs).toEqual(logprobs.slice(3));
});

test("a tag that only repeats the provider's reasoning is dropped", () => {
  const chunks = [..."<think>\nSum.\n</think>\nFour."].map((content) => ({ content }));
  expect(split([{ reasoning: "Sum." }, ...chunks])).toEqual(["Sum.", "Four.", ""]);
});
