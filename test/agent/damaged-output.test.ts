import fc from "fast-check";
import { expect, test } from "vitest";
import { finalResponse, streamResponse } from "../../src/api/responses/responses.ts";
import { itemsOf } from "../support/items.ts";
import { ids, spell } from "../support/models/o200k.ts";
import { ADD, answers, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { isSlowTier } from "../support/slow.ts";

const ARGUMENTS = '{"a":1,"b":2}';
const CALL = [`add: ${ARGUMENTS}`];

/** Output, then the items and repairs that it must give, and optionally a tail that is past the round's end. */
const CASES = [
  [` to=functions.add<|channel|>commentary <|constrain|>json<|message|>${ARGUMENTS}<|call|>`, CALL, []],
  [` to=functions.add<|channel|>analysis<|message|>${ARGUMENTS}<|call|>`, CALL, []],
  [`<|channel|>commentary to=functions.add <|constrain|> json<|message|>${ARGUMENTS}<|call|>`, CALL, []],
  [
    `<|channel|>commentary to=functions.add<|channel|>commentary<|message|>${ARGUMENTS}<|call|>`,
    CALL,
    ["repeated_channel"],
  ],
  [`<|channel|>commentary to=add<|message|>${ARGUMENTS}<|call|>`, CALL, ["misnamed_tool"]],
  [`<|channel|>commentary to=functions.addjson<|message|>${ARGUMENTS}<|call|>`, CALL, ["misnamed_tool"]],
  [` to=functions.addcommentary<|message|>${ARGUMENTS}<|call|>`, CALL, ["missing_channel", "misnamed_tool"]],
  [`<|channel|>commentary to=functions.add<|message|>${ARGUMENTS}<|call|>`, CALL, [], "commentary more"],
  [
    `<|channel|>commentary to=functions.add<|message|>${ARGUMENTS}<|end|>`,
    CALL,
    ["wrong_terminator"],
    "<|start|>functions.add<|message|>3",
  ],
  [`<|channel|>commentary to=functions.add<|message|>${ARGUMENTS}]<|call|>`, [`add: ${ARGUMENTS}]`], []],
  [
    `<|channel|>analysis I should decline.<|end|><|start|>assistant${answers("No.")}`,
    ["reasoning: I should decline.", "final_answer: No."],
    ["missing_message_marker"],
  ],
  ['{"n":3}<|return|>', ['final_answer: {"n":3}'], ["missing_channel", "missing_message_marker"]],
  [`<|channel|>comment??<|end|><|start|>assistant${answers("Four.")}`, ["final_answer: Four."], ["empty_message"]],
  ['<|channel|>final <|constrain|>json<|message|>{"n":3}<|return|>', ['final_answer: {"n":3}'], []],
  [
    "<|channel|>commentary to=assistant<|channel|>final<|message|>Four.<|return|>",
    ["final_answer: Four."],
    ["repeated_channel", "garbled_recipient", "wrong_terminator"],
  ],
  ["<|channel|>final to=nobody<|message|>Four.<|call|>", ["final_answer: Four."], ["garbled_recipient"]],
  ["<|channel|>final<|message|>Four.<|endoftext|>", ["final_answer: Four."], ["stray_token", "missing_terminator"]],
  [
    "<|channel|>final<|message|>Four.<|end|><|start|>user<|message|>",
    ["final_answer: Four."],
    ["wrong_author"],
    "Thanks!<|end|>",
  ],
  [
    thinks("a") + thinks("b") + thinks("c") + answers("d"),
    ["reasoning: a", "reasoning: b", "reasoning: c", "final_answer: d"],
    [],
  ],
  [
    `<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant${answers("Four.")}`,
    ["commentary: Checking.", "final_answer: Four."],
    [],
  ],
];

const entry = {};
const shared = await serveScript([entry], { isShared: true });

test.each(CASES.map(([output, items, repairs, tail = ""]) => ({ output, items, repairs, tail })))(
  "$output gives one result, streamed or not, however it is chunked",
  async ({ output, items, repairs, tail }) => {
    Object.assign(entry, { output: output + tail, chunks: [] });
    const { ask, client } = shared;
    const expected = { status: "completed", items, repairs, outputTokens: ids(output).length };
    const seen = (response) => ({
      status: response.status,
      items: itemsOf(response),
      repairs: response.round_details[0].repairs,
      outputTokens: response.usage.output_tokens,
    });
    const plain = await ask({ tools: [ADD] });
    expect(seen(plain)).toEqual(expected);
    for (let first = 1; first <= ids(entry.output).length; first += isSlowTier ? 1 : 3) {
      entry.chunks = [first, 1000];
      const streamed = await client.responses.stream({ input: "Hi", tools: [ADD] }).finalResponse();
      expect([seen(streamed), streamed.usage]).toEqual([expected, plain.usage]);
    }
  },
);

test.each([
  ['<|channel|>commentary to=assistant<|channel|>analysis<|message|>{"a":1}<|call|>', "functions.error", "assistant"],
  ["<|channel|>commentary to=subtract<|message|>{}<|call|>", "subtract", "subtract"],
  ["<|channel|>commentary to=python<|message|>1+1<|call|>", "python", "python"],
])("%s is no call: the model is told, and tries again", async (output, author, recipient) => {
  const { ask, engine, tool } = await serveScript([output, answers("Three.")]);
  const response = await ask({ tools: [ADD] });
  expect(itemsOf(response)).toEqual(["final_answer: Three."]);
  expect(response.round_details[0].repairs).toContain("unknown_tool");
  expect(tool.calls).toEqual([]);
  const told = spell(engine.generations[1].prompt.slice(-response.usage.rounds[1].tool_output_tokens));
  expect(told).toMatch(
    new RegExp(
      `^‹start›${author} to=assistant‹channel›commentary‹message›Error.*"${recipient}".*functions\\.add.*‹end›‹start›assistant$`,
    ),
  );
});

test("a call with no recipient is not taken for the answer, and neither is a blank one", async () => {
  for (const [output, repair] of [
    ["<|channel|>commentary<|message|>{}<|call|>", "unknown_tool"],
    [answers("\n"), "missing_answer"],
  ]) {
    const { ask } = await serveScript([output, answers("Three.")]);
    const response = await ask({ tools: [ADD] });
    expect([itemsOf(response).at(-1), response.round_details[0].repairs.at(-1)]).toEqual([
      "final_answer: Three.",
      repair,
    ]);
  }
});

const NOTES = { type: "namespace", name: "notes", description: "", tools: [{ ...ADD, name: "search" }] };

test.each([
  ["<|channel|>notes.search<|channel|>analysis code", "search"],
  ["<|channel|>notes.search code", "search"],
  ["<|channel|>analysis notes.search", "search"],
  ["<|channel|>add<|channel|>commentary json", "add"],
  ["<|channel|>commentary to=functions.to_json", "to_json"],
  ["<|channel|>commentary to=functions.to_jsonjson", "to_json"],
])("%s is a call to %s, and costs no round", async (header, name) => {
  Object.assign(entry, { output: `${header}<|message|>{"a":1}<|call|>`, chunks: [] });
  const tools = [ADD, NOTES, { ...ADD, name: "to_json" }, { ...ADD, name: "to_" }];
  const response = await shared.ask({ tools });
  expect([itemsOf(response), response.usage.rounds.length]).toEqual([[`${name}: {"a":1}`], 1]);
});

test("a name that fits no declared tool is corrected, though a part of it fits one", async () => {
  const { ask } = await serveScript([
    "<|channel|>browser.search<|channel|>analysis<|message|>{}<|call|>",
    answers("No."),
  ]);
  const response = await ask({ tools: [NOTES] });
  expect(itemsOf(response)).toEqual(["final_answer: No."]);
  expect(response.round_details[0].repairs).toContain("unknown_tool");
});

test("python is run when it is called as a function, unless the client has a function of that name", async () => {
  const { ask } = await serveScript(["<|channel|>commentary to=functions.python<|message|>1+1<|call|>", answers("2")]);
  expect(itemsOf(await ask({ tools: [PYTHON] }))).toEqual(["python: 1+1 -> 2", "final_answer: 2"]);
  expect((await ask({ tools: [PYTHON, { ...ADD, name: "python" }] })).output).toMatchObject([
    { type: "function_call", name: "python" },
  ]);
});

test("a model that stops after its reasoning has its answer opened for it", async () => {
  const { ask, engine } = await serveScript(["<|channel|>analysis<|message|>It is 4.<|return|>", "Four.<|return|>"]);
  const response = await ask();
  expect(itemsOf(response)).toEqual(["reasoning: It is 4.", "final_answer: Four."]);
  expect(spell(engine.generations[1].prompt.slice(-6))).toBe("‹return›‹start›assistant‹channel›final‹message›");
  expect(response.usage.rounds[1]).toMatchObject({ tool_output_tokens: 5, output_tokens: 3 });
  expect(response.round_details[0].repairs).toEqual(["missing_answer"]);
});

test("whatever is done to the output, the run does not fail, and its books balance", async () => {
  const script = [];
  const { services, engine } = await serveScript(script);
  const whole = ids(thinks("Let me see.") + runsPython("1+1") + answers("Two."));
  const edits = fc.array(
    fc.tuple(fc.nat(whole.length), fc.nat(6), fc.array(fc.constantFrom(...whole), { maxLength: 2 })),
    { maxLength: 4 },
  );
  await fc.assert(
    fc.asyncProperty(fc.array(edits, { minLength: 1, maxLength: 3 }), async (rounds) => {
      const damage = (list) => list.reduce((tokens, [at, lost, added]) => tokens.toSpliced(at, lost, ...added), whole);
      script.splice(0, Infinity, ...rounds.map((list) => ({ output: damage(list) })));
      engine.generations.length = 0;
      const { status, usage } = await finalResponse(
        streamResponse(services.forKey(null), { input: "Hi", tools: [PYTHON, ADD] }),
      );
      expect(["completed", "incomplete"]).toContain(status);
      expect(usage.rounds.map((round) => round.input_tokens)).toEqual(
        engine.generations.map(({ prompt }) => prompt.length),
      );
      for (const [index, round] of usage.rounds.slice(1).entries()) {
        expect(round.input_tokens).toBe(
          usage.rounds[index].input_tokens + usage.rounds[index].output_tokens + round.tool_output_tokens,
        );
      }
    }),
  );
});
