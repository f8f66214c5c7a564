/** llama.cpp's own server, with `small`. Its metrics and its unstreamed replies are the independent counts. */
import { Ajv } from "ajv";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { createRuntime, defineFunction } from "../../../src/index.ts";
import { createLog } from "../../../src/runtime/assemble.ts";
import { connectTokenEngine } from "../../../src/runtime/assemble-remote.ts";
import { loadSettings } from "../../../src/settings/load.ts";
import { hasLlamaServer, startLlamaServer } from "../../support/servers/llama-server.ts";

describe.runIf(hasLlamaServer)("llama.cpp's server (needs TEST_LLAMA_SERVER)", () => {
  const it = {};
  beforeAll(async () => {
    it.server = await startLlamaServer(["-c", "1024"]);
    it.options = { engine: "llamacpp", engineUrl: [it.server.url], model: "small", tools: [] };
    it.runtime = await createRuntime(it.options);
    it.model = await connectTokenEngine(await loadSettings(it.options, process.env), createLog("silent"));
  }, 600_000);
  afterAll(() =>
    Promise.all([it.runtime, it.model?.engine, it.model?.tokenizer, it.server].map((part) => part?.close())),
  );

  const post = async (path, body) =>
    (await fetch(it.server.url + path, { method: "POST", body: JSON.stringify(body) })).json();
  const respond = (request, options) =>
    it.runtime.respond({ temperature: 0, max_output_tokens: 60, ...request }, options);
  const textOf = (response) => response.output.at(-1).content[0].text;

  /** Responds, and checks the usage against what the server says that it computed and generated meanwhile. */
  async function counted(request, options, pastTheEnd = 0) {
    const before = await it.server.totals();
    const response = await respond(request, options);
    const after = await it.server.totals();
    const { rounds, output_tokens } = response.usage;
    expect(response.error).toBeNull();
    expect(rounds.reduce((sum, round) => sum + round.input_tokens - round.cached_tokens, 0)).toBe(
      after.computed - before.computed,
    );
    expect(output_tokens + pastTheEnd).toBe(after.generated - before.generated);
    return response;
  }

  test("settings past what 32 bits hold mean what they mean in process, and the server lives", async () => {
    const input = "Tell a story.";
    const text = async (fields) => textOf(await respond({ input, max_output_tokens: 8, seed: 1, ...fields }));
    const greedy = await text({});
    expect([await text({ temperature: 1e-40 }), await text({ temperature: 1, top_p: 1e-50 })]).toEqual([
      greedy,
      greedy,
    ]);
    const free = await text({ temperature: 2, top_p: 1, top_k: 0 });
    expect(free).not.toBe(greedy);
    expect(await text({ temperature: 2, top_p: 1, top_k: 2 ** 32 + 1 })).toBe(free);
    const logit_bias = Object.fromEntries(Array.from({ length: 49_152 }, (_, id) => [id, 0]));
    expect(await text({ logit_bias, top_logprobs: 20 })).toBe(greedy);
  });

  async function generated(generation) {
    const events = [];
    const defaults = { stopIds: [2], sampling: { temperature: 0, topP: 1, topK: 0 } };
    for await (const event of it.model.engine.generate({ ...defaults, ...generation }, new AbortController().signal))
      events.push(event);
    return { ids: events.flatMap(({ ids = [] }) => ids), scores: events.flatMap(({ scores = [] }) => scores) };
  }

  test("a conversation's counts are the server's, and its second turn is cached", async () => {
    const input = "What is the capital of France?";
    const first = await counted({ input });
    expect([first.status, textOf(first)]).toEqual(["completed", expect.stringContaining("Paris")]);
    const { prompt } = await post("/apply-template", { messages: [{ role: "user", content: input }] });
    expect(first.usage.input_tokens).toBe(
      (await post("/tokenize", { content: prompt, parse_special: true })).tokens.length,
    );
    const second = await counted({ input: "And of Italy?", previous_response_id: first.id, max_output_tokens: 4 });
    expect(second.usage.input_tokens_details.cached_tokens).toBe(first.usage.total_tokens - 1);
  });

  test("ids that its stream withholds are those of its unstreamed reply", async () => {
    const prompt = await it.model.tokenizer.encode(["鱻 🦙 鱻 🦙 鱻 🦙 鱻 🦙"]);
    const { tokens, content } = await post("/completion", {
      prompt,
      n_predict: 12,
      temperature: 0,
      return_tokens: true,
    });
    expect(content).toBe(" 鱻 🦙 鱻 🦙");
    expect((await generated({ prompt, maxTokens: 12 })).ids).toEqual(tokens);
    expect((await generated({ prompt, maxTokens: 5 })).ids).toHaveLength(5);
  });

  test("a seed repeats, a bias applies, and scores are from before both", async () => {
    const prompt = await it.model.tokenizer.encode(["Once upon a"]);
    const sampled = async (seed) =>
      (await generated({ prompt, maxTokens: 8, sampling: { temperature: 1.5, topP: 1, topK: 40, seed } })).ids;
    await sampled(1); // From now on the prompt is cached alike.
    expect(await sampled(-7)).toEqual(await sampled(-7));
    expect(await sampled(8)).not.toEqual(await sampled(-7));
    const [dog] = await it.model.tokenizer.encode([" dog"]);
    const likeliest = (await generated({ prompt, maxTokens: 1 })).ids;
    const sampling = { temperature: 0, topP: 1, topK: 0, logitBias: new Map([[dog, 100]]) };
    const { ids, scores } = await generated({ prompt, maxTokens: 1, sampling, topLogprobs: 1 });
    expect([ids, scores[0].top.map(({ id }) => id)]).toEqual([[dog], likeliest]);
    expect(scores[0].logprob).toBeLessThan(-5);
  });

  test("a slot's context can be filled to its last token", async () => {
    expect(it.runtime.model.context_window).toBe(512);
    const prompt = (await it.model.tokenizer.encode([" one two".repeat(300)])).slice(0, 508);
    expect((await generated({ prompt, maxTokens: 4 })).ids).toHaveLength(4);
  });

  test("a schema is enforced", async () => {
    const properties = {
      city: { type: "string", maxLength: 12 },
      sign: { type: "string", pattern: "^[α-ω]{2}€$" },
      n: { type: "integer", minimum: 3, maximum: 9 },
    };
    const schema = { type: "object", properties, required: Object.keys(properties), additionalProperties: false };
    const response = await counted({
      input: "Describe Paris.",
      text: { format: { type: "json_schema", name: "city", schema } },
    });
    expect(new Ajv().validate(schema, JSON.parse(textOf(response)))).toBe(true);
  });

  test("a forced call is run, and the next round is computed from the cache", async () => {
    const parameters = z.object({ city: z.enum(["Oslo", "Lima"]) });
    const functions = [defineFunction({ name: "weather", parameters, run: ({ city }) => `Rain in ${city}.` })];
    // A template's round is over at `</tool_call>`. The server goes on to its end token, which is not billed.
    const { usage } = await counted(
      { input: "The weather in Oslo?", tool_choice: "required", max_output_tokens: 70 },
      { functions },
      1,
    );
    const [first, second] = usage.rounds;
    expect(first.tool).toBe("functions.weather");
    expect(second.cached_tokens).toBe(first.input_tokens + first.output_tokens);
  });

  test("a hang-up stops the server", async () => {
    const hangUp = new AbortController();
    const request = { input: "Write a long story.", temperature: 0, max_output_tokens: 400 };
    let last: unknown;
    for await (last of it.runtime.stream(request, { signal: hangUp.signal }))
      if (last.type === "response.output_text.delta") hangUp.abort();
    expect(last.response).toMatchObject({ status: "cancelled", usage: { rounds: [{ source: "engine" }] } });
    const slots = async () => (await fetch(`${it.server.url}/slots`)).json();
    await expect.poll(async () => (await slots()).some((slot) => slot.is_processing), { timeout: 60_000 }).toBe(false);
    await expect.poll(() => it.server.log(), { timeout: 10_000 }).toContain("cancel task");
  });

  test("another model's tokenizer is refused", async () => {
    await expect(createRuntime({ ...it.options, model: "gpt-oss-20b" })).rejects.toMatchObject({
      code: "engine_mismatch",
    });
  });
});
