/** Models that never stop by themselves. Every line of text is one token, so that the counts are laid out by hand. */
import { describe, expect, test } from "vitest";
import { ReasoningLoopDetector } from "../../src/agent/repetition.ts";
import { loadSettings } from "../../src/settings/load.ts";
import { WAYS } from "../support/apis.ts";
import { run } from "../support/cli.ts";
import { itemsOf } from "../support/items.ts";
import { lines, lineTokenizer, WORKED } from "../support/models/line-tokenizer.ts";
import * as o200k from "../support/models/o200k.ts";
import { ADD, answers, CODE_EXECUTION, calls, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { slowTest } from "../support/slow.ts";
import { entriesOf, verdictOf } from "../support/store/ledger.ts";

const { limits: DEFAULT_LIMITS } = await loadSettings({}, {});
const OPENED = "<|start|>assistant<|channel|>final<|message|>";

const numbered = (count, label = "step") => Array.from({ length: count }, (_, at) => `${label} ${at}\n`).join("");
const reasonsOn = (text) => `<|channel|>analysis<|message|>${text}`;
const newCall = (round) => runsPython(`print(${round})`);

/** It writes `outputOf(round)` in every round, and answers only when its answer has been opened. */
function neverStopping(outputOf, idsOf, answer = "Done.<|return|>") {
  const opened = idsOf(OPENED).join();
  let round = 0;
  return ({ prompt }) => {
    const isOpened = prompt.slice(-5).join() === opened;
    round = isOpened ? 0 : round + 1;
    return isOpened ? answer : outputOf(round);
  };
}

/** The request's prompt has 80 tokens. */
async function serveModel(outputOf, { limits, answer, ...options } = {}) {
  const tokenizer = lineTokenizer();
  const { idsOf } = tokenizer;
  const given = { tokenizer, idsOf, limits: { ...DEFAULT_LIMITS, ...limits }, contextTokens: 131_072, ...options };
  const served = await serveScript(neverStopping(outputOf, idsOf, answer), given);
  const names = new Map([...tokenizer.markers].map(([name, id]) => [id, name]));
  const spell = (ids) => ids.map((id) => names.get(id) ?? tokenizer.bytesOf(id)).join("");
  return {
    ...served,
    ask: (body) => served.ask({ ...WORKED.request, ...body }),
    /** What the runtime wrote before each round after the first. */
    appended: ({ usage }) =>
      usage.rounds.slice(1).map(({ tool_output_tokens }, at) => {
        return spell(served.engine.generations[at + 1].prompt.slice(-tool_output_tokens));
      }),
  };
}

const countsOf = ({ usage }) =>
  usage.rounds.map((it) => [it.input_tokens, it.output_tokens, it.reasoning_tokens, it.tool_output_tokens]);
const repairsOf = (response) => response.round_details.map((round) => round.repairs.join());
const endOf = (response) => [response.status, response.answer_forced, response.output_text];

const SENTENCE = "Wait, that cannot be right, so let me go over it once more.\n";
const LONG_THOUGHT = numbered(30, "the same thought");

test.each([
  ["max_tool_calls", newCall, {}, { max_tool_calls: 2 }, 4, 2],
  ["max_tool_calls", newCall, {}, {}, 130, 128],
  ["max_rounds", newCall, { limits: { rounds: 4 } }, {}, 4, 3],
  ["context_full", () => reasonsOn(numbered(500)), { contextTokens: 480 }, {}, 2, 0],
  ["context_full", newCall, { contextTokens: 480, result: lines(2000) }, {}, 2, 1],
  // A round and its result take 5 + 100 + 9 tokens, and 300 may be filled.
  ["context_full", newCall, { contextTokens: 480, result: lines(100) }, {}, 4, 3],
  ["reasoning_budget", () => reasonsOn(numbered(500)), {}, { thinking_token_budget: 20 }, 2, 0],
  ["reasoning_budget", () => reasonsOn(numbered(500)), { limits: { reasoningTokens: 20 } }, {}, 2, 0],
  ["repeated_mistake", () => calls("list_folder", "{}"), {}, { tools: [] }, 6, 0],
  ["repeated_mistake", (round) => calls(`tool_${round}`, "{}"), {}, {}, 6, 0],
  ["repeated_call", () => runsPython("1+1"), {}, {}, 7, 6],
  ["repeated_call", (round) => newCall(round % 2), {}, {}, 8, 7],
  ["repeated_reasoning", (round) => thinks(LONG_THOUGHT) + newCall(round), {}, {}, 7, 6],
  ["repeated_reasoning", () => reasonsOn(SENTENCE.repeat(500)), {}, {}, 3, 0],
])(
  "%s: the answer is opened, and the books balance (case %#)",
  async (cause, outputOf, options, body, rounds, made) => {
    const { ask, appended, services, engine, tool } = await serveModel(outputOf, options);
    const response = await ask(body);
    expect([...endOf(response), response.incomplete_details]).toEqual(["completed", cause, "Done.", null]);
    expect([response.usage.rounds.length, tool.calls.length]).toEqual([rounds, made]);
    expect(appended(response).at(-1).slice(-`<|end|>${OPENED}`.length)).toBe(`<|end|>${OPENED}`);

    const entries = await entriesOf(services);
    expect(entries.map((entry) => entry.input_tokens)).toEqual(engine.generations.map(({ prompt }) => prompt.length));
    expect(entries.at(-1)).toMatchObject({ repairs: [cause], output_tokens: 2, reasoning_tokens: 0 });
    expect(response.usage.output_tokens).toBe(engine.generated);
    expect((await verdictOf(services.ledger)).fault).toBeNull();
  },
);

describe("what is forced counts as appended input", () => {
  test("at the reasoning budget, which is for all rounds together", async () => {
    const outputOf = (round) => (round === 1 ? WORKED.rounds[0].output : reasonsOn(numbered(500)));
    const { ask, appended } = await serveModel(outputOf, { result: WORKED.result });
    const response = await ask({ thinking_token_budget: 20 });
    // Round 2 has a header of 3, and the 5 that round 1 left of the budget.
    expect(countsOf(response)).toEqual([
      [80, 25, 15, 0],
      [120, 8, 5, 15],
      [134, 2, 0, 6],
    ]);
    expect(appended(response)[1]).toBe(`<|end|>${OPENED}`);
    expect(itemsOf(response).slice(-2)).toEqual([`reasoning (incomplete): ${numbered(5)}`, "final_answer: Done."]);
  });

  test("a quarter of the room is kept for the answer, and 4,096 tokens at most", async () => {
    const small = await serveModel(() => reasonsOn(numbered(500)), { contextTokens: 480 });
    expect(countsOf(await small.ask())).toEqual([
      [80, 300, 297, 0],
      [386, 2, 0, 6],
    ]);
    const large = await serveModel(() => reasonsOn(numbered(20_000)), { contextTokens: 20_000 });
    expect(countsOf(await large.ask())[1][0]).toBe(20_000 - 4096 + 6);
  });
});

test("a model in a circle is told twice before it is stopped, and one that leaves it goes on", async () => {
  const stuck = await serveModel(() => runsPython("1+1"));
  const response = await stuck.ask();
  expect(repairsOf(response)).toEqual(["", "", "", "", "repetition_warning", "repetition_warning", "repeated_call"]);
  expect(stuck.appended(response).map((text) => /Try something different|final answer now/.exec(text)?.[0])).toEqual([
    ...[undefined, undefined, undefined],
    ...["Try something different", "Try something different", "final answer now"],
  ]);

  const heeding = await serveModel((round) => (round < 20 ? newCall(Math.floor(round / 5)) : answers("Mine.")));
  expect(endOf(await heeding.ask())).toEqual(["completed", null, "Mine."]);
});

test("the call that is one too many is shown, and is neither made nor billed", async () => {
  const { ask, message } = await serveModel(newCall, { limits: { toolCalls: 1 } });
  const response = await ask();
  expect(itemsOf(response)).toEqual([
    "python: print(1) -> 2",
    "python (incomplete): print(2) -> undefined",
    "final_answer: Done.",
  ]);
  expect(response.usage.rounds.map((round) => round.tool)).toEqual(["python", null, null]);
  expect(await message({ tools: [CODE_EXECUTION] })).toMatchObject({
    stop_reason: "end_turn",
    answer_forced: "max_tool_calls",
    content: [{}, {}, { type: "server_tool_use" }, { content: { error_code: "too_many_requests" } }, { text: "Done." }],
  });
});

test("the forced round ends with the answer, whatever the model goes on to", async () => {
  const answer = `Done.<|end|><|start|>assistant${runsPython("more")}`;
  const { ask, tool } = await serveModel(newCall, { answer, limits: { rounds: 2 } });
  const response = await ask();
  expect([...endOf(response), countsOf(response)[1][1]]).toEqual(["completed", "max_rounds", "Done.", 2]);
  expect(tool.calls).toEqual(["print(1)"]);
});

test("an answer or a client's call that is under way is not interrupted", async () => {
  const answering = await serveModel(() => answers(lines(350)), { contextTokens: 480 });
  expect(endOf(await answering.ask())).toEqual(["completed", null, lines(350)]);
  const calling = await serveModel(() => `<|channel|>analysis to=functions.add<|message|>{\n"a":\n1\n}<|call|>`);
  const response = await calling.ask({ tools: [ADD], thinking_token_budget: 1 });
  expect([itemsOf(response), response.answer_forced]).toEqual([['add: {\n"a":\n1\n}'], null]);
});

test("max_output_tokens stays a hard stop, before the answer is opened and within it", async () => {
  const { ask } = await serveModel(() => reasonsOn(numbered(500)), { answer: lines(100) });
  for (const [max_output_tokens, answer_forced] of [
    [30, "reasoning_budget"],
    [23, null],
  ])
    expect(await ask({ max_output_tokens, thinking_token_budget: 20 })).toMatchObject({
      status: "incomplete",
      incomplete_details: { reason: "max_output_tokens" },
      answer_forced,
      usage: { output_tokens: max_output_tokens },
    });
});

test("each API takes its own name for the budget, and gives the cause", async () => {
  const { ask, chat, message, complete, anthropic } = await serveModel(() => reasonsOn(numbered(2000)));
  const thinking = { type: "enabled", budget_tokens: 1024 };
  expect(await message({ max_tokens: 4000, thinking })).toMatchObject({
    stop_reason: "end_turn",
    answer_forced: "reasoning_budget",
    usage: { output_tokens_details: { thinking_tokens: 1024 } },
  });
  const stream = anthropic.messages.stream({
    ...{ model: "scripted", messages: [{ role: "user", content: "Hi" }], max_tokens: 4000, thinking },
  });
  expect(await stream.finalText()).toBe("Done.");
  expect(await chat({ thinking_token_budget: 7 })).toMatchObject({
    choices: [{ finish_reason: "stop", answer_forced: "reasoning_budget", message: { content: "Done." } }],
    usage: { completion_tokens_details: { reasoning_tokens: 7 } },
  });
  expect((await ask({ thinking_token_budget: 0 })).usage.output_tokens_details.reasoning_tokens).toBe(0);
  await expect(ask({ thinking_token_budget: -2 })).rejects.toMatchObject({ param: "thinking_token_budget" });
  await expect(complete({ thinking_token_budget: 7 })).rejects.toMatchObject({ param: "thinking_token_budget" });
});

test.each(WAYS)("$api (streamed: $isStreamed) gives the forced answer", async (way) => {
  const served = await serveModel(newCall, { limits: { toolCalls: 1 } });
  expect(await way.ask(served)).toMatchObject({ said: "Done.", calls: [], repairs: ["max_tool_calls"] });
});

test("runtime chat says why the answer was forced", async () => {
  const { server } = await serveModel(() => calls("list_folder", "{}"));
  expect(await run(["chat", "--url", server.url, "Hi"])).toMatchObject({
    code: 0,
    stdout: "Done.\n",
    stderr: expect.stringContaining("made to answer, since it kept making the same mistake (repeated_mistake)"),
  });
});

describe("constraints", () => {
  const schema = { type: "object", properties: { n: { const: 7 } }, required: ["n"], additionalProperties: false };
  const serveThinker = () =>
    serveScript(neverStopping(() => ({ output: reasonsOn(numbered(50)), fallback: ["}"] }), o200k.ids, "Seven."));

  test("a schema holds for the forced answer", async () => {
    const { ask } = await serveThinker();
    const response = await ask({
      thinking_token_budget: 9,
      text: { format: { type: "json_schema", name: "n", schema } },
    });
    expect([response.answer_forced, JSON.parse(response.output_text)]).toEqual(["reasoning_budget", { n: 7 }]);
  });

  test("a request that demands a call gets its call when the budget is spent", async () => {
    const { ask } = await serveThinker();
    const tools = [{ type: "function", name: "pick", parameters: schema, strict: true }];
    const response = await ask({ thinking_token_budget: 9, tools, tool_choice: "required" });
    expect([response.status, response.answer_forced, repairsOf(response)]).toEqual([
      "completed",
      null,
      ["", "reasoning_budget"],
    ]);
    expect(JSON.parse(response.output.at(-1).arguments)).toEqual({ n: 7 });
  });
});

describe("long honest work reaches its own answer on the default limits", () => {
  slowTest("96 calls, some of them repeated twice in a row", async () => {
    const outputOf = (round) => (round <= 96 ? thinks("Go on.") + newCall(Math.ceil(round / 3)) : answers("Mine."));
    const { ask, tool } = await serveModel(outputOf);
    const response = await ask();
    expect([...endOf(response), tool.calls.length]).toEqual(["completed", null, "Mine.", 96]);
    expect(new Set(repairsOf(response))).toEqual(new Set([""]));
  });

  slowTest("100,000 tokens", async () => {
    const outputOf = (round) => (round <= 20 ? thinks(numbered(5000, round)) + newCall(round) : answers("Mine."));
    const { ask } = await serveModel((round) => ({ output: outputOf(round), chunks: Array(60).fill(100) }));
    const response = await ask();
    expect(endOf(response)).toEqual(["completed", null, "Mine."]);
    expect(response.usage.output_tokens_details.reasoning_tokens).toBe(20 * (5000 + 1));
  });
});

test.each([
  ["one sentence", SENTENCE.repeat(50), true],
  ["a paragraph", numbered(40, "A step of the proof").repeat(8), true],
  ["a run with no sentences", "0".repeat(3000), true],
  ["a table of different rows", numbered(5000), false],
  ["code that is quoted four times", numbered(200, "total += row").repeat(4), false],
  ["a refrain between new steps", numbered(500).replaceAll("\n", ". So no. Next.\n"), false],
])("whether %s is a loop", (_, text, isLooping) => {
  const detector = new ReasoningLoopDetector();
  const verdicts = [...text].map((character) => detector.read(character) ?? detector.isLooping);
  expect(verdicts.includes(true)).toBe(isLooping);
});
