import { once } from "node:events";
import OpenAI from "openai";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { Agent } from "../../src/agent/agent.ts";
import { createBackend } from "../../src/api/backend.ts";
import { listen } from "../../src/api/listen.ts";
import { HarmonyFormat, harmonyEncoding } from "../../src/model/harmony-format.ts";
import { bounded } from "../../src/model/tokenizer/bounded.ts";
import * as o200k from "./o200k.ts";

export const PYTHON = { type: "code_interpreter", container: { type: "auto" } };
export const ADD = {
  type: "function",
  name: "add",
  parameters: { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } },
};

const PLACEMENT = {
  device: "cpu",
  hardware: "a script",
  reason: "",
  context_tokens: 4096,
  slots: 1,
  weight_bytes: 0,
  cache_bytes: 0,
  cpu_operators: {},
};

export const answers = (text) => `<|channel|>final<|message|>${text}<|return|>`;
export const thinks = (text) => `<|channel|>analysis<|message|>${text}<|end|><|start|>assistant`;
export const runsPython = (code) => `<|channel|>analysis to=python<|message|>${code}<|call|>`;

export function deferred() {
  const handle = {};
  handle.promise = new Promise((resolve) => {
    handle.resolve = resolve;
  });
  return handle;
}

/**
 * Plays one script entry a round, from the start again for each run. An entry is its output, or
 * `{ output, cached, chunks, after }`, where `after` is "stall" or "throw"; or `{ queued: true }`, never admitted.
 */
function scriptedEngine(script, { contextTokens = 4096, idsOf = o200k.ids }) {
  const roundsOf = new WeakMap();
  const stalled = deferred();
  const engine = { contextTokens, generations: [], stalled: stalled.promise, close: async () => {} };
  engine.generate = async function* (generation, signal) {
    const round = roundsOf.get(signal) ?? 0;
    roundsOf.set(signal, round + 1);
    engine.generations.push(generation);
    const entry = script[Math.min(round, script.length - 1)];
    const {
      output = "",
      cached = 0,
      chunks = [],
      after,
      queued,
    } = typeof entry === "string" ? { output: entry } : entry;
    if (!queued) yield { type: "admitted", cachedTokens: cached };
    const left = (Array.isArray(output) ? output : idsOf(output)).slice(0, generation.maxTokens);
    for (let chunk = 0; left.length > 0; chunk += 1) yield { type: "tokens", ids: left.splice(0, chunks[chunk] ?? 1) };
    if (after === "throw") throw new Error("the device fell over");
    if (after !== "stall" && !queued) return;
    stalled.resolve();
    if (!signal.aborted) await once(signal, "abort");
  };
  return engine;
}

/** Answers every call with `result`; with "stall" it waits to be cancelled, and with "throw" it breaks. */
function scriptedTool(result) {
  const stalled = deferred();
  const tool = { calls: [], openSessions: 0, stalled: stalled.promise, close: async () => {} };
  const call = async (input, signal) => {
    tool.calls.push(input);
    if (result === "throw") throw new Error("the sandbox fell over");
    if (result !== "stall") return { output: result, failed: false };
    stalled.resolve();
    await once(signal, "abort");
    throw signal.reason;
  };
  tool.open = () => {
    tool.openSessions += 1;
    return { call, close: async () => tool.openSessions-- };
  };
  return tool;
}

/** The real server on a loopback port, with only the engine and the tool scripted. */
export async function serveScript(script, options = {}) {
  const { tokenizer = o200k.tokenizer, result = "2", cacheRule = "first-round", permitsPython = true } = options;
  const engine = scriptedEngine(script, options);
  const tool = scriptedTool(result);
  const format =
    options.format ??
    new HarmonyFormat(
      harmonyEncoding(bounded(tokenizer, engine.contextTokens)),
      tokenizer.markers.get("<|endoftext|>"),
    );
  const agent = new Agent({
    model: {
      name: "scripted",
      engine,
      format,
      tokenizer: { ...tokenizer, close: async () => {} },
      sampling: { temperature: 1, topP: 1, topK: 0 },
    },
    tools: new Map(permitsPython ? [["python", tool]] : []),
    limits: { rounds: 8, toolCalls: 8, ...options.limits },
    cacheRule,
    nowMs: () => 0,
  });
  const logged = [];
  const settled = deferred();
  const write = (line) => {
    logged.push(JSON.parse(line));
    if (logged.at(-1).msg === "run settled") settled.resolve(logged.at(-1));
  };
  const log = pino({}, { write });
  const backend = createBackend(agent, PLACEMENT, log, () => new Date("2030-05-06T07:08:09Z"));
  const server = await listen("127.0.0.1", 0, { log, bodyMb: 1, backend: () => backend });
  onTestFinished(() => server.close());
  const client = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "unused", maxRetries: 0 });
  const ask = (body = {}, callOptions = {}) =>
    client.responses.create({ model: "scripted", input: "Hi", ...body }, callOptions);
  return { server, backend, client, ask, engine, tool, logged, settled: settled.promise };
}

export async function collect(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}
