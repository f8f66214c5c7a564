import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { itemsOf } from "../../support/items.ts";
import { ids } from "../../support/models/o200k.ts";
import { ADD, answers, calls, collect, PYTHON, serveScript, thinks } from "../../support/scripted.ts";

const DAY_MS = 86_400_000;
const said = (prompt) => prompt.match(/(?<=‹message›)[A-Z]+(?=‹)/g);
const onDisk = (folder) =>
  readdirSync(folder)
    .filter((name) => !name.endsWith("-leases"))
    .map((name) => readFileSync(join(folder, name), "latin1"))
    .join("");
const NOT_FOUND = { status: 404, code: "not_found" };

test("a response is stored as it was sent, and can be followed up after a restart", async () => {
  const first = await serveScript([thinks("HM") + answers("ONE")]);
  const response = await first.ask({ input: "A", instructions: "Rule.", metadata: { k: "v\u0000'" } });
  const streamed = (await collect(await first.ask({ stream: true }))).at(-1).response;
  await first.server.close();

  const { client, ask, lastPrompt } = await serveScript([answers("TWO")], { dataDir: first.dataDir });
  expect(await client.responses.retrieve(response.id)).toEqual(response);
  expect(await client.responses.retrieve(streamed.id)).toMatchObject(streamed);
  const second = await ask({ input: "B", previous_response_id: response.id });
  await ask({ input: "C", previous_response_id: second.id, store: false });
  expect(said(lastPrompt())).toEqual(["A", "ONE", "B", "TWO", "C"]);
  expect(lastPrompt()).not.toContain("Rule.");
  await ask({ input: "D", previous_response_id: response.id });
  expect(said(lastPrompt())).toEqual(["A", "ONE", "D"]);
});

test("a follow-up with a tool's result keeps the reasoning, and begins with the earlier prompt and output", async () => {
  const written = thinks("HM") + calls("functions.add <|constrain|>json", "{}");
  const { ask, engine, lastPrompt } = await serveScript([written]);
  const { id, output } = await ask({ input: "A", tools: [ADD] });
  await ask({
    tools: [ADD],
    previous_response_id: id,
    input: [{ type: "function_call_output", call_id: output[1].call_id, output: "SUM" }],
  });
  expect(said(lastPrompt())).toEqual(["A", "HM", "SUM"]);
  const [before, after] = engine.generations.map(({ prompt }) => prompt);
  const cached = [...before, ...ids(written)];
  expect(after.slice(0, cached.length)).toEqual(cached);
});

test("with store false nothing is kept", async () => {
  const { ask, client, server, dataDir } = await serveScript([answers("ok")]);
  const { id } = await ask({ input: "a private matter", store: false });
  await expect(client.responses.retrieve(id)).rejects.toMatchObject(NOT_FOUND);
  await expect(ask({ previous_response_id: id })).rejects.toMatchObject({
    status: 400,
    code: "previous_response_not_found",
  });
  await server.close();
  expect(onDisk(dataDir)).not.toContain("a private matter");
});

test("input items are listed in pages, in either order, with those of earlier responses", async () => {
  const { ask, client } = await serveScript([answers("ONE")]);
  const first = await ask({ input: "A" });
  const { id } = await ask({
    previous_response_id: first.id,
    input: ["B", "C", "D"].map((content) => ({ role: "user", content })),
  });
  const texts = async (query) =>
    (await collect(client.responses.inputItems.list(id, query))).map(({ content }) => content[0].text);
  expect(await texts({ limit: 2, order: "asc" })).toEqual(["A", "ONE", "B", "C", "D"]);
  expect(await texts({ limit: 2 })).toEqual(["D", "C", "B", "ONE", "A"]);
  expect((await client.responses.inputItems.list(first.id)).data).toEqual([
    {
      id: expect.stringMatching(/^msg_/),
      type: "message",
      role: "user",
      status: "completed",
      content: [{ type: "input_text", text: "A" }],
    },
  ]);
  await expect(texts({ limit: 101 })).rejects.toMatchObject({ status: 400, param: "limit" });
  await expect(texts({ after: "msg_0" })).rejects.toMatchObject({ status: 404, param: "after" });
});

test("a deleted response is gone, and its text leaves the disk with the last response that builds on it", async () => {
  const { ask, client, server, dataDir, lastPrompt } = await serveScript([answers("ONE")]);
  const first = await ask({ input: "SECRET" });
  const second = await ask({ input: "B", previous_response_id: first.id });
  await ask({ input: "KEPT" });
  await client.responses.delete(first.id);
  await expect(client.responses.retrieve(first.id)).rejects.toMatchObject(NOT_FOUND);
  await expect(client.responses.delete(first.id)).rejects.toMatchObject(NOT_FOUND);
  await expect(ask({ input: [{ id: first.output[0].id }] })).rejects.toMatchObject({
    ...NOT_FOUND,
    param: "input[0].id",
  });
  await ask({ input: "C", previous_response_id: second.id, store: false });
  expect(said(lastPrompt())).toEqual(["SECRET", "ONE", "B", "ONE", "C"]);

  await client.responses.delete(second.id);
  await server.close();
  expect([onDisk(dataDir).includes("SECRET"), onDisk(dataDir).includes("KEPT")]).toEqual([false, true]);
});

test("responses expire by the retention that they were stored under, but a living chain stays whole", async () => {
  let nowMs = 0;
  const options = { now: () => new Date(nowMs), api: { retentionDays: 2 } };
  const early = await serveScript([answers("ONE")], options);
  const [alone, root] = [await early.ask({ input: "ALONE" }), await early.ask({ input: "ROOT" })];
  nowMs = 2 * DAY_MS - 1;
  const leaf = await early.ask({ input: "LEAF", previous_response_id: root.id });
  nowMs = 2 * DAY_MS;
  for (const { id } of [alone, root])
    await expect(early.client.responses.retrieve(id)).rejects.toMatchObject(NOT_FOUND);
  await early.server.close();

  nowMs = 3 * DAY_MS;
  const later = await serveScript([answers("TWO")], {
    ...options,
    api: { retentionDays: 0.01 },
    dataDir: early.dataDir,
  });
  await later.ask({ input: "C", previous_response_id: leaf.id });
  expect(said(later.lastPrompt())).toEqual(["ROOT", "ONE", "LEAF", "ONE", "C"]);
  await later.server.close();
  expect(onDisk(early.dataDir)).not.toContain("ALONE");
});

test("a response whose client hung up is stored as cancelled, with its usage", async () => {
  const { ask, client, engine, settled } = await serveScript([
    { output: "<|channel|>final<|message|>one two", after: "stall" },
  ]);
  const stream = await ask({ stream: true });
  await engine.stalled;
  stream.controller.abort();
  const stored = await client.responses.cancel((await settled).response);
  expect([stored.status, stored.usage.output_tokens, itemsOf(stored)]).toEqual([
    "cancelled",
    5,
    ["final_answer (incomplete): one two"],
  ]);
});

test("a store that cannot be written refuses new responses, and fails one in progress with its output and usage", async () => {
  const script = [answers("ok")];
  const { ask, services, engine } = await serveScript(script);
  const { database } = services;
  const { write } = database;
  const failing = database.sql.insertInto("nowhere").values({ a: 1 });
  const isOfResponses = (query) => query.compile().sql.includes('"responses"');
  const fill = () => Object.assign(database, { write: (all) => write(all.some(isOfResponses) ? [failing] : all) });
  script[0] = {
    output: answers("ok"),
    get cached() {
      fill();
      return 0;
    },
  };
  const { response } = (await collect(await ask({ stream: true }))).at(-1);
  expect([response.status, response.error.code, response.usage.output_tokens, itemsOf(response)]).toEqual([
    "failed",
    "storage_failed",
    5,
    ["final_answer: ok"],
  ]);
  await expect(ask()).rejects.toMatchObject({ status: 500, code: "storage_failed" });
  expect(engine.generations).toHaveLength(1);
});

test("a conversation gathers its responses' items, and can be read and edited", async () => {
  const script = [answers("ONE")];
  const { ask, client, lastPrompt } = await serveScript(script);
  const { conversations } = client;
  const { id } = await conversations.create({
    metadata: { topic: "a" },
    items: [{ type: "message", role: "user", content: "A" }],
  });
  const first = await ask({ input: "B", conversation: id });
  script[0] = { output: answers("LOST").replace("<|return|>", ""), after: "throw" };
  await expect(ask({ input: "FAILED", conversation: id })).rejects.toMatchObject({ status: 500 });
  script[0] = answers("TWO");
  const added = await conversations.items.create(id, {
    items: [
      { role: "user", content: "C" },
      { role: "user", content: "GONE" },
    ],
  });
  await conversations.items.delete(added.last_id, { conversation_id: id });
  expect((await ask({ input: "D", conversation: { id }, store: false })).conversation).toEqual({ id });
  expect(said(lastPrompt())).toEqual(["A", "B", "ONE", "C", "D"]);

  const items = await collect(conversations.items.list(id, { order: "asc", limit: 4 }));
  expect(items.map(({ content }) => content[0].text)).toEqual(["A", "B", "ONE", "C", "D", "TWO"]);
  expect(await conversations.items.retrieve(first.output[0].id, { conversation_id: id })).toEqual(first.output[0]);
  await ask({ input: "E", previous_response_id: first.id });
  expect(said(lastPrompt())).toEqual(["A", "B", "ONE", "E"]);

  await conversations.update(id, { metadata: { topic: "b" } });
  expect(await conversations.retrieve(id)).toEqual({
    id,
    object: "conversation",
    created_at: 1904281689,
    metadata: { topic: "b" },
  });
  expect(await conversations.delete(id)).toEqual({ id, object: "conversation.deleted", deleted: true });
  await expect(ask({ conversation: id })).rejects.toMatchObject({ ...NOT_FOUND, param: "conversation" });
  expect((await conversations.create()).metadata).toEqual({});
});

test("a follow-up also begins with the python call that came before the function's", async () => {
  const written = calls("functions.add <|constrain|>json", "{}");
  const { ask, engine } = await serveScript(["<|channel|>analysis to=python code<|message|>1+1<|call|>", written]);
  const tools = [ADD, PYTHON];
  const { id, output } = await ask({ tools });
  const result = { type: "function_call_output", call_id: output[1].call_id, output: "SUM" };
  await ask({ tools, previous_response_id: id, input: [result] });
  const cached = [...engine.generations[1].prompt, ...ids(written)];
  expect(engine.generations[2].prompt.slice(0, cached.length)).toEqual(cached);
});
