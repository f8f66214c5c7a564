import { describe, expect, test } from "vitest";
import { itemsOf } from "../support/items.ts";
import { ids, spell } from "../support/models/o200k.ts";
import { answers, collect, PYTHON, runsPython, serveScript, thinks } from "../support/scripted.ts";
import { workedExample } from "../support/worked-example.ts";

describe("the worked example", () => {
  test.each([[[]], [[25]], [[7, 2, 9]]])("adds up as the contract says, in chunks of %j", async (chunks) => {
    const response = await (await workedExample({}, chunks)).ask();
    expect(response.usage).toEqual({
      input_tokens: 200,
      input_tokens_details: { cached_tokens: 64, cache_write_tokens: 0 },
      output_tokens: 35,
      output_tokens_details: { reasoning_tokens: 15 },
      total_tokens: 235,
      context_tokens: 130,
      cost_pico_usd: "23100000",
      rounds: [
        {
          input_tokens: 80,
          cached_tokens: 64,
          billed_cached_tokens: 64,
          output_tokens: 25,
          reasoning_tokens: 15,
          tool_output_tokens: 0,
          tool: "python",
          source: "engine",
          cost_pico_usd: "11100000",
        },
        {
          input_tokens: 120,
          cached_tokens: 104,
          billed_cached_tokens: 0,
          output_tokens: 10,
          reasoning_tokens: 0,
          tool_output_tokens: 15,
          tool: null,
          source: "engine",
          cost_pico_usd: "12000000",
        },
      ],
    });
    expect(response.round_details.map((round) => round.output_split)).toEqual([
      { analysis: 15, commentary: 0, final: 0, framing: 10 },
      { analysis: 0, commentary: 0, final: 6, framing: 4 },
    ]);
    expect(response.cache_rule).toBe("first-round");
  });

  test("bills every round's cached tokens under all-rounds, and says so", async () => {
    const { usage, cache_rule } = await (await workedExample({ cacheRule: "all-rounds" })).ask();
    expect(usage.input_tokens_details.cached_tokens).toBe(168);
    expect(usage.rounds.map((round) => round.billed_cached_tokens)).toEqual([64, 104]);
    expect([cache_rule, usage.cost_pico_usd]).toEqual(["all-rounds", "19200000"]);
  });
});

test("round 2's prompt is round 1's, its ids as sampled, and the tool's message", async () => {
  const { ask, engine } = await serveScript([runsPython("1+1"), answers("2")]);
  const { usage } = await ask({ tools: [PYTHON] });
  const [first, second] = engine.generations.map((generation) => generation.prompt);
  const sampled = ids(runsPython("1+1"));
  expect(second.slice(0, first.length + sampled.length)).toEqual([...first, ...sampled]);
  const appended = second.slice(first.length + sampled.length);
  expect(spell(appended)).toBe("‹start›python to=assistant‹channel›analysis‹message›2‹end›‹start›assistant");
  expect(usage.rounds.map((round) => [round.input_tokens, round.tool_output_tokens])).toEqual([
    [first.length, 0],
    [second.length, appended.length],
  ]);
});

describe("limits", () => {
  const endOf = (response) => [response.status, response.incomplete_details?.reason, response.usage.rounds.length];

  test("max_output_tokens spans all rounds", async () => {
    const { ask } = await serveScript([runsPython("1+1"), thinks("one two three four five six seven")]);
    // Round 1 is 10 tokens, which leaves 6: a header of 3, and 3 words.
    const events = await collect(await ask({ tools: [PYTHON], max_output_tokens: 16, stream: true }));
    const { type, response } = events.at(-1);
    expect([type, ...endOf(response)]).toEqual(["response.incomplete", "incomplete", "max_output_tokens", 2]);
    expect(response.usage.rounds.map((round) => round.output_tokens)).toEqual([10, 6]);
    expect(itemsOf(response)).toEqual(["python: 1+1 -> 2", "reasoning (incomplete): one two three"]);
  });

  test("an answer that ends on the last allowed token is complete", async () => {
    const { ask } = await serveScript([answers("Four")]);
    expect(endOf(await ask({ max_output_tokens: 5 }))).toEqual(["completed", undefined, 1]);
  });

  test.each([
    ["is cut short", { max_output_tokens: 9 }, {}, "max_output_tokens", 1],
    ["uses up the output", { max_output_tokens: 10 }, {}, "max_output_tokens", 1],
    ["ends the only round", {}, { rounds: 1 }, "max_rounds", 1],
  ])("a call that %s is not run", async (_, body, limits, reason, rounds) => {
    const { ask, tool } = await serveScript([runsPython("1+1")], { limits });
    const response = await ask({ tools: [PYTHON], ...body });
    expect(endOf(response)).toEqual(["incomplete", reason, rounds]);
    expect(tool.calls).toHaveLength(rounds - 1);
    expect([response.output.at(-1).status, response.usage.rounds.at(-1).tool]).toEqual(["incomplete", null]);
  });

  test("output is clamped to the context left", async () => {
    const { ask } = await serveScript([answers("word ".repeat(200))], { contextTokens: 100 });
    const response = await ask({ max_output_tokens: 5000 });
    expect([...endOf(response), response.usage.context_tokens]).toEqual(["incomplete", "max_output_tokens", 1, 100]);
  });
});

describe("an engine that admits a prompt without saying what is cached", () => {
  const cachedOf = ({ usage }) => [usage.rounds[0].cached_tokens, usage.input_tokens_details.cached_tokens];

  test("has the count unknown, and none billed as cached", async () => {
    const { ask, message } = await serveScript([{ output: answers("2"), cached: null }]);
    expect(cachedOf(await ask())).toEqual([null, 0]);
    const [start] = await collect(await message({ stream: true }));
    expect(start.message.usage.cache_read_input_tokens).toBe(0);
  });

  test("may say so after its stop token", async () => {
    const { ask } = await serveScript([{ output: answers("2"), cached: null, cachedLater: 16 }]);
    expect(cachedOf(await ask())).toEqual([16, 16]);
  });

  test("loses no finished answer by failing after it", async () => {
    const { ask } = await serveScript([{ output: answers("2"), cached: null, after: "throw" }]);
    expect(await ask()).toMatchObject({ status: "completed", output_text: "2" });
  });
});
