import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { createRuntime, defineFunction } from "../../../src/index.ts";
import { run, start } from "../../support/cli.ts";
import { temporaryFolder } from "../../support/files.ts";
import { chatUpstream, DONE, figures, finishes, reports, says, stalls } from "../../support/servers/chat-upstream.ts";
import { loopback, sendEvent, sendJson } from "../../support/servers/loopback.ts";
import { slowTest } from "../../support/slow.ts";
import { commandsOn } from "../../support/store/ledger.ts";

async function upstreamOf(models) {
  const upstream = await chatUpstream(models);
  onTestFinished(upstream.close);
  return upstream;
}

async function connect({ url }, options) {
  const runtime = await createRuntime({ engine: "chat", engineUrl: [url], model: "demo", tools: [], ...options });
  onTestFinished(() => runtime.close());
  return runtime;
}

test("runtime chat answers through a provider's gpt-oss, with no download", async () => {
  const upstream = await upstreamOf([{ id: "llama" }, { id: "openai/gpt-oss-20b" }]);
  upstream.plays([says("Hello."), finishes(), reports(70, 9), DONE]);
  const args = ["chat", "--engine", "chat", "--engine-url", `${upstream.url}/v1`, "--tools", "none", "Hi"];
  const { stdout, code } = await run(args, { env: { HF_ENDPOINT: upstream.url } });
  expect([code, stdout.trim(), upstream.requests[0].model]).toEqual([0, "Hello.", "openai/gpt-oss-20b"]);
});

test("an unstreamed request asks for no stream options, and the library runs its functions", async () => {
  const upstream = await upstreamOf([]);
  const whole = (message, usage) => [(response) => sendJson(response, { choices: [{ message }], usage })];
  const tool_calls = [{ id: "a", function: { name: "double", arguments: { n: 2 } } }];
  upstream.plays(whole({ content: null, tool_calls }, figures(10, 5)), whole({ content: "4" }));
  const chat = { stream: false, basePath: "/v1/openai/", maxTokensField: "max_completion_tokens" };
  const runtime = await connect(upstream, { chat, engineModel: "theirs" });
  const double = defineFunction({ name: "double", parameters: z.object({ n: z.number() }), run: ({ n }) => 2 * n });
  const { usage } = await runtime.respond({ input: "Hi", max_output_tokens: 30 }, { functions: [double] });
  expect(usage.rounds).toMatchObject([
    { source: "upstream", input_tokens: 10 },
    { source: "retokenized", output_tokens: 1 },
  ]);
  const { path, body } = upstream.calls.at(-1);
  expect([path, body.messages.at(-1).content]).toEqual(["/v1/openai/chat/completions", "4"]);
  expect(body).toMatchObject({ model: "theirs", stream: false, max_completion_tokens: 25 });
  expect(upstream.requests.flatMap(Object.keys)).not.toContain("stream_options");
});

test("the context is the upstream's, or less", async () => {
  const upstream = await upstreamOf([{ id: "demo", context_window: 300 }]);
  const runtimes = await Promise.all([null, 200, 400].map((context) => connect(upstream, { context })));
  expect(runtimes.map(({ model }) => model.context_window)).toEqual([300, 200, 300]);
});

slowTest("Ollama's context is followed through a restart, so a small cut is no success", async () => {
  const ollama = { tokens: 1000, isUp: true, rounds: 0 };
  const server = await loopback(({ path }, response) => {
    if (!ollama.isUp) return sendJson(response, {}, 503);
    if (path === "/api/ps")
      return sendJson(response, { models: [{ name: "demo:latest", context_length: ollama.tokens }] });
    if (path !== "/v1/chat/completions") return sendJson(response, { data: [{ id: "demo" }] });
    ollama.rounds += 1;
    for (const step of [says("Yes."), finishes(), reports(400, 2), DONE]) sendEvent(response, step);
    response.end();
  });
  onTestFinished(server.close);
  const runtime = await connect(server, { model: "gpt-oss-20b", engineModel: "demo", remote: { retries: 0 } });
  const ask = (words) =>
    runtime.respond({ input: "word ".repeat(words) }).then(
      ({ error }) => error?.code,
      ({ code }) => code,
    );
  expect(await ask(400)).toBeUndefined();
  ollama.tokens = 400;
  expect([await ask(400), await ask(400), ollama.rounds]).toEqual([
    "context_length_exceeded",
    "context_length_exceeded",
    2,
  ]);

  // It restarts between two health checks, and is sent no prompt that is short enough to reach it.
  ollama.tokens = 1000;
  await expect.poll(() => ask(400), { timeout: 20_000 }).toBeUndefined();

  ollama.tokens = 400;
  expect(await ask(400)).toBe("context_length_exceeded");
  ollama.isUp = false;
  await ask(1);
  Object.assign(ollama, { isUp: true, tokens: 1000 });
  await expect.poll(() => ask(400), { timeout: 20_000 }).toBeUndefined();
});

test("each replica is asked by its own name for the model, and the smallest context holds", async () => {
  const small = await upstreamOf([{ id: "demo", max_model_len: 300 }]);
  const large = await upstreamOf([{ id: "acme/demo", max_model_len: 400 }]);
  const runtime = await connect(small, { engineUrl: [small.url, large.url], remote: { retries: 0 } });
  for (const upstream of [small, large]) upstream.plays([(response) => sendJson(response, {}, 503)]);
  await runtime.respond({ input: "Hi" }).catch(() => undefined);
  expect([small, large].map(({ requests }) => requests[0].model)).toEqual(["demo", "acme/demo"]);
  expect(runtime.model.context_window).toBe(300);
});

test("a server of several other models is not guessed at", async () => {
  const upstream = await upstreamOf([{ id: "a" }, { id: "b" }]);
  await expect(connect(upstream)).rejects.toThrow("It serves a, b. Name it with --engine-model.");
});

slowTest(
  "a process that is killed while the upstream has its request leaves an unknown round, not a zero",
  async () => {
    const upstream = await upstreamOf([]);
    upstream.plays([stalls]);
    const { dataDir, json } = commandsOn(temporaryFolder());
    const flags = ["--engine", "chat", "--engine-url", upstream.url, "--model", "demo", "--tools", "none"];
    const child = start(["chat", ...flags, "--data-dir", dataDir, "Hi"]);
    await expect.poll(() => upstream.requests.length, { timeout: 60_000 }).toBe(1);
    child.kill("SIGKILL");
    await once(child, "exit");
    expect((await json("usage")).total).toMatchObject({ rounds: 1, inexact: { unknown_rounds: 1 } });
    expect(await json("audit", "verify")).toMatchObject({ ok: true });
  },
);
