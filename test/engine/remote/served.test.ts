/** The whole runtime, from its settings up, on stand-ins for gpt-oss. */

import { readdirSync } from "node:fs";
import OpenAI from "openai";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { createRuntime, defineFunction, serve } from "../../../src/index.ts";
import { oneLine, run } from "../../support/cli.ts";
import { temporaryFolder } from "../../support/files.ts";
import { kept } from "../../support/kept.ts";
import { ids, spell } from "../../support/models/o200k.ts";
import { filesIn, startHub } from "../../support/servers/hub.ts";
import { loopback, sendJson } from "../../support/servers/loopback.ts";
import { slowTest } from "../../support/slow.ts";
import { answers, KINDS, says, standIn } from "./support.ts";

// gpt-oss needs no download, and would fail here if it tried one.
process.env.HF_ENDPOINT = kept(await loopback((_, response) => sendJson(response, {}, 404))).url;

const CALL =
  "<|channel|>analysis<|message|>I must ask.<|end|><|start|>assistant<|channel|>commentary to=functions.now<|message|>{}<|call|>";
const withTool = (prompt) => (spell(prompt).includes("functions.now to=") ? answers("It is noon.") : says(CALL));
const now = { name: "now", description: "The time.", parameters: z.object({}), run: () => "noon" };
const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const text = { format: { type: "json_schema", name: "n", schema } };
const textOf = (response) => response.output.at(-1).content[0].text;

describe.each(KINDS)("%s", async (engine) => {
  const server = await standIn(engine);
  const runtime = kept(await createRuntime({ engine, engineUrl: [`${server.url}/v1/`], tools: [] }));

  test("a run with a tool has the server's own counts, round by round", async () => {
    server.options.script = withTool;
    const response = await runtime.respond({ input: "The time?" }, { functions: [defineFunction(now)] });
    const [first, second] = server.rounds;
    expect(textOf(response)).toBe("It is noon.");
    expect(second.prompt.slice(0, first.prompt.length + first.output.length)).toEqual([...first.prompt, ...ids(CALL)]);
    expect(second.cached).toBeGreaterThan(first.prompt.length);
    expect(response.usage.rounds).toMatchObject(
      [first, second].map(({ prompt, output, cached }, at) => ({
        ...{ input_tokens: prompt.length, output_tokens: output.length, cached_tokens: cached },
        ...{ reasoning_tokens: [4, 0][at], source: "engine" },
      })),
    );
  });

  test("reasoning is stopped at its budget, and the server is given the opened answer", async () => {
    const opened = "‹end›‹start›assistant‹channel›final‹message›";
    const thinking = says("<|channel|>analysis<|message|>one two three four five six seven eight");
    server.options.script = (prompt) => (spell(prompt).endsWith(opened) ? says("Noon.<|return|>") : thinking);
    const response = await runtime.respond({ input: "The time?", thinking_token_budget: 2 });
    expect([textOf(response), response.answer_forced]).toEqual(["Noon.", "reasoning_budget"]);
    expect(spell(server.rounds.at(-1).prompt.slice(-8))).toBe(`one two${opened}`);
    expect(response.usage.rounds).toMatchObject([{ output_tokens: 5, reasoning_tokens: 2 }, { tool_output_tokens: 6 }]);
  });

  slowTest("a schema is passed on as a grammar, and output that breaks it fails by name", async () => {
    server.options.script = () => answers('{"n": 7}');
    expect(textOf(await runtime.respond({ input: "A number?", text }))).toBe('{"n": 7}');
    const { grammar, sampling_params, structured_outputs } = server.rounds.at(-1).body;
    const sent = grammar ?? sampling_params?.ebnf ?? JSON.parse(structured_outputs.structural_tag).format.grammar;
    expect(sent).toMatch(/^root ::= /);

    for (const broken of ['{"n": "seven"}', '{"n": 7']) {
      server.options.script = () => answers(broken);
      expect(await runtime.respond({ input: "A number?", text })).toMatchObject({
        status: "failed",
        error: { message: expect.stringContaining("text.format.schema was not enforced") },
      });
    }
  });

  slowTest("a grammar that the server will not take is refused by name", async () => {
    const error = { code: 400, message: "Failed to parse grammar" };
    server.options.script = () => [(response) => sendJson(response, { error }, 400)];
    const outcome = await runtime.respond({ input: "A number?", text }).catch((thrown) => ({ error: thrown }));
    expect(outcome.error.message).toMatch(/^text.format.schema cannot be enforced\..*Failed to parse grammar/);
  });
});

slowTest("a grammar that llama.cpp would pass over in silence is refused by name, and not sent", async () => {
  const server = await standIn("llamacpp");
  const { url } = kept(
    await serve({ engine: "llamacpp", engineUrl: [server.url], port: 0, tools: [], logLevel: "silent" }),
  );
  const format = { type: "grammar", syntax: "lark", definition: 'start: start "+1" | "1"' };
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" });
  const asked = client.responses.create({ input: "Add.", tools: [{ type: "custom", name: "sum", format }] });
  await expect(asked).rejects.toMatchObject({
    status: 400,
    message: expect.stringMatching(/tools cannot be enforced.*begin with itself/),
  });
  expect(server.rounds).toEqual([]);
});

slowTest("a client whose grammar the engine will not take is not told where that is", async () => {
  const server = await standIn("vllm");
  const { url } = kept(
    await serve({ engine: "vllm", engineUrl: [server.url], port: 0, tools: [], logLevel: "silent" }),
  );
  server.options.script = () => [(response) => sendJson(response, { error: { message: "Bad grammar" } }, 400)];
  const asked = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).responses.create({ input: "A number?", text });
  await expect(asked).rejects.toThrow(
    "text.format.schema cannot be enforced. The engine answered HTTP 400: Bad grammar.",
  );
});

describe("two replicas", async () => {
  const servers = [await standIn("sglang"), await standIn("sglang")];
  const options = { engine: "sglang", engineUrl: servers.map(({ url }) => url), remote: { healthSeconds: 0.1 } };
  const { url } = kept(await serve({ ...options, port: 0, tools: [], logLevel: "silent" }));
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });
  const ask = (fields) => client.responses.create({ model: "gpt-oss-20b", ...fields });
  const health = async () => (await fetch(`${url}/health`)).status;

  slowTest("conversations with one system prompt are spread out, and each stays with its cache", async () => {
    const instructions = "Be brief. ".repeat(400);
    const questions = Array.from({ length: 24 }, (_, at) => `Question ${at}?`);
    for (const input of questions) {
      const first = await ask({ instructions, input });
      const { usage } = await ask({ instructions, input: "And then?", previous_response_id: first.id });
      expect(usage.input_tokens_details.cached_tokens).toBeGreaterThanOrEqual(first.usage.input_tokens);
    }
    expect(servers.map(({ rounds }) => rounds.length > 0)).toEqual([true, true]);
  });

  test("a round that fails over is billed once", async () => {
    let attempts = 0;
    for (const server of servers)
      server.options.script = () => (attempts++ === 0 ? [(response) => response.destroy()] : answers("Hi"));
    const before = servers.map(({ rounds }) => rounds.length);
    const { usage } = await ask({ input: "Anyone?" });
    expect(servers.map(({ rounds }, at) => rounds.length - before[at])).toEqual([1, 1]);
    const inputTokens = servers[0].rounds.at(-1).prompt.length;
    expect(usage).toMatchObject({ input_tokens: inputTokens, output_tokens: 5, rounds: [{ output_tokens: 5 }] });
  });

  test("the server is unready while no replica is up, and recovers by itself", async () => {
    for (const server of servers) server.options.health = 503;
    await vi.waitFor(async () => expect(await health()).toBe(503), 20_000);
    await expect(ask({ input: "Anyone?" })).rejects.toMatchObject({ status: 503 });
    servers[1].options.health = 200;
    await vi.waitFor(async () => expect(await health()).toBe(200), 20_000);
    expect((await ask({ input: "Anyone?" })).output_text).toBe("Hi");
  });
});

describe("the command line", async () => {
  const server = await standIn("vllm");
  const flags = ["--engine", "vllm", "--engine-url", server.url, "--tools", "none"];

  slowTest("chat answers, and says what is missing or wrong", async () => {
    expect(await run(["chat", "Hello", ...flags])).toMatchObject({ code: 0, stdout: "Hi\n" });
    expect(await run(["chat", "Hello", "--engine", "vllm"])).toEqual(oneLine(/--engine-url/));
    expect(await run(["chat", "Hello", "--engine-url", server.url])).toEqual(oneLine(/--engine-url.*--engine /));
    expect(await run(["chat", "Hello", ...flags, "--model", "demo"])).toEqual(oneLine(/tokenizer is not demo's/));
    expect(await run(["chat", "Hello", ...flags.with(1, "llamacpp")])).toEqual(oneLine(/HTTP 404.*Check --engine/));
  });

  slowTest("doctor tries each replica", async () => {
    const down = await standIn("vllm", { health: 503 });
    const { stdout, code } = await run(["doctor", "--json", ...flags, "--engine-url", down.url]);
    expect(JSON.parse(stdout).slice(0, 3)).toEqual([
      { part: "model", state: "works", detail: "gpt-oss-20b: its tokenizer is built in." },
      { part: "engine", state: "works", detail: `vllm at ${server.url}, with a context of 4096 tokens.` },
      { part: "engine", state: "fails", detail: expect.stringContaining(`${down.url} answered HTTP 503`) },
    ]);
    expect(code).toBe(1);
  });

  slowTest("bench times the server", async () => {
    server.options.script = () => says(" a".repeat(100));
    const { results } = JSON.parse((await run(["bench", "--json", ...flags])).stdout);
    expect(results.map(({ context_tokens }) => context_tokens)).toEqual([128, 2048, 4031]);
    expect(server.rounds.slice(-3).map(({ output }) => output.length)).toEqual([65, 65, 65]);
  });

  slowTest("pull fetches a model's tokenizer and configuration, and none of its weights", async () => {
    const hub = await startHub("acme/demo", filesIn("models/demo"));
    const env = { HF_ENDPOINT: hub.url, RUNTIME_MODELS_DIR: temporaryFolder() };
    const { folder } = JSON.parse((await run(["pull", "acme/demo", "--engine", "vllm", "--json"], { env })).stdout);
    const wanted = ["config.json", "generation_config.json", "tokenizer.json"];
    expect([readdirSync(folder), hub.requests.map(({ path }) => path)]).toEqual([wanted, wanted]);
    hub.stop();
    const offline = await run(["chat", "Hello", ...flags, "--model", "acme/demo"], { env });
    expect(offline).toEqual(oneLine(/tokenizer is not acme\/demo's/));
  });
});
