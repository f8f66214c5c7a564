/** Against llama.cpp's own server, whose metrics count the same tokens apart from what its replies say. */
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { serve } from "../../../src/index.ts";
import { hasLlamaServer, startLlamaServer } from "../../support/servers/llama-server.ts";
import { commandsOn } from "../../support/store/ledger.ts";

describe.skipIf(!hasLlamaServer)("llama.cpp's server as a chat upstream", () => {
  const it = {};
  beforeAll(async () => {
    it.llama = await startLlamaServer();
    const engine = { engine: "chat", engineUrl: [it.llama.url], usage: { cachedTokens: "all-rounds" } };
    it.server = await serve({ ...engine, model: "small", tools: [], port: 0, logLevel: "silent" });
    it.client = new OpenAI({ baseURL: `${it.server.url}/v1`, apiKey: "unused", maxRetries: 0 });
    it.anthropic = new Anthropic({ baseURL: it.server.url, apiKey: "unused", maxRetries: 0 });
  }, 600_000);
  afterAll(async () => {
    await it.server?.close();
    await it.llama?.close();
  });

  const question = { role: "user", content: "What is the capital of France? Answer in one sentence." };
  const asked = { model: "small", temperature: 0 };
  const { json } = commandsOn(process.env.RUNTIME_DATA_DIR);

  test("in every API, the bill is the server's count, and so is our own", async () => {
    const before = await it.llama.totals();
    const earlier = [
      { role: "system", content: "Be brief, café ☕." },
      { role: "user", content: "Hi" },
      { role: "assistant", content: "Hello." },
    ];
    const response = await it.client.responses.stream({ ...asked, input: [question] }).finalResponse();
    const chat = await it.client.chat.completions.create({ ...asked, messages: [...earlier, question] });
    const message = await it.anthropic.messages.create({ ...asked, max_tokens: 60, messages: [question] });
    const completion = await it.client.completions.create({ ...asked, max_tokens: 60, prompt: question.content });
    const texts = [response.output_text, chat.choices[0].message.content, message.content[0].text];
    expect([...texts, completion.choices[0].text]).toEqual(Array(4).fill(expect.stringContaining("Paris")));

    const { input_tokens, cache_read_input_tokens } = message.usage;
    const iteration = { ...message.usage.iterations[0], input_tokens: input_tokens + cache_read_input_tokens };
    const rounds = [...response.usage.rounds, ...chat.usage.rounds, iteration, ...completion.usage.rounds];
    // The server counts the token that ends the turn, which has no text.
    for (const { source, input_tokens, output_tokens, own_input_tokens, own_output_tokens } of rounds)
      expect([source, own_input_tokens, own_output_tokens + 1]).toEqual(["upstream", input_tokens, output_tokens]);

    const after = await it.llama.totals();
    const { total } = await json("usage");
    expect(total.cached_tokens).toBeGreaterThan(0);
    expect([total.input_tokens - total.cached_tokens, total.output_tokens]).toEqual([
      after.computed - before.computed,
      after.generated - before.generated,
    ]);
    expect(await json("audit", "counts", "--tolerance", "0", "--slack", "1")).toMatchObject({ ok: true });
  });

  test("an answer that is cut short has no such token, and a schema is held to", async () => {
    const cut = await it.client.responses.create({ ...asked, input: "Tell a long story.", max_output_tokens: 16 });
    expect(cut).toMatchObject({
      status: "incomplete",
      usage: { rounds: [{ output_tokens: 16, own_output_tokens: 16 }] },
    });
    const schema = { type: "object", properties: { city: { enum: ["Paris"] } }, required: ["city"] };
    const format = { type: "json_schema", name: "city", schema: { ...schema, additionalProperties: false } };
    const { output_text } = await it.client.responses.create({ ...asked, input: [question], text: { format } });
    expect(JSON.parse(output_text)).toEqual({ city: "Paris" });
  });

  test("a hang-up stops the server, and the ledger verifies", async () => {
    // With the end of the turn ruled out, only the hang-up can stop it before 1,500 tokens.
    const endless = {
      ...asked,
      messages: [question],
      max_tokens: 1500,
      logit_bias: { 0: -100, 2: -100 },
      stream: true,
    };
    let [id, pieces] = ["", 0];
    for await (const chunk of await it.client.chat.completions.create(endless)) {
      id = chunk.id;
      if (++pieces === 6) break;
    }
    const isBusy = async () => (await (await fetch(`${it.llama.url}/slots`)).json()).some((slot) => slot.is_processing);
    await expect.poll(isBusy, { timeout: 10_000 }).toBe(false);
    await expect.poll(() => it.llama.log(), { timeout: 10_000 }).toContain("cancel task");
    const { rounds } = await json("usage", "--run", id);
    expect(rounds).toMatchObject([{ outcome: "cancelled", source: "retokenized" }]);
    expect(rounds[0].output_tokens).toBeGreaterThanOrEqual(5);
    expect(await json("audit", "verify")).toMatchObject({ ok: true });
  });
});
