import { expect, test } from "vitest";
import { finalResponse, streamResponse } from "../../src/api/responses/responses.ts";
import { itemsOf } from "../support/items.ts";
import { answers, collect, PYTHON, runsPython, serveScript } from "../support/scripted.ts";

/** A header of 3 tokens, and 5 of text. */
const STALLS = { output: "<|channel|>final<|message|>one two three four five", after: "stall" };

test.each([true, false])("a client that hangs up in round 2 is billed for both rounds (stream: %s)", async (stream) => {
  const { ask, engine, tool, settled, logged } = await serveScript([runsPython("1+1"), STALLS]);
  const hangUp = new AbortController();
  const reply = ask({ tools: [PYTHON], stream }, { signal: hangUp.signal }).catch(() => {});
  await engine.stalled;
  hangUp.abort();
  await reply;

  const { reason, usage } = await settled;
  expect(reason).toBe("cancelled");
  expect(usage.rounds.map((round) => [round.input_tokens, round.output_tokens])).toEqual([
    [engine.generations[0].prompt.length, 10],
    [engine.generations[1].prompt.length, 8],
  ]);
  expect(tool.openSessions).toBe(0);
  expect(logged.filter((entry) => entry.msg === "run settled")).toHaveLength(1);
});

test("a run cancelled before the engine admits it used nothing", async () => {
  const { services, engine } = await serveScript([{ queued: true }]);
  const cancel = new AbortController();
  const response = finalResponse(streamResponse(services.forKey(null), { input: "Hi" }, cancel.signal));
  await engine.stalled;
  cancel.abort();
  expect(await response).toMatchObject({
    status: "cancelled",
    usage: { input_tokens: 0, output_tokens: 0, rounds: [] },
  });
});

test("cancelling stops the tool, and bills the round that called it", async () => {
  const { services, tool } = await serveScript([runsPython("1+1")], { result: "stall" });
  const cancel = new AbortController();
  const pending = finalResponse(streamResponse(services.forKey(null), { input: "Hi", tools: [PYTHON] }, cancel.signal));
  await tool.stalled;
  cancel.abort();
  const response = await pending;
  expect(response).toMatchObject({
    status: "cancelled",
    round_details: [{ outcome: "cancelled" }],
    usage: { output_tokens: 10 },
  });
  expect(itemsOf(response)).toEqual(["python (incomplete): 1+1 -> undefined"]);
  expect(tool.openSessions).toBe(0);
});

test("a reader who leaves is billed for all that the engine had generated, read or not", async () => {
  const { services, settled } = await serveScript([STALLS]);
  for await (const event of streamResponse(services.forKey(null), { input: "Hi" })) {
    if (event.type === "response.output_text.delta") break;
  }
  expect(await settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 8 } });
});

test("shutdown settles a run that nobody is reading", async () => {
  const { services, server, settled } = await serveScript([STALLS]);
  const events = streamResponse(services.forKey(null), { input: "Hi" });
  for (let read = 0; read < 3; read += 1) await events.next();
  await server.close();
  expect(await settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 8 } });
});

test("shutdown tells a streaming client what it used", async () => {
  const { ask, engine, server } = await serveScript([STALLS]);
  const events = collect(await ask({ stream: true }));
  await engine.stalled;
  await server.close();
  const { response } = (await events).at(-1);
  expect(response).toMatchObject({
    status: "cancelled",
    usage: { output_tokens: 8 },
    round_details: [{ outcome: "cancelled" }],
  });
});

test("an engine that fails gives the API's failure, with the usage so far", async () => {
  const { ask, server } = await serveScript([{ ...STALLS, after: "throw" }]);
  const failure = {
    status: "failed",
    error: { message: "the device fell over" },
    usage: { output_tokens: 8 },
    round_details: [{ outcome: "failed" }],
  };
  const events = await collect(await ask({ stream: true }));
  expect(events.at(-1)).toMatchObject({ type: "response.failed", response: failure });
  expect(itemsOf(events.at(-1).response)).toEqual(["final_answer (incomplete): one two three four five"]);

  const reply = await fetch(`${server.url}/v1/responses`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: '{"input":"Hi"}',
  });
  expect([reply.status, await reply.json()]).toMatchObject([500, failure]);
});

test("once the engine is down for good, the server is unhealthy and takes no runs", async () => {
  const { ask, engine, server } = await serveScript([answers("ok")]);
  engine.fault = "device lost";
  expect((await fetch(`${server.url}/health`)).status).toBe(503);
  await expect(ask()).rejects.toMatchObject({ status: 503, message: expect.stringMatching(/device lost.*Restart/) });
});

test("a tool that breaks gives the model an error to read, and the run goes on", async () => {
  const { ask, lastPrompt, tool } = await serveScript([runsPython("1+1"), answers("2")], { result: "throw" });
  expect(await ask({ tools: [PYTHON] })).toMatchObject({ status: "completed", usage: { output_tokens: 15 } });
  expect([lastPrompt(), tool.openSessions]).toEqual([
    expect.stringContaining("[ERROR] The python tool failed: the sandbox fell over"),
    0,
  ]);
});

test("a round is timed by when the engine made its tokens, and not by when they were read", async () => {
  const { ask, engine } = await serveScript([answers("one two")]);
  const { generate } = engine;
  engine.generate = async function* (...given) {
    let atMs = 1000;
    for await (const event of generate(...given)) {
      yield { ...event, atMs };
      atMs += event.type === "admitted" ? 50 : 10;
    }
  };
  // Three tokens of header, two words and the stop token are five steps apart.
  expect((await ask()).round_details).toMatchObject([{ prefill_ms: 50, decode_ms: 50 }]);
});
