import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../../src/api/listen.ts";
import { ADD, answers, PYTHON, serveScript } from "../../support/scripted.ts";

const served = await serveScript([answers("ok")], { isShared: true });
const withoutPython = await serveScript([answers("ok")], { isShared: true, permitsPython: false });
const deep = JSON.parse(`${'{"items":'.repeat(100)}{}${"}".repeat(100)}`);
const image = { role: "user", content: [{ type: "input_image", image_url: "data:," }] };

test.each([
  [{ model: "gpt-5" }, "model", /"gpt-5" is not served here. Use "scripted"/],
  [{ input: undefined }, "input", /expected text, or at least one item/],
  [{ input: 7 }, "input", /expected string or array/],
  [{ input: [] }, "input", /at least one item/],
  [{ input: ["Hi"] }, "input[0]", /expected an object/],
  [{ input: [{ role: "robot", content: "x" }] }, "input[0].role", /"user"/],
  [{ input: [{ role: "user" }] }, "input[0].content", /expected string or array/],
  [{ input: [image] }, "input[0].content[0].type", /"input_image" is not supported/],
  [{ input: [{ type: "computer_call", id: "cu_1" }] }, "input[0].type", /"computer_call" is not supported/],
  [{ input: [{ type: "function_call_output", call_id: "c9", output: "" }] }, "input[0].call_id", /"c9"/],
  [{ input: "word ".repeat(5000) }, "input", /The prompt has 50\d\d tokens; the context holds 4096/],
  [{ input: "a".repeat(900_000), stream: true }, "input", /The prompt has at least \d+ tokens/],
  [{ instructions: "hello world ".repeat(80_000) }, "input", /The prompt has at least \d{4} tokens/],
  [{ temperature: 3 }, "temperature", /<=2/],
  [{ max_output_tokens: 0 }, "max_output_tokens", />=1/],
  [{ reasoning: { effort: "huge" } }, "reasoning.effort", /"low"/],
  [{ tools: [{ type: "web_search" }] }, "tools[0].type", /"web_search" needs .* --tools browser/],
  [{ tools: [{ ...ADD, name: "a b<|end|>" }] }, "tools[0].name", /letters, digits/],
  [{ tools: [ADD, ADD] }, "tools[1].name", /declared twice/],
  [{ tools: [{ ...ADD, parameters: deep }] }, "tools[0].parameters", /64 levels/],
  [{ tools: [PYTHON] }, "tools[0]", /--tools python/],
  [{ tool_choice: "required" }, "tool_choice", /requires a call, and there is no tool/],
  [{ tools: [ADD], tool_choice: "sometimes" }, "tool_choice", /"required"/],
  [{ tools: [ADD], tool_choice: { type: "function", name: "sub" } }, "tool_choice", /"sub" is not one of/],
  [
    { tools: [ADD, { type: "web_search" }], tool_choice: { type: "web_search" } },
    "tool_choice",
    /"browser" is not one of/,
  ],
  [{ logit_bias: { 999999: 1 } }, "logit_bias.999999", /token ids from 0 to 200012/],
  [{ previous_response_id: "resp_1", conversation: "conv_1" }, "conversation", /cannot be used with/],
  [{ prompt: { id: "pmpt_1" } }, "prompt", /not supported/],
  [{ previous_response_id: "resp_1" }, "previous_response_id", /There is no response "resp_1"/],
  [{ background: true, store: false }, "background", /needs store/],
])("bad request %# gets a 400 that names the field", async (body, param, message) => {
  const { ask, engine } = withoutPython;
  await expect(ask(body)).rejects.toMatchObject({
    status: 400,
    type: "invalid_request_error",
    param,
    message: expect.stringMatching(message),
  });
  expect(engine.generations).toEqual([]);
});

test.each([
  ["broken JSON", "/v1/responses", '{"input": ', "application/json", 400, /not valid JSON/],
  ["a body that is no object", "/v1/responses", "[]", "application/json", 400, /Invalid body: expected object/],
  ["a form", "/v1/responses", "input=Hi", "application/x-www-form-urlencoded", 400, /Content-Type: application\/json/],
  [
    "a body past the limit",
    "/v1/responses",
    JSON.stringify("a".repeat(2 ** 20)),
    "application/json",
    413,
    /larger than 1 MB/,
  ],
  ["an unknown route", "/v1/nothing", "{}", "application/json", 404, /POST \/v1\/responses/],
])("%s is refused in the API's error shape", async (_, path, body, type, status, message) => {
  const { server } = served;
  const reply = await fetch(server.url + path, { method: "POST", headers: { "content-type": type }, body });
  expect([reply.status, await reply.json()]).toMatchObject([
    status,
    { error: { type: "invalid_request_error", message: expect.stringMatching(message) } },
  ]);
});

test("health is 503 until the model is ready", async () => {
  const server = await listen("127.0.0.1", 0, { log: pino({ level: "silent" }), bodyMb: 1, services: () => undefined });
  onTestFinished(() => server.close());
  expect((await fetch(`${server.url}/health`)).status).toBe(503);
});

test.each([
  ["responses", '{"input":[{"type":NEST}]}', "input[0].type"],
  ["completions", '{"prompt":"Hi","suffix":NEST}', "suffix"],
  ["messages", '{"messages":[{"role":"user","content":"Hi"}],"mcp_servers":NEST}', "mcp_servers[0]"],
])("a deep value is a 400 that names its field in %s", async (path, template, param) => {
  const { server } = served;
  const body = template.replace("NEST", "[".repeat(500) + "]".repeat(500));
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${server.url}/v1/${path}`, { method: "POST", headers, body });
  expect([reply.status, (await reply.json()).error.param]).toEqual([400, param]);
});

test.each([
  ["ask", { moderation: { model: "omni-moderation-latest" } }, "moderation"],
  ["chat", { moderation: { model: "omni-moderation-latest" } }, "moderation"],
  ["message", { container: { skills: [{ skill_id: "xlsx" }] } }, "container.skills"],
])("%s refuses %j, which it cannot honour", async (api, body, param) => {
  await expect(served[api](body)).rejects.toThrow(`Invalid ${param}: not supported`);
});
