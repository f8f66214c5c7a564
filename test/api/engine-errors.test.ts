/** What a client learns when a remote engine fails. */
import { expect, test } from "vitest";
import { finalResponse, streamResponse } from "../../src/api/responses/responses.ts";
import { serveUpstream } from "../support/servers/chat-upstream.ts";
import { sendJson } from "../support/servers/loopback.ts";

const { upstream, server, services, logged } = await serveUpstream();
const messages = [{ role: "user", content: "Hi" }];
const BODIES = { responses: { input: "Hi" }, "chat/completions": { messages }, messages: { messages, max_tokens: 9 } };

const post = (api, stream = false) =>
  fetch(`${server.url}/v1/${api}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ ...BODIES[api], stream }),
  });
const refuses = (status, message, headers) =>
  upstream.plays([(response) => sendJson(response, { error: { message } }, status, headers)]);

test("its address is for the log and the library, and for no client", async () => {
  const { host } = new URL(upstream.url);
  refuses(501, `${host} is unwell`);
  for (const api of Object.keys(BODIES)) {
    for (const stream of [false, true]) {
      const text = await (await post(api, stream)).text();
      expect(text, api).toContain("The engine answered HTTP 501: [engine] is unwell.");
      expect(text, api).not.toContain(host);
    }
  }
  const { id } = await (await post("responses")).json();
  expect(await (await fetch(`${server.url}/v1/responses/${id}`)).text()).not.toContain(host);

  const whole = `The engine at ${upstream.url} answered HTTP 501: ${host} is unwell.`;
  expect(logged.findLast((line) => line.includes("run settled"))).toContain(whole);
  expect((await finalResponse(streamResponse(services.forKey(null), { input: "Hi" }))).error.message).toContain(whole);
});

test("the network's reason for not reaching it is not passed on", async () => {
  upstream.plays([(response) => response.socket.destroy()]);
  const { error } = await (await post("chat/completions")).json();
  expect(error.message).toBe("The engine did not answer. The server's log has the cause.");
});

// Last, since the engine is then left alone for that long.
test("a long Retry-After is passed on", async () => {
  refuses(429, "Slow down", { "retry-after": "120" });
  for (const api of Object.keys(BODIES)) {
    const { headers } = await post(api);
    expect(Number(headers.get("retry-after")), api).toBeGreaterThan(60);
  }
});
