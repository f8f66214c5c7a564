import fc from "fast-check";
import { getEncoding } from "js-tiktoken";
import { describe, expect, test } from "vitest";
import { finalResponse, streamResponse } from "../../../src/api/responses/responses.ts";
import { choiceCounts, WAYS } from "../../support/apis.ts";
import { ids } from "../../support/models/o200k.ts";
import { ADD, collect } from "../../support/scripted.ts";
import {
  addsArguments,
  callsFunction,
  DONE,
  delta,
  figures,
  finishes,
  reasons,
  reports,
  says,
  serveUpstream,
  stalls,
} from "../../support/servers/chat-upstream.ts";
import { slowTest } from "../../support/slow.ts";
import { commandsOn } from "../../support/store/ledger.ts";

const served = await serveUpstream();
const { upstream, ask, chat, message, client, entries } = served;

const o200k = getEncoding("o200k_base");
const sizeOf = (text) => o200k.encode(text, [], []).length;
/** What gpt-oss is given for the question "Hi". */
const HI = ids(
  `<|start|>system<|message|>You are ChatGPT, a large language model trained by OpenAI.
Knowledge cutoff: 2024-06
Current date: 2030-05-06

Reasoning: medium

# Valid channels: analysis, commentary, final. Channel must be included for every message.<|end|>\
<|start|>user<|message|>Hi<|end|><|start|>assistant`,
).length;

async function roundOf(...steps) {
  upstream.plays(steps);
  return (await ask()).usage.rounds[0];
}

describe("a provider's figures", () => {
  test.each(WAYS)("are billed as given through a python call ($api, streamed: $isStreamed)", async (way) => {
    upstream.plays(
      [reasons("Hm."), callsFunction("python", '{"code":'), addsArguments('"1+1"}'), finishes("tool_calls")].concat(
        reports(80, 25, 64, 15),
        DONE,
      ),
      [says("It is "), says("2."), finishes(), reports(120, 10, 104, 0), DONE],
    );
    expect(await way.ask(served)).toEqual({
      ...{ said: "It is 2.", thought: "Hm.", calls: [], repairs: [] },
      counts: {
        ...{ input: 200, cached: 64, output: 35, reasoning: 15, context: 130 },
        rounds: [
          [80, 25, 15, 0],
          [120, 10, 0, 1],
        ],
      },
    });
    expect(served.tool.calls.pop()).toBe("1+1");
    expect(upstream.requests).toMatchObject(Array(2).fill({ stream: true, stream_options: { include_usage: true } }));
    expect((await entries()).slice(-2)).toMatchObject([
      { source: "upstream", cost_pico_usd: "11100000", final_tokens: null, tool: "python", tool_calls: 1 },
      { source: "upstream", cost_pico_usd: "12000000", cached_tokens: 104, own_output_tokens: 5 },
    ]);
  });

  test("have our own count beside them", async () => {
    expect(await roundOf(says("Hello there"), finishes(), reports(999, 77), DONE)).toMatchObject({
      ...{ source: "upstream", input_tokens: 999, output_tokens: 77, own_input_tokens: HI, own_output_tokens: 2 },
      ...{ cached_tokens: null, billed_cached_tokens: 0, reasoning_tokens: null },
      cost_pico_usd: String(999 * 75_000 + 77 * 300_000),
    });
  });

  const end = (usage) => ({ choices: [], usage });
  const basic = { prompt_tokens: 10, completion_tokens: 5 };
  test.each([
    ["zeros", [finishes(), reports(0, 0, 0, 0)], [0, 0, 0, 0]],
    ["with the finish", [{ ...finishes(), usage: basic }], [10, null, 5, null]],
    ["before the finish", [reports(10, 5), finishes()], [10, null, 5, null]],
    [
      "in every chunk",
      [delta({ content: "!" }, { usage: figures(10, 4) }), finishes(), end(basic)],
      [10, null, 5, null],
    ],
    ["followed by a null", [finishes(), end(basic), end(null)], [10, null, 5, null]],
    ["again without their parts", [finishes(), reports(10, 5, 8, 2), end(basic)], [10, 8, 5, 2]],
    ["beside odd logprobs", [finishes(), { choices: [{ logprobs: [] }], usage: basic }], [10, null, 5, null]],
    ["under x_groq", [{ ...finishes(), x_groq: { usage: basic } }], [10, null, 5, null]],
    ["as DeepSeek's", [finishes(), end({ ...basic, prompt_cache_hit_tokens: 8 })], [10, 8, 5, null]],
    ["as xAI's", [finishes(), end({ ...figures(10, 5, 0, 30), total_tokens: 45 })], [10, 0, 35, 30]],
    ["with parts above their wholes", [finishes(), reports(10, 5, 12, 9)], [10, 10, 5, 5]],
    ["with a part that is no count", [finishes(), reports(10, 5, -1, "x")], [10, null, 5, null]],
  ])("are read when they come %s", async (_, steps, counts) => {
    const round = await roundOf(says("Hello"), ...steps, DONE);
    expect(round.source).toBe("upstream");
    expect([round.input_tokens, round.cached_tokens, round.output_tokens, round.reasoning_tokens]).toEqual(counts);
  });

  test.each([
    [64, 36, 64],
    [130, 0, 100],
  ])("with %i of 100 cached leave Messages an input of %i", async (cached, input_tokens, cache_read_input_tokens) => {
    upstream.plays([says("Hi"), finishes(), reports(100, 1, cached), DONE]);
    const stream = served.anthropic.messages.stream({
      ...{ model: "scripted", max_tokens: 9 },
      messages: [{ role: "user", content: "Hi" }],
    });
    for (const { usage } of [await message(), await stream.finalMessage()])
      expect(usage).toMatchObject({ input_tokens, cache_read_input_tokens });
  });

  test("are billed for each of several answers, since each is a request", async () => {
    upstream.plays([says("A"), finishes(), reports(10, 1), DONE]);
    const { usage, choices } = await chat({ n: 2 });
    expect([choices.length, usage.prompt_tokens, usage.completion_tokens]).toEqual([2, 20, 2]);
  });

  test("serve Completions, whose prompt is sent as a question", async () => {
    upstream.plays([reasons("Hm."), says("Hello"), finishes(), reports(10, 5, 4, 2), DONE]);
    const reply = await client.completions.create({ model: "scripted", prompt: ids("Say hello") });
    expect(reply.choices).toMatchObject([{ text: "Hello", finish_reason: "stop" }]);
    expect(choiceCounts(reply.usage)).toMatchObject({ input: 10, cached: 4, output: 5, reasoning: 2 });
    expect(upstream.requests).toMatchObject([{ max_tokens: 16, messages: [{ role: "user", content: "Say hello" }] }]);
  });
});

describe("with no figures", () => {
  const [THOUGHT, TEXT, ARGUMENTS] = ["The user wants 合計 🙂.", "Let me add <|end|> these.", '{"a": 12345, "b": 2}'];

  test("reasoning, content and arguments are counted, the same however they are chunked", async () => {
    const output = sizeOf(THOUGHT) + sizeOf(TEXT) + sizeOf(ARGUMENTS);
    await fc.assert(
      fc.asyncProperty(fc.integer({ min: 1, max: 30 }), fc.boolean(), async (size, isPadded) => {
        const pieces = (text) => text.match(new RegExp(`.{1,${size}}`, "g"));
        const steps = [
          ...[...pieces(THOUGHT).map(reasons), ...pieces(TEXT).map(says), callsFunction("add", "")],
          ...pieces(ARGUMENTS).map((piece) => addsArguments(piece)),
        ].map((chunk) => ({ ...chunk, obfuscation: "x".repeat(isPadded ? 500 : 0) }));
        upstream.plays([...steps, finishes("tool_calls"), DONE]);
        const { usage, output: items } = await ask({ tools: [ADD] });
        expect(items.at(-1).arguments).toBe(ARGUMENTS);
        expect(usage.rounds).toMatchObject([
          { source: "retokenized", output_tokens: output, reasoning_tokens: sizeOf(THOUGHT), cached_tokens: null },
        ]);
      }),
      { numRuns: 15, examples: [[1, false]] },
    );
  });

  test.each([
    ["none at all", [says("A")]],
    ["half of them", [says("A"), { choices: [], usage: { prompt_tokens: 5 } }]],
    ["negative ones", [says("A"), reports(-5, -1)]],
    ["only those from before the text", [delta({ role: "assistant" }, { usage: figures(7, 0) }), says("A")]],
  ])("a one-letter answer is one token, given %s", async (_, steps) => {
    expect(await roundOf(...steps, finishes(), DONE)).toMatchObject({
      ...{ source: "retokenized", input_tokens: HI, output_tokens: 1 },
      cost_pico_usd: String(HI * 75_000 + 300_000),
    });
  });

  test("a reply with nothing to count is unknown, which is not zero", async () => {
    upstream.plays([delta({ role: "assistant", content: "" }), finishes(), DONE]);
    const { id, usage, status } = await ask();
    const nothing = { source: "unknown", input_tokens: null, output_tokens: null, cost_pico_usd: null };
    expect(status).toBe("completed");
    expect(usage).toMatchObject({ input_tokens: 0, input_tokens_details: { cached_tokens: 0 }, cost_pico_usd: null });
    expect(usage.rounds).toMatchObject([nothing]);
    expect(await entries(id)).toMatchObject([{ ...nothing, context_tokens: null, own_input_tokens: HI }]);
  });
});

describe("a hang-up closes the upstream's request", () => {
  async function hangUpAfter(isReady) {
    const stream = await ask({ stream: true, store: false });
    const before = (await entries()).length;
    const heard = [];
    const reading = (async () => {
      for await (const { type } of stream) heard.push(type);
    })();
    await expect.poll(() => isReady(heard)).toBe(true);
    stream.controller.abort();
    await reading;
    await expect.poll(async () => [upstream.ended, (await entries()).length]).toEqual([1, before + 1]);
    return (await entries()).at(-1);
  }

  test("and bills the text so far, whatever zeros came with it", async () => {
    upstream.plays([delta({ content: "One two three" }, { usage: figures(0, 0) }), stalls]);
    expect(await hangUpAfter((heard) => heard.includes("response.output_text.delta"))).toMatchObject({
      ...{ outcome: "cancelled", source: "retokenized", input_tokens: HI, output_tokens: 3 },
    });
  });

  test("and before the first token leaves the counts unknown", async () => {
    upstream.plays([stalls]);
    const entry = await hangUpAfter(() => upstream.requests.length === 1);
    expect(entry).toMatchObject({ outcome: "cancelled", source: "unknown", input_tokens: null });
  });

  slowTest("as a stop sequence does, if no counts follow it. It is not looked for in reasoning", async () => {
    upstream.plays([reasons("STOP?"), says("One ST"), says("OP two"), stalls]);
    const reply = await message({ stop_sequences: ["STOP"] });
    expect(reply).toMatchObject({ content: [{ text: "One " }], stop_sequence: "STOP" });
    expect(reply.usage.iterations).toMatchObject([{ output_tokens: sizeOf("STOP?") + sizeOf("One STOP two") }]);
    await expect.poll(() => upstream.ended).toBe(1);
  });

  test("as the end of the context does, which the upstream was not told of", async () => {
    const more = async (response) => {
      while (!response.destroyed) {
        response.write(`data: ${JSON.stringify(says(" word".repeat(500)))}\n\n`);
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
    };
    upstream.plays([says("Go"), more]);
    expect((await ask()).incomplete_details).toEqual({ reason: "max_output_tokens" });
    expect(upstream.requests[0]).not.toHaveProperty("max_tokens");
  });
});

test("a stream's running usage is our count, and its last the provider's", async () => {
  upstream.plays([says("Hello"), finishes(), reports(10, 5), DONE]);
  const chunks = await collect(await chat({ stream: true, stream_options: { continuous_usage_stats: true } }));
  expect([chunks[0].usage.prompt_tokens, chunks.at(-1).usage.prompt_tokens]).toEqual([HI, 10]);
});

test("metrics count rounds by source, and set our count beside the provider's", async () => {
  async function sample() {
    const lines = (await (await fetch(`${served.server.url}/metrics`)).text()).split("\n");
    const labels = ['source="unknown"', '"input",counted_by="upstream"', '"input",counted_by="runtime"'];
    return labels.map((label) => Number(lines.find((line) => line.includes(label))?.split(" ")[1] ?? 0));
  }
  const before = await sample();
  await roundOf(finishes(), DONE);
  await roundOf(says("A"), finishes(), reports(500, 1), DONE);
  expect((await sample()).map((value, at) => value - before[at])).toEqual([1, 500, HI]);
});

test("the usage route flags what is not exact", async () => {
  const route = `${served.server.url}/v1/organization/usage/completions?start_time=${Date.UTC(2030, 4, 6) / 1000}`;
  const { data } = await (await fetch(route)).json();
  const unknown_rounds = (await entries()).filter(({ source }) => source === "unknown").length;
  expect(data[0].results[0].inexact).toMatchObject({ unknown_rounds });
});

test("a key's budget is spent by the provider's figures, or without any by our count of the prompt", async () => {
  const keyed = served.services.forKey("team");
  await served.services.keys.create({ name: "team", admin: false }, { budget_tokens: 1000 }, new Date());
  const respond = () => finalResponse(streamResponse(keyed, { input: "Hi" }));
  upstream.plays([finishes(), DONE], [says("A"), finishes(), reports(800, 90), DONE]);
  await respond();
  await respond();
  // The key's cache label has 6 tokens, and the developer message around it 7.
  const prompt = HI + 13;
  expect(upstream.requests.map(({ max_tokens }) => max_tokens)).toEqual([1000 - prompt, 1000 - 2 * prompt]);
  await expect(respond()).rejects.toThrow("has spent 971 of its 1000 tokens");
});

test("the ledger of all these rounds verifies, and so does its export", async () => {
  const { json, runtime, dataDir } = commandsOn(served.dataDir);
  await runtime("audit", "export", "--format", "csv", "--output", `${dataDir}/all.csv`);
  const verdicts = await Promise.all([json("audit", "verify"), json("audit", "verify", `${dataDir}/all.csv`)]);
  expect(verdicts).toMatchObject(Array(2).fill({ ok: true, entries: (await entries()).length }));
});
