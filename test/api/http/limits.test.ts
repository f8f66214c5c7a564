/** The rows of docs/limits.md, against a server in a process whose heap is capped. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../../src/package-path.ts";
import { answers, deferred, serveScript } from "../../support/scripted.ts";
import { slowTest } from "../../support/slow.ts";

const HEAP_MB = 256;
const flags = ["--model", "demo", "--port", "0", "--json"];
const child = spawn(
  process.execPath,
  [`--max-old-space-size=${HEAP_MB}`, packagePath("dist/src/cli/main.js"), "serve", ...flags],
  { env: { ...process.env, RUNTIME_LOG_LEVEL: "error", RUNTIME_TOOLS: "" }, stdio: ["ignore", "pipe", "inherit"] },
);
const exited = once(child, "exit");
afterAll(() => child.kill("SIGKILL") && exited);
const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exited]);
const { url } = JSON.parse(line);

/** Each API's path, and the name of its list of messages. */
const APIS = { responses: "input", "chat/completions": "messages", messages: "messages" };
const HI = '{"role":"user","content":"Hi"}';
const list = (entry, count) => `[${`${entry},`.repeat(count - 1)}${entry}]`;
const toolOf = (api, schema) =>
  ({
    responses: `{"type":"function","name":"a","parameters":${schema}}`,
    "chat/completions": `{"type":"function","function":{"name":"a","parameters":${schema}}}`,
    messages: `{"name":"a","input_schema":${schema}}`,
  })[api];

function expectShape(api, reply, message) {
  const error = { type: expect.any(String), code: expect.any(String), message: expect.stringMatching(message) };
  expect(reply).toMatchObject({ error });
  expect(reply.type).toBe(api === "messages" ? "error" : undefined);
}

const post = (root, api, body, headers) =>
  fetch(`${root}/v1/${api}`, { method: "POST", headers: { "content-type": "application/json", ...headers }, body });
const bodyOf = (api, { items = `[${HI}]`, tools = "[]" } = {}) =>
  `{"max_tokens":1,"${APIS[api]}":${items},"tools":${tools}}`;

async function refuses(_, fieldsOf, status, message) {
  for (const api of Object.keys(APIS)) {
    // Compressed, so that the server's reply cannot overtake the upload, and so that inflating is bounded too.
    const body = gzipSync(bodyOf(api, fieldsOf(api)), { level: 1 });
    const reply = await post(url, api, body, { "content-encoding": "gzip" });
    expectShape(api, await reply.json(), message);
    expect(reply.status).toBe(status);
  }
}

test.each([
  ["size", () => ({ items: `"${"a".repeat(2 ** 24)}"` }), 413, /larger than 16 MB/],
  ["items", () => ({ items: list(HI, 100_001) }), 400, /(input|messages): there are more than 100000/],
  ["tools", (api) => ({ tools: list(toolOf(api, "{}"), 20_001) }), 400, /tools: there are more than 20000/],
  [
    "a schema's depth",
    (api) => ({ tools: `[${toolOf(api, `${'{"items":'.repeat(64)}{}${"}".repeat(64)}`)}]` }),
    400,
    /more than 64 levels/,
  ],
])("past the limit on %s, each API refuses in its own shape", refuses);

slowTest.each([
  ["depth", () => ({ items: "[".repeat(8e6) + "]".repeat(8e6) }), 400, /nested .*512/],
  ["parts", () => ({ items: list(list("{}", 1e6), 5) }), 413, /(?=.*2097152).*objects, lists, keys and strings/],
  [
    "faults",
    () => ({ items: `[{"role":"user","content":${list(1, 1e6)}}]` }),
    400,
    /\[0\]: it has more than 60000 JSON values/,
  ],
])("far past the limit on %s, each API refuses in its own shape", refuses);

slowTest("at the limits on items and tools, a request is still read, and the server goes on", async () => {
  const tools = JSON.stringify(Array.from({ length: 20_000 }, (_, at) => ({ name: `t${at}`, input_schema: {} })));
  const reply = await post(url, "messages", bodyOf("messages", { items: list(HI, 100_000), tools }));
  expect((await reply.json()).error.code).toBe("context_length_exceeded");
  expect((await post(url, "messages", bodyOf("messages"))).status).toBe(200);
});

test("tools that no context could hold are refused before they are rendered", async () => {
  const properties = Object.fromEntries(Array.from({ length: 6001 }, (_, at) => [`p${at}`, {}]));
  const body = { input: "Hi", tools: [{ type: "function", name: "f", parameters: { type: "object", properties } }] };
  expectShape("responses", await (await post(url, "responses", JSON.stringify(body))).json(), /more than 6000 objects/);
});

test.each([
  ["responses", "input_file"],
  ["messages", "container_upload"],
])("a message of %s may not name more files than one write should hold", async (api, type) => {
  const items = `[{"role":"user","content":${list(JSON.stringify({ type, file_id: "f" }), 2001)}}]`;
  expectShape(api, await (await post(url, api, bodyOf(api, { items }))).json(), /more than 2000 files/);
});

test("the tools of namespaces count towards the limit", async () => {
  const tools = Array.from({ length: 10_001 }, (_, at) => ({ type: "function", name: `t${at}` }));
  const body = JSON.stringify({ input: "Hi", tools: ["a", "b"].map((name) => ({ type: "namespace", name, tools })) });
  expectShape("responses", await (await post(url, "responses", body)).json(), /more than 20000/);
});

async function socketTo({ server }, sent) {
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1");
  onTestFinished(() => socket.destroy());
  await once(socket, "connect");
  socket.write(sent);
  return socket;
}
const typeFor = (path) => (path === "files" ? "multipart/form-data; boundary=b" : "application/json");
const head = (path, length) =>
  `POST /v1/${path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: ${typeFor(path)}\r\nContent-Length: ${length}\r\n\r\n`;

/** It resolves only when the server closes the connection. */
async function lastReplyOn(socket) {
  const [headers, body] = (await text(socket)).split("\r\n\r\n");
  return { status: Number(headers.split(" ")[1]), headers, body: body && JSON.parse(body) };
}

slowTest("a slow sender gets a 408 and is cut off, and a slow answer is not", async () => {
  const gate = deferred();
  const served = await serveScript([{ output: answers("ok"), gate: gate.promise }], { intake: { receiveSeconds: 1 } });
  const slowAnswer = served.ask();
  const paths = [...Object.keys(APIS), "files"];
  const sent = [...paths.map((path) => `${head(path, 100)}{"a":`), "POST /v1/responses HTTP/1.1\r\nHo"];
  const replies = await Promise.all(sent.map(async (start) => lastReplyOn(await socketTo(served, start))));
  expect(replies.map(({ status }) => status)).toEqual([408, 408, 408, 408, 408]);
  for (const [at, path] of paths.entries()) expectShape(path, replies[at].body, /within 1 seconds.*receiveSeconds/);
  gate.resolve();
  expect((await slowAnswer).output_text).toBe("ok");
});

test("a connection past the limit gets a 503, while those within it, and probes, are served", async () => {
  const served = await serveScript([], { intake: { connections: 3 } });
  const get = (path) => `GET ${path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n`;
  const statusOn = async (socket) => String((await once(socket, "data"))[0]).split(" ")[1];
  const held = [];
  for (let count = 0; count < 3; count += 1) {
    held.push(await socketTo(served, get("/v1/models")));
    expect(await statusOn(held[count])).toBe("200");
  }
  for (const api of Object.keys(APIS)) {
    const { status, headers, body } = await lastReplyOn(await socketTo(served, `${head(api, 2)}{}`));
    expect([status, headers]).toEqual([503, expect.stringMatching(/retry-after: 1/i)]);
    expectShape(api, body, /3 connections, which is limits.connections/);
  }
  expect(await statusOn(await socketTo(served, get("/health/live")))).toBe("200");
  held[0].write(get("/v1/models"));
  expect(await statusOn(held[0])).toBe("200");
  held[0].destroy();
  await expect.poll(async () => (await fetch(`${served.server.url}/v1/models`)).status).toBe(200);
});

test("an earlier call's arguments may be any JSON", async () => {
  const { chat, message } = await serveScript([answers("ok")]);
  const odd = { toString: 1 };
  const call = { name: "browser.open", input: JSON.stringify({ id: odd, cursor: odd }), output: "" };
  const use = { type: "server_tool_use", id: "a", name: "code_execution", input: { code: odd } };
  const after = (turn) => ({ messages: [{ role: "assistant", ...turn }, JSON.parse(HI)] });
  expect((await chat(after({ builtin_calls: [call] }))).choices[0].message.content).toBe("ok");
  expect((await message(after({ content: [use] }))).content[0].text).toBe("ok");
});
