import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import OpenAI from "openai";
import { ResponsesWS } from "openai/resources/responses/ws";
import { expect, onTestFinished, test, vi } from "vitest";
import { CONNECTION_MS } from "../../../src/api/http/responses-socket.ts";
import { ADD, answers, calls, deferred, serveScript, thinks } from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";
import { keyFor } from "../../support/store/keys.ts";
import { commandsOn } from "../../support/store/ledger.ts";

const ENDINGS = ["response.completed", "response.incomplete", "response.failed", "error"];

/** The official client. `next` resolves to the events of the next turn that ends. */
function connect({ url }, apiKey = "unused") {
  const socket = new ResponsesWS(new OpenAI({ baseURL: `${url}/v1`, apiKey }));
  onTestFinished(() => socket.close());
  const turns = [{ events: [], ...deferred() }];
  let read = 0;
  const failed = new Promise((resolve) => socket.on("error", resolve));
  socket.on("event", (event) => {
    const { events, resolve } = turns.at(-1);
    events.push(event);
    if (!ENDINGS.includes(event.type)) return;
    resolve(events);
    turns.push({ events: [], ...deferred() });
  });
  const send = (body) => socket.send({ type: "response.create", model: "scripted", input: "Hi", ...body });
  const next = () => turns[read++].promise;
  const turn = async (body) => {
    send(body);
    return (await next()).at(-1);
  };
  const closed = new Promise((resolve) => socket.on("close", resolve));
  return { socket, send, next, turn, closed, failed, raw: socket.socket.platformSocket };
}

test("a turn has the events and the usage of the HTTP stream, and turns that are sent at once wait in order", async () => {
  const { server, client, dataDir } = await serveScript([thinks("Hm.") + answers("Hello")]);
  const { send, next } = connect(server);
  for (const n of ["1", "2"]) send({ metadata: { n } });
  const turns = [await next(), await next()];
  const streamed = [];
  for await (const event of await client.responses.create({ input: "Hi", stream: true })) streamed.push(event);
  expect(turns[0].map(({ type }) => type)).toEqual(streamed.map(({ type }) => type));
  const { usage } = streamed.at(-1).response;
  expect(turns.map((events) => events.at(-1).response)).toMatchObject(
    ["1", "2"].map((n) => ({ metadata: { n }, usage })),
  );
  expect(await commandsOn(dataDir).json("audit", "verify")).toMatchObject({ ok: true, total: { rounds: 3 } });
});

test("only its own connection continues an unstored response, and a continuation that fails drops it", async () => {
  const { server, lastPrompt, client } = await serveScript([thinks("Add them.") + calls("functions.add", "{}")]);
  const [own, other] = [connect(server), connect(server)];
  const { response } = await own.turn({ store: false, tools: [ADD] });
  const result = (call_id) => [{ type: "function_call_output", call_id, output: "Seven" }];
  const body = {
    store: false,
    tools: [ADD],
    previous_response_id: response.id,
    input: result(response.output[1].call_id),
  };
  const notFound = { type: "error", status: 400, error: { code: "previous_response_not_found" } };
  expect(await other.turn(body)).toMatchObject(notFound);
  const second = await own.turn(body);
  expect(lastPrompt()).toMatch(/Hi.*Add them\..*Seven/s);
  await expect(client.responses.retrieve(second.response.id)).rejects.toMatchObject({ status: 404 });

  const again = { ...body, previous_response_id: second.response.id };
  expect(await own.turn({ ...again, input: result("unknown") })).toMatchObject({ error: { code: "invalid_value" } });
  expect(await own.turn({ ...again, input: "Hi" })).toMatchObject(notFound);
});

test("generate: false prepares a state at no cost", async () => {
  const { server, lastPrompt, engine } = await serveScript([answers("ok")]);
  const { turn } = connect(server);
  const { response } = await turn({ input: "Otters", generate: false });
  expect([response.status, response.output, engine.generations]).toEqual(["completed", [], []]);
  await turn({ input: "Seals", previous_response_id: response.id });
  expect(lastPrompt()).toMatch(/Otters.*Seals/s);
});

test("a bad message gets an error and leaves the socket open, and one that is too large closes it", async () => {
  const { server } = await serveScript([answers("ok")]);
  const { turn, next, raw, send, closed } = connect(server);
  for (const [body, param] of [
    [{ type: "response.steer" }, "type"],
    [{ background: true }, "background"],
    [{ stream_id: "a" }, "stream_id"],
  ])
    expect(await turn(body)).toMatchObject({ type: "error", status: 400, error: { param } });
  raw.send("{");
  expect(await next()).toMatchObject([{ error: { code: "invalid_json" } }]);
  expect(await turn()).toMatchObject({ type: "response.completed" });
  send({ input: "a".repeat(2 ** 20) });
  expect(await closed).toBe(1009);
});

test("it needs a key, and each turn is held to that key's limits and to its revocation", async () => {
  const { server, services } = await serveScript([answers("ok")]);
  const secret = await keyFor(services, "ada", { requests_per_minute: 1 });
  expect((await connect(server).failed).message).toMatch(/401/);
  const { turn, closed } = connect(server, secret);
  expect(await turn()).toMatchObject({ type: "response.completed" });
  expect(await turn()).toMatchObject({ status: 429, error: { code: "rate_limit_exceeded" } });
  await services.keys.revoke("ada", new Date());
  expect(await turn()).toMatchObject({ status: 401 });
  expect(await closed).toBe(1008);
});

test("a hang-up cancels the run, which is billed for what it generated", async () => {
  const { server, engine, settled } = await serveScript([{ output: "<|channel|>final<|message|>a b", after: "stall" }]);
  const { send, raw } = connect(server);
  send();
  await engine.stalled;
  raw.terminate();
  expect(await settled).toMatchObject({ reason: "cancelled", usage: { output_tokens: 5 } });
});

slowTest("a client that does not read holds its run back", async () => {
  const tokens = 60_000;
  const { server, engine } = await serveScript([answers(" otter".repeat(tokens))], { contextTokens: 4 * tokens });
  const { send, raw } = connect(server);
  await once(raw, "open");
  raw.pause();
  send({ store: false });
  const seen = [];
  const hasStopped = () => seen.push(engine.generated) && seen.at(-1) > 0 && seen.at(-1) === seen.at(-2);
  await vi.waitUntil(hasStopped, { interval: 100, timeout: 60_000 });
  expect(engine.generated).toBeLessThan(tokens);
  raw.terminate();
});

test("a drain waits for the turn in progress, and then closes the socket", async () => {
  const gate = deferred();
  const { server, engine } = await serveScript([{ output: answers("ok"), gate: gate.promise }]);
  const { turn, closed } = connect(server);
  const ending = turn();
  await engine.stalled;
  const drained = vi.fn(() => true);
  const draining = server.drain().then(drained);
  await vi.waitUntil(async () => (await fetch(`${server.url}/health`)).status === 503);
  expect(drained).not.toHaveBeenCalled();
  gate.resolve();
  expect([(await ending).type, await closed, await draining]).toEqual(["response.completed", 1001, true]);
});

test("after an hour the connection ends with an error that says so", async () => {
  const { server } = await serveScript([answers("ok")]);
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const { turn, next, closed } = connect(server);
  await turn();
  timers.mock.calls.find(([, ms]) => ms === CONNECTION_MS)[0]();
  expect(await next()).toMatchObject([{ error: { code: "websocket_connection_limit_reached" } }]);
  expect(await closed).toBe(1000);
});

test("a POST that offers h2c, as Java's client does, is served as HTTP", async () => {
  const { server } = await serveScript([answers("ok")]);
  const headers = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "content-type": "application/json" };
  const sent = request(`${server.url}/v1/responses`, { method: "POST", headers }).end('{"input":"Hi"}');
  expect(await json((await once(sent, "response"))[0])).toMatchObject({ status: "completed" });
});

test("a message that stays half sent ends its connection", async () => {
  const { server } = await serveScript([answers("ok")], { intake: { receiveSeconds: 0.2 } });
  const { raw, next } = connect(server);
  await once(raw, "open");
  raw.send("a".repeat(50_000), { fin: false });
  expect(await next()).toMatchObject([{ status: 408 }]);
});

test("a stored turn after an unstored one stores both, and does not make a call that was approved then", async () => {
  const made = vi.fn();
  const list = async () => ({ functions: [{ name: "note", parameters: { type: "object" } }] });
  const book = { list, open: () => ({ call: made, close: async () => {} }), close: async () => {} };
  const script = [calls("book.note", "{}")];
  const { server, ask, lastPrompt } = await serveScript(() => script.shift() ?? answers("ok"), { tools: { book } });
  const { turn } = connect(server);
  const tools = [{ type: "mcp", server_label: "book" }];
  const after = ({ response }, body) => turn({ tools, previous_response_id: response.id, ...body });
  const asking = await turn({ tools, input: "Otters", store: false });
  const input = [
    { type: "mcp_approval_response", approval_request_id: asking.response.output.at(-1).id, approve: true },
  ];
  const { response } = await after(await after(asking, { input, store: false, max_tool_calls: 0 }), { input: "Stop" });
  await ask({ previous_response_id: response.id });
  expect([made.mock.calls, lastPrompt()]).toEqual([[], expect.stringMatching(/Otters.*Stop/s)]);
});
