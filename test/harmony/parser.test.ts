import fc from "fast-check";
import { expect, test } from "vitest";
import { HarmonyParser } from "../../harmony/parser.ts";
import { encoding, ids } from "../support/models/o200k.ts";
import { fold } from "../support/parsed.ts";

function parse(tokens) {
  const parser = new HarmonyParser(encoding);
  const parsed = fold([...tokens.flatMap((id) => parser.push(id)), ...parser.finish()]);
  const said = parsed.messages.map(
    ({ channel, recipient, text }) => `${channel}${recipient ? `>${recipient}` : ""}: ${text}`,
  );
  return { ...parsed, said, split: parser.split };
}

test("each token is attributed: bodies to their channel, the rest to framing", () => {
  // Framing by hand: 3 + 1, then 2 + 4 + 1 ("commentary" is two tokens), then 2 + 3 + 1.
  const output = [
    "<|channel|>analysis<|message|>one two three<|end|>",
    "<|start|>assistant<|channel|>commentary<|message|>four five<|end|>",
    "<|start|>assistant<|channel|>final<|message|>six<|return|>",
  ];
  expect(parse(ids(output.join(""))).split).toEqual({ analysis: 3, commentary: 2, final: 1, framing: 17 });
});

test("a body that lost its marker still counts for its channel", () => {
  expect(parse(ids("<|channel|>analysis I should decline.<|end|>")).split).toEqual({
    analysis: 4,
    commentary: 0,
    final: 0,
    framing: 3,
  });
});

test.each([
  ["<|channel|>finalFour.<|return|>", ["final: Four."], "missing_message_marker"],
  ["<|channel|>Four.<|return|>", ["final: Four."], "garbled_channel"],
  ["<|channel|><|message|>Four.<|return|>", ["final: Four."], "garbled_channel"],
  ["<|channel|>Final_answer<|message|>Four.<|return|>", ["final: Four."], "garbled_channel"],
  ["<|channel|>musing<|message|>Four.<|return|>", ["commentary: Four."], "garbled_channel"],
  ["<|message|>Four.<|return|>", ["final: Four."], "missing_channel"],
  ["final<|message|>Four.<|return|>", ["final: Four."], "garbled_channel"],
  ["<|channel|>final It is<|message|> four.<|return|>", ["final: It is four."], "missing_message_marker"],
  ["<|channel|>final<|message|><|message|>Four.<|return|>", ["final: Four."], "stray_token"],
  ["<|channel|>final<|message|>Fo<|reserved|>ur.<|return|>", ["final: Four."], "stray_token"],
  ["<|channel|>analysis<|channel|>final<|message|>Four.<|return|>", ["final: Four."], "repeated_channel"],
  [
    "<|channel|>analysis<|message|>Hm.<|channel|>final<|message|>Four.<|return|>",
    ["analysis: Hm.", "final: Four."],
    "missing_terminator",
  ],
  [
    "<|channel|>analysis Hm.<|channel|>final<|message|>Four.<|return|>",
    ["analysis: Hm.", "final: Four."],
    "missing_terminator",
  ],
  [
    "<|channel|>analysis<|message|>Hm.<|start|>assistant<|channel|>final<|message|>Four.<|return|>",
    ["analysis: Hm.", "final: Four."],
    "missing_terminator",
  ],
  [
    "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>Four.<|return|>",
    ["analysis: Hm.", "final: Four."],
    "missing_start",
  ],
  ["<|channel|>analysis<|message|>Hm.<|end|>Four.<|return|>", ["analysis: Hm.", "final: Four."], "missing_start"],
  [
    "<|channel|>analysis<|message|>Hm.<|end|><|start|><|channel|>final<|message|>Four.<|return|>",
    ["analysis: Hm.", "final: Four."],
    "missing_role",
  ],
  ["<|start|>assistant<|channel|>final<|message|>Four.<|return|>", ["final: Four."], "empty_message"],
  ["<|channel|>final<|message|>Four.<|call|>", ["final: Four."], "wrong_terminator"],
  ["<|channel|>commentaryto=functions.add<|message|>{}<|end|>", ["commentary>functions.add: {}"], "wrong_terminator"],
  [
    "<|channel|>commentary functions.add json<|message|>{}<|call|>",
    ["commentary>functions.add: {}"],
    "garbled_recipient",
  ],
  [
    '<|channel|>commentary to=functions.add <|constrain|>json{"a":1}<|call|>',
    ['commentary>functions.add: {"a":1}'],
    "missing_message_marker",
  ],
  ["<|channel|>analysis to=python code\n1+1<|call|>", ["analysis>python: 1+1"], "missing_message_marker"],
  [
    "<|channel|>commentary to=functions.add please<|channel|>commentary<|message|>{}<|call|>",
    ["commentary>functions.add: {}"],
    "stray_header_text",
  ],
  ['<|channel|>final CalendarEvent<|message|>{"n":3}<|return|>', ['final: {"n":3}'], "stray_header_text"],
  ["<|channel|>final final<|message|>Four.<|return|>", ["final: Four."], "stray_header_text"],
  [
    "<|channel|>commentary <|constrain|>functions.add<|message|>{}<|call|>",
    ["commentary>functions.add: {}"],
    "garbled_recipient",
  ],
  ["<|start|>commentary to=functions.add<|message|>{}<|call|>", ["commentary>functions.add: {}"], "missing_role"],
  ["<|start|>Assistant<|channel|>final<|message|>Four.<|return|>", ["final: Four."], "stray_header_text"],
  ["<|start|>assistant analysis Keep this back.<|end|>", ["analysis: Keep this back."], "garbled_channel"],
  ["<|channel|>Analysis Keep this back.<|end|>", ["analysis: Keep this back."], "garbled_channel"],
  ["<|channel|>analysis<|end|><|message|>Keep this back.<|end|>", ["analysis: Keep this back."], "empty_message"],
  [
    "<|channel|>analysis to=python import math\n<|message|>math.pi<|call|>",
    ["analysis>python: import math\nmath.pi"],
    "missing_message_marker",
  ],
])("repairs %s", (output, said, damage) => {
  const parsed = parse(ids(output));
  expect(parsed.said).toEqual(said);
  expect(parsed.repairs).toContain(damage);
});

test.each(["JSON", "mathResponse", "schema_v2", "application/json"])("the type %s is no part of the answer", (type) => {
  expect(parse(ids(`<|channel|>final <|constrain|>${type}<|message|>{}<|return|>`))).toMatchObject({
    said: ["final: {}"],
    repairs: [],
  });
});

test("invalid bytes become U+FFFD, and do not spill into the next message", () => {
  const [firstByteOfOtter] = ids("🦦");
  const tokens = [
    ...ids("<|channel|>analysis<|message|>"),
    firstByteOfOtter,
    ...ids("<|end|><|start|>assistant<|channel|>final<|message|>a<|return|>"),
  ];
  expect(parse(tokens).said).toEqual(["analysis: \ufffd", "final: a"]);
});

test("well-formed output that is cut anywhere shows no header as text, and needs no repair", () => {
  const tokens = ids(
    "<|channel|>analysis<|message|>77<|end|><|start|>assistant to=functions.add<|channel|>commentary json<|message|>77<|call|>" +
      "<|start|>assistant<|channel|>commentary to=functions.add <|constrain|>json<|message|>77<|call|>",
  );
  for (let length = 0; length <= tokens.length; length += 1) {
    const { messages, repairs } = parse(tokens.slice(0, length));
    expect({ length, repairs, text: messages.map((message) => message.text).join("") }).toEqual({
      length,
      repairs: [],
      text: expect.stringMatching(/^7*$/),
    });
  }
});

const FRAGMENTS = [
  "<|start|>",
  "<|end|>",
  "<|message|>",
  "<|channel|>",
  "<|constrain|>",
  "<|call|>",
  "<|return|>",
  "<|reserved|>",
].concat([
  "assistant",
  "user",
  "analysis",
  "commentary",
  "final",
  " to=",
  "python",
  "functions.add",
  " json",
  " ",
  "{}",
  "Four.",
  "🦦",
]);

test("any ids at all give well-ordered events, with every token counted once", () => {
  const token = fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...FRAGMENTS.flatMap(ids)) }, fc.nat(201087));
  fc.assert(
    fc.property(fc.array(token, { maxLength: 60, size: "max" }), (tokens) => {
      const counts = Object.values(parse(tokens).split);
      expect(Math.min(...counts)).toBeGreaterThanOrEqual(0);
      expect(counts.reduce((sum, count) => sum + count)).toBe(tokens.length);
    }),
  );
});

test("an answer reaches the user whichever one part around it is lost, doubled or moved", () => {
  const parts = [
    "<|channel|>",
    "analysis",
    "<|message|>",
    "Let me see.",
    "<|end|>",
    "<|start|>",
    "assistant",
    "<|channel|>",
    "final",
    "<|message|>",
  ];
  for (let at = 4; at < parts.length; at += 1) {
    const swapped = parts.toSpliced(at, 2, ...parts.slice(at, at + 2).reverse());
    for (const damaged of [parts.toSpliced(at, 1), parts.toSpliced(at, 0, parts[at]), swapped]) {
      const visible = parse(ids(`${damaged.join("")}It is 4.<|return|>`)).messages.filter(
        ({ channel }) => channel !== "analysis",
      );
      expect(visible.map(({ text }) => text).join(""), damaged.join("")).toContain("It is 4.");
    }
  }
});
