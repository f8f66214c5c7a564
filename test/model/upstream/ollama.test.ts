import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createRuntime } from "../../../src/index.ts";
import { loopback, sendJson } from "../../support/servers/loopback.ts";
import { hasOllama, startOllama } from "../../support/servers/ollama.ts";
import { commandsOn } from "../../support/store/ledger.ts";

async function connect({ url }, options) {
  const runtime = await createRuntime({ engine: "chat", engineUrl: [url], tools: [], ...options });
  onTestFinished(() => runtime.close());
  return runtime;
}

test("Ollama is made to load the model, and is then asked for its context", async () => {
  const models = [{ name: "other:latest", context_length: 100 }];
  const ollama = await loopback(({ path, body }, response) => {
    if (path === "/api/generate") models.push({ name: body.model, context_length: 4096 });
    sendJson(response, path === "/v1/models" ? { data: [{ id: "gpt-oss:20b" }] } : { models });
  });
  onTestFinished(ollama.close);
  expect((await connect(ollama)).model.context_window).toBe(4096);
});

describe.runIf(hasOllama)("Ollama's server (needs TEST_OLLAMA)", () => {
  const it = {};
  beforeAll(async () => {
    it.ollama = await startOllama(1024);
  }, 600_000);
  afterAll(() => it.ollama?.close());

  const SMALL = { model: "small", engineModel: "small" };
  const question = { role: "user", content: "What is the capital of France? Answer in one sentence." };
  const long = [{ role: "user", content: "word ".repeat(2000) }, { role: "assistant", content: "Noted." }, question];
  const asked = { temperature: 0, max_output_tokens: 16 };

  test("answers within the context that it gives, and is sent nothing longer", async () => {
    const runtime = await connect(it.ollama, SMALL);
    expect(runtime.model.context_window).toBe(1024);
    const { output, usage } = await runtime.respond({ ...asked, input: [question] });
    expect([output[0].content[0].text, usage.rounds[0].source]).toEqual([expect.stringContaining("Paris"), "upstream"]);
    await expect(runtime.respond({ ...asked, input: long })).rejects.toMatchObject({ code: "context_length_exceeded" });
    await expect.poll(() => it.ollama.log().match(/POST +"\/v1\/chat\/completions"/g)).toHaveLength(1);
    await expect.poll(() => it.ollama.log(), { timeout: 10_000 }).toContain("Ollama cloud disabled: true");
  }, 120_000);

  test("behind a gateway that hides its context, is caught dropping the prompt", async () => {
    const gateway = await loopback(async ({ path, body }, response) => {
      if (!path.startsWith("/v1/")) return sendJson(response, {}, 404);
      const reply = await fetch(it.ollama.url + path, body && { method: "POST", body: JSON.stringify(body) });
      response.writeHead(reply.status, { "content-type": reply.headers.get("content-type") }).end(await reply.text());
    });
    onTestFinished(gateway.close);
    const runtime = await connect(gateway, SMALL);
    const { id, status, error } = await runtime.respond({ ...asked, input: long });
    expect([status, error.code]).toEqual(["failed", "context_length_exceeded"]);
    expect(error.message).toContain("OLLAMA_CONTEXT_LENGTH");
    const { rounds } = await commandsOn(process.env.RUNTIME_DATA_DIR).json("usage", "--run", id);
    expect(rounds).toMatchObject([{ outcome: "failed", source: "upstream" }]);
  }, 120_000);
});
