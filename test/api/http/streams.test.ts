import { once } from "node:events";
import { request } from "node:http";
import { setImmediate } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { ids } from "../../support/models/o200k.ts";
import { answers, CODE_EXECUTION, collect, deferred, PYTHON, runsPython, serveScript } from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";

const messages = [{ role: "user", content: "Hi" }];
const APIS = [
  { path: "responses", body: { input: "Hi" }, python: { tools: [PYTHON] }, beat: ": keep-alive" },
  { path: "chat/completions", body: { messages }, python: { builtin_tools: ["python"] }, beat: ": keep-alive" },
  {
    path: "messages",
    body: { messages, max_tokens: 1e6 },
    python: { tools: [CODE_EXECUTION] },
    beat: '{"type":"ping"}',
  },
  { path: "completions", body: { prompt: "Hi", max_tokens: 1e6 }, beat: ": keep-alive" },
];
/** A header of 3 tokens, and 5 of text. */
const PARTIAL = "<|channel|>final<|message|>one two three four five";

/** A stream that is read only as far as it is asked to be. */
async function open({ server }, path, body) {
  const sent = request(`${server.url}/v1/${path}`, { method: "POST", headers: { "content-type": "application/json" } });
  const [reply] = await once(sent.end(JSON.stringify({ ...body, stream: true })), "response");
  const chunks = reply.setEncoding("utf8")[Symbol.asyncIterator]();
  const until = async (wanted) => {
    let text = "";
    for (let next = {}; !text.includes(wanted); text += next.value) {
      next = await chunks.next();
      if (next.done) throw new Error(`The stream ended without ${wanted}: ${text}`);
    }
    return text;
  };
  return { until, rest: () => collect({ [Symbol.asyncIterator]: () => chunks }), hangUp: () => reply.destroy() };
}

describe.each(APIS)("$path", ({ path, body, python, beat }) => {
  const quick = { api: { keepAliveSeconds: 0.01 } };

  test("a queued request is kept alive without a count, and costs nothing if it leaves", async () => {
    const served = await serveScript([{ queued: true }], quick);
    const stream = await open(served, path, body);
    expect((await stream.until(beat)) + (await stream.until(beat))).not.toMatch(/message_start|_tokens":\d/);
    stream.hangUp();
    expect(await served.settled).toMatchObject({ reason: "cancelled", usage: { total_tokens: 0, rounds: [] } });
  });

  test.skipIf(!python)("a stream is kept alive during a tool call, and a hang-up stops the tool", async () => {
    const served = await serveScript([runsPython("1+1")], { ...quick, result: "stall" });
    const stream = await open(served, path, { ...body, ...python });
    await served.tool.stalled;
    for (let beats = 0; beats < 3; beats += 1) await stream.until(beat);
    stream.hangUp();
    expect(await served.settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 10 } });
    expect(served.tool.openSessions).toBe(0);
  });

  test("a hang-up stops the engine, and bills what it generated", async () => {
    const served = await serveScript([{ output: PARTIAL, after: "stall" }]);
    const stream = await open(served, path, body);
    await stream.until("five");
    stream.hangUp();
    expect(await served.settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 8 } });
  });

  slowTest("a reader who stops reading stops the run from being read, and later gets all of it", async () => {
    const tokens = 150_000;
    const output = [...ids("<|channel|>final<|message|>"), ...Array(tokens).fill(ids("-".repeat(64))[0]), 200002];
    const served = await serveScript([{ output }], { contextTokens: 2 * tokens });
    const stream = await open(served, path, body);
    for (let quietTurns = 0, seen = -1; quietTurns < 50; seen = served.engine.generated) {
      await setImmediate();
      quietTurns = served.engine.generated === seen && seen > 0 ? quietTurns + 1 : 0;
    }
    expect(served.engine.generated).toBeLessThan(tokens / 2);
    await stream.rest();
    expect(await served.settled).toMatchObject({ reason: "answered", usage: { output_tokens: tokens + 4 } });
  });
});

test("an engine failure is each API's own error, with the usage so far", async () => {
  const { chat, complete, message } = await serveScript([{ output: PARTIAL, after: "throw" }]);
  const withUsage = { stream: true, stream_options: { include_usage: true } };
  for (const [send, body, type, usage] of [
    [chat, withUsage, "server_error", { completion_tokens: 8 }],
    [complete, withUsage, "server_error", { completion_tokens: 8 }],
    [message, { stream: true }, "api_error", { output_tokens: 8 }],
  ]) {
    let last = {};
    const reading = (async () => {
      for await (last of await send(body));
    })();
    await expect(reading).rejects.toMatchObject({ type, message: expect.stringContaining("the device fell over") });
    expect(last.usage).toMatchObject(usage);
    await expect(send({})).rejects.toMatchObject({ status: 500, type });
  }
});

test.each(APIS)("an unstreamed failure of $path carries the usage", async ({ path, body }) => {
  const { server } = await serveScript([{ output: PARTIAL, after: "throw" }]);
  const reply = await fetch(`${server.url}/v1/${path}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const { usage, error } = await reply.json();
  expect([reply.status, error.message, usage.output_tokens ?? usage.completion_tokens]).toEqual([
    500,
    "the device fell over",
    8,
  ]);
});

test("a shutdown is an error in a Chat or Messages stream, never a finished answer", async () => {
  const { chat, message, server, engine } = await serveScript([{ output: PARTIAL, after: "stall" }]);
  const readings = Promise.allSettled([
    collect(await chat({ stream: true })),
    collect(await message({ stream: true })),
  ]);
  await vi.waitFor(() => expect(engine.generated).toBe(16), 60_000);
  await server.close();
  expect((await readings).map(({ reason }) => reason?.type)).toEqual(["server_error", "overloaded_error"]);
});

test("message_start waits for admission, and then has the real counts", async () => {
  const admission = deferred();
  const served = await serveScript([{ output: answers("ok"), cached: 64, queued: admission.promise }], {
    api: { keepAliveSeconds: 0.01 },
  });
  const stream = await open(served, "messages", { messages, max_tokens: 10 });
  expect(await stream.until("ping")).not.toContain("message_start");
  admission.resolve();
  const { usage } = JSON.parse((await stream.until("message_stop")).match(/\{"type":"message_start".*/)[0]).message;
  expect(usage).toMatchObject({
    input_tokens: served.engine.generations[0].prompt.length - 64,
    cache_read_input_tokens: 64,
    output_tokens: 0,
  });
});
