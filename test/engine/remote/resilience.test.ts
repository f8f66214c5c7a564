import { EventEmitter, once } from "node:events";
import { describe, expect, test } from "vitest";
import { Replicas } from "../../../src/engine/remote/replicas.ts";
import { kept } from "../../support/kept.ts";
import { collect } from "../../support/scripted.ts";
import { loopback, sendEvent, sendJson } from "../../support/servers/loopback.ts";
import { answers, drain, engineOn, generation, KINDS, standIn } from "./support.ts";

const sampled = (fields) => ({ sampling: { temperature: 1, topP: 1, topK: 0, ...fields } });
const biases = (length) => sampled({ logitBias: new Map(Array.from({ length }, (_, id) => [id, -1])) });

describe("an engine's own limits", () => {
  test("vLLM is sent 1,024 biases, and never 1,025", async () => {
    const server = await standIn("vllm");
    const engine = await engineOn("vllm", [server]);
    expect((await drain(engine, biases(1024))).error).toBeUndefined();
    expect((await drain(engine, biases(1025))).error).toMatchObject({ code: "invalid_value", param: "logit_bias" });
    expect(server.rounds).toHaveLength(1);
  });

  test.each(KINDS)("%s is sent no value that 32 bits cannot hold", async (kind) => {
    const server = await standIn(kind);
    const engine = await engineOn(kind, [server]);
    for (const fields of [{ temperature: 1e-40 }, { topP: 1e-50 }, { topK: 2 ** 32 + 1 }])
      await drain(engine, sampled(fields));
    expect(server.rounds.map(({ body }) => body.sampling_params ?? body)).toMatchObject([
      { temperature: 0, top_p: 1 },
      { temperature: 0, top_p: 1 },
      { temperature: 1, top_k: kind === "llamacpp" ? 0 : -1 },
    ]);
  });
});

describe("a request that a replica dies on", () => {
  const FATAL = [7, 7, 7];
  const DEATHS = {
    "a crash": (server) => server.close(),
    "vLLM's error event": (server, response) => {
      server.options.health = 503;
      sendEvent(response, { error: { message: "The server had an error while processing your request.", code: 500 } });
      response.end();
    },
  };

  async function threeReplicas(onFatal) {
    const servers = await Promise.all([1, 2, 3].map(() => standIn("vllm")));
    for (const server of servers)
      server.options.script = (prompt) => (prompt[0] === 7 ? [(response) => onFatal(server, response)] : answers("Hi"));
    return { engine: await engineOn("vllm", servers), asked: () => servers.flatMap(({ rounds }) => rounds).length };
  }

  test.each(Object.keys(DEATHS))("with %s reaches no other, even if its client retries", async (death) => {
    const { engine, asked } = await threeReplicas(DEATHS[death]);
    for (const _ of [1, 2, 3])
      expect((await drain(engine, { prompt: FATAL })).error).toMatchObject({
        code: "engine_failed",
        message: expect.stringContaining("is not sent to the others"),
      });
    expect(asked()).toBe(1);
    expect((await drain(engine)).error).toBeUndefined();
  });

  test("after its first token reaches no other either", async () => {
    const servers = await Promise.all([1, 2, 3].map(() => standIn("vllm")));
    for (const server of servers)
      server.options.script = (prompt) =>
        prompt[0] === 7 ? [[40], (response) => DEATHS["vLLM's error event"](server, response)] : answers("Hi");
    const engine = await engineOn("vllm", servers);
    const codes = [];
    for (const _ of [1, 2, 3]) codes.push((await drain(engine, { prompt: FATAL })).error.code);
    expect(codes).toEqual(["unavailable", "engine_failed", "engine_failed"]);
    expect(servers.flatMap(({ rounds }) => rounds)).toHaveLength(1);
    expect((await drain(engine)).error).toBeUndefined();
  });

  test("is told from one that only failed, which goes on to the next", async () => {
    let failures = 0;
    const { engine, asked } = await threeReplicas((_, response) => {
      failures += 1;
      sendJson(response, { error: "No" }, failures < 3 ? 500 : 400);
    });
    expect((await drain(engine, { prompt: FATAL })).error.code).toBe("invalid_value");
    expect(asked()).toBe(3);
  });

  test.each([
    ["before", [], "engine_failed"],
    ["after", [[40]], "unavailable"],
  ])("leaves another that was lost with it %s its first token free to come again", async (_, tokens, code) => {
    const servers = [await standIn("vllm"), await standIn("vllm")];
    let arrived = 0;
    for (const server of servers)
      server.options.script = () => (++arrived > 2 ? answers("Hi") : [...tokens, waitOrDie(server, arrived)]);
    const waitOrDie = (server, nth) => (response) =>
      nth === 2 ? new Promise((sent) => response.write("\n", sent)).then(server.close) : once(response, "close");
    const engine = await engineOn("vllm", servers);
    const lost = await Promise.all([drain(engine, { maxTokens: 50 }), drain(engine)]);
    expect(lost.map(({ error }) => error.code)).toEqual([code, code]);
    expect((await drain(engine)).error).toBeUndefined();
  });
});

describe("a replica that misses a health check", () => {
  const MISSES = { silence: () => undefined, "a 503": (response) => sendJson(response, {}, 503) };

  async function busyReplica() {
    const state = { health: (response) => sendJson(response, {}), isListening: true, calls: new EventEmitter() };
    const server = kept(
      await loopback(({ path }, response) => {
        if (path === "/health") return state.health(response);
        if (path === "/go") return state.calls.emit("call", response);
        if (state.isListening) sendJson(response, {});
      }),
    );
    const options = { healthPath: "/health", quickPath: "/quick", log: { info() {}, warn() {} }, retries: 0 };
    const timeouts = { connectSeconds: 10, silenceSeconds: 10, healthSeconds: 3600 };
    const settings = { ...options, ...timeouts, urls: [server.url] };
    const replicas = kept(await Replicas.start(settings));
    settings.connectSeconds = 0.3;
    const call = () => replicas.attempts({}, (replica) => replica.events({ path: "/go", body: {} }));
    return Object.assign(state, { replicas, start: call });
  }

  test.each(Object.keys(MISSES))("by %s is up while it has a call, and down once that fails", async (miss) => {
    const state = await busyReplica();
    Object.assign(state, { health: MISSES[miss], isListening: false });
    const first = state.start().next();
    const [response] = await once(state.calls, "call");
    await state.replicas.check();
    expect(state.replicas.fault).toBeUndefined();
    response.destroy();
    await expect(first).rejects.toMatchObject({ code: "unavailable" });
    await state.replicas.check();
    expect(state.replicas.fault).toBeDefined();
  });

  test("is up while another process keeps it busy, as long as it answers at all", async () => {
    const state = await busyReplica();
    state.health = MISSES.silence;
    await state.replicas.check();
    expect(state.replicas.fault).toBeUndefined();
    state.isListening = false;
    await state.replicas.check();
    expect(state.replicas.fault).toBeDefined();
  });

  test("is up again as soon as it sends tokens", async () => {
    const state = await busyReplica();
    state.health = MISSES["a 503"];
    await state.replicas.check();
    expect(state.replicas.fault).toBeDefined();
    const first = state.start().next();
    const [stream] = await once(state.calls, "call");
    state.health = async (response) => {
      sendEvent(stream, "token");
      await first;
      MISSES["a 503"](response);
    };
    await state.replicas.check();
    expect(state.replicas.fault).toBeUndefined();
  });
});

describe("a prompt's scores", () => {
  const cases = ["vllm", "sglang"].flatMap((kind) => [0, 2].map((maxTokens) => [kind, maxTokens]));
  test.each(cases)("come from %s before its %i tokens", async (kind, maxTokens) => {
    const engine = await engineOn(kind, [await standIn(kind, { script: () => [[40], [41], [42]] })]);
    const asked = generation({ prompt: [11, 12, 13], maxTokens, topLogprobs: 1, scoresPrompt: true });
    const events = await collect(engine.generate(asked, new AbortController().signal));
    const best = (id, logprob) => [{ id, logprob }];
    expect(events.filter(({ type }) => type !== "cached")).toMatchObject([
      { type: "admitted" },
      {
        type: "promptScores",
        scores: [
          { logprob: -0.01, top: best(12, -0.01) },
          { logprob: -0.02, top: best(13, -0.02) },
        ],
      },
      ...[40, 41].slice(0, maxTokens).map((id, at) => ({ ids: [id], scores: [{ logprob: -at - 1 }] })),
    ]);
  });

  test("are not offered by llama.cpp", async () => {
    expect((await engineOn("llamacpp", [await standIn("llamacpp")])).canScorePrompts).toBe(false);
  });
});
